"""Measured trajectories, checked once."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from polyode.data.names import as_list, check_distinct, quote
from polyode.data.signals import Signal
from polyode.errors import InputError

MAX_COLUMNS = 1000  # states and inputs; forty states are a large system
MAX_VALUES = 100_000_000  # rows × columns, which is 800 MB
MAX_MAGNITUDE = 1e100  # past it, the cube of a value overflows
LOOKED_AT = 2000  # rows of a run, to tell whether an input is a derivative
BY_ROW = ("times", "values", "errors", "limits")  # the fields of `Trajectories` that have a row for each time


@dataclass(frozen=True)
class Trajectories:
    """One or more runs of a system, in the user's units.

    Times never decrease within a run; rows that share a time are replicates. NaN is a value not measured.
    `errors` holds each value's standard deviation: NaN where it is to be estimated, 0 where the value is exact.
    `limits` holds the detection limit of each value that is only known to lie under it, and NaN elsewhere. Such a
    value is NaN in `values`. With no such value, `limits` may be None.
    """

    times: tuple[Float[np.ndarray, " time"], ...]
    values: tuple[Float[np.ndarray, "time state"], ...]
    names: tuple[str, ...]
    time_name: str = "t"
    time_unit: str = ""
    labels: tuple[str, ...] = ()
    input_names: tuple[str, ...] = ()
    inputs: tuple[Signal, ...] = ()
    errors: tuple[Float[np.ndarray, "time state"], ...] | None = None
    time_is_input: bool = False  # the user listed time among the inputs, so the rates may depend on it
    limits: tuple[Float[np.ndarray, "time state"], ...] | None = None

    def __post_init__(self) -> None:
        check_distinct((self.time_name, *self.names, *self.input_names))
        if not self.names or not self.times or any(t.ndim != 1 or not len(t) for t in self.times):
            raise InputError("There are no data: a run needs at least one time and one state.")
        shapes = [(len(t), len(self.names)) for t in self.times]
        check_size(sum(map(len, self.times)), len(self.names) + len(self.input_names))
        by_value = (self.values, self.errors or self.values, self.limits or self.values)
        if any([x.shape for x in arrays] != shapes for arrays in by_value):
            raise InputError("Values, errors and limits need a row for each time and a column for each name.")
        if len(self.labels) not in (0, len(self)):
            raise InputError(f"There are {len(self.labels)} labels for {len(self)} runs.")
        if [u.values.shape[1] for u in self.inputs] != [len(self.input_names)] * len(self) * bool(self.input_names):
            raise InputError("Each run's inputs need a column for each of their names.")
        self._check_numbers()

    def _check_numbers(self) -> None:
        t = np.concatenate(self.times)
        if not (np.abs(t) < MAX_MAGNITUDE).all():
            raise InputError(f"{quote(self.time_name)} is missing or infinite in a row. Every row needs its time.")
        if not np.isin(np.flatnonzero(np.diff(t) < 0) + 1, np.cumsum([len(t) for t in self.times])).all():
            raise InputError(f"{quote(self.time_name)} decreases within a run.")
        for row, state in np.argwhere(np.abs(np.concatenate(self.values)) >= MAX_MAGNITUDE)[:1]:
            raise InputError(
                f"{quote(self.names[state])} is infinite, or past the limit of {MAX_MAGNITUDE:g}, at time {t[row]:g}. "
                "Mark that value as missing."
            )
        if self.errors and ((errors := np.concatenate(self.errors)) < 0).any() | np.isinf(errors).any():
            raise InputError("An error is negative or infinite. Errors are standard deviations.")
        if self.limits and not (np.isnan(np.concatenate(self.limits)) | np.isnan(np.concatenate(self.values))).all():
            raise InputError("A value that lies under a detection limit must be NaN among the values.")

    @cached_property
    def absent(self) -> Bool[np.ndarray, "trajectory state"]:
        """The states that are exactly zero all through a run, as a species left out of a culture is."""
        x, opens = np.concatenate(self.values), np.cumsum([0, *map(len, self.times[:-1])])
        return (np.add.reduceat(np.abs(x) > 0, opens) == 0) & (np.add.reduceat(x == 0, opens, dtype=int) > 1)

    @cached_property
    def steps(self) -> Float[np.ndarray, " step"]:
        """From each time to the next different one of its run."""
        steps = np.concatenate([np.diff(t) for t in self.times])
        return steps[steps > 0]

    def rates_among_inputs(self) -> list[tuple[str, str]]:
        """Each (input, state) of which the input is the state's derivative: its integral gives the state's changes."""
        found = np.zeros((len(self.input_names), len(self.names)), dtype=bool)
        areas = []
        for t, signal in zip(self.times, self.inputs):
            u = signal(t[:LOOKED_AT])
            areas.append(np.cumsum(np.diff(t[:LOOKED_AT])[:, None] * (u[1:] + u[:-1]) / 2, axis=0))
        for lag in (1, 4, 16, 64) if areas else ():  # over more steps, a change stands out from the noise
            du = np.concatenate([area[lag:] - area[:-lag] for area in areas])
            dx = np.concatenate([x[1:LOOKED_AT][lag:] - x[1:LOOKED_AT][:-lag] for x in self.values])
            known, dx = ~np.isnan(dx), np.nan_to_num(dx)
            total = (dx**2).sum(axis=0)
            found |= (total - 2 * du.T @ dx + (du**2).T @ known < 0.03 * total) & (known.sum(axis=0) > lag + 2)
        return [(self.input_names[i], self.names[j]) for i, j in np.argwhere(found)]

    def __len__(self) -> int:
        return len(self.times)

    def select(self, indices: Iterable[int]) -> "Trajectories":
        """These runs, in this order."""
        indices = list(indices)
        if not all(-len(self) <= index < len(self) for index in indices):
            raise InputError(f"The data have {len(self)} runs, numbered from 0.")
        return self._changed((*BY_ROW, "labels", "inputs"), lambda runs: (runs[i] for i in indices))

    def in_order(self, names: tuple[str, ...]) -> "Trajectories":
        """With the same columns in this order."""
        if names == self.names:
            return self
        order = [self.names.index(name) for name in names]
        return replace(self._changed(BY_ROW[1:], lambda runs: (x[:, order] for x in runs)), names=names)

    def joined_by(self, rules: tuple[str, ...]) -> "Trajectories":
        """With these rules of interpolation, for the inputs whose rule the user left open."""
        if not (self.inputs and rules):
            return self
        own = self.inputs[0]
        rules = tuple(rules[k] if k in own.guessed else rule for k, rule in enumerate(own.interpolation))
        if rules == own.interpolation:
            return self
        return self._changed(("inputs",), lambda signals: (replace(u, interpolation=rules) for u in signals))

    def split_tail(self, share: float) -> tuple["Trajectories", "Trajectories"]:
        """Each run's first rows, and its last `share` of rows. Both keep the whole of the inputs."""
        if not 0 < share < 1:
            raise InputError(f"The share of a held-out tail must lie between 0 and 1, not {share}.")
        cuts = [int(np.searchsorted(t, t[max(0, len(t) - max(2, round(share * len(t))))])) for t in self.times]
        if min(cuts) < 2:
            raise InputError(f"A run has too few rows to hold out {share:.0%} of it. Hold out less, or whole runs.")

        head = self._changed(BY_ROW, lambda runs: (x[:cut] for x, cut in zip(runs, cuts)))
        return head, self._changed(BY_ROW, lambda runs: (x[cut:] for x, cut in zip(runs, cuts)))

    def within(self, window: Any) -> "Trajectories":
        """The rows from the time `window[0]` to `window[1]`, and the runs that have any. The inputs stay whole.

        Either end may be None.
        """
        ends = as_list(window)
        if len(ends) != 2 or not all(end is None or isinstance(end, Real) for end in ends):
            raise InputError("A window is [first, last]: two numbers in the unit of time, of which one may be null.")
        first, last = (default if end is None else end for end, default in zip(ends, (-np.inf, np.inf)))
        rounding = 1e-6 * self.steps.min() if len(self.steps) else 0  # 3 steps of 0.1 pass 0.3
        kept = [(t >= first - rounding) & (t <= last + rounding) for t in self.times]
        if not (runs := [run for run, rows in enumerate(kept) if rows.any()]):
            t = np.concatenate(self.times)
            raise InputError(f"The window holds no row: the times run from {t.min():.10g} to {t.max():.10g}.")
        return self.select(runs)._changed(BY_ROW, lambda arrays: (x[kept[run]] for run, x in zip(runs, arrays)))

    def columns_as_runs(self, name: str) -> "Trajectories":
        """Each state of each run, as a run of the one state `name`."""
        pairs = [(run, state) for run in range(len(self)) for state in range(len(self.names))]
        prefixes = self.labels or [str(run) * (len(self) > 1) for run in range(len(self))]
        changes: dict[str, Any] = {
            field: tuple(runs[run] if field in ("times", "inputs") else runs[run][:, [state]] for run, state in pairs)
            for field in (*BY_ROW, "inputs")
            if (runs := getattr(self, field))
        }
        labels = tuple(f"{prefixes[run]} {self.names[state]}".strip() for run, state in pairs)
        return replace(self, names=(name,), labels=labels, **changes)

    def _changed(self, fields: tuple[str, ...], change: Callable[[tuple], Iterable]) -> "Trajectories":
        changes: dict[str, Any] = {name: tuple(change(getattr(self, name))) for name in fields if getattr(self, name)}
        return replace(self, **changes)


def check_size(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"The data have {columns:,} columns, past the limit of {MAX_COLUMNS:,}. Is each row a time?")
    if rows * columns > MAX_VALUES:
        raise InputError(f"The data have {rows * columns:,} values, past the limit of {MAX_VALUES:,}. Give fewer rows.")
