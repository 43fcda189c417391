"""The noise model, and the weights that it gives to measurements and to the links between nodes."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from polyode.inference.problem import Problem

FLOOR = 1e-9  # no scaled state is known better than this
EXACT = 1e-4  # an exact value's error, as a share of its state's noise
ANCHOR = 1e-5  # a start that nothing observes is held where it is by this share of a measurement's weight
TETHER = 10.0  # and by this precision on its relative size, or a scale that no data fix would run away


@dataclass(frozen=True)
class NoiseModel:
    """A measurement of x has variance level² + growth² x². A state of typical size wanders by `process_noise` in one
    typical step, and that grows with the value as the measurement's error does.

    With no process noise the noise is "tight": the nodes lie on one solution of the equations.
    """

    level: Float[np.ndarray, " state"]
    growth: Float[np.ndarray, " state"]
    process_noise: Float[np.ndarray, " state"]
    size: Float[Tensor, "node state"] | None = None  # the x of the formula, if anything grows
    excess: Float[Tensor, "row state"] | None = None  # the further variance of outliers
    no_process_noise: bool = False  # no process noise is to be estimated, even if the residuals show some

    @property
    def deterministic(self) -> bool:
        return not self.process_noise.any()

    @property
    def scatter(self) -> Float[np.ndarray, " state"]:
        """The measurement error of a value of typical size."""
        return np.hypot(self.level, self.growth)

    @property
    def total(self) -> Float[np.ndarray, " state"]:
        return np.hypot(self.scatter, self.process_noise)

    def times(self, factor: float) -> "NoiseModel":
        factor = max(factor, FLOOR / self.total.max())
        excess = None if self.excess is None else self.excess * factor**2
        return replace(
            self,
            level=self.level * factor,
            growth=self.growth * factor,
            process_noise=self.process_noise * factor,
            excess=excess,
        )

    def resembles(self, other: "NoiseModel", factor: float, states: np.ndarray | slice = slice(None)) -> bool:
        mine, theirs = (
            np.array([n.level, n.growth, n.process_noise + 0.01 * n.scatter])[:, states] for n in (self, other)
        )
        outliers = [0 if n.excess is None else int(n.excess.count_nonzero()) for n in (self, other)]
        close = (mine <= factor * theirs) & (theirs <= factor * mine)
        return bool(close.all()) and abs(outliers[0] - outliers[1]) <= 0.05 * max(outliers)


@dataclass(frozen=True)
class Weights:
    """Reciprocal standard deviations, zero where there is no measurement or no link."""

    observation: Float[Tensor, "row state"]
    continuity: Float[Tensor, "segment state"]
    held: Float[Tensor, "row state"]  # `observation`, and the anchors, which only damp a step
    precision: Float[Tensor, "node state"]  # all that is diagonal in the states' normal matrix
    tolerance: Float[Tensor, "segment state"]  # a solver's error that would go unnoticed
    constant: float  # Σ log variance, and the penalty of the noise model's own parameters
    quiet: float  # the part of a sum of squares that lies under the floor, and so is no evidence


def outlier_threshold(count: int) -> float:
    """In standard deviations: Gaussian noise passes it in about one data set of a hundred, with a margin if small."""
    return np.sqrt(2 * np.log(count + 1)) + 1 + 12 / count


def weigh(problem: Problem, noise: NoiseModel, anchor: float = ANCHOR, tether: float = TETHER) -> Weights:
    samples, count = problem.samples, problem.count
    local = samples.tensor(noise.level**2).expand(len(samples.t), -1)
    if noise.size is not None:
        local = local + (samples.tensor(noise.growth) * noise.size) ** 2
    variance = samples.at_rows(local)
    if samples.error is not None:
        given = torch.where(samples.error == 0, EXACT**2 * variance, samples.error.clamp(min=FLOOR) ** 2)
        variance = torch.where(samples.error.isnan(), variance, given)
    penalty = np.log(count) * (np.count_nonzero(noise.growth) + np.count_nonzero(noise.process_noise))
    if noise.excess is not None:
        variance, threshold = variance + noise.excess, outlier_threshold(count)
        penalty += int(noise.excess.count_nonzero()) * (threshold**2 - 2 * np.log(threshold) - 1)

    # Even tight links give a little: over a whole run, less than the error of its mean.
    give = max(0.3 / samples.longest, 3e-4)
    exposure = samples.segments.step[:, None] if problem.method.objective == "latent" else 1.0
    wander = samples.tensor((noise.process_noise / noise.scatter) ** 2) * local[1:] * exposure
    slack = give**2 * local[1:] + wander
    observation, link = samples.seen * variance.rsqrt(), samples.continuity * slack.rsqrt()
    held = observation
    if samples.unobserved_start is not None:
        anchor = max(anchor, tether * np.exp(2 * np.log(noise.scatter[problem.measured]).mean()))
        held = observation + samples.unobserved_start * (anchor / samples.at_rows(local)).sqrt()
    precision = samples.sum_by_node(held**2)
    precision[1:] += link**2
    logs = (samples.telling * variance.log()).sum() + (samples.continuity * slack.log()).sum()
    tolerance = (1e-5 * local[1:] + 1e-3 * wander).sqrt()
    quiet = count * FLOOR**2 * float((local[1:] + wander)[:, : len(problem.data.names)].reciprocal().mean())
    return Weights(observation, link, held, precision, tolerance, float(logs) + penalty, quiet)


def misfit(problem: Problem, weights: Weights, squares: np.ndarray | float) -> np.ndarray | float:
    """Minus twice the log likelihood of a weighted sum of squares, at the best overall scale unless that is given."""
    if problem.absolute:
        return squares
    return problem.count * (1 + np.log((squares + weights.quiet) / problem.count))
