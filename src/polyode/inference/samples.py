"""Trajectories as one scaled chain of time nodes, with their observations, on a device."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
import sympy
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from polyode.data.trajectories import Trajectories
from polyode.models.model import Model
from polyode.models.units import Units
from polyode.models.variables import known_starts
from polyode.solvers.segments import Segments

# The coefficients that describe an input across one segment. Seven follow a smooth function to about 1e-9.
POWERS = {"hold": 1, "linear": 2, "cubic": 4, "function": 7}


@dataclass(frozen=True)
class ScaledRows:
    """ScaledRows of the data, with scaled values. A run is a stretch of rows that one solution passes through."""

    index: Int[np.ndarray, " row"]  # among all the rows of all trajectories
    trajectory: Int[np.ndarray, " row"]
    run: Int[np.ndarray, " row"]
    t: Float[np.ndarray, " row"]  # in the user's units
    y: Float[np.ndarray, "row state"]
    error: Float[np.ndarray, "row state"]  # NaN where it is to be estimated, 0 where the value is exact
    start: Float[np.ndarray, "row state"]  # in a trajectory's first row, what is known of its start; NaN elsewhere

    @classmethod
    def of(cls, data: Trajectories, model: Model, units: Units) -> "ScaledRows":
        lengths = np.array([len(t) for t in data.times])
        trajectory = np.repeat(np.arange(len(data)), lengths)
        y, error = np.full((2, len(trajectory), len(model.states)), np.nan)
        y[:, : len(data.names)] = np.concatenate(data.values)
        if data.errors is not None:
            error[:, : len(data.names)] = np.concatenate(data.errors)
        starts, start = known_starts(model, data), np.full(y.shape, np.nan)
        starts[:, : len(data.names)][data.absent & np.isnan(starts[:, : len(data.names)])] = 0.0
        start[np.cumsum(lengths) - lengths] = starts
        t = np.concatenate(data.times)
        return cls(np.arange(len(t)), trajectory, trajectory, t, *(part / units.states for part in (y, error, start)))

    def take(self, index: Int[np.ndarray, " row"], run: Int[np.ndarray, " row"]) -> "ScaledRows":
        return replace(ScaledRows(*(getattr(self, field.name)[index] for field in fields(self))), run=run)

    @cached_property
    def opens_node(self) -> Bool[np.ndarray, " row"]:
        """False for a replicate of the row before."""
        return np.r_[True, (np.diff(self.t) != 0) | (np.diff(self.run) != 0)]


class Samples:
    """The nodes of multiple shooting: one at each time of each run, all in one chain.

    Every pair of neighbouring nodes is a segment; one that spans two runs has length zero and is not `linked`.
    A node has no, one or several measurements of each state: that covers gaps, replicates and hidden states.
    """

    def __init__(
        self, rows: ScaledRows, data: Trajectories, model: Model, units: Units, device: torch.device | str
    ) -> None:
        self.rows, self.units, self.device = rows, units, torch.device(device)
        first = np.flatnonzero(rows.opens_node)
        self.t, self.run, self.trajectory = rows.t[first], rows.run[first], rows.trajectory[first]
        self.linked: Bool[np.ndarray, " segment"] = np.diff(self.run) == 0
        self.opens = np.flatnonzero(np.r_[True, ~self.linked])  # each run's first node
        self.dt = np.diff(self.t) * self.linked / units.time
        self.segments = Segments(self.tensor(self.dt), self._drive(data, model))
        seen = np.isfinite(rows.y)
        self.y, self.seen = self.tensor(np.where(seen, rows.y, 0.0)), self.tensor(seen.astype(float))
        self.node = None if len(first) == len(rows.t) else self.tensor(np.cumsum(rows.opens_node) - 1)
        absent = np.zeros_like(seen)  # an absent state's zeros constrain the model, but sample no noise
        absent[:, : len(data.names)] = data.absent[rows.trajectory]
        telling = seen & ~absent
        self.telling, self.count = self.tensor(telling), int(telling.sum())
        self.estimated = self.tensor(telling & np.isnan(rows.error))  # the values whose error is not given
        self.error = None if np.isnan(rows.error).all() else self.tensor(rows.error)
        self.longest = int(np.diff(np.r_[self.opens, len(first)]).max())

        # The same by node: the segment that arrives at it, and whether the model predicts each state there.
        self.previous = self.tensor(np.maximum(np.arange(len(first)) - 1, 0))
        drive = self.segments.drive
        self.arrivals = Segments(self.tensor(np.r_[0, self.dt]), None if drive is None else drive[self.previous])
        follows, start = np.r_[False, self.linked][:, None], rows.start[first]
        known = np.isfinite(start)
        self.linked_node, self.known_start, self.predicted = map(self.tensor, (follows, known, follows | known))
        self.start, self.free_starts = self.tensor(np.nan_to_num(start)), int((~(follows | known)).sum())

        counts = np.add.reduceat(seen.astype(float), first)
        unobserved = np.zeros_like(known)
        unobserved[self.opens] = (np.add.reduceat(counts, self.opens) == 0) & ~known[self.opens]
        self.unobserved_start = self.tensor(unobserved) if unobserved.any() else None
        with np.errstate(invalid="ignore"):
            means = np.add.reduceat(np.where(seen, rows.y, 0.0), first) / counts
        self.counts, self.means = np.maximum(counts, known), np.where(known, start, means)  # (node, state), with NaN

    @cached_property
    def consecutive(self) -> Bool[Tensor, "row column"]:
        """With no replicates: the values whose error may be correlated with the one before. Given errors are not."""
        return self.estimated & self.estimated.roll(1, 0) & self.linked_node

    @classmethod
    def of(cls, data: Trajectories, model: Model, device: torch.device | str = "cpu") -> "Samples":
        units = Units.of(data, model)
        return cls(ScaledRows.of(data, model, units), data, model, units, device)

    @cached_property
    def filled(self) -> Float[np.ndarray, "node state"]:
        """The means, joined by straight lines and level past a run's last. A state with none is at its scale."""
        seen, t, run = self.counts > 0, self.t[:, None], self.run[:, None]
        if seen.all():
            return self.means
        node = np.arange(len(t))[:, None]
        before = np.maximum.accumulate(np.where(seen, node, 0))
        after = np.minimum.accumulate(np.where(seen, node, len(t) - 1)[::-1])[::-1]
        left, right = (
            np.where(self.run[side] == run, np.take_along_axis(self.means, side, 0), np.nan) for side in (before, after)
        )
        span = self.t[after] - self.t[before]
        between = left + (right - left) * (t - self.t[before]) / np.where(span > 0, span, np.inf)
        return np.nan_to_num(np.where(np.isnan(between), np.fmax(left, right), between), nan=1.0)

    def rises(self, x: Float[np.ndarray, "node state"]) -> Float[np.ndarray, "linked state"]:
        """Over each segment within a run."""
        return np.diff(x, axis=0)[self.linked]

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.device)

    def at_rows(self, x: Float[Tensor, "node ..."]) -> Float[Tensor, "row ..."]:
        return x if self.node is None else x[self.node]

    def sum_by_node(self, x: Float[Tensor, "row ..."]) -> Float[Tensor, "node ..."]:
        return x if self.node is None else x.new_zeros(len(self.t), *x.shape[1:]).index_add_(0, self.node, x)

    def _drive(self, data: Trajectories, model: Model) -> Float[Tensor, "segment power drive"] | None:
        """The scaled inputs, then time if a feature needs it. Points inside a segment see past jumps at its ends."""
        timed = any(feature.has(sympy.Symbol(model.time)) for feature in model.features)
        rules = ["linear"] * timed
        for signal in data.inputs:
            rules += ["function"] if signal.function else signal.interpolation
        if not rules:
            return None
        powers = max(POWERS[rule] for rule in rules)
        fractions = (1 + np.polynomial.chebyshev.chebpts1(powers)) / 2
        t = self.t[:-1, None] + self.dt[:, None] * self.units.time * fractions
        values = np.repeat(t[:, :, None], len(model.inputs) + timed, axis=2)
        if model.inputs:
            for start, stop in zip(self.opens, np.r_[self.opens[1:], len(t)]):
                inputs = data.inputs[self.trajectory[start]](t[start:stop].ravel()) / self.units.inputs
                values[start:stop, :, : inputs.shape[1]] = inputs.reshape(stop - start, powers, inputs.shape[1])
        coefficients = np.linalg.inv(np.vander(fractions, increasing=True)) @ (values - values[:, :1])
        coefficients[:, 0] += values[:, 0]
        return self.tensor(coefficients)
