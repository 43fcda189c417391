"""What a user may say about a table's columns."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyode.data.names import quote, unknown
from polyode.errors import InputError

LAYOUTS = ("auto", "columns", "runs", "rows")


@dataclass(frozen=True, kw_only=True)
class ColumnOptions:
    """The command's `data` keys that files and DataFrames share. What is left as None is found from the table."""

    time: str | None = None
    step: float | None = None  # between rows, in place of a time column
    states: Sequence[str] | None = None
    inputs: Sequence[str] | None = None
    doses: Collection[str] = ()  # the inputs that a run may leave blank throughout, and that are then 0 in it
    group: str | Sequence[str] | None = None  # the columns that tell runs apart
    variable: str | None = None  # a long table's column of names
    value: str | None = None  # and its column of values; for a plate, the state's name
    layout: str = "auto"  # each column is a state ("columns") or a run ("runs"), or time runs across ("rows")
    where: Mapping[str, Any] | None = None  # keeps the rows that have this value, or one of these, in each column
    window: Sequence[float | None] | None = None  # the first and last time to keep
    replicates: bool = False  # rows that share a time are repeated measurements
    errors: float | Sequence[float | str] | Mapping[str, float | str] | str | None = None  # text names a column
    exact_start: bool = False
    interpolation: str | Sequence[str] = "auto"
    time_unit: str | None = None  # that dates and clocks are counted in; for other times, a label
    decimal: str | None = None
    date_format: str | None = None  # as for strptime

    def __post_init__(self) -> None:
        if self.step is not None and self.time is not None:
            raise InputError("Give data.time or data.step, not both.")
        if self.step is not None and not (isinstance(self.step, int | float) and 0 < self.step < np.inf):
            raise InputError(f"data.step must be a positive number, not {quote(self.step)}.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"data.decimal must be '.' or ',', not {quote(self.decimal)}.")
        if self.layout not in LAYOUTS:
            hint = " For a long table, set data.variable and data.value." * (self.layout == "long")
            raise InputError(unknown("layout", self.layout, LAYOUTS) + hint)
        if not isinstance(self.where or {}, Mapping):
            raise InputError("data.where gives columns and their values, such as {conc: 0}.")
