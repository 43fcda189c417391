"""The rows of all runs, in any order, on their way to `Trajectories`. Tables and arrays both come through here."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from polyode.data.names import listing, quote, unknown
from polyode.data.options import ColumnOptions
from polyode.data.signals import Signal, as_floats, signals_of
from polyode.data.trajectories import Trajectories
from polyode.errors import InputError

MIN_STEPS = 3  # from one time to the next: with fewer, one term and a noise level leave nothing to check them by


@dataclass(frozen=True)
class Rows:
    """Each row's time and run. Runs are numbered from 0."""

    t: Float[np.ndarray, " row"]
    run: Int[np.ndarray, " row"]

    @cached_property
    def order(self) -> Int[np.ndarray, " row"] | slice:
        """The index that sorts the rows by run, then time."""
        runs = np.diff(self.run)
        in_order = ((runs > 0) | ((runs == 0) & (self.t[1:] >= self.t[:-1]))).all()
        return slice(None) if in_order else np.lexsort((self.t, self.run))

    @cached_property
    def bounds(self) -> Int[np.ndarray, " bound"]:
        """Where each run starts among the sorted rows, and where the last ends."""
        return np.r_[0, np.cumsum(np.bincount(self.run))]

    @cached_property
    def repeats(self) -> Int[np.ndarray, " repeat"]:
        """The rows whose time an earlier row of their run has."""
        t, run = self.t[self.order], self.run[self.order]
        return np.sort(np.arange(len(t))[self.order][1:][(t[1:] == t[:-1]) & (run[1:] == run[:-1])])

    def split(self, x: np.ndarray) -> tuple[np.ndarray, ...]:
        return tuple(np.split(np.ascontiguousarray(x[self.order]), self.bounds[1:-1]))

    def merged(self, cells: "Cells") -> tuple["Rows", "Cells", Int[np.ndarray, " row"]]:
        """With one row in place of those that share a time and complete each other, as a dose and a measurement do.

        Also gives the row that each new one began as. Rows that measure a state twice are replicates, and stay.
        """
        if not len(self.repeats):
            return self, cells, np.arange(len(self.t))
        order = np.arange(len(self.t))[self.order]
        opens = ~np.isin(order, self.repeats)
        ties, tie, u = np.flatnonzero(opens), np.cumsum(opens) - 1, cells.u[order]
        measured = ~np.isnan(cells.x if cells.limits is None else np.fmax(cells.x, cells.limits))[order]
        doses = ~np.isnan(u) & np.isnan(u).any(axis=0) & ~measured.any(axis=1, keepdims=True)
        apart = np.add.reduceat(measured, ties, dtype=int).max(axis=1) > 1
        for row in order[ties[(np.add.reduceat(doses, ties, dtype=int) > 1).any(axis=1)]][:1]:
            raise InputError(
                f"Two rows at time {self.t[row]:g} give the same input and no measurement. If they belong to "
                "different runs, set data.group; if they are two doses, add them up in one row."
            )
        apart |= (np.fmin.reduceat(u, ties) < np.fmax.reduceat(u, ties)).any(axis=1)
        starts = np.flatnonzero(opens | apart[tie])
        in_file = np.argsort(order[starts])
        kept = order[starts][in_file]
        joined = (part if part is None else np.fmax.reduceat(part[order], starts)[in_file] for part in cells)
        return Rows(self.t[kept], self.run[kept]), Cells._make(joined), kept

    def trajectories(
        self,
        cells: "Cells",
        options: ColumnOptions,
        *,
        check: bool,
        one_state: str | None = None,
        functions: Sequence[Callable[[float], object] | None] = (),
        **names: Any,
    ) -> Trajectories:
        """`check` asks for data that can be fitted, and not only scored. `one_state` makes each column a run of it."""
        order = self.order
        inputs: tuple[Signal, ...] = ()
        if cells.u.size:
            optional = [name in options.doses for name in names["input_names"]]
            inputs = signals_of(self.t[order], cells.u[order], self.bounds, options.interpolation, functions, optional)
        errors, limits = (
            None if part is None or np.isnan(part).all() else self.split(part) for part in (cells.errors, cells.limits)
        )
        data = Trajectories(
            self.split(self.t), self.split(cells.x), inputs=inputs, errors=errors, limits=limits, **names
        )
        if one_state:
            data = data.columns_as_runs(one_state)
        if options.window is not None:
            data = data.within(options.window)
        if options.exact_start:
            spreads = tuple(part.copy() for part in data.errors or (np.full(x.shape, np.nan) for x in data.values))
            for x, spread in zip(data.values, spreads):
                spread[0] = np.where(np.isnan(x[0]), np.nan, 0)
            data = replace(data, errors=spreads)
        if check:
            _check_fittable(data)
        return data


class Cells(NamedTuple):
    """The numbers in the rows. NaN is a blank."""

    x: Float[np.ndarray, "row state"]
    u: Float[np.ndarray, "row input"]
    errors: Float[np.ndarray, "row state"] | None = None
    limits: Float[np.ndarray, "row state"] | None = None


def _check_fittable(data: Trajectories) -> None:
    steps, x = np.array([np.count_nonzero(np.diff(t)) for t in data.times]), np.concatenate(data.values)
    if steps.sum() < MIN_STEPS:
        raise InputError(f"Too few rows: a fit needs at least {MIN_STEPS + 1} different times.")
    if steps.min() < 1:
        run = quote(data.labels[steps.argmin()]) if data.labels else steps.argmin()
        raise InputError(f"Too few rows: run {run} has one time only. Leave it out.")
    for name, low, high in zip(data.names, np.fmin.reduce(x), np.fmax.reduce(x)):
        if np.isnan(low):
            raise InputError(f"The state {quote(name)} has no values. Leave it out.")
        if low == high:
            raise InputError(f"The state {quote(name)} is constant, so it has no dynamics to find. Leave it out.")


def error_levels(
    errors: Any, names: Sequence[str], rows: int, column: Callable[[str], np.ndarray]
) -> Float[np.ndarray, "row state"]:
    """Errors given as one level, or by state in a list or a mapping. Text names a column of errors."""
    if isinstance(errors, Mapping):
        for name in errors:
            if name not in names:
                raise InputError("In errors: " + unknown("state", name, names))
        levels = [errors.get(name) for name in names]
    else:
        levels = list(errors) if np.iterable(errors) and not isinstance(errors, str) else [errors] * len(names)
    if len(levels) != len(names):
        raise InputError(f"There are {len(levels)} errors for the states {listing(names)}. Give one, or one for each.")
    spreads = [column(level) if isinstance(level, str) else as_floats(level, "An error") for level in levels]
    if any(spread.shape not in ((), (rows,)) for spread in spreads):
        raise InputError("A state's error must be one number, or one for each row.")
    return np.column_stack([np.broadcast_to(spread, rows) for spread in spreads])


def error_columns(errors: Any) -> list[str]:
    """The columns that `errors` names."""
    levels = (
        errors.values() if isinstance(errors, Mapping) else errors if isinstance(errors, list | tuple) else [errors]
    )
    return [level for level in levels if isinstance(level, str)]


def is_shared(errors: Any) -> bool:
    """Whether `errors` asks to estimate one level for all states."""
    return isinstance(errors, str) and errors == "shared"
