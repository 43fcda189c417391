"""The task that fits a given model's constants, from one start after another."""

from dataclasses import replace

import numpy as np

from polyode.inference.estimation import first_noise
from polyode.inference.gauss_newton import Fit, Linearisation, descend
from polyode.inference.guesses import guess
from polyode.inference.noise import FLOOR
from polyode.inference.problem import Problem
from polyode.inference.settling import settle
from polyode.models.units import root_mean_square
from polyode.selection.agenda import is_explained
from polyode.selection.criterion import Criterion
from polyode.selection.state import FitState, Incumbent, Task

CONFIRMATIONS = 4  # a minimum that this many further starts reach, and none beats, is taken for the lowest
SAME = 2.0  # deviances this close are one minimum


def fit_constants(problem: Problem, state: FitState, task: Task) -> FitState:
    attempt, theta = task.number, guess(problem, task.number)
    process_noise = root_mean_square(problem.samples.rises(problem.smooth.values), FLOOR) * problem.has_process_noise
    x, noise = problem.states_along(problem.smooth), first_noise(problem, process_noise)
    point = Linearisation.fresh(problem, np.arange(0), theta, x, noise)
    for _ in range(0 if problem.measured.all() else 3):  # hidden states first follow the guess
        if point.cost < np.inf:
            point = point.moved(np.zeros_like(theta)).restepped()
    fit = settle(descend(point, 40)).result

    best = state.best
    same = SAME * (
        1 if fit.noise.deterministic else 1 + 0.01 * problem.count
    )  # a fit with process noise is not converged as far
    gain = _gain(problem, fit, best.fit) if best else np.inf
    if gain > same / 2 and fit.deviance < np.inf:
        best = Incumbent(fit, Criterion(0.0))
    elif best and gain > -same:
        equals = fit.theta[None] if best.equals is None else np.vstack([best.equals, fit.theta])
        best = replace(best, equals=equals, confirmations=best.confirmations + 1)
    # With hidden states, even a perfect fit may not be the only one.
    explained = best and problem.measured.all() and is_explained(problem, best.fit)
    enough = explained or (best and best.confirmations >= CONFIRMATIONS) or attempt + 1 >= problem.tuning.attempts
    return replace(state, best=best, agenda=(*[Task(task.kind, attempt + 1)] * (not enough), *state.agenda))


def _gain(problem: Problem, new: Fit, old: Fit) -> float:
    """In deviance. Two exact solutions are compared by their misfit alone, whatever each asks of the starts."""
    if (
        new.noise.deterministic
        and old.noise.deterministic
        and not problem.absolute
        and new.deviance < np.inf
        and np.abs(np.log(new.noise.scatter / old.noise.scatter)[problem.measured]).max() < 0.1
    ):
        return 2 * problem.count * float(np.log(old.noise.scatter / new.noise.scatter)[problem.measured].mean())
    return old.deviance - new.deviance
