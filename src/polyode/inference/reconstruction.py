"""A first guess at hidden states, from what they must have done to the measured ones."""

from dataclasses import replace

import numpy as np

from polyode.inference.estimation import first_noise, stochastic_estimate
from polyode.inference.gauss_newton import Linearisation, descend
from polyode.inference.problem import Problem
from polyode.inference.smoothing import Smooth
from polyode.models.units import root_mean_square
from polyode.terms.scaled import Columns, Theta


def reconstructed(problem: Problem, curve: Smooth, active: Columns, theta: Theta) -> Smooth:
    """The states under this model, with process noise for all that it lacks.

    Where the model is only x' = m(x) h, h is a random walk, and comes out as the smoothed rate of x over m(x). Unlike
    that ratio, it stays finite where m vanishes.
    """
    problem = replace(problem, wandering=True)
    rises = root_mean_square(problem.samples.rises(curve.values))
    pace = np.mean((rises / problem.spread)[problem.measured])
    noise = first_noise(problem, np.where(problem.measured, rises, pace) * problem.has_process_noise, curve)
    point = Linearisation.fresh(problem, active, theta, problem.states_along(curve), noise)
    walk = descend(point.held(), 3)
    if walk.cost == np.inf:
        return curve
    walk = descend(stochastic_estimate(walk, 1.0), 2)
    return replace(curve, values=walk.fit.x.cpu().numpy())
