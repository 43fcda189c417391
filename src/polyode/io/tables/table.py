"""A table in a file, as `Trajectories`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from polyode.data.names import as_list, check_distinct, free_time_name, listing, quote
from polyode.data.rows import Rows, error_columns, error_levels
from polyode.data.trajectories import Trajectories
from polyode.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class TableOptions:
    """How to read a table. What is left as None is found from the file."""

    path: str | Path
    time: str | None = None
    step: float | None = None  # between rows, in place of a time column
    states: Sequence[str] | None = None
    inputs: Sequence[str] | None = None
    group: str | Sequence[str] | None = None  # the columns that tell runs apart
    names: Sequence[str] | None = None  # of all the columns, in place of the header
    sheet: str | None = None
    replicates: bool = False  # rows that share a time are repeated measurements
    errors: float | Sequence[float | str] | Mapping[str, float | str] | None = None  # text names a column
    exact_start: bool = False
    interpolation: str | Sequence[str] = "auto"
    time_unit: str | None = None  # that dates are counted in; for other times, a label
    decimal: str | None = None
    date_format: str | None = None  # as for strptime

    def __post_init__(self) -> None:
        if self.step is not None and self.time is not None:
            raise InputError("Give data.time or data.step, not both.")
        if self.step is not None and not (isinstance(self.step, int | float) and 0 < self.step < np.inf):
            raise InputError(f"data.step must be a positive number, not {quote(self.step)}.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"data.decimal must be '.' or ',', not {quote(self.decimal)}.")


@dataclass(frozen=True)
class Reading:
    """How a table was read."""

    file: str
    time: str
    data: Trajectories
    left_out: Mapping[str, str]  # each column's reason
    notes: Sequence[str]

    def lines(self) -> list[str]:
        data = self.data
        lines = [self.file, self.time, f"States: {listing(data.names)}"]
        rules = data.inputs[0].interpolation if data.inputs else ()
        inputs = [f"{quote(name)} ({rule})" for name, rule in zip(data.input_names, rules)]
        if inputs := inputs + ["time"] * data.time_is_input:
            lines.append(f"Inputs: {', '.join(inputs)}")
        if data.labels:
            lines.append(f"Runs: {len(data):,} ({listing(data.labels)})")
        for reason in dict.fromkeys(self.left_out.values()):
            names = ", ".join(quote(name) for name in self.left_out if self.left_out[name] == reason)
            lines.append(f"Left out: {names} ({reason})")
        return [*lines, *self.notes]


def read_table(options: TableOptions, like: Trajectories | None = None) -> tuple[Trajectories, Reading]:
    """With `like`, the table is a test record: its states and inputs take the names that they have there, in order."""
    from polyode.data.cells import numbers
    from polyode.data.clock import join_date_and_clock
    from polyode.io.tables.columns import column_named, not_a_state, runs_of
    from polyode.io.tables.frames import read_frame

    path = Path(options.path).expanduser()
    frame, decimal, form = read_frame(
        path, options.sheet, list(map(str, as_list(options.names))), options.decimal, options.step is not None
    )
    for name in frame.columns[frame.columns.duplicated()]:
        raise InputError(f"Two columns are named {quote(name)}. Rename one, or name them all with data.names=[...].")
    if frame.empty:
        raise InputError("The file has no rows of numbers.")
    if "date" not in [str(name).lower() for name in (options.time, *as_list(options.group))]:
        frame = join_date_and_clock(frame)

    def named(given: Any) -> list[str]:
        return [column_named(name, frame) for name in as_list(given)]

    group = named(options.group)
    states = named(options.states or (like and like.names))
    inputs = named(options.inputs or (like and like.input_names))
    spreads = named(error_columns(options.errors))
    run, labels = runs_of(frame, group)
    others = frame.drop(columns=group + states + spreads)
    t, time, unit, timing = _time(others if options.time is None else frame, run, options, decimal, like)
    time_is_input, inputs = time in inputs, [name for name in inputs if name != time]
    check_distinct([*as_list(time), *states, *inputs, *(name for name in group if name not in inputs)])
    rows = Rows(t, run)
    unused = [name for name in frame.columns if name not in (time, *states, *inputs, *group, *spreads)]
    notes = _check_order(rows, frame[unused + inputs], frame.index, time, options)

    left_out = {name: "not in data.states" if states else not_a_state(frame[name], rows, decimal) for name in unused}
    states = states or [name for name in unused if not left_out[name]]
    if not states:
        reasons = "".join(f" {quote(name)}: {reason}." for name, reason in list(left_out.items())[:5])
        raise InputError(f"No column is left to be a state, which must be numbers that vary.{reasons}")
    if like and (len(states), len(inputs)) != (len(like.names), len(like.input_names)):
        raise InputError(f"A test record needs one column for each of {listing(like.names + like.input_names)}.")

    def column(name: str) -> np.ndarray:
        return numbers(frame[column_named(name, frame)], decimal)

    x, u = (np.array([column(name) for name in names]).reshape(-1, len(t)).T for names in (states, inputs))
    if missing := np.count_nonzero(np.isnan(x)):
        notes.append(f"Missing values: {missing:,} of {x.size:,}")
    data = rows.trajectories(
        x,
        u,
        None if options.errors is None else error_levels(options.errors, states, len(t), column),
        exact_start=options.exact_start,
        interpolation=like.inputs[0].interpolation if like and like.inputs else options.interpolation,
        check=not like,
        names=like.names if like else tuple(states),
        input_names=like.input_names if like else tuple(inputs),
        time_name=like.time_name if like else time or free_time_name(states + inputs),
        time_unit=unit,
        time_is_input=time_is_input,
        labels=labels,
    )
    if like and (renamed := [(a, b) for a, b in zip(states + inputs, like.names + like.input_names) if a != b]):
        notes.append("Read " + ", ".join(f"{quote(a)} as {quote(b)}" for a, b in renamed))
    file = f"Read {quote(path.name)}: {', '.join([f'{len(t):,} rows', *form])}"
    return data, Reading(file, timing, data, {name: why for name, why in left_out.items() if why}, notes)


def _time(
    frame: "pd.DataFrame", run: np.ndarray, options: TableOptions, decimal: str | None, like: Trajectories | None
) -> tuple[np.ndarray, str | None, str, str]:
    """Each row's time; its column, its unit, and a line that describes it."""
    from polyode.data.clock import find_time, times
    from polyode.io.tables.columns import column_named

    unit = options.time_unit or (like.time_unit if like else "")
    if options.step is not None:
        t = options.step * frame.groupby(run).cumcount().to_numpy(dtype=float)
        return t, None, unit, f"Time: steps of {options.step:g} {unit}".strip()
    fix = "Set data.time=NAME or, if the rows are evenly spaced, data.step=SIZE."
    name = find_time(frame, run, fix, decimal) if options.time is None else column_named(options.time, frame)
    t, unit, origin = times(frame[name], unit, decimal, options.date_format)
    span = f"{t.min():.10g} to {t.max():.10g} {unit}".strip() + f" since {origin}" * bool(origin)
    return t, name, unit, f"Time: {quote(name)}, {span}"


def _check_order(
    rows: Rows, others: "pd.DataFrame", lines: "pd.Index", time: str | None, options: TableOptions
) -> list[str]:
    """Refuses times that may belong to several runs, and notes what was done about the rest."""
    from polyode.io.tables.columns import likely_groups

    repeats = len(rows.repeats)
    back = np.flatnonzero((np.diff(rows.t) < 0) & (np.diff(rows.run) == 0))
    if options.replicates or not (repeats or len(back)):
        return [f"Replicates: {repeats:,} rows repeat a time"] * bool(repeats) + ["Rows were sorted by time"] * bool(
            len(back)
        )
    groups = likely_groups(others, rows.t, rows.run)
    if not repeats:  # runs need share no time, but then a label changes wherever time starts again, and only there
        changes = {name: np.flatnonzero(others[name].to_numpy()[1:] != others[name].to_numpy()[:-1]) for name in groups}
        groups = [name for name in groups if np.array_equal(changes[name], back)]
        if not groups:
            return ["Rows were sorted by time"]
    cause = f"repeats from line {lines[rows.repeats[0]]}" if repeats else f"starts again in line {lines[back[0] + 1]}"
    names = [*as_list(options.group), groups[0] if groups else "COLUMN"]
    group = names[0] if len(names) == 1 else f"[{','.join(names)}]"
    raise InputError(
        f"Column {quote(time)} {cause}. If the file holds several runs, set data.group={quote(group)[1:-1]}; "
        "if it holds repeated measurements of one, set data.replicates=true."
    )
