"""Everything about a fit that does not change while it runs."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from polyode.data.trajectories import Trajectories
from polyode.inference.method import Method
from polyode.inference.samples import Samples, ScaledRows
from polyode.inference.shards import split
from polyode.inference.smoothing import PENALTIES, Smooth, smooth
from polyode.models.model import Model
from polyode.models.units import Units, root_mean_square
from polyode.terms.scaled import ScaledTerms

if TYPE_CHECKING:
    from polyode.terms.pinet import PiNet

PROBES = 6  # random residuals that measure degrees of freedom; six add little to a noise level's own error


@dataclass(frozen=True)
class Problem:
    """A fit to `samples`: all the data, or the first of the `shards` into which large data are dealt."""

    data: Trajectories
    model: Model
    method: Method
    terms: ScaledTerms
    samples: Samples
    shards: tuple[ScaledRows, ...]
    stride: int  # this many shards interleave over the same times
    network: "PiNet | None" = None
    first: "Problem | None" = None  # of a further shard: the problem of the first

    @classmethod
    def build(
        cls,
        data: Trajectories,
        model: Model,
        method: Method | None = None,
        device: torch.device | str = "cpu",
        network: "PiNet | None" = None,
    ) -> "Problem":
        """With a `network`, all its weights are trained first."""
        device, units = torch.device(device), Units.of(data, model)
        terms = ScaledTerms(model, units, device)
        shards, stride = split(ScaledRows.of(data, model, units), thin=not data.inputs)
        samples = Samples(shards[0], data, model, units, device)
        return cls(data, model, method or Method(), terms, samples, shards, stride, network)

    def shard(self, number: int) -> "Problem":
        samples = Samples(self.shards[number], self.data, self.model, self.units, self.samples.device)
        return replace(self, samples=samples, first=self)

    @property
    def units(self) -> Units:
        return self.samples.units

    @cached_property
    def smooth(self) -> Smooth:
        return smooth(self.samples, self.model, self.first.smooth.penalties if self.first else None)

    @cached_property
    def interpolant(self) -> Smooth:
        """The other end: a curve that takes nearly all of the data's variation for signal."""
        return smooth(self.samples, self.model, np.full(len(self.units.states), PENALTIES[0]))

    @cached_property
    def count(self) -> int:
        """The number of measurements, less one for each start that they must fix."""
        return max(1, self.samples.count - len(self.samples.opens) * len(self.units.states))

    @cached_property
    def unknown(self) -> Int[np.ndarray, " state"]:
        """How many of each state's measurements have an error that is to be estimated."""
        return self.samples.estimated.sum(0).cpu().numpy()

    @cached_property
    def given_level(self) -> Float[np.ndarray, " state"]:
        """The typical error that the user gave for each state, or zero."""
        error = self.samples.rows.error
        return root_mean_square(np.where(error > 0, error, np.nan), 0.0)

    @cached_property
    def absolute(self) -> bool:
        """Whether given errors fix the scale of the noise."""
        return self.method.objective == "latent" and bool(self.given_level.any())

    @cached_property
    def measured(self) -> Bool[np.ndarray, " state"]:
        return np.arange(len(self.units.states)) < len(self.data.names)

    @cached_property
    def has_process_noise(self) -> Bool[np.ndarray, " state"]:
        """x' = v holds exactly, and an error in a hidden state could not be told from one in what it drives."""
        return ~self.measured if self.model.rate_of else self.measured

    @cached_property
    def spread(self) -> Float[np.ndarray, " state"]:
        """Each scaled state's standard deviation."""
        spread = self.smooth.x.std(axis=0) + self.smooth.level
        return np.where(self.measured & (spread > 0), spread, 1.0)

    @cached_property
    def probes(self) -> Float[Tensor, "residual state probe"]:
        """Fixed random signs. Each state's go by its values and not its place, so column order is of no account."""
        samples, x = self.samples, self.smooth.x
        shape = (len(samples.y) + len(samples.dt), x.shape[1], PROBES)
        signs = np.random.default_rng(0).choice([-1.0, 1.0], shape)
        return samples.tensor(signs[:, np.argsort(np.argsort(np.arange(len(x)) @ np.abs(x)))])
