"""Rounds of estimating the noise and of fitting, in turn.

While a model is wrong its process noise is large, which keeps Gauss-Newton's problem nearly linear. The estimate falls
as the model improves, so it is also the schedule by which multiple shooting approaches one continuous solution.
"""

from dataclasses import replace

import numpy as np

from polyode.inference.estimation import estimate, follows, white_estimate
from polyode.inference.gauss_newton import Linearisation, descend
from polyode.inference.noise import FLOOR

ROUNDS = 8  # of estimating and refitting; clean data, whose noise falls by decades, need about four


def settle(point: Linearisation, rounds: int = ROUNDS) -> Linearisation:
    """Fits the parameters, the noise and the solver's steps until they agree."""
    point = descend(point, tolerance=3.0)
    if point.problem.memoryless and point.cost < np.inf:
        point = _one_solution(point) or point
    for _ in range(rounds):
        if point.cost == np.inf:
            break
        weighed, noise = estimate(point), point.fit.noise
        stepped = weighed.restepped()
        trial = descend(stepped)
        # Too few solver steps may have flattered the point, but not by much.
        if trial.result.deviance > point.result.deviance + 1 + 0.2 * point.problem.count * (stepped is not weighed):
            if noise.deterministic:
                break
            # The process noise fell too fast for Gauss-Newton to follow.
            lower = noise.process_noise / point.problem.tuning.gradual
            trial = descend(point.under(replace(noise, process_noise=lower)))
            if trial.result.deviance > point.result.deviance:
                break
        agreed = stepped is weighed and trial.fit.noise.resembles(noise, 1.5)
        agreed |= stepped is weighed is trial and trial.fit.noise.deterministic
        point = trial
        if agreed or point.problem.meter.spent:
            break
    mixed = point.problem.model.differing and point.fit.noise.white and point.cost < np.inf
    return converged(point, 0.3) if mixed else descend(point)


def converged(point: Linearisation, tolerance: float = 3e-3) -> Linearisation:
    """Goes on until the fit and its white noise, whose weights or spreads between runs depend on it, stop moving."""
    for _ in range(5 * ROUNDS):
        trial = descend(white_estimate(point)[0].restepped(), tolerance=tolerance / 3)
        if trial.cost == np.inf or trial.remaining > 1:
            break
        before, point = point.result.deviance, trial
        if abs(point.result.deviance - before) < tolerance or point.problem.meter.spent:
            break
    return point


def polish(point: Linearisation) -> Linearisation:
    """To full precision. Data that are exact to below the floor still have digits to give."""
    if point.fit.noise.total.max() < 10 * FLOOR:
        point = point.restepped(strictness=100)
        trial = point.moved(point.full_step) if point.cost < np.inf else point
        point = min(point, trial, key=lambda candidate: candidate.cost)
    # The mean of separate constants is held only by their vague prior.
    return descend(point, 40, tolerance=1e-9 if point.problem.model.separate else 1e-3)


def without_memory(point: Linearisation) -> Linearisation | None:
    """The least-squares fit of one solution through each run, if that still follows the data."""
    if (joined := _one_solution(point)) is None:
        return None
    point = settle(joined.under(replace(joined.fit.noise.without_memory(), keep_white=True)))
    close = point.result.deviance < point.goal + 0.1 * point.problem.count
    return point if close and follows(point.problem, point.fit.noise) else None


def _one_solution(point: Linearisation) -> Linearisation | None:
    """Lowers the process noise, step by step, to none."""
    problem, states = point.problem, len(point.fit.noise.process_noise)
    while not point.fit.noise.deterministic:
        white, noise = white_estimate(point)[0], point.fit.noise
        if white.goal == np.inf or not follows(problem, white.fit.noise):
            return None
        if (noise.process_noise * np.sqrt(problem.samples.longest) >= noise.scatter[:states]).any():
            level = np.where(problem.given_level > 0, noise.level, np.sqrt(noise.level * white.fit.noise.scatter))
            white = point.under(replace(noise, level=level, process_noise=noise.process_noise / problem.tuning.gradual))
        if (point := descend(white.restepped())).cost == np.inf:
            return None
    return point
