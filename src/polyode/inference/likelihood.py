"""Maximum likelihood under process noise, where least squares is biased.

The latent states absorb more noise under some θ than under others, and least squares favours those. The
log-determinant in the deviance corrects for that, so these steps follow its slope too.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Float

from polyode.inference.estimation import stochastic_estimate
from polyode.inference.gauss_newton import Linearisation
from polyode.solvers.least_squares import damping_for, least_squares
from polyode.solvers.levenberg_marquardt import levenberg_marquardt

MOST_WORK = 1e7  # parameters × nodes × states²
ROUNDS, TRIALS, TOLERANCE = 12, 2, 0.05


@dataclass(frozen=True)
class _Tilted:
    point: Linearisation

    @property
    def cost(self) -> float:
        return self.point.result.deviance

    @cached_property
    def target(self) -> Float[np.ndarray, " row"]:
        """Of the linear problem, moved so that it has the log-determinant's slope, which is taken by differences."""
        point, triangle = self.point, self.point.reduction.triangle
        nudges = 1e-3 / (np.linalg.norm(triangle[:, :-1], axis=0) + 1e-30)
        problem, held = point.problem, point.held().fit
        fields = (problem.terms.field(point.fit.active, point.fit.theta + nudge) for nudge in np.diag(nudges))
        logdets = [Linearisation.at(problem, held, point.weights, field).reduction.logdet for field in fields]
        rises = np.nan_to_num(np.array(logdets) - point.reduction.logdet)
        return -triangle[:, -1] - np.linalg.lstsq(triangle[:, :-1].T * nudges[:, None], rises / 2, rcond=1e-6)[0]

    def step(self, share: float) -> tuple[np.ndarray, float]:
        """With its predicted gain."""
        fit, design = self.point.fit, self.point.reduction.triangle[:, :-1]
        limits = self.point.limits - fit.theta
        step = least_squares(design, self.target, damping_for(design, self.target, share), limits=limits)
        return step, float(self.target @ self.target - np.square(design @ step - self.target).sum())

    @property
    def remaining(self) -> float:
        return self.step(1.0)[1] if self.cost < np.inf and len(self.point.fit.theta) else 0.0

    def trial(self, share: float) -> tuple["_Tilted", float]:
        step, expected = self.step(share)
        trial = _Tilted(self.point.moved(step, share))
        return trial, (self.cost - trial.cost) / (expected + 1e-300)


def most_likely(point: Linearisation) -> Linearisation:
    """Estimates the noise and steps in θ, in turn.

    The evidence is flat where the measurement noise is slight, so that is also started as large as the process noise.
    Each step integrates once for every parameter, so a very large model keeps its least-squares fit.
    """
    if len(point.fit.theta) * point.fit.x.numel() * point.fit.x.shape[1] > MOST_WORK:
        return point
    noise = point.fit.noise
    level = np.where(point.problem.given_level > 0, noise.level, np.maximum(noise.level, noise.total / 2))
    best, point = point, point.under(replace(noise, level=level))
    for _ in range(ROUNDS):
        weighed = point.under(stochastic_estimate(point.held(), TOLERANCE, 20).fit.noise)
        start = _Tilted(weighed.moved(0 * weighed.fit.theta) if weighed.cost < np.inf else weighed)
        before, point = point, levenberg_marquardt(start, TOLERANCE, TRIALS).point
        if not point.result.deviance < before.result.deviance - TOLERANCE:
            break
    return min(best, before, point, key=lambda each: each.result.deviance)
