"""Which column is time, and its cells as numbers."""

import re

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from polyode.data.cells import is_numeric, numbers, place, sample
from polyode.data.dates import CLOCK, DATE, dates
from polyode.data.durations import SECONDS, durations, is_duration, unit_in, unit_named, unwrapped
from polyode.data.names import listing, quote, unknown
from polyode.errors import InputError

_UNITS = "[mµμun]?s|sec|second|min|minute|h|hr|hour|d|day|week|month|yr|year"
TIME_NAME = re.compile(
    r"(?i)(?:elapsed[ _.]?)?(?:t|time|date|date[ _]?time|time[ _]?stamp|elapsed|zeit|datum|temps|tiempo|tempo|fecha"
    r"|secs?|seconds?|minutes?|hours?|days?|weeks?|months?|years?|yyyymm(?:dd)?|hhmm)"
    rf"(?:[ _./,]+(?:in )?(?:{_UNITS})s?| ?[(\[].*[)\]])?"
)
NUMBERED_TIME = re.compile(r"(t|(?i:time|day|date))(?:[ _.]?\d+|[ _]\w+)?( ?[(\[].*[)\]])?")  # t2, time_b (h)
COUNTER_NAME = re.compile(
    r"(?i)#|index|idx|id|(?:cycle )?n[or]\.?|row(?:names?|[ _]?id)?|obs|sample|unnamed: \d+|column \d+"
)
_CODES = {"yyyy": "%Y", "yy": "%y", "dd": "%d", "hh": "%H", "ss": "%S"}


def is_time(column: pd.Series) -> bool:
    """Whether its cells are plainly times: dates, clock readings or, under a name for time, durations."""
    name = str(column.name)
    if column.dtype.kind != "O":
        packed = name.lower() == "date" and column.dtype.kind in "if" and column.between(1e7, 3e7).all()
        return column.dtype.kind in "mM" or bool(packed)  # 20240131
    cells, named = sample(column), TIME_NAME.fullmatch(name)
    count = sum(bool(DATE.fullmatch(cell) or (named and is_duration(cell, labels=True))) for cell in cells)
    return isinstance(column.dtype, pd.PeriodDtype) or 2 * count > len(cells)


def join_date_and_clock(frame: pd.DataFrame) -> pd.DataFrame:
    """Loggers write `Date` and `Time` apart. The two together take the place of `Time`."""
    found = {
        name.lower(): name
        for name in frame.columns
        if name.lower() in ("date", "time") and frame[name].dtype.kind == "O"
    }
    if len(found) < 2 or not all(is_time(frame[name]) for name in found.values()):
        return frame
    date, clock = (frame[found[name]].astype(str).str.strip() for name in ("date", "time"))
    if not re.match(CLOCK, str(clock.iloc[0])):
        return frame
    return frame.drop(columns=found["date"]).assign(**{found["time"]: date.str.removesuffix(" 00:00:00") + " " + clock})


def find_time(frame: pd.DataFrame, run: Int[np.ndarray, " row"], fix: str, decimal: str | None = ".") -> str:
    """The one column that is named as time or holds dates; failing that, a first column of even steps."""
    order = np.argsort(run, kind="stable")

    def steps(name: str) -> np.ndarray:
        column = frame[name]
        t = np.arange(len(run)) * (column != column.iloc[0]).any() if is_time(column) else numbers(column, decimal)
        return np.diff(np.where(np.isinf(t), np.nan, t)[order])[np.diff(run[order]) == 0]

    usable = [name for name in frame.columns if is_time(frame[name]) or is_numeric(frame[name])]
    found = [name for name in usable if TIME_NAME.fullmatch(name) or is_time(frame[name])]
    # T is as often a temperature, or T cells.
    sure = [name for name in found if not re.match(r"T\b|T_", name) and steps(name).any()]
    if len(sure) == 1:
        return sure[0]
    if sure:
        raise InputError(f"Any of {listing(sure)} could be time. {fix}")
    for name in found + [name for name in usable if not COUNTER_NAME.fullmatch(name)][:1]:
        step = steps(name)
        if len(step) > 1 and step.min() > 0 and np.ptp(step) < 0.02 * step.min():  # even, but for rounding
            return name
    raise InputError(f"None of the columns {listing(frame.columns)} is plainly time. {fix}")


def times(
    column: pd.Series,
    run: Int[np.ndarray, " row"],
    unit: str | None = None,
    decimal: str | None = ".",
    date_format: str | None = None,
) -> tuple[Float[np.ndarray, " row"], str, str]:
    """The times, their unit, and for dates the one that time 0 stands for.

    Plain numbers stay as they are. All else is counted in `unit`, or in the unit that the header or every cell names,
    or else in the largest unit that the typical step fills.
    """
    stated, origin = unit_in(str(column.name)), ""
    date_format = date_format or _format_in(str(column.name), column) or _packed_format(column, unit or stated)
    cells = sample(column) if column.dtype.kind == "O" and not date_format else []
    if column.dtype.kind == "m":
        t, unit = _counted(column.dt.total_seconds().to_numpy(float, na_value=np.nan), unit or stated)
    elif 2 * sum(is_duration(cell, labels=True) for cell in cells) > len(cells):
        t, own = durations(column, run, decimal)
        t, unit = (t, unit or stated) if own is None else _counted(t, unit or stated or own)
    elif date_format or is_time(column):
        stamps = dates(column, date_format)
        seconds = (stamps - stamps.min()).dt.total_seconds().to_numpy(float, na_value=np.nan)
        origin = str(stamps.min()).removesuffix("+00:00").removesuffix(" 00:00:00")
        if stamps.max() < pd.Timestamp("1900-01-02", tz=stamps.dt.tz):  # the day that a clock with no date is given
            origin = origin.replace("1900-01-01", "").strip()
            seconds = unwrapped(seconds + (stamps.min() - stamps.min().normalize()).total_seconds(), run, column)
            seconds -= np.nanmin(seconds)
        unit = unit or stated or ("months" if date_format == "%Y%m" else None)
        if unit_named(unit) == "months" and (stamps.dt.day == 1).all():  # calendar months count as even
            months = 12 * stamps.dt.year + stamps.dt.month
            seconds = SECONDS["months"] * (months - months.min()).to_numpy(float)
        t, unit = _counted(seconds, unit)
    else:
        t = numbers(column, decimal)
    for row in np.flatnonzero(~np.isfinite(t))[:1]:
        raise InputError(
            f"Column {quote(column.name)} has no time in {place(column, row)}. Fill it in, or delete that row."
        )
    return t, unit or "", origin


def _counted(seconds: Float[np.ndarray, " row"], unit: str | None) -> tuple[Float[np.ndarray, " row"], str]:
    if not unit:
        steps = np.diff(np.unique(seconds[~np.isnan(seconds)]))
        step = np.median(steps) if len(steps) else 1
        unit = next((name for name in ("years", "days", "h", "min") if SECONDS[name] <= 1.01 * step), "s")
    if not (known := unit_named(unit)):
        raise InputError(unknown("unit of time", unit, SECONDS))
    return seconds / SECONDS[known], known


def _format_in(header: str, column: pd.Series) -> str | None:
    """The format that a header such as `Date (dd/mm/yyyy)` or `Time (hhmm)` spells out, if the first cell has it."""
    match = re.search(r"\b(?:(?:yy|mm|dd|hh|ss)[-/.: ]?){2,}\b", header.lower())
    if not match or re.fullmatch("[hms:]*:[hms:]*", match[0]):  # a clock may pass 24 hours, which a format may not
        return None
    form = re.sub(r"(?<=hh)(:?)mm|mm(?=:?ss)", r"\1%M", match[0]).replace("mm", "%m")
    form = re.sub("|".join(_CODES), lambda code: _CODES[code[0]], form)
    fits = column.dtype.kind in "if" or pd.notna(pd.to_datetime(str(column.iloc[0]), format=form, errors="coerce"))
    return form if fits else None


def _packed_format(column: pd.Series, unit: str | None) -> str | None:
    """The format of whole numbers that are dates, as 202401 is. Those that may be a clock, as 0920, are refused."""
    if column.dtype.kind not in "if" or not (column % 1 == 0).all():
        return None
    values = np.unique(column.to_numpy(float))
    high, low = np.divmod(values, 100)
    if unit in (None, "months") and (1800 <= high[0] <= high[-1] < 2200) and ((low >= 1) & (low <= 12)).all():
        return "%Y%m"
    months = high % 100
    dated = values[0] > 18e6 and values[-1] < 22e6 and ((low >= 1) & (low <= 31) & (months >= 1) & (months <= 12)).all()
    if dated or is_time(column):
        return "%Y%m%d"
    clock = not unit and values[0] >= 0 and values[-1] <= 2400 and (low < 60).all() and len(set(high)) > 2
    if clock and np.ptp(np.diff(60 * high + low)) < np.ptp(np.diff(values)) / 2:  # far more even as a clock
        raise InputError(
            f"In column {quote(column.name)}, {values[-1]:g} may be hours and minutes, or a plain number. Say which in "
            "its header, as in (hhmm) or (min), or set data.date_format='%H%M' or data.time_unit."
        )
    return None
