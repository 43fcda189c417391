"""The best model of each size, and the close rivals of the chosen one."""

import numpy as np

from polyode.fitting.gauss_newton import Point
from polyode.fitting.moves import Subset
from polyode.fitting.problem import Problem
from polyode.fitting.selection import Neighbourhood
from polyode.fitting.state import Contender
from polyode.fitting.subsets import NEAR

BELOW = 3  # sizes on the ladder under the chosen one; one more lies above it
RIVALS = 3
FAR = 60.0  # a size whose best scores this much worse than the chosen model gets one refit, not several
WILD = 100.0  # a coefficient this many times the chosen model's largest marks a model that only absorbs the data


def rungs(problem: Problem, best: Contender) -> list[tuple[Point, float]]:
    """Each other model, refitted, with its evidence: the log of its odds against the chosen one."""
    own, degree = best.fit.subset, -1 if best.fit.noise.rigid else best.degree  # a rigid fit was only pruned
    near = Neighbourhood.of(Point.at(problem, best.fit), degree, best.yardstick)
    refits: dict[Subset, tuple[Point, float]] = {own: (near.point, 0.0)}
    largest = WILD * max(np.abs(best.fit.theta).max(initial=0), 1 / WILD)

    def evidence(subset: Subset, around: Neighbourhood = near) -> float:
        if subset not in refits:
            point = around.refit(subset)
            tame = np.abs(point.fit.theta).max(initial=0) < largest
            refits[subset] = point, (near.score - best.yardstick.score(problem, point.result)) / 2 if tame else -np.inf
        return refits[subset][1]

    ranked = sorted(best.ranked, key=best.ranked.__getitem__)
    chosen = [s for s in ranked if best.ranked[s] < best.ranked[own] + NEAR / 2 and set(s) <= set(near.columns)]
    chosen = chosen[: RIVALS + 1]
    for size in range(max(len(own) - BELOW, min(len(own), 1)), len(own) + 2):
        if size == len(own):
            continue
        around = near if size < len(own) or degree >= 0 else Neighbourhood.of(near.point, best.degree, best.yardstick)
        scores = {subset: score for subset, score in around.ranked(size).items() if len(subset) == size}
        close = size < len(own) and min(scores.values(), default=np.inf) < near.score + FAR
        picks = list(scores)[: RIVALS if close else 1]
        chosen += sorted(picks, key=lambda subset: -evidence(subset, around))[:1]
    return [refits[subset] for subset in dict.fromkeys(chosen) if subset != own and np.isfinite(evidence(subset))]
