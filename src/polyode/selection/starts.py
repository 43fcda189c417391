"""Where Gauss-Newton starts in a search."""

import numpy as np

from polyode.inference.estimation import first_noise
from polyode.inference.gauss_newton import Linearisation
from polyode.inference.guesses import guess
from polyode.inference.noise import FLOOR
from polyode.inference.problem import Problem
from polyode.inference.reconstruction import reconstructed
from polyode.inference.smoothing import Smooth
from polyode.selection.regression import Regression
from polyode.terms.scaled import Columns, Theta

DISTRUST = (1, 3, 8)  # the trust in the regression is divided by these, while its model is long or blows up
DAMPINGS = (1e-8, 1e-5, 1e-2, 1.0)  # of a dense regression; the one whose segments end nearest the data is used


def with_hidden(problem: Problem, curve: Smooth) -> Smooth:
    """With the hidden states that account for the rest of each rate that they enter."""
    if not problem.entries or problem.model.rate_of:
        return curve
    return reconstructed(problem, curve, np.arange(0), guess(problem))


def sparse_start(problem: Problem, columns: Columns, smooth: Smooth) -> Linearisation:
    """A few terms in each equation, with no prior on their size: rates may span many decades."""
    regression = _regression(problem, columns, smooth)
    for distrust in DISTRUST:
        active, theta = regression.sparse(problem.tuning.trusted / distrust)
        short = len(active) <= problem.tuning.long * len(problem.units.states) or distrust == DISTRUST[-1]
        if short and (point := _point(regression, smooth, active, theta)).cost < np.inf:
            break
    return point


def dense_start(problem: Problem, columns: Columns, smooth: Smooth) -> Linearisation:
    """Every term, with a weak prior that keeps the rates near the observed ones: without it, segments blow up."""
    regression = _regression(problem, columns, smooth)
    ridge = 1 / max(np.mean(regression.rises**2), FLOOR**2)
    trials = [_point(regression, smooth, *regression.dense(damping), ridge) for damping in DAMPINGS]
    return min(trials, key=lambda point: point.result.deviance)


def given_start(problem: Problem, coefficients: np.ndarray | None) -> Linearisation:
    """Every term, from a trained network's coefficients, or from a field that is zero."""
    terms = problem.terms
    active = np.arange(len(terms.monomial))
    theta = np.r_[np.zeros(len(active)) if coefficients is None else terms.nearest(coefficients), guess(problem)]
    return _point(_regression(problem, active, problem.smooth), problem.smooth, active, theta)


def empty_start(problem: Problem) -> Linearisation:
    """Nothing but the required terms, at zero: a start that cannot blow up."""
    active = np.unique([group[0] for group in problem.terms.unknowns.required]).astype(int)
    return _point(
        _regression(problem, active, problem.smooth),
        problem.smooth,
        active,
        np.r_[np.zeros(len(active)), guess(problem)],
    )


def along(problem: Problem, smooth: Smooth, active: Columns, theta: Theta) -> Linearisation:
    """This model on these states, with the process noise that joins them."""
    return _point(
        Regression.along(problem, problem.states_along(smooth), active, theta[len(active) :]), smooth, active, theta
    )


def _regression(problem: Problem, columns: Columns, smooth: Smooth) -> Regression:
    return Regression.along(problem, problem.states_along(smooth), columns, guess(problem))


def _point(regression: Regression, smooth: Smooth, active: Columns, theta: Theta, ridge: float = 0.0) -> Linearisation:
    problem = regression.problem
    process_noise = regression.process_noise(active, theta) + FLOOR
    if problem.entries and not problem.model.rate_of:
        process_noise *= problem.has_process_noise
    noise = first_noise(problem, process_noise, smooth)
    return Linearisation.fresh(problem, active, theta, problem.states_along(smooth), noise, ridge)
