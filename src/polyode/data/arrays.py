"""Arrays and DataFrames, as `Trajectories`."""

import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from jaxtyping import Float

from polyode.data.names import as_list, check_distinct, free_time_name, listing, quote, unknown
from polyode.data.options import ColumnOptions
from polyode.data.rows import Cells, Rows, error_columns, error_levels, is_shared
from polyode.data.signals import Signal, as_floats, input_samples
from polyode.data.trajectories import Trajectories, check_size
from polyode.errors import InputError, ReadingWarning

_ARGUMENTS = {"time": "t", "step": "t", "states": "feature_names", "inputs": "u"}  # by the command's key
_LISTED = "position in the list"  # the column that tells a list's DataFrames apart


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
    **table: Any,
) -> Trajectories:
    """One run, or a list of them. `check=False` admits records that can be scored but not fitted.

    The arguments are those of `PolyODE.fit`, and `table` holds further fields of `ColumnOptions`.
    """
    shared = {"exact_start": exact_start, "interpolation": interpolation, "replicates": replicates}
    try:
        options = ColumnOptions(errors=errors, time_unit=time_unit, decimal=".", **shared, **table)  # type: ignore[arg-type]
        data = _from_runs(x, t, u, as_list(feature_names), as_list(input_names), options, check)
    except InputError as error:
        raise InputError(_in_python(str(error))) from None
    if check and (rates := data.rates_among_inputs()):
        found = ", ".join(f"the input {quote(name)} is the derivative of {quote(state)}" for name, state in rates)
        fix = "The third argument of fit is the inputs u, not x_dot: polyode needs no derivatives, so leave them out."
        warnings.warn(f"It seems that {found}. {fix}", ReadingWarning, stacklevel=3)
    return data


def _in_python(message: str) -> str:
    """With the command's keys as the arguments of `fit`."""
    message = re.sub(r"(?<![\w\"])data\.(?!\w*\")(\w+)", lambda key: _ARGUMENTS.get(key[1], key[1]), message)
    message = re.sub(r"\b(layout|group|variable|value)=([^\s,;.\[]+)", r'\1="\2"', message)
    return message.replace("=true", "=True")


def _from_runs(
    x: Any, t: Any, u: Any, names: list[str], input_names: list[str], options: ColumnOptions, check: bool
) -> Trajectories:
    several = _is_several(x, t) and not (options.layout == "rows" and np.ndim(x[0] if isinstance(x, list) else x) < 2)
    runs = [_as_run(run) for run in (x if several else [x])]
    if options.layout == "rows":
        runs = [run if _is_frame(run) else run.T for run in runs]
    lengths = [len(run) for run in runs]
    if not runs or min(lengths) == 0:
        raise InputError("x has no rows.")
    check_size(sum(lengths), runs[0].shape[1])
    run = np.repeat(np.arange(len(runs)), lengths)
    columns, errors = _Columns.of(runs), None if is_shared(options.errors) else options.errors
    by_state = isinstance(errors, Mapping | str) or error_columns(errors) or errors is None or np.isscalar(errors)
    if _is_frame(columns.table) and isinstance(t, str | None) and _are_names(u) and by_state:
        return columns.as_table(run, names, input_names, replace(options, time=t, inputs=as_list(u)), check)
    if options.group or options.variable or options.where or (options.layout == "rows" and _is_frame(columns.table)):
        raise InputError("To read x by its columns, give it as a DataFrame, and t, u and errors as columns' names.")

    time, time_name, unit = _times(t, columns, run, lengths, options.time_unit)
    inputs = _inputs(u, input_names, columns, time_name, np.split(time, np.cumsum(lengths)[:-1]), several)
    columns.used |= set(error_columns(errors))
    one_state = (options.value or next(iter(names), "value")) if options.layout == "runs" else None
    states, values, limits = columns.states([] if one_state and len(names) == 1 else names, time)
    spreads = None if errors is None else _errors(errors, states, lengths, several, columns)
    rows, cells, _ = Rows(time, run).merged(Cells(values, inputs.values, spreads, limits))
    if len(rows.repeats) and not options.replicates:
        raise InputError(
            f"Time {rows.t[rows.repeats[0]]:g} repeats. If x holds several runs, give them as a list; "
            "if it holds repeated measurements of one, set replicates=True."
        )
    return rows.trajectories(
        cells,
        options,
        check=check,
        one_state=one_state,
        functions=inputs.functions,
        names=states,
        time_name=time_name or free_time_name(states + inputs.names),
        time_unit=unit,
        input_names=inputs.names,
        time_is_input=inputs.has_time,
    )


def _are_names(u: Any) -> bool:
    return u is None or isinstance(u, str) or (isinstance(u, list | tuple) and all(isinstance(name, str) for name in u))


def _tell(notes: Iterable[str]) -> None:
    for note in filter(None, notes):
        warnings.warn(_in_python(note), ReadingWarning, stacklevel=6)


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
        from polyode.data.shapes import runs_across

        check_distinct(str(name) or "column 1" for name in runs[0].columns)
        frame = pd.concat(runs)
        numbered = {str(name): f"x{name}" for name in frame.columns if isinstance(name, int)}
        frame.columns = [str(name) or "column 1" for name in frame.columns]
        index, used = frame.index, set()
        named = any(map(TIME_NAME.fullmatch, set(frame.columns) - {"T"}))
        frame = frame.reset_index(drop=True)
        for level, name in enumerate(index.names):
            values = index.get_level_values(level)
            name = str(name or ("" if named or values.dtype.kind in "iu" else "t"))  # bare integers number the rows
            if name and name not in frame:
                frame.insert(0, name, values)
                used.add(name)
        return cls(frame if runs_across(frame) else frame.rename(columns=numbered), used)

    def as_table(
        self, run: np.ndarray, names: list[str], input_names: list[str], options: ColumnOptions, check: bool
    ) -> Trajectories:
        """A DataFrame whose columns hold everything is read as a file's table is."""
        from polyode.data.table import read_frame

        frame, listed = self.table, as_list(options.inputs) or input_names
        if run[-1]:
            frame = frame.assign(**{_LISTED: run})
            options = replace(options, group=[_LISTED, *as_list(options.group)])
        options = replace(options, states=names, inputs=listed)
        reading = read_frame(frame, options, check=check, index=self.used)
        data = reading.data
        if options.group == [_LISTED] and len(data) <= run[-1] + 1:
            data = replace(data, labels=())
        if check:
            _tell(reading.guesses)
        renamed = len(input_names) == len(data.input_names) and set(input_names) != set(data.input_names)
        return replace(data, input_names=tuple(input_names)) if renamed else data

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

    def states(self, names: list[str], t: np.ndarray) -> tuple[tuple[str, ...], np.ndarray, np.ndarray | None]:
        """Their names, values and detection limits.

        `names` picks a DataFrame's columns, if it has them all; otherwise it names the columns in order.
        """
        values, limits, found = self.table, None, [f"x{i}" for i in range(self.table.shape[1])]
        if _is_frame(frame := self.table):
            from polyode.data.cells import is_numeric, measurements
            from polyode.data.clock import TIME_NAME

            found = [name for name in frame if name not in self.used and is_numeric(frame[name])]
            found = [name for name in found if not (TIME_NAME.fullmatch(name) and np.array_equal(frame[name], t))]
            if set(names) & set(frame) and (set(names) <= set(frame) or len(names) != len(found)):
                found = names
            if not found:
                raise InputError(f"None of the columns {listing(frame)} is left to be a state.")
            numbers, under, notes = zip(*(measurements(self.take(name)) for name in found))
            values, limits = np.column_stack(numbers), np.column_stack(under)
            _tell(notes)
        if names and len(names) != len(found):
            raise InputError(f"There are {len(names)} names for the {len(found)} states in x.")
        return tuple(names or found), values, limits


def _times(
    t: Any, columns: _Columns, run: np.ndarray, lengths: list[int], unit: str | None
) -> tuple[Float[np.ndarray, " row"], str, str]:
    """Each row's time, its column's name if it has one, and its unit."""
    if t is None and not _is_frame(columns.table):
        raise InputError("Give t: the times, or the step between them.")
    if t is None or isinstance(t, str):
        from polyode.data.clock import find_time, times

        name = t or find_time(columns.table, run, "Give t: a column's name, the times, or the step between them.")
        time, unit, _ = times(columns.take(name), run, unit)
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

    time, unit, _ = times(pd.Series(time, name="t").infer_objects(), run, unit)
    return time, "", unit


@dataclass(frozen=True)
class _Inputs:
    names: tuple[str, ...]
    values: Float[np.ndarray, "row input"]
    functions: Sequence[Any] = ()
    has_time: bool = False


def _inputs(u: Any, names: list[str], columns: _Columns, time_name: str, t: list[np.ndarray], several: bool) -> _Inputs:
    if _are_names(u):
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
