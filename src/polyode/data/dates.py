"""Dates as people write them."""

import re
import warnings

import pandas as pd

from polyode.data.cells import filled, place
from polyode.data.names import quote
from polyode.errors import InputError

CLOCK = r"\d{1,4}:\d\d(?::\d\d)?(?:[.,]\d+)?"
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = re.compile(
    rf"(?i)\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}(?:[ T,].*)?|\d{{4}}-\d\d|{CLOCK}(?: ?[ap]m)?"
    rf"|(?:[a-z]{{3,9}},? )?(?:\d\d?\.?[- ])?{_MONTH}\.?[- ]\d.*"
)


def dates(column: pd.Series, date_format: str | None) -> pd.Series:
    """NaT where a cell is empty. A date that may have its day or its month first is refused."""
    if isinstance(column.dtype, pd.PeriodDtype):
        return column.dt.to_timestamp()
    if column.dtype.kind == "M":
        return column
    if column.dtype.kind in "if":  # which has lost its leading zeros
        digits = column.astype(str).str.removesuffix(".0")
        column = digits.str.zfill(len(pd.Timestamp(0).strftime(date_format or "")))
    iso = not date_format and _formats(str(column.iloc[0])) == ["ISO8601"]
    if iso and (found := _dates(column, "ISO8601")).notna().all():  # no cell needs tidying
        return found
    cells = filled(column.reset_index(drop=True))
    readings = [_dates(cells, form) for form in ([date_format] if date_format else _formats(cells.iloc[0]))]
    best = min(readings, key=lambda reading: reading.isna().sum())
    for row in best.index[best.isna()][:1]:
        raise InputError(
            f"Column {quote(column.name)} has {quote(cells[row])} in {place(column, row)}, which is no date of the "
            "column's form. Write dates as 2024-01-31, or set data.date_format."
        )
    for other in readings:
        for row in best.index[(other != best) & bool(other.notna().all())][:1]:
            raise InputError(
                f"In column {quote(column.name)}, {quote(cells[row])} in {place(column, row)} may have its day or its "
                "month first. Write dates as 2024-01-31, or set data.date_format, such as '%d/%m/%Y'."
            )
    return best.reindex(range(len(column)))


def _formats(cell: str) -> list[str]:
    """The formats that a date like this one may have."""
    if re.match(r"\d{4}-\d\d(?:-\d\d|$)", cell):
        return ["ISO8601"]
    clock = re.search(r"(?i)([ T,]*)\d\d?:\d\d(:\d\d)?(\.\d+)?( ?[ap]m)?$", cell)
    tail = ""
    if clock:
        tail = clock[1] + ("%I" if clock[4] else "%H") + ":%M" + ":%S" * bool(clock[2]) + ".%f" * bool(clock[3])
        tail += (clock[4] or "")[:-2] + "%p" * bool(clock[4])
    if short := re.fullmatch(r"\d\d?([-/.])\d\d?\1(\d\d|\d{4})", cell[: clock and clock.start()]):
        year = "%y" if len(short[2]) == 2 else "%Y"
        orders = [("%d", "%m", year), ("%m", "%d", year)][: 1 if short[1] == "." else 2]  # dots go with the day first
        return [short[1].join(order) + tail for order in orders]
    if clock and not clock.start():
        return [tail]
    with warnings.catch_warnings(action="ignore"):
        guess = pd.tseries.api.guess_datetime_format(cell) or "ISO8601"
    return [guess, guess.replace("%B", "%b"), guess.replace("%b", "%B")]  # "May" is both long and short


def _dates(cells: pd.Series, form: str) -> pd.Series:
    try:
        return pd.to_datetime(cells, format=form, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise InputError(f"{quote(form)} is not a format of dates: {error}") from None
