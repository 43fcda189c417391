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

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from polyode.data import columns
from polyode.data.arrangement import Table
from polyode.data.cells import is_numeric, measurements, numbers, place
from polyode.data.names import as_list, check_distinct, free_time_name, listing, quote
from polyode.data.options import ColumnOptions
from polyode.data.roles import find_states, own_errors
from polyode.data.rows import Cells, Rows, error_columns, error_levels, is_shared
from polyode.data.trajectories import Trajectories
from polyode.errors import InputError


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
    table = Table(frame, options)
    for decide in (table.find_shape, table.pick_rows, table.find_runs, table.find_time, table.widen):
        decide()
    frame, options, rows = table.frame, table.options, Rows(table.t, table.run)

    inputs = table.named(options.inputs)
    time_is_input, inputs = table.time in inputs, [name for name in inputs if name != table.time]
    errors = None if is_shared(options.errors) else options.errors
    taken = [*as_list(table.time), *inputs, *(name for name in table.group if name not in inputs)]
    free = frame.drop(columns=[*taken, *table.named(error_columns(errors))])
    states, names, one_state, left_out = find_states(table, free, rows, like, index)
    check_distinct([*taken, *states])
    if like and (len(names) if not one_state else 1, len(inputs)) != (len(like.names), len(like.input_names)):
        raise InputError(f"A test record needs one column for each of {listing(like.names + like.input_names)}.")

    def column(name: str) -> np.ndarray:
        return numbers(frame[table.named(name)[0]], options.decimal)

    x, limits, censored = zip(*(measurements(frame[name], options.decimal) for name in states))
    table.guesses += filter(None, censored)
    spreads = None if errors is None else error_levels(errors, names, len(frame), column)
    if options.errors is None and (own := own_errors(free, states)):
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


def _timing(table: Table, data: Trajectories) -> str:
    t = np.concatenate(data.times)
    span = f"{t.min():.10g} to {t.max():.10g} {table.unit}".strip() + f" since {table.origin}" * bool(table.origin)
    if table.time is None:
        steps = f"Time: steps of {table.options.step:g} {table.unit}".strip()
        return steps + f", from {span}" * (table.options.window is not None)
    return f"Time: {quote(table.time)}, {span}"


def _check_order(table: Table, rows: Rows, cells: Cells, others: pd.DataFrame, states: list[str]) -> list[str]:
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
    group = names[0] if len(names) == 1 else f"[{','.join(names)}]"
    fixes = [f"If the table holds several runs, set data.group={group}"]
    value = next((name for name in states if name.lower() == "value"), states[0] if len(states) == 1 else None)
    if value and groups and not table.long and not is_numeric(others[groups[0]]):
        fixes.append(
            f"if {quote(groups[0])} names what each row measures, set data.variable={groups[0]} data.value={value}"
        )
    fixes.append("if it holds repeated measurements of one run, set data.replicates=true")
    raise InputError(f"{cause}. {'; '.join(fixes)}.")
