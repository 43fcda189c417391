"""Everything about a fit that does not change while it runs."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from polyode.data.trajectories import Trajectories
from polyode.inference.error_models import ErrorModels
from polyode.inference.guesses import Guesses
from polyode.inference.method import Method
from polyode.inference.samples import Samples, ScaledRows
from polyode.inference.shards import split
from polyode.inference.smoothing import PENALTIES, Smooth, smooth
from polyode.inference.tuning import Tuning
from polyode.inference.variant import Variant
from polyode.inference.work import Meter
from polyode.models.build import model_for
from polyode.models.entries import entries
from polyode.models.model import Model
from polyode.models.population import with_deviations
from polyode.models.units import Units, root_mean_square
from polyode.terms.instants import Instants
from polyode.terms.scaled import ScaledTerms

if TYPE_CHECKING:
    from polyode.terms.pinet import PiNet

PROBES, PROBED_VALUES = (6, 24), 2000  # random residuals that measure degrees of freedom: few values need more


@dataclass(frozen=True)
class Problem:
    """A fit to `samples`: all the data, or the first of the `shards` into which large data are dealt."""

    data: Trajectories
    model: Model
    method: Method
    terms: ScaledTerms
    shown: ScaledTerms  # the same θ in the user's own model, which has no states for the constants that differ
    samples: Samples
    shards: tuple[ScaledRows, ...]
    stride: int  # this many shards interleave over the same times
    network: "PiNet | None" = None
    first: "Problem | None" = None  # of a further shard: the problem of the first
    meter: Meter = field(default_factory=Meter)
    wandering: bool = False  # a state with an entry takes over the process noise of the state that it enters
    origin: "tuple[Problem, Variant] | None" = None  # of a variant: the user's problem, and how this one differs
    built: dict[Variant, "Problem"] = field(default_factory=dict)  # the variants so far

    @classmethod
    def build(
        cls,
        data: Trajectories,
        model: Model,
        method: Method | None = None,
        device: torch.device | str = "cpu",
        network: "PiNet | None" = None,
        like: "Problem | None" = None,
    ) -> "Problem":
        """With a `network`, all its weights are trained first. The shards are as in `like`, so that scores compare."""
        data, device, units = data.in_order(model.columns), torch.device(device), Units.of(data, model)
        shown = terms = ScaledTerms(model, units, device)
        if model.differing:
            model = with_deviations(model)
            terms = ScaledTerms(model, units := units.extended(model), device)
        rows = ScaledRows.of(data, model, units)
        # What links a run's rows besides its states would be lost in shards.
        whole = model.differing or model.doses or model.observations or model.start_time is not None
        if like and len(like.shards) > 1:
            shards, stride = tuple(rows.take(shard.index, shard.run) for shard in like.shards), like.stride
        else:
            shards, stride = ((rows,), 1) if whole or like else split(rows, thin=not data.inputs)
        samples = Samples(shards[0], data, model, units, device)
        return cls(data, model, method or Method(), terms, shown, samples, shards, stride, network)

    @cached_property
    def variant(self) -> Variant:
        return self.origin[1] if self.origin else Variant(self.terms.unknowns.request)

    def under(self, variant: Variant | None) -> "Problem":
        """The user's problem as this variant has it; for None, as the user gave it."""
        root = self.origin[0] if self.origin else self
        if variant is None:
            return root
        if variant not in root.built:
            data = root.data.joined_by(variant.interpolation)
            model = model_for(data, variant.request, root.model.transition)
            method = replace(root.method, **variant.method)
            problem = Problem.build(data, model, method, root.samples.device, like=root)
            root.built[variant] = replace(problem, meter=root.meter, origin=(root, variant))
        return root.built[variant]

    def shard(self, number: int) -> "Problem":
        samples = Samples(self.shards[number], self.data, self.model, self.units, self.samples.device)
        return replace(self, samples=samples, first=self)

    @property
    def units(self) -> Units:
        return self.samples.units

    @property
    def tuning(self) -> Tuning:
        return self.method.tuning

    @cached_property
    def smooth(self) -> Smooth:
        return self._smoothed(self.first.smooth.penalties if self.first else None)

    @cached_property
    def interpolant(self) -> Smooth:
        """The other end: a curve that takes nearly all of the data's variation for signal."""
        return self._smoothed(np.full(len(self.measured), PENALTIES[0]))

    def _smoothed(self, penalties: np.ndarray | None) -> Smooth:
        return smooth(self.samples, self.model, self.tuning.spike if self.method.outliers else np.inf, penalties)

    def states_along(self, curve: Smooth) -> Float[Tensor, "node state"]:
        return self.samples.tensor(curve.values[:, : len(self.model.states)])

    @cached_property
    def count(self) -> int:
        """The number of measurements, less one for each start that they must fix."""
        return max(1, self.samples.count - self.samples.free_starts)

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
    def measured(self) -> Bool[np.ndarray, " column"]:
        return np.isin(self.model.outputs, self.data.names)

    @property
    def own(self) -> slice:
        """The states that are a run's deviations from the population's constants."""
        return slice(len(self.shown.model.states), len(self.model.states))

    @property
    def has_given_hidden(self) -> bool:
        """Whether the model is given, and has hidden states that are not just the measured ones' rates."""
        return not self.terms.searched and self.shown.model.hidden > len(self.model.rate_of)

    @property
    def memoryless(self) -> bool:
        """Whether the noise is taken to be white. In a given model's short runs, memory would only absorb its flaws."""
        return bool(self.model.differing) or (not self.terms.searched and self.samples.longest < self.tuning.short)

    @cached_property
    def guesses(self) -> Guesses:
        return Guesses.of(self)

    @cached_property
    def errors(self) -> ErrorModels:
        return ErrorModels.of(self.samples, self.model, self.method)

    @cached_property
    def observations(self) -> Instants:
        return Instants(
            list(self.model.observations.values()), self.units.observations.tolist(), self.model, self.units
        )

    @cached_property
    def events(self) -> Instants:
        states, amounts, _ = zip(*self.samples.events)
        return Instants(amounts, self.units.states[list(states)].tolist(), self.model, self.units)

    @property
    def resolved(self) -> slice:
        """The states whose noise is measured."""
        return slice(self.model.measured or None)

    @cached_property
    def has_process_noise(self) -> Bool[np.ndarray, " state"]:
        """x' = v holds exactly, and an error in a hidden state could not be told from one in what it drives."""
        state, first = np.arange(len(self.model.states)), self.model.measured
        if self.wandering:
            return (state < self.own.start) & ~np.isin(state, [equation for equation, _ in self.entries.values()])
        return (state >= first) & (state < self.own.start) if self.model.rate_of else state < first

    @cached_property
    def entries(self) -> dict[int, tuple[int, int]]:
        return entries(self.model)

    @cached_property
    def spread(self) -> Float[np.ndarray, " state"]:
        """Each scaled state's standard deviation, over the runs that it is not absent from."""
        absent = self.samples.absent[self.samples.trajectory]
        spread = np.ma.masked_array(self.smooth.values, absent).std(axis=0).filled(0) + self.smooth.level
        return np.where(self.measured & (spread > 0), spread, 1.0)

    @cached_property
    def offsets(self) -> Float[np.ndarray, " state"]:
        """Each measured state's mean, over its spread."""
        return (np.abs(self.smooth.values.mean(axis=0)) / self.spread)[: self.model.measured]

    @cached_property
    def probes(self) -> tuple[Float[Tensor, "row column probe"], Float[Tensor, "node state probe"]]:
        """Fixed random signs. Each column's go by its values and not its place, so their order is of no account."""
        samples, x = self.samples, self.smooth.values
        shape = len(samples.y) + len(x), x.shape[1], int(np.clip(PROBED_VALUES // x.size, *PROBES))
        signs = np.random.default_rng(0).choice([-1.0, 1.0], shape)
        probes = samples.tensor(signs[:, np.argsort(np.argsort(np.arange(len(x)) @ np.abs(x)))])
        return probes[: len(samples.y)], probes[len(samples.y) :, : len(self.model.states)]
