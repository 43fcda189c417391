"""What the data do not settle, as probabilities and in plain words."""

import numpy as np
from jaxtyping import Bool, Float

from polyode.inference.problem import Problem
from polyode.results.equations import Doubt, Equations
from polyode.results.notation import PLAIN
from polyode.selection.state import Incumbent
from polyode.solvers.subsets.moves import Subset
from polyode.solvers.subsets.search import NEAR

SURE = 0.9  # a chosen term less probable than this is in doubt
POSSIBLE = 0.3  # and so is the absence of one more probable than this
SYSTEMATIC = 2.0  # residuals inflated less than this pass for noise
VISIBLE = 0.01  # a systematic miss of this share of the spread shows in a plot
SERIES = 1e-5  # a smaller one still counts, down to this, if the model's highest terms suggest a truncated series
APART = 5.0  # standard deviations between two values of a constant that are not one solution
ALL_NOISE = 0.6  # a noise level above this share of a state's spread leaves no signal to speak of
NAMED = 4  # terms in one message


def probabilities(problem: Problem, best: Incumbent) -> Float[np.ndarray, "state monomial"]:
    """That each term belongs: the posterior mass of the models that have it, among those the search met."""
    if not problem.terms.searched:
        return (problem.terms.coefficients(best.fit.active, best.fit.theta) != 0).astype(float)
    own = best.ranked[best.fit.subset]
    # The chosen model beat every rival that was refitted, so a better linear score is no better than a tie.
    odds = {subset: np.exp(min(own - score, 0) / 2) for subset, score in best.ranked.items() if score < own + 2 * NEAR}
    return np.average([_terms(problem, subset) for subset in odds], axis=0, weights=list(odds.values()))


def doubts_of(problem: Problem, best: Incumbent, equations: Equations) -> tuple[Doubt, ...]:
    messages = {
        "unexplained": _no_terms(equations)
        or _unexplained(problem, best, equations)
        or _unresolved(problem, best, equations),
        "rivals": " ".join(
            filter(None, (say(problem, best, equations) for say in (_rivals, _aliases, _second_solution)))
        ),
        "unidentified": _unidentified(equations),
    }
    return tuple(Doubt(kind, message) for kind, message in messages.items() if message)


def _no_terms(equations: Equations) -> str:
    if equations.size > len(equations.rate_of):
        return ""
    return (
        "No dynamics were found, so the equations have no terms. If the states change faster than the sampling, "
        "sample more often. Otherwise a state or an input may be missing (for an oscillating signal, try order=2)."
    )


def _unexplained(problem: Problem, best: Incumbent, equations: Equations) -> str:
    noise, own = best.fit.noise, problem.measured
    if (
        problem.method.objective == "segments"
    ):  # its noise is all process noise, and only correlation marks the model's error
        miss = (noise.total / problem.spread)[own].max()
    else:
        miss = (noise.total / problem.spread)[own].max() if noise.deterministic else np.inf
    degrees = problem.model.exponents.sum(axis=1)
    used = degrees[equations.coefficients.any(axis=0)].max(initial=0)
    given = not problem.terms.searched
    limit = SERIES if used >= min(degrees.max(), 4) and not given else VISIBLE
    if miss < np.inf and (best.criterion.inflation < SYSTEMATIC or miss < limit):
        return ""
    if miss == np.inf and (noise.process_noise / problem.spread).max() < SERIES:
        return ""
    how = "strays from them" if miss == np.inf else f"misses them systematically, by {100 * miss:.2g}% of their spread"
    if given:
        return f"The given model does not explain the data: it {how}. A term, a state or an input may be missing."
    return (
        f"No polynomial model explains the data: the best one {how}. A state or an input may be missing "
        "(for an oscillating signal, try order=2), the degree may be too low, or a term may not be polynomial."
    )


def _unresolved(problem: Problem, best: Incumbent, equations: Equations) -> str:
    """A state that is all noise, beside others that are not, may only be too fast for the sampling."""
    idle = problem.measured & ~equations.coefficients.any(axis=1) & (best.fit.noise.total > ALL_NOISE * problem.spread)
    if not idle.any():
        return ""
    names = ", ".join(PLAIN.name(state) for state, still in zip(equations.states, idle) if still)
    return f"No dynamics can be told from noise in {names}. If it changes faster than the sampling, sample more often."


def _aliases(problem: Problem, best: Incumbent, equations: Equations) -> str:
    """Where the data lie on a curve or surface, a term can be traded for others with no loss at all."""
    if not best.aliased:
        return ""
    own, other = _terms(problem, best.fit.subset), _terms(problem, best.aliased)
    if not (own & ~other).any():
        return ""
    return (
        f"Several models fit equally well along these data, where {_named(equations, own & ~other)} can be traded for "
        f"{_named(equations, other & ~own) or 'a change in the other terms'}. The data lie on one curve or surface, "
        "as a single orbit or a conserved total does. A run from a different start would tell the models apart."
    )


def _rivals(problem: Problem, best: Incumbent, equations: Equations) -> str:
    assert equations.probability is not None
    chosen, probability = equations.coefficients != 0, equations.probability
    weak, likely = chosen & (probability < SURE), ~chosen & (probability > POSSIBLE)
    if not (weak.any() or likely.any()):
        return ""
    others = ~chosen & (probability >= min(POSSIBLE, max(probability[~chosen].max(initial=0), 0.05)))
    parts = [f"{_named(equations, weak)} may not belong"] * int(weak.any())
    parts += [f"{_named(equations, others)} may be missing"] * int(others.any())
    return f"Several models fit about equally well: {', and '.join(parts)}. The ladder of alternatives shows them."


def _second_solution(problem: Problem, best: Incumbent, equations: Equations) -> str:
    """Another start may have found other constants that fit as well, as when two rates in series are swapped."""
    for theta in [] if best.equals is None else best.equals:
        stds, own = equations.stds()[equations.size :], best.fit.theta
        apart = np.abs(theta - own) > np.maximum(APART * stds, np.maximum(np.abs(theta), np.abs(own)) / 2)
        if apart.any():
            values = [f"{PLAIN.name(k)} = {v:.3g}" for k, v, far in zip(equations.constants, theta, apart) if far]
            return f"Another solution fits equally well, with {', '.join(values)}. prior.guesses chooses between them."
    return ""


def _unidentified(equations: Equations) -> str:
    lost = np.isinf(equations.stds())
    terms = np.zeros(equations.coefficients.shape, dtype=bool)
    terms[equations.coefficients != 0] = lost[: equations.size]
    constants = [PLAIN.name(name) for name, gone in zip(equations.constants, lost[equations.size :]) if gone]
    if not lost.any():
        return ""
    return (
        f"The data cannot identify {', '.join(constants) or _named(equations, terms)}: other values fit just as well. "
        "Give one of them a value, or measure more."
    )


def _terms(problem: Problem, subset: Subset) -> Bool[np.ndarray, "state monomial"]:
    terms, active = problem.terms, list(subset)
    present = terms.offset != 0
    for place in terms.formulas:
        present[place] = True
    np.logical_or.at(present.T, terms.monomial[active], terms.direction[active] != 0)
    return present


def _named(equations: Equations, terms: Bool[np.ndarray, "state monomial"]) -> str:
    places, variables = np.argwhere(terms), equations.variables
    names = [
        f"{PLAIN.monomial(variables, equations.exponents[j].tolist()) or 'a constant'} in "
        f"{PLAIN.derivative(equations.states[i], equations.time)}"
        for i, j in places[:NAMED]
    ]
    names += [f"{len(places) - NAMED} more"] * (len(places) > NAMED)
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
