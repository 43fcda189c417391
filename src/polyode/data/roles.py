"""Which of an arranged table's columns are states, and which hold their errors."""

import re
from collections.abc import Collection

import pandas as pd

from polyode.data import columns, shapes
from polyode.data.arrangement import Table
from polyode.data.cells import is_numeric, numbers
from polyode.data.clock import NUMBERED_TIME
from polyode.data.names import as_list, quote
from polyode.data.rows import Rows
from polyode.data.trajectories import Trajectories
from polyode.errors import InputError

MANY_STATES = 20  # more are as likely a plate's wells


def find_states(
    table: Table, free: pd.DataFrame, rows: Rows, like: Trajectories | None, index: Collection[str] | None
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


def own_errors(free: pd.DataFrame, states: list[str]) -> dict[str, str]:
    """Each state's column of errors. A mean's error is its standard error, if the table has that as well."""
    found = sorted(columns.error_of(free).items(), key=lambda pair: bool(re.search(r"(?i)\b_?sem?\b|_sem?", pair[0])))
    return {owner: name for name, owner in found if owner in states and name not in states}
