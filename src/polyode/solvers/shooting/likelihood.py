"""The Gaussian deviance of a system's outputs, with what Gauss-Newton needs of its derivatives."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int

from polyode.solvers.shooting.multistart import Quadratic
from polyode.solvers.shooting.system import ShootingSystem

MOST_VALUES = 2**21  # of the derivatives that are held at one time


@dataclass(frozen=True)
class Likelihood:
    """Each value's standard deviation is its `error`, times its group's level, times any output that is its `scale`.

    The levels are no parameters: at each θ, each takes its best value within its limits.
    """

    system: ShootingSystem
    node: Int[np.ndarray, " value"]
    output: Int[np.ndarray, " value"]
    values: Float[np.ndarray, " value"]
    error: Float[np.ndarray, " value"]
    group: Int[np.ndarray, " value"]
    limits: Float[np.ndarray, "2 group"]
    count: Callable[[float, float], None]  # is told the work
    weight: float = 1.0  # of each value
    scale: Int[np.ndarray, " value"] | None = None

    def __call__(self, theta: Float[np.ndarray, "batch parameter"], tolerance: float) -> Quadratic:
        """Minus twice the log likelihood, half its gradient, and Fisher's information."""
        if len(theta) > 1 and theta.size * len(self.system.t) * len(self.system.outputs) > MOST_VALUES:
            halves = (self(half, tolerance) for half in np.array_split(theta, 2))
            return Quadratic(*map(np.concatenate, zip(*halves)))
        outputs = self.system.solve(theta, tolerance, self.count)
        residuals, deviations, levels = self.residuals(outputs)
        deviations = deviations * levels[:, self.group]
        z = residuals / deviations
        cost = (z**2 + np.log(2 * np.pi * deviations**2)).sum(axis=1)
        jacobian = outputs[:, self.node, self.output, 1:] / deviations[:, :, None]
        if self.scale is not None:
            scales = outputs[:, self.node, self.scale]
            jacobian = np.concatenate([jacobian, np.sqrt(2) * scales[:, :, 1:] / scales[:, :, :1]], axis=1)
            z = np.c_[z, (1 - z**2) / np.sqrt(2)]
        self.count(40, jacobian.size * (10 + theta.shape[1] / 4))
        return Quadratic(
            *(self.weight * part for part in (cost, (z[:, None] @ jacobian)[:, 0], jacobian.mT @ jacobian))
        )

    def residuals(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray, Float[np.ndarray, "batch group"]]:
        """With their standard deviations before the levels, and the levels."""
        residuals = outputs[:, self.node, self.output, 0] - self.values
        deviations = self.error * (1.0 if self.scale is None else outputs[:, self.node, self.scale, 0])
        deviations = np.where(deviations > 0, deviations, np.nan)
        return residuals, deviations, np.sqrt((residuals / deviations) ** 2 @ self._means).clip(*self.limits)

    @cached_property
    def _means(self) -> Float[np.ndarray, "value group"]:
        members = self.group[:, None] == np.arange(self.limits.shape[1])
        return members / np.maximum(members.sum(axis=0), 1)
