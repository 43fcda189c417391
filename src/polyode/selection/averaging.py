"""The posterior over models and noise models, as a mixture of Gaussians about the chosen fit."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import ndtr, ndtri, softmax

from polyode.inference.gauss_newton import Linearisation
from polyode.inference.noise_averaging import plausible_noises
from polyode.inference.posterior import Gaussian
from polyode.inference.problem import Problem
from polyode.selection.neighbourhood import Neighbourhood
from polyode.selection.state import Incumbent
from polyode.solvers.subsets.moves import Subset
from polyode.solvers.subsets.search import NEAR

MOST_MEMBERS = 16  # of the mixture that a band is drawn from
MOST_COLUMNS = 60  # beside the chosen model's, that its rivals may use
WIDENINGS = np.geomspace(1, 100, 200)[:, None]  # the factors that an interval may be widened by


@dataclass(frozen=True)
class Posterior:
    models: dict[Subset, float]  # each one's probability
    chosen: list[tuple[float, Gaussian]]  # the chosen model under each noise model, its own first
    members: list[tuple[float, Gaussian]]  # what a forecast averages over
    widening: Float[np.ndarray, " parameter"] | float = 1.0  # of the chosen model's intervals, to take in its rivals

    def probabilities(self, problem: Problem) -> Float[np.ndarray, "state monomial"]:
        """That each term belongs."""
        return np.average([terms_of(problem, s) for s in self.models], axis=0, weights=list(self.models.values()))


def posterior(point: Linearisation, best: Incumbent, whole: Gaussian | None = None) -> Posterior:
    """`whole` is the chosen model's on all the shards of large data. It then stands alone."""
    problem, own = point.problem, best.fit.subset
    odds = _odds(best.ranked or {own: 0.0}, own, ceiling=0.0)  # the chosen model beat every rival that was refitted
    if whole:
        return Posterior(odds, [(1.0, whole)], [(1.0, whole)])
    # A flawed model's residuals are no noise of any kind. Its evidence is discounted instead.
    tempered = best.memory or best.flaw or problem.method.objective != "latent"
    noises = [(1.0, point)] if tempered else plausible_noises(point)
    inflation = best.criterion.inflation if tempered else 1.0

    simple = problem.terms.up_to(min(2, best.degree))
    columns = list(dict.fromkeys([*own, *(c for s in odds for c in s), *simple.tolist()]))[: len(own) + MOST_COLUMNS]
    nears = [Neighbourhood.of(each, np.array(columns, dtype=int), best.criterion) for _, each in noises]
    joint = {(0, subset): noises[0][0] * each for subset, each in odds.items()}
    misjudged = _misjudged(nears[0], best) if problem.terms.searched and problem.model.constants and nears[1:] else {}
    for k, near in enumerate(nears[1:], 1):
        others = odds
        if problem.terms.searched and noises[k][0] > 1e-3:
            others = _odds({subset: score + misjudged.get(subset, 0) for subset, score in near.ranked().items()}, own)
        joint |= {(k, subset): noises[k][0] * each for subset, each in others.items()}
    total = sum(joint.values())
    models: dict[Subset, float] = defaultdict(float)
    for (_, subset), weight in joint.items():
        models[subset] += weight / total

    # A term that the data could not have shown may still decide the future, so simple ones have a share of their own.
    weights = defaultdict(float, {key: weight / total for key, weight in joint.items()})
    larger: dict[Subset, float] = {}
    if problem.terms.searched:
        k = int(np.argmax([weight for weight, _ in noises]))
        larger = nears[k].with_one_more(simple)
        weights = defaultdict(float, {key: weight * (1 - problem.tuning.unseen) for key, weight in weights.items()})
        for subset, share in zip(larger, softmax([-score / 2 for score in larger.values()]) if larger else ()):
            weights[k, subset] += problem.tuning.unseen * share
    usable = [key for key in weights if set(key[1]) <= set(nears[key[0]].columns.tolist()) and weights[key] > 2e-3]
    usable = sorted(usable, key=lambda key: -weights[key])[: max(2, min(MOST_MEMBERS, 50_000 // (len(own) + 1) ** 2))]
    gaussians = {(k, s): nears[k].gaussian(s, inflation) for k, s in {*usable, *((k, own) for k in range(len(nears)))}}
    chosen = [(weight, gaussians[k, own]) for k, (weight, _) in enumerate(noises)]
    return Posterior(
        dict(models),
        chosen,
        [(weights[k, s], _unshrunk(gaussians[k, s], own if s in larger else s)) for k, s in usable],
        _widening(chosen, [(joint[key], gaussians[key]) for key in usable if key in joint]),
    )


def _widening(
    chosen: list[tuple[float, Gaussian]], models: list[tuple[float, Gaussian]]
) -> Float[np.ndarray, " parameter"]:
    """The factors at which each interval holds 95% of its parameter's posterior, over the models that have it."""
    own = chosen[0][1]
    variance = sum(weight * (np.square(g.root).sum(axis=1) + (g.theta - own.theta) ** 2) for weight, g in chosen)
    reach = ndtri(0.975) * np.sqrt(variance) * WIDENINGS
    excess, constants = np.zeros_like(reach), np.ones(len(own.theta) - len(own.active), dtype=bool)
    for weight, other in models:
        if not np.array_equal(other.active, own.active):
            mine, theirs = (np.r_[np.isin(a.active, b.active), constants] for a, b in ((own, other), (other, own)))
            shift, std = other.theta[theirs] - own.theta[mine], np.linalg.norm(other.root[theirs], axis=1) + 1e-300
            excess[:, mine] += weight * ndtr((np.array([shift, -shift])[:, None] - reach[:, mine]) / std).sum(axis=0)
            excess[:, mine] -= weight * 0.05
        else:
            excess += weight * (2 * ndtr(ndtri(0.025) * WIDENINGS) - 0.05)
    return WIDENINGS[np.minimum((excess > 1e-9).sum(axis=0), len(WIDENINGS) - 1), 0]


def _unshrunk(gaussian: Gaussian, chosen: Subset) -> Gaussian:
    """With twice the standard deviation for a term that was not chosen, since its estimate came out small."""
    rows = gaussian.root[: len(gaussian.active)][~np.isin(gaussian.active, chosen)]
    along = gaussian.root @ rows.T / (np.linalg.norm(rows, axis=1) + 1e-300)
    return replace(gaussian, root=np.c_[gaussian.root, np.sqrt(3) * along])


def _misjudged(near: Neighbourhood, best: Incumbent) -> dict[Subset, float]:
    """What the search's refits added to each rival's linear score.

    To first order a change of K turns g = x/(K + x) into g², so only a refit tells the two apart.
    """
    linear, own = near.ranked(), best.fit.subset
    errors = {subset: best.ranked[subset] - linear[subset] for subset in linear.keys() & best.ranked.keys()}
    return {subset: error - errors[own] for subset, error in errors.items()} if own in errors else {}


def _odds(scores: dict[Subset, float], own: Subset, ceiling: float = np.inf) -> dict[Subset, float]:
    """Against the chosen model, the best first."""
    if own not in scores:
        return {own: 1.0}
    near = sorted((subset for subset in scores if scores[subset] < scores[own] + 2 * NEAR), key=scores.__getitem__)
    return {subset: float(np.exp(min((scores[own] - scores[subset]) / 2, ceiling, 50))) for subset in near}


def terms_of(problem: Problem, subset: Subset) -> Bool[np.ndarray, "state monomial"]:
    terms, active = problem.shown, list(subset)
    present = terms.offset != 0
    for place in terms.formulas:
        present[place] = True
    np.logical_or.at(present.T, terms.monomial[active], terms.direction[active] != 0)
    return present
