"""Trajectories as one scaled chain of time nodes, with their observations, on a device."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
import sympy
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from polyode.data.trajectories import Trajectories
from polyode.models.events import dose_rows, dose_times
from polyode.models.model import Model
from polyode.models.units import Units
from polyode.models.variables import is_fitted, known_starts, start_times
from polyode.solvers.segments import Segments

# The coefficients that describe an input across one segment. Seven follow a smooth function to about 1e-9.
POWERS = {"hold": 1, "linear": 2, "cubic": 4, "function": 7}


@dataclass(frozen=True)
class ScaledRows:
    """Rows of the data, with scaled values. A run is a stretch of rows that one solution passes through."""

    index: Int[np.ndarray, " row"]  # among all the rows of all trajectories; -1 for a time with no row
    trajectory: Int[np.ndarray, " row"]
    run: Int[np.ndarray, " row"]
    t: Float[np.ndarray, " row"]  # in the user's units
    y: Float[np.ndarray, "row column"]  # the states, then the observations
    limit: Float[np.ndarray, "row column"]  # that a value which is not given lies under, or NaN
    error: Float[np.ndarray, "row column"]  # NaN where it is to be estimated, 0 where the value is exact
    start: Float[np.ndarray, "row state"]  # in a trajectory's first row, what is known of its start; NaN elsewhere

    @classmethod
    def of(cls, data: Trajectories, model: Model, units: Units) -> "ScaledRows":
        t, index, trajectory = _with_events(data, model)
        y, limit, error = np.full((3, len(t), len(model.outputs)), np.nan)
        places = np.ix_(np.flatnonzero(index >= 0), np.array([model.outputs.index(name) for name in data.names]))
        for part, given in ((y, data.values), (limit, data.limits), (error, data.errors)):
            part[places] = np.nan if given is None else np.concatenate(given)
        starts, start = known_starts(model, data), np.full((len(t), len(model.states)), np.nan)
        starts[:, [is_fitted(model, model.start_formulas.get(name, sympy.S.Zero)) for name in model.states]] = 0.0
        starts[_absent(data, model)[:, : starts.shape[1]] & np.isnan(starts)] = 0.0
        start[np.searchsorted(trajectory, np.arange(len(data)))] = starts
        y, limit, error = (part / units.columns for part in (y, limit, error))
        return cls(index, trajectory, trajectory, t, y, limit, error, start / units.states)

    def take(self, index: Int[np.ndarray, " row"], run: Int[np.ndarray, " row"]) -> "ScaledRows":
        return replace(ScaledRows(*(getattr(self, field.name)[index] for field in fields(self))), run=run)

    @cached_property
    def opens_node(self) -> Bool[np.ndarray, " row"]:
        """False for a replicate of the row before."""
        return np.r_[True, (np.diff(self.t) != 0) | (np.diff(self.run) != 0)]

    @cached_property
    def node(self) -> Int[np.ndarray, " row"]:
        return np.cumsum(self.opens_node) - 1


def _with_events(data: Trajectories, model: Model) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The time, index and trajectory of each row, with a blank one for each start or dose that has none."""
    t, trajectory = np.concatenate(data.times), np.repeat(np.arange(len(data)), [len(t) for t in data.times])
    if model.start_time is None and not model.doses:
        return t, np.arange(len(t)), trajectory
    more = []
    for times, start, u in zip(data.times, start_times(model, data), data.inputs or [None] * len(data)):
        events = np.r_[start, dose_times(model, u)]
        more.append(np.setdiff1d(events[(events >= start) & (events <= times[-1])], times))
    index = np.r_[np.arange(len(t)), np.full(sum(map(len, more)), -1)]
    t, trajectory = np.concatenate([t, *more]), np.r_[trajectory, np.repeat(np.arange(len(data)), list(map(len, more)))]
    order = np.lexsort([t, trajectory])
    return t[order], index[order], trajectory[order]


def _absent(data: Trajectories, model: Model) -> Bool[np.ndarray, "trajectory column"]:
    absent = np.zeros((len(data), len(model.outputs)), dtype=bool)
    absent[:, [model.outputs.index(name) for name in data.names]] = data.absent
    return absent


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
        under, values = np.isfinite(rows.limit), np.fmax(rows.y, rows.limit)
        seen = np.isfinite(values)
        self.y, self.seen = self.tensor(np.where(seen, values, 0.0)), self.tensor(seen.astype(float))
        self.censored = self.tensor(under) if under.any() else None
        self.node = None if len(first) == len(rows.t) else self.tensor(rows.node)
        self.absent = _absent(data, model)  # an absent state's zeros constrain the model, but sample no noise
        telling = seen & ~under & ~self.absent[rows.trajectory]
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

        # A dose is a jump at its node, and so is a start that holds constants: from zero.
        self.named = self._named(data, model) if model.observations or model.doses or model.known_starts else {}
        self.events = self._events(data, model, known & ~follows)
        jumps = np.zeros_like(known)
        for state, _, nodes in self.events:
            jumps[:, state] |= nodes
        self.unbroken = self.linked & ~jumps[1:].any(axis=1)  # the segments along which the states are smooth
        self.piece = np.r_[0, np.cumsum(~self.unbroken)]

        counts, columns = np.add.reduceat(seen.astype(float), first), seen.shape[1] - known.shape[1]
        unobserved = np.zeros_like(known)
        unobserved[self.opens] = (np.add.reduceat(counts, self.opens) == 0)[:, : known.shape[1]] & ~known[self.opens]
        self.unobserved_start = self.tensor(unobserved) if unobserved.any() else None
        with np.errstate(invalid="ignore"):
            means = np.add.reduceat(np.where(seen, values - under * np.abs(values) / 2, 0.0), first) / counts
        known, start = (np.pad(part, ((0, 0), (0, columns))) for part in (known & ~jumps, start))
        self.counts, self.means = np.maximum(counts, known), np.where(known, start, means)  # (node, column), with NaN

    @cached_property
    def consecutive(self) -> Bool[Tensor, "row column"]:
        """With no replicates: the values whose error may be correlated with the one before. Given errors are not."""
        return self.estimated & self.estimated.roll(1, 0) & self.linked_node

    @classmethod
    def of(cls, data: Trajectories, model: Model, device: torch.device | str = "cpu") -> "Samples":
        units = Units.of(data, model)
        return cls(ScaledRows.of(data, model, units), data, model, units, device)

    @cached_property
    def filled(self) -> Float[np.ndarray, "node column"]:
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

    def rises(self, x: Float[np.ndarray, "node state"]) -> Float[np.ndarray, "unbroken state"]:
        """Over each segment within a run that does not end in a dose."""
        return np.diff(x[:, : len(self.units.states)], axis=0)[self.unbroken]

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.device)

    def at_rows(self, x: Float[Tensor, "node ..."]) -> Float[Tensor, "row ..."]:
        return x if self.node is None else x[self.node]

    def sum_by_node(self, x: Float[Tensor, "row ..."]) -> Float[Tensor, "node ..."]:
        return x if self.node is None else x.new_zeros(len(self.t), *x.shape[1:]).index_add_(0, self.node, x)

    def _spans(self) -> Iterator[tuple[int, slice]]:
        """Each run's trajectory, and its nodes."""
        return zip(self.trajectory[self.opens], map(slice, self.opens, np.r_[self.opens[1:], len(self.t)]))

    def _named(self, data: Trajectories, model: Model) -> dict[str, Tensor]:
        """The time and the inputs at each node, in the user's units."""
        inputs = np.concatenate([data.inputs[i](self.t[nodes]) for i, nodes in self._spans()]).T if data.inputs else ()
        return {name: self.tensor(values) for name, values in zip([model.time, *model.inputs], [self.t, *inputs])}

    def _events(
        self, data: Trajectories, model: Model, starts: Bool[np.ndarray, "node state"]
    ) -> list[tuple[int, sympy.Expr, Bool[np.ndarray, " node"]]]:
        """Each state that jumps, by how much, and at which nodes."""
        dosed = {state: np.zeros(len(self.t), dtype=bool) for state in model.doses}
        for i, nodes in self._spans() if dosed else ():
            for state, rows in dose_rows(model, data.inputs[i]).items():
                dosed[state][nodes] = np.isin(self.t[nodes], data.inputs[i].times[rows])
        fitted = [
            (model.states.index(state), start)
            for state, start in model.start_formulas.items()
            if is_fitted(model, start)
        ]
        doses = [(model.states.index(state), model.doses[state], nodes) for state, nodes in dosed.items()]
        return [(state, start, starts[:, state]) for state, start in fitted] + doses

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
