"""The best model of each size, and the close rivals of the chosen one."""

from itertools import islice

import numpy as np

from polyode.inference.estimation import estimate, first_noise
from polyode.inference.gauss_newton import Linearisation, descend
from polyode.inference.problem import Problem
from polyode.inference.settling import without_memory
from polyode.models.units import root_mean_square
from polyode.selection.agenda import budget
from polyode.selection.neighbourhood import Neighbourhood
from polyode.selection.state import Incumbent
from polyode.solvers.subsets.moves import Subset
from polyode.solvers.subsets.search import NEAR

BELOW = 3  # sizes on the ladder under the chosen one; one more lies above it
RIVALS = 3
ASTRAY = 0.5  # one that is worse by this much for each measurement leaves the data, as one solution
PROCESS_NOISE = 0.1  # the share of each step's rise that such a model is taken to miss
WILD = 100.0  # a coefficient this many times the chosen model's largest marks a model that only absorbs the data


def rungs(problem: Problem, best: Incumbent) -> list[tuple[Linearisation, float]]:
    """Each other model, refitted, with its evidence: the log of its odds against the chosen one."""
    own, chosen_point = best.fit.subset, descend(Linearisation.at(problem, best.fit))  # shards may have moved θ
    near = Neighbourhood.of(chosen_point, problem.terms.up_to(best.degree), best.criterion)
    refits: dict[Subset, tuple[Linearisation, float]] = {own: (near.point, 0.0)}
    largest = WILD * max(np.abs(best.fit.theta).max(initial=0), 1 / WILD)

    def evidence(subset: Subset, rough: Neighbourhood | None = None) -> float:
        if subset not in refits:
            with problem.meter.allowing(budget(problem) / 4):  # a rival that converges slowly is not waited for
                if set(own) < set(subset):  # a small addition leaves the noise as it is
                    point = descend(near.proposal(subset))
                else:
                    point = _roughly_fitted(rough.proposal(subset)) if rough else near.refit(subset)
            tame = np.abs(point.fit.theta).max(initial=0) < largest
            refits[subset] = point, (near.score - best.criterion.score(problem, point.result)) / 2 if tame else -np.inf
        return refits[subset][1]

    ranked = sorted(best.ranked, key=best.ranked.__getitem__)
    chosen = [s for s in ranked if best.ranked[s] < best.ranked[own] + NEAR / 2 and set(s) <= set(near.columns)]
    chosen = chosen[: RIVALS + 1]
    for degree in range(1, problem.terms.degree(best.fit.active)):
        simpler = (s for s in ranked if problem.terms.degree(np.array(s, dtype=int)) == degree)
        chosen += [
            s
            for s in islice(simpler, 1)
            if best.ranked[s] < best.ranked[own] + 2 * NEAR and set(s) <= set(near.columns)
        ]
    loose, far = None, problem.tuning.far
    for size in range(max(len(own) - BELOW, min(len(own), 1)), len(own) + 2):
        if size == len(own):
            continue
        scores = _of_size(near, size)
        lag = min(scores.values(), default=np.inf) - near.score
        rough = near if lag > far else None  # it gets one quick refit
        if rough and lag > ASTRAY * problem.count and size < len(own) and best.fit.noise.deterministic:
            rough = loose = loose or _loosened(near)
            scores = _of_size(loose, size)
        tame = (subset for subset in islice(scores, RIVALS + 1) if np.isfinite(evidence(subset, rough)))
        chosen += sorted(islice(tame, 1 if rough or size > len(own) else RIVALS), key=evidence)[-1:]
    # Where a flawed model was refitted under white noise, a further term may only be following its flaw.
    most = 0.0 if best.fit.noise.keep_white else np.inf
    kept = [refits[subset] for subset in dict.fromkeys(chosen) if subset != own and -np.inf < evidence(subset) < most]
    return [
        (_as_one_solution(point) if 2 * odds > -far and best.fit.noise.white else point, odds) for point, odds in kept
    ]


def _of_size(near: Neighbourhood, size: int) -> dict[Subset, float]:
    return {subset: score for subset, score in near.ranked(size).items() if len(subset) == size}


def _loosened(near: Neighbourhood) -> Neighbourhood:
    """With process noise, the linear problem also holds for models that are far from the chosen one."""
    point, problem = near.point, near.point.problem
    rises = problem.samples.rises(point.fit.x.cpu().numpy())
    noise = first_noise(problem, PROCESS_NOISE * root_mean_square(rises) * problem.has_process_noise)
    return Neighbourhood.of(point.under(noise), near.columns, near.criterion)


def _roughly_fitted(point: Linearisation) -> Linearisation:
    """Its noise comes first: under the chosen model's, Gauss-Newton would struggle to fit a much poorer one."""
    held = point.held()  # θ is about right
    return descend(point.under(estimate(held).fit.noise).restepped()) if held.cost < np.inf else point


def _as_one_solution(point: Linearisation) -> Linearisation:
    """As the chosen model is given, where that can be done."""
    has_memory = point.problem.method.objective == "latent" and not point.fit.noise.white
    return (has_memory and without_memory(point)) or point
