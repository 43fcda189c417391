"""The noise model, and the weights that it gives to the measurements and to continuity."""

from dataclasses import dataclass, field, replace

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from polyode.inference.problem import Problem

FLOOR = 1e-9  # no scaled state is known better than this
EXACT = 1e-4  # an exact value's error, as a share of its state's noise
STEADFAST = 3e-6  # how far a run's own constant may wander in a step, as a share of its prior's width
LEAST_CONTINUITY_STD = 3e-4  # as a share of the noise. With less, the elimination would lose too many digits
# The prior on a start that nothing observes is centred where the start is, so it only damps a step. Its precision is
# this share of a measurement's, and at least this much on the start's relative size, or a free scale would run away.
START_SHARE, START_PRECISION = 1e-5, 10.0


@dataclass(frozen=True)
class NoiseModel:
    """A measurement of x has variance level² + growth² x².

    A state of typical size gains an error of `process_noise` in one typical step, which grows with the value as the
    measurement's error does. With none, the model is deterministic: each run's nodes lie on one solution.
    A hidden state has a level too, which only says how finely it is resolved.
    """

    level: Float[np.ndarray, " column"]
    growth: Float[np.ndarray, " column"]
    process_noise: Float[np.ndarray, " state"]
    size: Float[Tensor, "node column"] | None = None  # the x of the formula, if anything grows
    excess: Float[Tensor, "row column"] | None = None  # the further variance of outliers
    correlation: Float[np.ndarray, " column"] | None = None  # of measurement errors one typical step apart
    keep_white: bool = False  # no memory is to be estimated, even if the residuals show some
    counted: Bool[np.ndarray, " column"] | None = None  # its variance grows as a count's does, so its size is √x
    between: Float[np.ndarray, " own"] = field(default_factory=lambda: np.zeros(0))  # the spread of each η among runs

    @property
    def deterministic(self) -> bool:
        return not self.process_noise.any()

    @property
    def white(self) -> bool:
        """Whether the noise has no memory: neither process noise nor correlation."""
        return self.deterministic and self.correlation is None

    @property
    def scatter(self) -> Float[np.ndarray, " column"]:
        """The measurement error of a value of typical size."""
        return np.hypot(self.level, self.growth)

    @property
    def total(self) -> Float[np.ndarray, " column"]:
        total = self.scatter
        total[: len(self.process_noise)] = np.hypot(total[: len(self.process_noise)], self.process_noise)
        return total

    def relative(self, problem: Problem) -> Float[np.ndarray, " measured"]:
        """The total, as a share of each measured column's spread."""
        return (self.total / problem.spread)[problem.measured]

    def without_memory(self) -> "NoiseModel":
        return replace(self, process_noise=np.zeros_like(self.process_noise), correlation=None)

    def along(self, x: Float[Tensor, "node column"]) -> "NoiseModel":
        """For other fitted values, if it grows with them."""
        if not self.growth.any():
            return replace(self, size=None)
        if self.counted is not None:
            x = torch.where(torch.as_tensor(self.counted, device=x.device), x.abs().sqrt(), x)
        return replace(self, size=x)

    def times(self, factor: float) -> "NoiseModel":
        factor = max(factor, FLOOR / self.total.max())
        scaled = {name: getattr(self, name) * factor for name in ("level", "growth", "process_noise", "between")}
        return replace(self, excess=None if self.excess is None else self.excess * factor**2, **scaled)

    def resembles(self, other: "NoiseModel", factor: float) -> bool:
        """Whether each part is within this factor of the other's."""
        mine, theirs = (noise._parts() for noise in (self, other))
        outliers = [0 if noise.excess is None else int(noise.excess.count_nonzero()) for noise in (self, other)]
        close = (mine <= factor * theirs) & (theirs <= factor * mine)
        return bool(close.all()) and abs(outliers[0] - outliers[1]) <= 0.05 * max(outliers)

    def _parts(self) -> np.ndarray:
        forgetting = np.ones_like(self.level) if self.correlation is None else 1 - self.correlation
        process = self.process_noise + 0.01 * self.scatter[: len(self.process_noise)]
        return np.concatenate([self.level, self.growth, process, forgetting, self.between])


@dataclass(frozen=True)
class Weights:
    """Reciprocal standard deviations, zero where there is no measurement, or at a start that is free."""

    observation: Float[Tensor, "row column"]
    correlation: Float[Tensor, "row column"] | None  # with the row before
    continuity: Float[Tensor, "node state"]
    tolerance: Float[Tensor, "node state"]  # a solver's error that would go unnoticed
    constant: float  # Σ log variance, and the penalty
    penalty: float  # for the noise model's own parameters
    quiet: float  # the part of a sum of squares that lies under the floor, and so is no evidence


def outlier_threshold(count: int) -> float:
    """In standard deviations: Gaussian noise passes it in about one data set of a hundred, with a margin if small."""
    return np.sqrt(2 * np.log(count + 1)) + 1 + 12 / count


def weigh(
    problem: Problem, noise: NoiseModel, start_share: float = START_SHARE, start_precision: float = START_PRECISION
) -> Weights:
    samples, count, states = problem.samples, problem.count, len(noise.process_noise)
    local = samples.tensor(noise.level**2).expand(len(samples.t), -1)
    if noise.size is not None:
        local = local + (samples.tensor(noise.growth) * noise.size) ** 2
    variance = samples.at_rows(local)
    if problem.errors.logged.any():
        logged = problem.errors.logged_at(samples)
        variance = torch.where(logged, (samples.tensor(noise.scatter) * samples.y) ** 2, variance)
    if samples.error is not None:
        given = torch.where(samples.error == 0, EXACT**2 * variance, samples.error.clamp(min=FLOOR) ** 2)
        variance = torch.where(samples.error.isnan(), variance, given)
    parameters = np.count_nonzero(noise.growth[problem.measured]) + np.count_nonzero(noise.process_noise)
    penalty, logs, correlation = np.log(count) * parameters, 0.0, None
    if noise.excess is not None:
        variance, threshold = variance + noise.excess, outlier_threshold(count)
        penalty += int(noise.excess.count_nonzero()) * (threshold**2 - 2 * np.log(threshold) - 1)
    if noise.correlation is not None:
        correlation = samples.tensor(noise.correlation) ** samples.arrivals.step[:, None] * samples.consecutive
        penalty += np.log(count) * np.count_nonzero(noise.correlation)
        logs = float((1 - correlation**2).log().sum())

    # Continuity has a little variance even with no process noise: over a whole run, less than the error of its mean.
    # A given model's hidden state may act so strongly that any more than the least would pass for process noise.
    local, least = local[:, :states], max(0.3 / samples.longest * (not problem.has_given_hidden), LEAST_CONTINUITY_STD)
    exposure = samples.arrivals.step[:, None] if problem.method.objective == "latent" else 1.0
    gained = samples.tensor((noise.process_noise / noise.scatter[:states]) ** 2) * local * exposure
    continuity_variance = torch.where(samples.known_start, EXACT**2 * local, least**2 * local + gained)
    if len(noise.between):
        shares = torch.where(samples.linked_node, STEADFAST**2, 1.0).to(local)
        continuity_variance[:, problem.own] = samples.tensor(noise.between**2) * shares
        penalty += np.log(len(samples.opens)) * len(problem.model.varying)
    continuity = samples.predicted * continuity_variance.rsqrt()
    if samples.unobserved_start is not None:
        share = max(start_share, start_precision * np.exp(2 * np.log(noise.scatter[problem.measured]).mean()))
        continuity = continuity + samples.unobserved_start * (share / local).sqrt()
    logs += float((samples.telling * variance.log()).sum() + (samples.predicted * continuity_variance.log()).sum())
    tolerance = (1e-5 * local + 1e-3 * gained).sqrt()
    quiet = count * FLOOR**2 * float((local + gained)[:, problem.resolved].reciprocal().mean())
    return Weights(samples.seen * variance.rsqrt(), correlation, continuity, tolerance, logs + penalty, penalty, quiet)


def misfit(problem: Problem, weights: Weights, squares: np.ndarray | float) -> np.ndarray | float:
    """Minus twice the log likelihood of a weighted sum of squares, at the best overall scale unless that is given."""
    if problem.absolute:
        return squares
    return problem.count * (1 + np.log((squares + weights.quiet) / problem.count))
