"""The rows of all runs, in any order, on their way to `Trajectories`. Tables and arrays both come through here."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from polyode.data.names import listing, quote, unknown
from polyode.data.signals import as_floats, signals_of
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

    def trajectories(
        self,
        x: Float[np.ndarray, "row state"],
        u: Float[np.ndarray, "row input"],
        errors: Float[np.ndarray, "row state"] | None,
        *,
        exact_start: bool,
        interpolation: str | Sequence[str],
        check: bool,
        functions: Sequence[Callable[[float], object] | None] = (),
        **names: Any,
    ) -> Trajectories:
        """`check` asks for data that can be fitted, and not only scored."""
        if exact_start:
            errors = np.full(x.shape, np.nan) if errors is None else errors.copy()
            first = np.arange(len(x))[self.order][self.bounds[:-1]]
            errors[first] = np.where(np.isnan(x[first]), np.nan, 0)
        inputs = signals_of(self.t[self.order], u[self.order], self.bounds, interpolation, functions) if u.size else ()
        spreads = None if errors is None else self.split(errors)
        data = Trajectories(self.split(self.t), self.split(x), inputs=inputs, errors=spreads, **names)
        if check:
            self._check_fittable(x, data)
        return data

    def _check_fittable(self, x: Float[np.ndarray, "row state"], data: Trajectories) -> None:
        steps = np.diff(self.bounds) - np.bincount(self.run[self.repeats], minlength=len(self.bounds) - 1) - 1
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
