"""The task that brings the chosen model to full precision."""

from dataclasses import replace

import numpy as np

from polyode.errors import InputError
from polyode.fitting.evidence import Yardstick, inflation_of, redundancy
from polyode.fitting.families import LibraryFamily
from polyode.fitting.gauss_newton import Point
from polyode.fitting.problem import Problem
from polyode.fitting.selection import Neighbourhood
from polyode.fitting.settling import polish, stiffen
from polyode.fitting.state import Contender, FitState, Task


def finish(problem: Problem, state: FitState, task: Task) -> FitState:
    if state.best is None:
        raise InputError(
            "The model blows up, or is undefined, on the data from every start. "
            "Check the equations and the fixed terms, or give prior.guesses for the constants."
        )
    best = state.best
    point = Point.at(problem, best.fit)
    if not best.fit.noise.tight and problem.method.objective == "latent" and (rigid := stiffen(point)):
        point, best = _pruned(rigid, best)
    return replace(state, best=replace(best, fit=polish(point).result))


def _pruned(point: Point, best: Contender) -> tuple[Point, Contender]:
    """Where no model is exact, enough data make any small term significant. One that stays must matter beside the
    error that the model makes anyway.
    """
    problem = point.problem
    inflation = max(inflation_of(problem, point.reduction), redundancy(problem, point.result, best.fit))
    yardstick, ranked, tried = Yardstick.of(problem, point.fit.noise, inflation), {}, set()
    while isinstance(problem.family, LibraryFamily):
        near = Neighbourhood.of(point, -1, yardstick)
        refits = near.challenge(ranked := near.ranked(), tried := tried | {point.fit.subset})
        ranked |= {subset: score for subset, (score, _) in refits.items()} | {point.fit.subset: near.score}
        score, winner = min(refits.values(), key=lambda entry: entry[0], default=(np.inf, point))
        if score >= near.score:
            break
        point = winner
    return point, replace(best, fit=point.result, yardstick=yardstick, ranked=ranked, twin=(), drifting=best.fit.noise)
