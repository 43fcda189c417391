"""Rounds of estimating the noise and of fitting, in turn.

While a model is wrong its process noise is large, which keeps Gauss-Newton's problem nearly linear. The estimate falls
as the model improves, so it is also the schedule by which multiple shooting approaches one continuous solution.
"""

from dataclasses import replace

import numpy as np

from polyode.inference.estimation import deterministic_estimate, estimate
from polyode.inference.gauss_newton import Linearisation, descend
from polyode.inference.noise import FLOOR, NoiseModel
from polyode.inference.problem import Problem

ROUNDS = 8  # of estimating and refitting; clean data, whose noise falls by decades, need about four
ASTRAY = 0.4  # a solution that misses the data by this share of their spread no longer follows them


def settle(point: Linearisation, rounds: int = ROUNDS) -> Linearisation:
    """Fits the parameters, the noise and the solver's steps until they agree."""
    point = descend(point, tolerance=3.0)
    for _ in range(rounds):
        if point.cost == np.inf:
            break
        weighed = estimate(point)
        stepped = weighed.restepped()
        trial = descend(stepped)
        # Too few steps may have flattered the point, but not by much.
        if trial.result.deviance > point.result.deviance + 1 + 0.2 * point.problem.count * (stepped is not weighed):
            if point.fit.noise.deterministic:
                break
            # The links tightened too fast for Gauss-Newton to follow.
            trial = descend(point.under(replace(point.fit.noise, process_noise=point.fit.noise.process_noise / 5)))
            if trial.result.deviance > point.result.deviance:
                break
        agreed = stepped is weighed and trial.fit.noise.resembles(point.fit.noise, 1.5)
        agreed |= stepped is weighed is trial and trial.fit.noise.deterministic
        point = trial
        if agreed:
            break
    return descend(point)


def polish(point: Linearisation) -> Linearisation:
    """To full precision. Data that are exact to below the floor still have digits to give."""
    if point.fit.noise.total.max() < 10 * FLOOR:
        point = point.restepped(strictness=100)
        trial = point.moved(point.full_step) if point.cost < np.inf else point
        point = min(point, trial, key=lambda candidate: candidate.cost)
    return descend(point, 40, tolerance=1e-3)


def without_process_noise(point: Linearisation) -> Linearisation | None:
    """The fit as one exact solution through each run, if that still follows the data.

    It simulates best. Drift then shows as correlated residuals, which the criterion discounts.
    """
    problem = point.problem
    while not point.fit.noise.deterministic:
        rigid, deviance, _ = deterministic_estimate(point)
        if deviance == np.inf or not follows(problem, rigid.fit.noise):
            return None
        noise = point.fit.noise
        near = (noise.process_noise * np.sqrt(problem.samples.longest) < noise.scatter).all()
        level = np.where(problem.given_level > 0, noise.level, np.sqrt(noise.level * rigid.fit.noise.scatter))
        point = descend(
            (
                rigid if near else point.under(replace(noise, level=level, process_noise=noise.process_noise / 5))
            ).restepped()
        )
        if point.cost == np.inf:
            return None
    point = settle(point.under(replace(point.fit.noise, no_process_noise=True)))
    converged = point.result.deviance < point.goal + 0.1 * problem.count
    return point if converged and follows(problem, point.fit.noise) else None


def follows(problem: Problem, noise: NoiseModel) -> bool:
    return bool((noise.total < ASTRAY * problem.spread)[problem.measured].all())
