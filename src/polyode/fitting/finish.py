"""The task that brings the chosen model to full precision."""

from dataclasses import replace

from polyode.errors import InputError
from polyode.fitting.gauss_newton import Point
from polyode.fitting.problem import Problem
from polyode.fitting.settling import polish
from polyode.fitting.state import FitState, Task


def finish(problem: Problem, state: FitState, task: Task) -> FitState:
    if state.best is None:
        raise InputError(
            "The model blows up, or is undefined, on the data from every start. "
            "Check the equations and the fixed terms, or give prior.guesses for the constants."
        )
    point = polish(Point.at(problem, state.best.fit))
    return replace(state, best=replace(state.best, fit=point.result))
