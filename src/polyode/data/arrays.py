"""Arrays and DataFrames, as `Trajectories`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from jaxtyping import Float

from polyode.data.names import as_list, check_distinct, free_time_name, listing, quote, unknown
from polyode.data.rows import Rows, error_columns, error_levels
from polyode.data.signals import Signal, as_floats, input_samples
from polyode.data.trajectories import Trajectories, check_size
from polyode.errors import InputError


def from_arrays(
    x: Any,
    t: Any = None,
    u: Any = None,
    feature_names: Sequence[str] | None = None,
    input_names: Sequence[str] | None = None,
    errors: Any = None,
    exact_start: bool = False,
    interpolation: str | Sequence[str] = "auto",
    replicates: bool = False,
    check: bool = True,
    time_unit: str | None = None,
) -> Trajectories:
    """One run, or a list of them. `check=False` admits records that can be scored but not fitted."""
    several = _is_several(x, t)
    runs = [_as_run(run) for run in (x if several else [x])]
    lengths = [len(run) for run in runs]
    if not runs or min(lengths) == 0:
        raise InputError("x has no rows.")
    check_size(sum(lengths), runs[0].shape[1])
    run = np.repeat(np.arange(len(runs)), lengths)
    columns = _Columns.of(runs)

    time, time_name, unit = _times(t, columns, run, lengths, time_unit)
    rows = Rows(time, run)
    if len(rows.repeats) and not replicates:
        raise InputError(
            f"Time {time[rows.repeats[0]]:g} repeats. If x holds several runs, give them as a list; "
            "if it holds repeated measurements of one, set replicates=True."
        )
    inputs = _inputs(u, as_list(input_names), columns, time_name, np.split(time, rows.bounds[1:-1]), several)
    columns.used |= set(error_columns(errors))
    names, values = columns.states(as_list(feature_names), time)
    return rows.trajectories(
        values,
        inputs.values,
        None if errors is None else _errors(errors, names, lengths, several, columns),
        exact_start=exact_start,
        interpolation=interpolation,
        check=check,
        functions=inputs.functions,
        names=names,
        time_name=time_name or free_time_name(names + inputs.names),
        time_unit=unit,
        input_names=inputs.names,
        time_is_input=inputs.has_time,
    )


def _is_frame(x: Any) -> bool:
    return hasattr(x, "iloc")


def _is_listed(x: Any) -> bool:
    return isinstance(x, Sequence | np.ndarray) and not isinstance(x, str) and getattr(x, "ndim", 1) > 0 and len(x) > 0


def _is_several(x: Any, t: Any) -> bool:
    """A list of flat arrays is runs of one state, unless there is one time for each of them."""
    if not isinstance(x, list | tuple) or not x:
        return getattr(x, "ndim", 0) == 3
    if _is_frame(x[0]) or (_is_listed(x[0]) and np.iterable(x[0][0])):
        return True
    if _is_listed(t) and np.iterable(t[0]):
        return np.iterable(x[0])
    return getattr(x[0], "ndim", 0) > 0 and not (_is_listed(t) and len(t) == len(x) and len(set(map(np.size, x))) == 1)


def _as_run(x: Any) -> Any:
    if _is_frame(x):
        return x.to_frame(x.name or "x0") if x.ndim == 1 else x
    x = as_floats(x, "x")
    if x.ndim not in (1, 2):
        raise InputError(f"x has the shape {x.shape}, not (time, state).")
    return x[:, None] if x.ndim == 1 else x


@dataclass
class _Columns:
    """The runs, one under another: an array, or a DataFrame with its index among the columns."""

    table: Any
    used: set[str] = field(default_factory=set)  # columns that are not states

    @classmethod
    def of(cls, runs: list[Any]) -> "_Columns":
        if len({frozenset(run.columns) if _is_frame(run) else run.shape[1] for run in runs}) > 1:
            raise InputError("The runs in x differ in their columns. Mark a state that a run lacks with NaN.")
        if not _is_frame(runs[0]):
            return cls(np.concatenate(runs))
        import pandas as pd

        from polyode.data.clock import TIME_NAME

        check_distinct(map(str, runs[0].columns))
        frame = pd.concat(runs)
        frame.columns = [f"x{name}" if isinstance(name, int) else str(name) for name in frame.columns]
        index, used = frame.index, set()
        named = any(map(TIME_NAME.fullmatch, set(frame.columns) - {"T"}))
        frame = frame.reset_index(drop=True)
        for level, name in enumerate(index.names):
            values = index.get_level_values(level)
            name = str(name or ("" if named or values.dtype.kind in "iu" else "t"))  # bare integers number the rows
            if name and name not in frame:
                frame.insert(0, name, values)
                used.add(name)
        return cls(frame, used)

    def take(self, name: str) -> Any:
        if not _is_frame(self.table):
            raise InputError(f"{quote(name)} names a column, but x is not a DataFrame. Give the values instead.")
        if name not in self.table:
            raise InputError(unknown("column", name, list(self.table)))
        self.used.add(name)
        return self.table[name]

    def numbers(self, name: str) -> Float[np.ndarray, " row"]:
        column = self.take(name)
        from polyode.data.cells import numbers

        return numbers(column)

    def states(self, names: list[str], t: np.ndarray) -> tuple[tuple[str, ...], Float[np.ndarray, "row state"]]:
        """`names` picks a DataFrame's columns, if it has them all; otherwise it names the columns in order."""
        values, found = self.table, [f"x{i}" for i in range(self.table.shape[1])]
        if _is_frame(frame := self.table):
            from polyode.data.cells import is_numeric
            from polyode.data.clock import TIME_NAME

            found = [name for name in frame if name not in self.used and is_numeric(frame[name])]
            found = [name for name in found if not (TIME_NAME.fullmatch(name) and np.array_equal(frame[name], t))]
            if set(names) & set(frame) and (set(names) <= set(frame) or len(names) != len(found)):
                found = names
            if not found:
                raise InputError(f"None of the columns {listing(frame)} is left to be a state.")
            values = np.column_stack([self.numbers(name) for name in found])
        if names and len(names) != len(found):
            raise InputError(f"There are {len(names)} names for the {len(found)} states in x.")
        return tuple(names or found), values


def _times(
    t: Any, columns: _Columns, run: np.ndarray, lengths: list[int], unit: str | None
) -> tuple[Float[np.ndarray, " row"], str, str]:
    """Each row's time, its column's name if it has one, and its unit."""
    if t is None and not _is_frame(columns.table):
        raise InputError("Give t: the times, or the step between them.")
    if t is None or isinstance(t, str):
        from polyode.data.clock import find_time, times

        name = t or find_time(columns.table, run, "Give t: a column's name, the times, or the step between them.")
        time, unit, _ = times(columns.take(name), unit)
        return time, name, unit
    apart = _is_listed(t) and len(t) == len(lengths) and (np.iterable(t[0]) or len(t) != lengths[0])
    parts = [np.asarray(part) for part in (t if apart else [t] * len(lengths))]
    for k, (part, length) in enumerate(zip(parts, lengths)):
        if part.ndim == 0:
            if not 0 < as_floats(part, "t") < np.inf:
                raise InputError(f"A step in time must be positive, not {part}.")
            parts[k] = float(part) * np.arange(length)
        elif part.shape not in ((length,), (length, 1)):
            raise InputError(f"x has {length} rows, but t has the shape {part.shape}. Each row of x is one time.")
    time = np.concatenate([part.ravel() for part in parts])
    if time.dtype.kind in "iuf":
        return time.astype(float), "", unit or ""
    import pandas as pd

    from polyode.data.clock import times

    time, unit, _ = times(pd.Series(time, name="t").infer_objects(), unit)
    return time, "", unit


@dataclass(frozen=True)
class _Inputs:
    names: tuple[str, ...]
    values: Float[np.ndarray, "row input"]
    functions: Sequence[Any] = ()
    has_time: bool = False


def _inputs(u: Any, names: list[str], columns: _Columns, time_name: str, t: list[np.ndarray], several: bool) -> _Inputs:
    if u is None or isinstance(u, str) or (isinstance(u, list | tuple) and all(isinstance(name, str) for name in u)):
        if u is None and names and not _is_frame(columns.table):
            raise InputError(f"The inputs {listing(names)} have no values. Give u.")
        listed = as_list(u) or names
        found = [name for name in listed if name != time_name]
        values = np.array([columns.numbers(name) for name in found]).reshape(len(found), len(columns.table)).T
        return _Inputs(tuple(names if len(names) == len(found) else found), values, has_time=time_name in listed)
    given = list(u) if several and _is_listed(u) and len(u) == len(t) else [u] * len(t)
    if _is_frame(given[0]):
        labels = [given[0].name] if given[0].ndim == 1 else list(given[0].columns)
        if all(isinstance(label, str) for label in labels):
            columns.used |= set(labels)
            names = names or labels
            order = names if set(names) == set(labels) else labels
            given = [part[order] if set(getattr(part, "columns", ())) == set(order) else part for part in given]
    samples = [input_samples(part, times, len(names) or None) for part, times in zip(given, t)]
    if len({part.shape[1] for part in samples}) > 1:
        raise InputError("The runs differ in their number of inputs. Does each have one row of u for each time?")
    functions = [part.function if isinstance(part, Signal) else part if callable(part) else None for part in given]
    return _Inputs(tuple(names or (f"u{i}" for i in range(samples[0].shape[1]))), np.concatenate(samples), functions)


def _errors(
    errors: Any, names: tuple[str, ...], lengths: list[int], several: bool, columns: _Columns
) -> Float[np.ndarray, "row state"]:
    if _is_frame(errors) and errors.ndim == 1 and set(errors.index) <= set(names):
        errors = errors.to_dict()
    parts = errors if several and _is_listed(errors) and len(errors) == len(lengths) else [errors]
    if _is_frame(parts[0]) or (_is_listed(parts[0]) and (np.iterable(parts[0][0]) or len(parts[0]) != len(names))):
        parts = [part[list(names)] if set(names) <= set(getattr(part, "columns", ())) else part for part in parts]
        spreads = [_as_run(as_floats(part, "errors")) for part in parts]
        if [part.shape for part in spreads] != [(length, len(names)) for length in lengths]:
            raise InputError(f"errors must be one level, one for each of {listing(names)}, or in the shape of x.")
        return np.concatenate(spreads)
    return error_levels(errors, names, sum(lengths), columns.numbers)
