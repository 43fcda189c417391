"""Tables of other shapes, brought to one: a row for each time, and a column for each quantity."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from polyode.data.cells import NUMBER, is_numeric, measurements, numbers, place, tidy
from polyode.data.clock import COUNTER_NAME, NUMBERED_TIME, TIME_NAME, is_time
from polyode.data.columns import RUN_NAME, column_named, error_of, is_label, labels_of, loose
from polyode.data.dates import DATE
from polyode.data.durations import is_duration
from polyode.data.names import as_list, listing, quote
from polyode.data.options import ColumnOptions
from polyode.data.rows import MIN_STEPS
from polyode.data.trajectories import check_size
from polyode.errors import InputError

VARIABLE_NAME = re.compile(
    r"(?i)(?:var(?:iable)?|species|analyte|compound|metabolite|measure(?:ment)?|observable|quantity|parameter|signal"
    r"|compartment)(?:[ _.]?(?:name|id))?|name|key"
)
_UNIT_NAME = re.compile(r"(?i)(?:.*[ _.])?units?|l?lo[dq]")


def given_columns(frame: pd.DataFrame, *names: Any) -> list[str]:
    """The columns among these names, or lists of them. Other names may be a long table's variables."""
    wanted = {loose(str(name)) for given in names for name in as_list(given)}
    return [name for name in frame.columns if loose(name) in wanted]


def runs_across(frame: pd.DataFrame) -> bool:
    """Whether the header plainly holds the times: labels come first, and then only numbers, dates or durations."""
    count = _timed_columns(frame, plain=True)
    labels = [frame.iloc[:, k] for k in range(frame.shape[1] - count)]
    if count <= MIN_STEPS or any(is_time(c) or (is_numeric(c) and TIME_NAME.fullmatch(c.name)) for c in labels):
        return False
    if not all(is_numeric(frame.iloc[1:, k]) for k in range(-count, 0)):
        return False
    return any(not is_numeric(column) or RUN_NAME.fullmatch(column.name) for column in labels)


def _timed_columns(frame: pd.DataFrame, plain: bool) -> int:
    """How many of the last columns are each a time's: by their names, or as they follow a cell that says "Time".

    A name such as X5 may be a time, but not plainly.
    """

    def timed(name: str) -> bool:
        return bool(NUMBER.fullmatch(name) or DATE.fullmatch(name) or is_duration(name, labels=not plain))

    said = [k for k, cell in enumerate(frame.iloc[0]) if _says_time(cell)] if len(frame) else []
    labels = said[:1] or [k for k, name in enumerate(frame.columns) if not timed(name)]
    return frame.shape[1] - 1 - max(labels, default=-1)


def _says_time(cell: object) -> bool:
    return isinstance(cell, str) and cell != "T" and bool(TIME_NAME.fullmatch(tidy(cell)))


def turned(frame: pd.DataFrame, options: ColumnOptions) -> tuple[pd.DataFrame, str, str | None, str]:
    """A table whose time runs across, as a long one. Also gives its columns of times, of names (if any) and of values.

    The times are the header, unless a row is labelled as time.
    """
    count = _timed_columns(frame, plain=False)
    if count < 2:
        raise InputError("With data.layout=rows, the header must end in the times, after any columns of labels.")
    labels, cells = frame.iloc[:, :-count], frame.iloc[:, -count:]
    if labels.empty:
        labels = pd.DataFrame({"row": [f"x{k}" for k in range(len(frame))]}, index=frame.index)
    first, corner = labels.iloc[:, 0].map(tidy), labels.columns[-1]
    first = first.mask(labels.iloc[:, -1].map(_says_time), labels.iloc[:, -1])
    timed = first.map(_says_time)
    if options.time and (first == options.time).any():
        timed = first == options.time
    if timed.sum() > 1:
        raise InputError(f"Any of the rows {listing(first[timed])} could be time. Set data.time=NAME.")
    if timed.any():
        time, stamps = first[timed].iloc[0], cells[timed].iloc[0].to_numpy()
    else:
        time = corner if TIME_NAME.fullmatch(corner) else options.time or "time"
        stamps = cells.columns.to_numpy(dtype=object)
    kept = ~timed & cells.notna().any(axis=1) & ~first.map(lambda label: bool(COUNTER_NAME.fullmatch(label)))
    labels, cells = labels[kept].rename(columns={time: "name"}), cells[kept]

    rest = labels.drop(columns=given_columns(labels, options.group, options.inputs, list(options.where or ())))
    of_runs = options.group or any(map(RUN_NAME.fullmatch, rest.columns))
    names = [name for name in rest if VARIABLE_NAME.fullmatch(name)] or [name for name in rest if not of_runs]
    value = options.value or "value"
    long = labels.iloc[np.repeat(np.arange(len(labels)), count)]
    long = long.assign(**{time: np.tile(stamps, len(labels)), value: cells.to_numpy().ravel()}).infer_objects()
    return long[long[time].notna() | long[value].notna()], time, options.variable or next(iter(names), None), value


def stacked(frame: pd.DataFrame) -> tuple[pd.DataFrame, str] | None:
    """For a table such as `t1, a, t2, b`: each block's rows in turn, and the name of their one time column."""
    matches = {k: match for k, name in enumerate(frame.columns) if (match := NUMBERED_TIME.fullmatch(name))}
    starts, ends = list(matches), [*list(matches)[1:], frame.shape[1]]
    if len(starts) < 2 or len({m.groups() for m in matches.values()}) > 1 or min(np.subtract(ends, starts)) < 2:
        return None
    clocks = [frame.iloc[:, start].dropna() for start in starts]
    if any(c.dtype.kind in "if" and (c.diff() < 0).sum() > len(c) / (MIN_STEPS + 1) for c in clocks):
        return None  # one of them falls too often to be time
    shared, blocks = list(range(starts[0])), []
    for start, end in zip(starts, ends):
        block = frame.iloc[:, [*shared, *range(start, end)]]
        block.columns = [*frame.columns[: starts[0] + 1], *frame.columns[start + 1 : end]]
        blocks.append(block[block.iloc[:, len(shared) :].notna().any(axis=1).to_numpy()])
    own = [name for block in blocks for name in block.columns[len(shared) + 1 :]]
    check_size(sum(map(len, blocks)), len(own))
    return (pd.concat(blocks), frame.columns[starts[0]]) if len(set(own)) == len(own) else None


def rows_where(frame: pd.DataFrame, where: Mapping[str, Any], decimal: str | None) -> pd.DataFrame:
    """The rows that have, in each of these columns, the value given or one of the values."""
    for name, given in where.items():
        column, wanted = frame[column_named(name, frame)], [tidy(value) for value in as_list(given)]
        if is_numeric(column):
            kept = np.isin(numbers(column, decimal), pd.to_numeric(wanted, errors="coerce"))
        else:
            merged_cells = column.dropna().is_unique
            kept = (column.ffill() if merged_cells else column).map(tidy).isin(wanted).to_numpy()
        if not kept.any():
            found = listing(column.dropna().unique())
            raise InputError(f"No row has {listing(wanted)} in column {quote(column.name)}, which holds {found}.")
        frame = frame[kept]
    return frame


def without_placeholders(frame: pd.DataFrame, decimal: str | None) -> pd.DataFrame:
    """In NONMEM's format, blanks the zeros that stand for no measurement (DV) or for no dose (AMT)."""
    found = {name.upper(): name for name in frame.columns}
    if not {"DV", "AMT"} <= set(found):
        return frame
    on: dict[str, np.ndarray] = {
        code: np.nan_to_num(numbers(frame[found[code]], decimal)) != 0
        for code in ("AMT", "EVID", "MDV", "ADDL", "SS")
        if code in found
    }
    for code in ("ADDL", "SS"):
        if code in on and on[code].any():
            line = place(frame[found[code]], int(on[code].argmax()))
            raise InputError(f"{code} in {line} stands for doses that are not listed. Give each dose its own row.")
    flags: list[str] = [code for code in ("EVID", "MDV") if code in on]
    unmeasured = np.any([on[code] for code in flags or ["AMT"]], axis=0)
    if not flags:  # then only a zero beside a dose is no measurement
        unmeasured &= pd.to_numeric(frame[found["DV"]], errors="coerce").to_numpy() == 0
    blanked = {found["DV"]: frame[found["DV"]].mask(unmeasured), found["AMT"]: frame[found["AMT"]].where(on["AMT"])}
    return frame.assign(**blanked).drop(columns=[found[code] for code in flags])


def long_columns(frame: pd.DataFrame, run: Int[np.ndarray, " row"], options: ColumnOptions) -> tuple[str, str] | None:
    """A long table's columns of names and of values, as given or where they are plain. `frame` has no other role."""
    asked = options.variable or (options.value and options.layout != "runs")
    if not asked and (options.layout != "auto" or given_columns(frame, options.states)):
        return None
    texts = [name for name in frame if not is_numeric(frame[name]) and frame[name].groupby(run).nunique().max() > 1]
    names = [name for name in texts if VARIABLE_NAME.fullmatch(name)] or (texts if asked else [])
    names = [column_named(options.variable, frame)] if options.variable else names
    if not (asked or len(names) == 1):
        return None
    if len(names) != 1:
        raise InputError("Set data.variable to the column that names what each row measures.")
    variable, others = frame[names[0]], frame.drop(columns=names)
    spreads = error_of(others)
    varied = [name for name in others if others[name].nunique() > 1 and not _UNIT_NAME.fullmatch(name)]
    values = [name for name in varied if is_numeric(others[name]) and not COUNTER_NAME.fullmatch(name)]
    values = [name for name in values if name not in spreads]
    values = [name for name in values if others[name].dtype.kind != "O" or not is_label(others[name])]  # as "3b" is
    values = [name for name in values if name.lower() == "value"] or values
    values = [column_named(options.value, others)] if options.value else values
    if len(values) != 1 and asked:
        raise InputError("Set data.value to the column that holds the measurements.")
    # Where each name comes with its own dose or treatment, the names may as well be those of runs.
    described = (
        others[name].groupby(variable.to_numpy()).nunique().max() == 1 for name in varied if name not in values
    )
    return (names[0], values[0]) if asked or (len(values) == 1 and not any(described)) else None


def widened(
    frame: pd.DataFrame,
    variable: str,
    values: Sequence[str],
    t: Float[np.ndarray, " row"],
    run: Int[np.ndarray, " row"],
    options: ColumnOptions,
) -> tuple[pd.DataFrame, Int[np.ndarray, " row"], list[str]]:
    """A long table with a column for each name. Also gives each new row's first old row, and the names.

    `values` is the column of measurements, and then any of their errors.
    """
    cells, names = frame[values[0]], frame[variable]
    if options.inputs:  # a dose's row measures nothing
        names = names.mask(names.isna() & cells.isna(), next(iter(names.dropna()), None))
    codes, labels = labels_of(names)
    keys = pd.DataFrame({"run": run, "t": t, "name": codes})
    keys["replicate"] = keys.groupby(["run", "t", "name"]).cumcount()
    row = keys.groupby(["run", "t", "replicate"], sort=False).ngroup().to_numpy()
    first = np.unique(row, return_index=True)[1]
    check_size(len(first), len(labels))

    others = frame.drop(columns=[variable, *values]).groupby(row)
    for name in given_columns(frame, options.inputs):
        if name not in (variable, *values) and others[name].nunique().max() > 1:
            raise InputError(f"The input {quote(name)} has two values at one time. If they are runs', set data.group.")
    columns = dict(others.first().items())
    for code, rows in keys.groupby("name").indices.items():
        label = labels[code]
        if label in columns:
            raise InputError(f"{quote(label)} is both a column and a name in column {quote(variable)}. Rename one.")
        if not options.states and is_numeric(cells.iloc[rows]):
            measurements(cells.iloc[rows], options.decimal)  # while a bad cell still has its own line number
        for name, source in zip([label, f"{label} sd"], values):
            columns[name] = frame[source].iloc[rows].set_axis(row[rows]).reindex(range(len(first)))
    return pd.DataFrame(columns).set_axis(frame.index[first]), first, labels
