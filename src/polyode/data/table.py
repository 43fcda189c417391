"""A table, from a file or a DataFrame, as `Trajectories`.

The decisions come in this order. What the user has said settles each; otherwise it is taken only where it is plain.

1. Shape: a table whose time runs across is turned, and blocks that have their own times are stacked.
2. Rows: those that `where` picks.
3. Runs: the `group`, or a column of identifiers.
4. Time.
5. A long table's names become columns.
6. Roles: inputs, errors and states. A plate's columns are runs of one state.
7. Rows that share a time and complete each other are merged. Any that still share one are replicates, or refused.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from polyode.data import columns, shapes
from polyode.data.cells import is_numeric, measurements, numbers, place
from polyode.data.clock import NUMBERED_TIME, find_time, join_date_and_clock, times
from polyode.data.names import as_list, check_distinct, free_time_name, listing, quote
from polyode.data.options import ColumnOptions
from polyode.data.rows import Cells, Rows, error_columns, error_levels, is_shared
from polyode.data.trajectories import Trajectories
from polyode.errors import InputError

MANY_STATES = 20  # more are as likely a plate's wells


@dataclass(frozen=True)
class Reading:
    """How a table was read."""

    data: Trajectories
    time: str
    left_out: dict[str, str]  # each column's reason
    guesses: Sequence[str]  # the decisions that the user might not expect
    notes: Sequence[str]
    file: str = ""

    def lines(self) -> list[str]:
        data = self.data
        lines = [self.file, self.time, f"States: {listing(data.names)}"]
        rules = data.inputs[0].interpolation if data.inputs else ()
        inputs = [f"{quote(name)} ({rule})" for name, rule in zip(data.input_names, rules)]
        if inputs := inputs + ["time"] * data.time_is_input:
            lines.append(f"Inputs: {', '.join(inputs)}")
        if data.labels:
            lines.append(f"Runs: {len(data):,} ({listing(data.labels)})")
        return [*lines, *_left_out_lines(self.left_out), *self.notes]


def _left_out_lines(left_out: dict[str, str]) -> list[str]:
    return [
        f"Left out: {listing(name for name in left_out if left_out[name] == reason)} ({reason})"
        for reason in dict.fromkeys(left_out.values())
    ]


@dataclass
class _Table:
    """A table on its way through the decisions, which its methods take."""

    frame: pd.DataFrame
    options: ColumnOptions
    run: Int[np.ndarray, " row"] = field(init=False)
    t: Float[np.ndarray, " row"] = field(init=False)
    labels: tuple[str, ...] = ()
    group: list[str] = field(default_factory=list)
    time: str | None = None
    unit: str = ""
    origin: str = ""
    long: tuple[str, str] | None = None  # the columns of names and of values
    variables: list[str] = field(default_factory=list)  # those names
    guesses: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def named(self, given: Any) -> list[str]:
        return [columns.column_named(name, self.frame) for name in as_list(given)]

    def without(self, *given: Any) -> pd.DataFrame:
        return self.frame.drop(columns=shapes.given_columns(self.frame, *given))

    def find_shape(self) -> None:
        frame, options = self.frame, self.options
        if options.layout == "rows" or (options.layout == "auto" and not options.step and shapes.runs_across(frame)):
            frame, time, variable, value = shapes.turned(frame, options)
            self.guesses += ["Layout: time runs across"] * (options.layout == "auto")
            options = replace(options, time=time, step=None, layout="auto", variable=variable, value=variable and value)
        elif not (options.time or options.step) and (blocks := shapes.stacked(frame)):
            frame, options = blocks[0], replace(options, time=blocks[1])
            self.guesses.append("Layout: each column takes the times on its left")
        for name in frame.columns[frame.columns.duplicated()]:
            raise InputError(
                f"Two columns are named {quote(name)}. Rename one, or name them all with data.names=[...]."
            )
        self.frame, self.options = frame, options

    def pick_rows(self) -> None:
        frame, options = self.frame, self.options
        # A plate reader that is stopped early fills the rest of its table with empty rows at 0:00:00.
        unread = frame.iloc[:, -1].isna().to_numpy()[::-1].cumprod()[::-1].astype(bool)
        unread[unread] = frame.iloc[unread, 0].astype(str).str.fullmatch(r"(?:0 days )?0+:00:00(?:\.0+)?")
        frame = shapes.rows_where(frame[~unread] if unread.any() else frame, options.where or {}, options.decimal)
        self.notes += [f"Kept the {len(frame):,} rows that data.where picks"] * bool(options.where)
        if frame.empty:
            raise InputError("The table has no rows of numbers.")
        frame = shapes.without_placeholders(frame, options.decimal)
        apart = "date" in [str(name).lower() for name in (options.time, *as_list(options.group))]
        self.frame = frame if apart else join_date_and_clock(frame)

    def find_runs(self) -> None:
        options = self.options
        self.group = self.named(options.group)
        if not (self.group or options.replicates):
            free = self.without(options.time, options.states, options.inputs, options.variable, options.value)
            self.group = columns.identifiers(free)
            self.guesses += [f"Runs are told apart by {listing(self.group)}"] * bool(self.group)
        self.run, self.labels = columns.runs_of(self.frame, self.group)

    def find_time(self) -> None:
        """Also finds whether the table is long, since time then goes on for each name apart."""
        options, spreads = self.options, error_columns(self.options.errors)
        if options.time is not None:
            self.time = self.named(options.time)[0]
        elif options.step is None:
            fix = "Set data.time=NAME or, if the rows are evenly spaced, data.step=SIZE."
            fix += " If time runs across, set data.layout=rows." * (self.frame.shape[1] > len(self.frame))
            others = self.without(self.group, options.states, spreads, options.value)
            self.time = find_time(others, self.run, fix, options.decimal)
        self.long = shapes.long_columns(self.without(self.time, self.group, options.inputs, spreads), self.run, options)
        series = self.run
        if self.long:
            self._find_long_runs(*self.long)
            series = self.run * len(self.run) + pd.factorize(self.frame[self.long[0]].ffill())[0]
        if self.time is None:
            self.t = options.step * self.frame.groupby(series).cumcount().to_numpy(dtype=float)
            self.unit = options.time_unit or ""
        else:
            column = self.frame[self.time]
            self.t, self.unit, self.origin = times(
                column, series, options.time_unit, options.decimal, options.date_format
            )

    def _find_long_runs(self, variable: str, value: str) -> None:
        """Where a name has a time twice, and all the labels that would set those rows apart agree, they are runs."""
        keys = [self.time, variable]
        if self.group or self.options.replicates or not self.time or not self.frame.duplicated(keys).any():
            return
        found = [name for name in self.without(*keys, value) if columns.is_label(self.frame[name])]
        found = [name for name in found if not self.frame.duplicated([*keys, name]).any()]
        if len({pd.factorize(self.frame[name])[0].tobytes() for name in found}) == 1:
            self.group = found[-1:]
            self.guesses.append(f"Runs are told apart by {listing(self.group)}")
            self.run, self.labels = columns.runs_of(self.frame, self.group)

    def widen(self) -> None:
        if not self.long:
            return
        (variable, value), options = self.long, self.options
        spreads = [name for name, owner in columns.error_of(self.frame).items() if owner == value]
        if isinstance(options.errors, str) and not is_shared(options.errors):
            spreads, self.options = self.named(options.errors), replace(options, errors=None)
        values = [value, *spreads[-1:]]
        self.frame, rows, self.variables = shapes.widened(self.frame, variable, values, self.t, self.run, options)
        self.t, self.run = self.t[rows], self.run[rows]
        if not options.variable:
            self.guesses.append(f"Layout: a long table, with names in {quote(variable)} and values in {quote(value)}")


def read_frame(
    frame: pd.DataFrame,
    options: ColumnOptions,
    *,
    check: bool = True,
    like: Trajectories | None = None,
    index: Collection[str] | None = None,
) -> Reading:
    """The table's trajectories, and how they were found.

    Parameters
    ----------
    frame : DataFrame
        Its columns' names are text, and messages call its rows by its index.
    options : ColumnOptions
        What the user has said.
    check : bool
        Whether to ask for data that can be fitted, and not only scored.
    like : Trajectories
        For a test record, the training data: the states and inputs take the names that they have there, in order.
    index : collection of str
        For a DataFrame from Python, the columns that were its index. There, `options.states` may also be new names.
    """
    table = _Table(frame, options)
    for decide in (table.find_shape, table.pick_rows, table.find_runs, table.find_time, table.widen):
        decide()
    frame, options, rows = table.frame, table.options, Rows(table.t, table.run)

    inputs = table.named(options.inputs)
    time_is_input, inputs = table.time in inputs, [name for name in inputs if name != table.time]
    errors = None if is_shared(options.errors) else options.errors
    taken = [*as_list(table.time), *inputs, *(name for name in table.group if name not in inputs)]
    free = frame.drop(columns=[*taken, *table.named(error_columns(errors))])
    states, names, one_state, left_out = _states(table, free, rows, like, index)
    check_distinct([*taken, *states])
    if like and (len(names) if not one_state else 1, len(inputs)) != (len(like.names), len(like.input_names)):
        raise InputError(f"A test record needs one column for each of {listing(like.names + like.input_names)}.")

    def column(name: str) -> np.ndarray:
        return numbers(frame[table.named(name)[0]], options.decimal)

    x, limits, censored = zip(*(measurements(frame[name], options.decimal) for name in states))
    table.guesses += filter(None, censored)
    spreads = None if errors is None else error_levels(errors, names, len(frame), column)
    if options.errors is None and (own := _own_errors(free, states)):
        spreads = error_levels(own, states, len(frame), column)
        spreads[spreads == 0] = np.nan  # replicates that agree to the last digit do not make a value exact
        table.guesses.append("Errors: " + ", ".join(f"{quote(own[name])} for {quote(name)}" for name in own))
        left_out = {name: why for name, why in left_out.items() if name not in own.values()}
    u = np.array([column(name) for name in inputs]).reshape(-1, len(frame)).T
    rows, cells, kept = rows.merged(Cells(np.column_stack(x), u, spreads, np.column_stack(limits)))
    notes = _check_order(table, rows, cells, frame[[*free, *inputs]].iloc[kept], states)

    data = rows.trajectories(
        cells,
        options,
        check=check,
        one_state=one_state,
        names=tuple(names),
        input_names=like.input_names if like else tuple(inputs),
        time_name=like.time_name if like else table.time or free_time_name([*names, *inputs]),
        time_unit=table.unit,
        time_is_input=time_is_input,
        labels=table.labels,
    )
    if like and (renamed := [(a, b) for a, b in zip(states + inputs, [*names, *like.input_names]) if a != b]):
        notes.append("Read " + ", ".join(f"{quote(a)} as {quote(b)}" for a, b in renamed))
    measured = np.concatenate(data.values)
    if missing := np.count_nonzero(np.isnan(np.fmax(measured, np.concatenate(data.limits or data.values)))):
        notes.append(f"Missing values: {missing:,} of {measured.size:,}")
    unasked = {name: why for name, why in left_out.items() if not options.states and is_numeric(frame[name])}
    guesses = [*table.guesses, *_left_out_lines({name: unasked[name] for name in unasked if name not in (index or ())})]
    return Reading(data, _timing(table, data), left_out, guesses, [*table.notes, *table.guesses, *notes])


def _states(
    table: _Table, free: pd.DataFrame, rows: Rows, like: Trajectories | None, index: Collection[str] | None
) -> tuple[list[str], list[str], str | None, dict[str, str]]:
    """The columns to fit; their names; for a plate, the name of its one state; and why each other is left out."""
    options, given = table.options, as_list(table.options.states or (like and like.names))
    listed = len(shapes.given_columns(table.frame, given))
    # Names that are no columns' are new ones: in Python, and for the one state of a plate.
    renames = listed < len(given) and (index is not None or len(given) == 1)
    if given and not renames:
        states = table.named(given)
        left_out = {name: "not in data.states" for name in free if name not in states}
    else:
        spreads, numbered = columns.error_of(free), () if index is not None or table.long else free.columns
        reasons = {
            name: f"the errors of {quote(spreads[name])}" if name in spreads
            else "not among the long table's values" if table.long and name not in table.variables
            else "the index" if name in (index or ())
            else columns.not_a_state(free[name], rows, options.decimal, numbered)
            for name in free
        }  # fmt: skip
        states, left_out = [name for name in free if not reasons[name]], {n: why for n, why in reasons.items() if why}

    asked = options.layout == "runs"
    if (asked or (options.layout == "auto" and len(given) < 2)) and (wells := columns.wells(states, asked)):
        left_out |= {name: "not one of the runs" for name in states if name not in wells}
        table.guesses += ["Layout: a plate, with a run in each column; for states, set data.layout=columns"] * (
            not asked
        )
        return wells, wells, (given[0] if renames else None) or options.value or "value", left_out
    if renames:
        if len(given) != len(states):  # the user's names may cover columns that would not be states by themselves
            states = [name for name in free if is_numeric(free[name]) and name not in (index or ())]
        if index is None or len(given) != len(states):
            table.named(given)  # which says what is missing
        return states, given, None, {name: why for name, why in left_out.items() if name not in states}
    if not states:
        causes = "".join(f" {quote(name)}: {reason}." for name, reason in list(left_out.items())[:5])
        raise InputError(f"No column is left to be a state, which must be numbers that vary.{causes}")
    for name in () if given or table.long else filter(NUMBERED_TIME.fullmatch, states):
        if not (pd.Series(numbers(free[name], options.decimal)).groupby(rows.run).diff() < 0).any():
            raise InputError(
                f"Column {quote(name)} may hold the times of the columns after it. If so, give the time columns one "
                "name and unit, and do not set data.time; if not, list the states in data.states."
            )
    if not given and len(states) > MANY_STATES and options.layout == "auto":
        table.guesses.append(f"Each of {len(states)} columns is a state; if each is a run, set data.layout=runs")
    if not given and (doses := [name for name in states if re.fullmatch(r"(?i)(?:amt|dose)\b.*", name)]):
        table.guesses.append(f"{quote(doses[0])} is read as a state; if it is a dose, list it in data.inputs")
    return states, list(like.names) if like and len(like.names) == len(states) else states, None, left_out


def _own_errors(free: pd.DataFrame, states: list[str]) -> dict[str, str]:
    """Each state's column of errors. A mean's error is its standard error, if the table has that as well."""
    found = sorted(columns.error_of(free).items(), key=lambda pair: bool(re.search(r"(?i)\b_?sem?\b|_sem?", pair[0])))
    return {owner: name for name, owner in found if owner in states and name not in states}


def _timing(table: _Table, data: Trajectories) -> str:
    t = np.concatenate(data.times)
    span = f"{t.min():.10g} to {t.max():.10g} {table.unit}".strip() + f" since {table.origin}" * bool(table.origin)
    if table.time is None:
        steps = f"Time: steps of {table.options.step:g} {table.unit}".strip()
        return steps + f", from {span}" * (table.options.window is not None)
    return f"Time: {quote(table.time)}, {span}"


def _check_order(table: _Table, rows: Rows, cells: Cells, others: pd.DataFrame, states: list[str]) -> list[str]:
    """Refuses rows that may belong to several series, and notes what was done about the rest."""
    options, repeats = table.options, len(rows.repeats)
    back = np.flatnonzero((np.diff(rows.t) < 0) & (np.diff(rows.run) == 0))
    notes = [f"Replicates: {repeats:,} rows repeat a time"] * bool(repeats)
    notes += ["Rows were sorted by time"] * bool(len(back) and not table.long and not others.index.has_duplicates)
    if options.replicates:
        return notes

    def takes_turns(name: str) -> bool:
        """Numbers may label series too, unless the user has said what the columns are."""
        if is_numeric(others[name]) and (options.states or options.inputs):
            return False
        return columns.interleaves(others[name], cells.x[:, [state != name for state in states]], rows)

    measured = ~np.isnan(cells.x).all(axis=1)
    groups = (
        columns.likely_groups(others[measured], rows.t[measured], rows.run[measured]) if repeats or len(back) else []
    )
    if repeats:
        cause = f"Column {quote(table.time)} repeats from {place(others.iloc[:, 0], rows.repeats[0])}"
    # Runs need share no time. Then a label changes wherever time starts again and only there, or the series take turns.
    elif restarts := [
        name for name in groups if np.array_equal(np.flatnonzero(np.diff(others[name].factorize()[0])), back)
    ]:
        groups, cause = restarts, f"Column {quote(table.time)} starts again in {place(others.iloc[:, 0], back[0] + 1)}"
    elif turns := [name for name in others if takes_turns(name)]:
        groups, cause = turns, f"The rows take turns among the series in column {quote(turns[0])}"
    else:
        return notes
    names = [*table.group, groups[0] if groups else "COLUMN"]
    fixes = [f"If it holds several runs, set data.group={names[0] if len(names) == 1 else f'[{chr(44).join(names)}]'}"]
    value = next((name for name in states if name.lower() == "value"), states[0] if len(states) == 1 else None)
    if value and groups and not table.long and not is_numeric(others[groups[0]]):
        fixes.append(
            f"if {quote(groups[0])} names what each row measures, set data.variable={groups[0]} data.value={value}"
        )
    fixes.append("if it holds repeated measurements of one run, set data.replicates=true")
    raise InputError(f"{cause}. {'; '.join(fixes)}.".replace("If it holds", "If the table holds"))
