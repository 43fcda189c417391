"""The task that fits a given model's constants, from one start after another."""

from dataclasses import replace

import numpy as np

from polyode.data.units import root_mean_square
from polyode.fitting.agenda import is_explained
from polyode.fitting.evidence import Yardstick
from polyode.fitting.gauss_newton import Point, descend
from polyode.fitting.guesses import guess
from polyode.fitting.noise import FLOOR
from polyode.fitting.problem import Problem
from polyode.fitting.settling import first_noise, settle
from polyode.fitting.state import Contender, FitState, Task

ATTEMPTS = 24
CONFIRMATIONS = 4  # a minimum that this many further starts reach, and none beats, is taken for the lowest
SAME = 2.0  # deviances this close are one minimum


def fit_constants(problem: Problem, state: FitState, task: Task) -> FitState:
    attempt, theta = task.number, guess(problem, task.number)
    rises = np.diff(problem.smooth.x, axis=0)[problem.samples.linked]
    drift = root_mean_square(rises, FLOOR) * problem.may_drift
    x, noise = problem.samples.tensor(problem.smooth.x), first_noise(problem, drift)
    point = Point.fresh(problem, np.arange(len(theta)), theta, x, noise)
    for _ in range(0 if problem.measured.all() else 3):  # hidden states first follow the guess
        if point.cost < np.inf:
            point = point.moved(np.zeros_like(theta)).restepped()
    fit = settle(descend(point, 40)).result

    best = state.best
    same = SAME * (1 if fit.noise.tight else 1 + 0.01 * problem.count)  # a fit with drift is not converged as far
    if fit.deviance < (best.fit.deviance - same / 2 if best else np.inf):
        best = Contender(fit, Yardstick(0.0))
    elif best and fit.deviance < best.fit.deviance + same:
        earlier = [] if best.equals is None else best.equals
        best = replace(best, equals=np.array([*earlier, fit.theta]), confirmations=best.confirmations + 1)
    # With hidden states, even a perfect fit may not be the only one.
    explained = best and problem.measured.all() and is_explained(problem, best.fit)
    enough = explained or (best and best.confirmations >= CONFIRMATIONS) or attempt + 1 == ATTEMPTS
    return replace(state, best=best, agenda=(*[Task(task.kind, attempt + 1)] * (not enough), *state.agenda))
