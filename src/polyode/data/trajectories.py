"""Measured trajectories, checked once."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from polyode.data.names import check_distinct, quote
from polyode.data.signals import Signal
from polyode.errors import InputError

MAX_COLUMNS = 1000  # states and inputs; forty states are a large system
MAX_VALUES = 100_000_000  # rows × columns, which is 800 MB
MAX_MAGNITUDE = 1e100  # past it, the cube of a value overflows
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

    def __len__(self) -> int:
        return len(self.times)

    def select(self, indices: Iterable[int]) -> "Trajectories":
        """These runs, in this order."""
        indices = list(indices)
        if not all(-len(self) <= index < len(self) for index in indices):
            raise InputError(f"The data have {len(self)} runs, numbered from 0.")
        return self._changed((*BY_ROW, "labels", "inputs"), lambda runs: (runs[i] for i in indices))

    def split_tail(self, share: float) -> tuple["Trajectories", "Trajectories"]:
        """Each run's first rows, and its last `share` of rows. Both keep the whole of the inputs."""
        if not 0 < share < 1:
            raise InputError(f"The share of a held-out tail must lie between 0 and 1, not {share}.")
        cuts = [int(np.searchsorted(t, t[max(0, len(t) - max(2, round(share * len(t))))])) for t in self.times]
        if min(cuts) < 2:
            raise InputError(f"A run has too few rows to hold out {share:.0%} of it. Hold out less, or whole runs.")

        head = self._changed(BY_ROW, lambda runs: (x[:cut] for x, cut in zip(runs, cuts)))
        return head, self._changed(BY_ROW, lambda runs: (x[cut:] for x, cut in zip(runs, cuts)))

    def _changed(self, fields: tuple[str, ...], change: Callable[[tuple], Iterable]) -> "Trajectories":
        changes: dict[str, Any] = {name: tuple(change(getattr(self, name))) for name in fields if getattr(self, name)}
        return replace(self, **changes)


def check_size(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"The data have {columns:,} columns, past the limit of {MAX_COLUMNS:,}. Is each row a time?")
    if rows * columns > MAX_VALUES:
        raise InputError(f"The data have {rows * columns:,} values, past the limit of {MAX_VALUES:,}. Give fewer rows.")
