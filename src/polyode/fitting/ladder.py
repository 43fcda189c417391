"""The best model of each size, and the close rivals of the chosen one."""

from dataclasses import replace

import numpy as np

from polyode.fitting.gauss_newton import Point
from polyode.fitting.problem import Problem
from polyode.fitting.selection import Neighbourhood
from polyode.fitting.state import Contender
from polyode.fitting.subsets import NEAR, Subset

BELOW, ABOVE = 3, 1  # sizes on the ladder, around the chosen one
RIVALS = 3
FAR = 60.0  # a size whose best scores this much worse than the chosen model gets one refit, not several
OFF_SIZE = 1e6  # the price that holds a search to one size


def rungs(problem: Problem, best: Contender) -> list[tuple[Point, float]]:
    """Each other model, refitted, with its evidence: the log of its odds against the chosen one."""
    point = Point.at(problem, best.fit)
    near = replace(Neighbourhood.of(point, best.degree), yardstick=best.yardstick)
    own, score = tuple(best.fit.active.tolist()), best.yardstick.score(problem, point.result)
    refits: dict[Subset, tuple[Point, float]] = {own: (point, 0.0)}

    def refit(subset: Subset) -> float:
        if subset not in refits:
            other = near.refit(subset)
            refits[subset] = other, (score - best.yardstick.score(problem, other.result)) / 2
        return refits[subset][1]

    ranked = sorted(best.ranked, key=best.ranked.__getitem__)
    chosen = [s for s in ranked if best.ranked[s] < best.ranked[own] + NEAR / 2 and set(s) <= set(near.columns)]
    chosen = chosen[: RIVALS + 1]
    for size in range(max(len(own) - BELOW, 1), len(own) + ABOVE + 1):
        by_size = near.scoring.by_size + OFF_SIZE * np.abs(np.arange(len(near.scoring.by_size)) - size)
        scores = {} if size == len(own) else near.ranked(replace(near.scoring, by_size=by_size), patience=1)
        picks = [subset for subset, value in scores.items() if len(subset) == size and value < score + OFF_SIZE / 2]
        if picks:
            close = size < len(own) and scores[picks[0]] < score + FAR
            chosen.append(max(picks[: RIVALS if close else 1], key=refit))
    return [refits[subset] for subset in dict.fromkeys(chosen) if subset != own and np.isfinite(refit(subset))]
