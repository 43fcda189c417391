"""Which column is time, and its dates or clock readings as numbers."""

import re
import warnings

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from polyode.data.cells import filled, is_numeric, numbers, place, sample
from polyode.data.names import listing, quote, unknown
from polyode.errors import InputError

SECONDS = {"ms": 1e-3, "s": 1, "min": 60, "h": 3600, "days": 86400, "years": 365.25 * 86400}
_SPELLED = {"seconds": "s", "minutes": "min", "hours": "h", "d": "days", "day": "days", "year": "years"}
_UNITS = "[mµμun]?s|sec|second|min|minute|h|hr|hour|d|day|week|month|yr|year"
TIME_NAME = re.compile(
    r"(?i)(?:elapsed[ _.]?)?(?:t|time|date|date[ _]?time|time[ _]?stamp|elapsed|zeit|datum|temps|tiempo|tempo|fecha"
    rf"|secs?|seconds?|minutes?|hours?|days?|weeks?|months?|years?)(?:[ _./,]+(?:in )?(?:{_UNITS})s?| ?[(\[].*[)\]])?"
)
COUNTER_NAME = re.compile(r"(?i)#|index|idx|id|no\.?|nr\.?|row(?:names?|[ _]?id)?|obs|sample|unnamed: \d+|column \d+")
_CLOCK = r"\d{1,4}:\d\d(?::\d\d)?(?:[.,]\d+)?"
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = re.compile(
    rf"(?i)\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}(?:[ T,].*)?|\d{{4}}-\d\d|{_CLOCK}(?: ?[ap]m)?"
    rf"|(?:[a-z]{{3,9}},? )?(?:\d\d?\.?[- ])?{_MONTH}\.?[- ]\d.*"
)


def is_dated(column: pd.Series) -> bool:
    if column.dtype.kind != "O":
        packed = str(column.name).lower() == "date" and column.dtype.kind in "if" and column.between(1e7, 3e7).all()
        return column.dtype.kind in "mM" or bool(packed)  # 20240131
    cells = sample(column)
    return isinstance(column.dtype, pd.PeriodDtype) or 2 * sum(bool(DATE.fullmatch(cell)) for cell in cells) > len(
        cells
    )


def join_date_and_clock(frame: pd.DataFrame) -> pd.DataFrame:
    """Loggers write `Date` and `Time` apart. The two together take the place of `Time`."""
    found = {
        name.lower(): name
        for name in frame.columns
        if name.lower() in ("date", "time") and frame[name].dtype.kind == "O"
    }
    if len(found) < 2 or not all(is_dated(frame[name]) for name in found.values()):
        return frame
    date, clock = (frame[found[name]].astype(str).str.strip() for name in ("date", "time"))
    if not re.match(_CLOCK, str(clock.iloc[0])):
        return frame
    return frame.drop(columns=found["date"]).assign(**{found["time"]: date.str.removesuffix(" 00:00:00") + " " + clock})


def find_time(frame: pd.DataFrame, run: Int[np.ndarray, " row"], fix: str, decimal: str | None = ".") -> str:
    """The one column that is named as time or holds dates; failing that, a first column of even steps."""
    order = np.argsort(run, kind="stable")

    def steps(name: str) -> np.ndarray:
        column = frame[name]
        t = np.arange(len(run)) * (column != column.iloc[0]).any() if is_dated(column) else numbers(column, decimal)
        return np.diff(np.where(np.isinf(t), np.nan, t)[order])[np.diff(run[order]) == 0]

    usable = [name for name in frame.columns if is_dated(frame[name]) or is_numeric(frame[name])]
    found = [name for name in usable if TIME_NAME.fullmatch(name) or is_dated(frame[name])]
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
    column: pd.Series, unit: str | None = None, decimal: str | None = ".", date_format: str | None = None
) -> tuple[Float[np.ndarray, " row"], str, str]:
    """The times, their unit, and for dates the one that time 0 stands for.

    Dates are counted in `unit`, or else in the largest unit that their typical step fills.
    """
    if not (date_format or is_dated(column)):
        t, origin = numbers(column, decimal), ""
    else:
        stamps = _stamps(column, date_format)
        origin = str(stamps.min()).removesuffix("+00:00").removesuffix(" 00:00:00") if stamps.dtype.kind == "M" else ""
        seconds = (stamps - stamps.min() if origin else stamps).dt.total_seconds().to_numpy(float, na_value=np.nan)
        if not unit:
            steps = np.diff(np.unique(seconds[~np.isnan(seconds)]))
            step = np.median(steps) if len(steps) else 1
            unit = max(
                (name for name in SECONDS if name == "s" or SECONDS[name] <= 1.01 * step and name != "ms"),
                key=SECONDS.__getitem__,
            )
        if (unit := _SPELLED.get(unit, unit)) not in SECONDS:
            raise InputError(unknown("unit of time", unit, SECONDS))
        t = seconds / SECONDS[unit]
    for row in np.flatnonzero(~np.isfinite(t))[:1]:
        raise InputError(
            f"Column {quote(column.name)} has no time in {place(column, row)}. Fill it in, or delete that row."
        )
    return t, unit or "", origin


def _stamps(column: pd.Series, date_format: str | None) -> pd.Series:
    """The column as dates or as durations."""
    if isinstance(column.dtype, pd.PeriodDtype):
        return column.dt.to_timestamp()
    if column.dtype.kind in "mM":
        return column
    if column.dtype.kind in "if":
        column, date_format = column.astype(str).str.removesuffix(".0"), date_format or "%Y%m%d"
    iso = not date_format and _formats(str(column.iloc[0])) == ["ISO8601"]
    if iso and (dates := _dates(column, "ISO8601")).notna().all():  # no cell needs tidying
        return dates
    cells = filled(column.reset_index(drop=True))
    if not date_format and cells.str.fullmatch(_CLOCK).all():
        parts = cells.str.replace(",", ".").str.split(":", expand=True).astype(float).fillna(0)
        stopwatch = parts.shape[1] == 2 and cells.str.contains("[.,]").any()  # 1:02.5 is minutes and seconds
        seconds = parts @ np.array([3600, 60, 1])[int(stopwatch) :][: parts.shape[1]]
        if (seconds.diff() < -12 * 3600).any() and seconds.max() < 24 * 3600:
            raise InputError(f"The clock in column {quote(column.name)} seems to pass midnight. Add the dates to it.")
        return pd.to_timedelta(seconds, unit="s").reindex(range(len(column)))
    readings = [_dates(cells, form) for form in ([date_format] if date_format else _formats(cells.iloc[0]))]
    best = min(readings, key=lambda dates: dates.isna().sum())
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
