"""The posterior over variants: a law, the polynomial that mimics it and rival laws each count by their evidence."""

import numpy as np
from jaxtyping import Float

from polyode.inference.gauss_newton import Linearisation
from polyode.selection.averaging import Posterior, posterior
from polyode.selection.state import FitState

Mixture = list[tuple[float, Linearisation, Posterior]]  # each variant's probability, the chosen one first

MOST_VARIANTS = 5


def over_variants(point: Linearisation, state: FitState, own: Posterior) -> Mixture:
    """The chosen variant, and its close rivals that have the same states and inputs.

    An unmeasured state has its own scale in each variant, so a variant with one stands alone.
    """
    problem, found = point.problem, [(1.0, point, own)]
    for other in state.finished[: 0 if state.totals else MOST_VARIANTS]:
        odds, rival = float(np.exp((state.score - other.score) / 2)), problem.under(other.variant)
        alike = all(getattr(rival.model, name) == getattr(problem.model, name) for name in ("states", "interpolation"))
        likely = odds > problem.tuning.least_odds
        if other.best and likely and alike and not problem.model.hidden > len(problem.model.rate_of):
            theirs = Linearisation.at(rival, other.best.fit)
            found.append((odds, theirs, posterior(theirs, other.best)))
    total = sum(odds for odds, _, _ in found)
    return [(odds / total, rival, part) for odds, rival, part in found]


def band_shares(mixture: Mixture) -> Float[np.ndarray, " variant"]:
    """A variant that fits as closely as the chosen one may still decide the future, whatever its penalty. So these
    have a share of their own, as the simple terms do that the data could not have shown.
    """
    shares, point = np.array([share for share, _, _ in mixture]), mixture[0][1]
    limit, unseen = point.fit.deviance + point.problem.tuning.margin, point.problem.tuning.unseen
    possible = np.array([theirs is not point and theirs.fit.deviance < limit for _, theirs, _ in mixture])
    return (1 - unseen) * shares + unseen * possible / possible.sum() if possible.any() else shares


def mixed_probabilities(mixture: Mixture) -> Float[np.ndarray, "state monomial"]:
    """That each of the chosen variant's terms belongs."""
    (share, point, own), *rivals = mixture
    problem = point.problem
    total, variables = share * own.probabilities(problem), problem.model.variables
    for share, theirs, part in rivals:
        rival = theirs.problem
        places = np.array([[theirs == mine for mine in variables] for theirs in rival.model.variables])
        known = ~rival.model.exponents[:, ~places.any(axis=1)].any(axis=1)
        exponents = rival.model.exponents[known] @ places
        total += share * problem.terms.placed(part.probabilities(rival)[:, known], exponents)
    return total
