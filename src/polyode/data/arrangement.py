"""A table's shape, rows, runs and time: the first five decisions that `table` lists."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from polyode.data import columns, shapes
from polyode.data.clock import find_time, join_date_and_clock, times
from polyode.data.names import as_list, listing, quote
from polyode.data.options import ColumnOptions
from polyode.data.rows import error_columns, is_shared
from polyode.errors import InputError


@dataclass
class Table:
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
