"""The task that fits a given model's constants, from one start after another."""

from dataclasses import replace

import numpy as np

from polyode.data.units import root_mean_square
from polyode.fitting.latent.estimation import first_noise
from polyode.fitting.latent.gauss_newton import Fit, Point, descend
from polyode.fitting.latent.noise import FLOOR
from polyode.fitting.latent.settling import settle
from polyode.fitting.problem import Problem
from polyode.fitting.state import Contender, FitState, Task
from polyode.fitting.tasks.guesses import guess
from polyode.fitting.terms.agenda import is_explained
from polyode.fitting.terms.evidence import Yardstick

ATTEMPTS = 24
CONFIRMATIONS = 4  # a minimum that this many further starts reach, and none beats, is taken for the lowest
SAME = 2.0  # deviances this close are one minimum


def fit_constants(problem: Problem, state: FitState, task: Task) -> FitState:
    attempt, theta = task.number, guess(problem, task.number)
    drift = root_mean_square(problem.samples.rises(problem.smooth.x), FLOOR) * problem.may_drift
    x, noise = problem.samples.tensor(problem.smooth.x), first_noise(problem, drift)
    point = Point.fresh(problem, np.arange(len(theta)), theta, x, noise)
    for _ in range(0 if problem.measured.all() else 3):  # hidden states first follow the guess
        if point.cost < np.inf:
            point = point.moved(np.zeros_like(theta)).restepped()
    fit = settle(descend(point, 40)).result

    best = state.best
    same = SAME * (1 if fit.noise.tight else 1 + 0.01 * problem.count)  # a fit with drift is not converged as far
    gain = _gain(problem, fit, best.fit) if best else np.inf
    if gain > same / 2 and fit.deviance < np.inf:
        best = Contender(fit, Yardstick(0.0))
    elif best and gain > -same:
        equals = fit.theta[None] if best.equals is None else np.vstack([best.equals, fit.theta])
        best = replace(best, equals=equals, confirmations=best.confirmations + 1)
    # With hidden states, even a perfect fit may not be the only one.
    explained = best and problem.measured.all() and is_explained(problem, best.fit)
    enough = explained or (best and best.confirmations >= CONFIRMATIONS) or attempt + 1 == ATTEMPTS
    return replace(state, best=best, agenda=(*[Task(task.kind, attempt + 1)] * (not enough), *state.agenda))


def _gain(problem: Problem, new: Fit, old: Fit) -> float:
    """In deviance. Two exact solutions are compared by their misfit alone, whatever each asks of the starts."""
    if (
        new.noise.tight
        and old.noise.tight
        and not problem.absolute
        and new.deviance < np.inf
        and new.noise.resembles(old.noise, 1.1, problem.measured)
    ):
        return 2 * problem.count * float(np.log(old.noise.scatter / new.noise.scatter)[problem.measured].mean())
    return old.deviance - new.deviance
