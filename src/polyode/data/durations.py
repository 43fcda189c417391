"""Elapsed times as people write them: 1:30:00, 1 h 30 min, Day 3."""

import re

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from polyode.data.cells import filled, numbers, place
from polyode.data.dates import CLOCK
from polyode.data.names import quote
from polyode.errors import InputError

DAY = 86400
SECONDS = {
    "ms": 1e-3, "s": 1, "min": 60, "h": 3600,
    "days": DAY, "weeks": 7 * DAY, "months": 365.25 / 12 * DAY, "years": 365.25 * DAY,
}  # fmt: skip
_SPELLINGS = {
    "ms": "ms|msec|milliseconds?", "s": "s|secs?|seconds?", "min": "mins?|minutes?", "h": "h|hrs?|hours?",
    "days": "d|days?", "weeks": "wks?|weeks?", "months": "months?", "years": "yrs?|years?",
}  # fmt: skip
_UNIT = rf"(?:{'|'.join(_SPELLINGS.values())})(?![a-z])"
_AMOUNT = r"(?:\d+(?:[.,]\d*)?|\.\d+)"
_PART = re.compile(rf"({_AMOUNT}) ?({_UNIT}|m(?![a-z]))\.?,? ?", re.I)
_DURATION = re.compile(rf"(?i)(?=-?[\d.])(?P<minus>-)?(?P<parts>(?:{_PART.pattern})*)(?P<clock>{CLOCK})?")
_LABELLED = re.compile(rf"(?i)(?P<label>{_UNIT}|t|x|time)[ _=]*(?P<amount>-?{_AMOUNT})")


def unit_named(word: str | None) -> str | None:
    """The key of `SECONDS` that the word spells."""
    return next((unit for unit, spelled in _SPELLINGS.items() if re.fullmatch(spelled, word or "", re.I)), None)


def unit_in(header: str) -> str | None:
    """The unit that a header such as `Time (min)` or `Hours` names."""
    match = re.search(rf"(?i)(?<![^\W_])(?<!:)({_UNIT})[.)\] ]*$", header)
    return unit_named(match[1]) if match else None


def is_duration(cell: str, labels: bool = False) -> bool:
    """With `labels`, T0 and X5 count too, which name no unit."""
    if labelled := _LABELLED.fullmatch(cell):
        return labels or (len(labelled["label"]) > 1 and bool(unit_named(labelled["label"])))
    return bool(_DURATION.fullmatch(_with_colon(cell))) and not re.fullmatch(
        rf"(?i)-?{_AMOUNT} ?m", cell
    )  # alone, m is metres


def _with_colon(cell: str) -> str:
    """1h30 is 1:30:00."""
    return re.sub(r"^(\d+) ?h ?(\d\d)$", r"\1:\2:00", cell) if "h" in cell else cell


def durations(
    column: pd.Series, run: Int[np.ndarray, " row"], decimal: str | None
) -> tuple[Float[np.ndarray, " row"], str | None]:
    """In seconds, with the unit that every cell names, or "". For cells such as T0, the bare numbers and None."""
    cells = filled(column.reset_index(drop=True))
    distinct = cells.drop_duplicates()
    header = str(column.name).lower()
    # Two fields are hours and minutes, unless the header says otherwise or, as in 1:02.5, a stopwatch wrote them.
    in_minutes = unit_in(header) in ("min", "s") or re.search(r"(?<![:a-z])m(?:m|in)?:s", header)
    in_hours = unit_in(header) == "h" or re.search("h:m", header)
    short = 1 if in_minutes or (not in_hours and distinct.str.contains(r"^\d+:\d+[.,]").any()) else 60

    clocks, parts = dict.fromkeys(distinct.index, 0.0), []  # each part is a row, an amount and its unit
    for row, cell in distinct.items():
        if labelled := _LABELLED.fullmatch(cell):
            parts.append((row, labelled["amount"], labelled["label"]))
        elif match := _DURATION.fullmatch(_with_colon(cell)):
            minus = match["minus"] or ""
            parts += [(row, minus + amount, word) for amount, word in _PART.findall(match["parts"])]
            if match["clock"]:
                fields = [float(minus + field) for field in match["clock"].replace(",", ".").split(":")]
                clocks[row] = float(np.polyval(fields, 60)) * (short if len(fields) == 2 else 1)
        elif not re.fullmatch("0+(?:[.,]0*)?", cell):
            raise InputError(
                f"Column {quote(column.name)} has {quote(cell)} in {place(column, row)}, which is no time of the "
                "column's form. Correct it."
            )
    rows, amounts, words = zip(*parts) if parts else ((), (), ())
    named = {word: "min" if word == "m" else unit_named(word) for word in set(words)}
    sizes = numbers(pd.Series(amounts, column.index[list(rows)], object, column.name), decimal)
    for row, size, word in zip(rows, sizes, words):
        clocks[row] += size * SECONDS.get(named[word] or "", 1)
    seconds = cells.map(dict(zip(distinct, clocks.values()))).reindex(range(len(column))).to_numpy(float)
    units = set(named.values())
    if None in units and len(units) > 1:
        raise InputError(f"Only some of the times in column {quote(column.name)} have a unit. Give each its own.")
    if not parts:
        return unwrapped(seconds, run, column), ""
    return seconds, units.pop() if len(units) == 1 and not distinct.str.contains(":").any() else ""


def unwrapped(seconds: Float[np.ndarray, " row"], run: Int[np.ndarray, " row"], column: pd.Series) -> np.ndarray:
    """A clock's readings, going on where it passes the hour, 12:59 or midnight. Any other step back is refused."""
    runs = pd.Series(seconds).groupby(run)
    step = runs.diff().to_numpy()
    back, forward = step < 0, step[step > 0]
    if not back.any() or not len(forward) or seconds.max() > DAY:  # in order, newest first, or no time of day
        return seconds
    hours = 1 if seconds.max() < 3600 else 12 if seconds.min() >= 3600 and seconds.max() < 13 * 3600 else 24
    across = step[back] + 3600 * hours
    wraps = ((across > 0) & (across <= min(2 * forward.max(), 1800 * hours))).all()
    restarts = (seconds == runs.transform("first"))[back].all()  # as a further run or replicate does
    if wraps and not restarts:
        return seconds + 3600 * hours * pd.Series(back).groupby(run).cumsum().to_numpy()
    if restarts and not wraps:
        return seconds
    raise InputError(
        f"The clock in column {quote(column.name)} goes back in {place(column, int(back.argmax()))}. If it wraps, as "
        "at midnight, add the dates or give elapsed times; if the table holds several runs, set data.group."
    )
