"""Numbers as people type them. A column's index is what messages call its rows, and the index's name their noun."""

import re
import unicodedata
from contextlib import suppress

import numpy as np
import pandas as pd
from jaxtyping import Float

from polyode.data.names import quote
from polyode.errors import InputError

MISSING = re.compile(r"(?i)|n\.?/?[ad]\.?|-?nan|nat|null|none|missing|<na>|[-–—?.]{1,5}|#n/a|#[a-z/0]+[!?]|over|ovrflw")
_LIMIT = r"(?:l?lo[dq]|[mr]?dl|ql)"
# A value under a detection limit, which it may state: <0.05, < LOD, BLQ, BLQ (<0.05).
UNDER_LIMIT = re.compile(
    rf"(?i)(?=[^( ])(?:(?:<=?|≤|below) ?{_LIMIT}|bl?lo[dq]|b[lq][lq]|bdl|bld|l?lo[dq])?"
    r"(?: ?(?:\( ?(?:<=?|≤)?|(?:<=?|≤) ?\(?) ?(?P<limit>[-+]?[.,]?[0-9][^()]*)\)?)?"
)
# Digits with any separators, perhaps with a currency before them or a unit after.
NUMBER = re.compile(
    r"(?i)(?P<currency>[$€£¥]?) ?"
    r"(?P<digits>[-+]?(?:[.,]?[0-9](?:[0-9]|[.,'’ ][0-9])*\.?(?:[ed][-+]?[0-9]+)?|inf(?:inity)?$))"
    r" ?(?P<unit>[%$€£¥]|°?[^\W\d_]{1,8}(?:/[^\W\d_]{1,8})?|°)?"
)
SAMPLED = 200  # cells that tell what a column holds
_FLOAT = r"(?i)[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?|inf(?:inity)?)"


def tidy(cell: object) -> str:
    """Without padding, and with full-width digits, no-break spaces and typeset minus signs made plain."""
    text = str(cell)
    if not text.isascii():  # NFKC would turn 10³ into 103, and respell µM and Ca²⁺
        kept = {c for c in text if unicodedata.category(c) == "No" or c in "µ⁺⁻"}
        text = "".join(c if c in kept else unicodedata.normalize("NFKC", c) for c in text)
        text = unicodedata.normalize("NFC", text).replace("−", "-").replace("–", "-")
    return text.strip()


def signed(cell: str) -> str:
    """Accountants write -5 as (5) or 5-."""
    negative = cell[-1:] in ")-" and re.fullmatch(r"\(([0-9][0-9.,' ]*)\)|([0-9][0-9.,' ]*)-", cell)
    return "-" + (negative[1] or negative[2]) if negative else cell


def filled(column: pd.Series) -> pd.Series:
    """The cells that hold something, as tidy text."""
    cells = column.dropna().astype(object).map(lambda cell: signed(tidy(cell))).astype(object)
    return cells[np.array([not MISSING.fullmatch(cell) for cell in cells], dtype=bool)]


def sample(column: pd.Series) -> pd.Series:
    column = column.dropna()
    return filled(column.iloc[:: max(1, len(column) // SAMPLED)])


def is_numeric(column: pd.Series) -> bool:
    """Whether it is meant to hold numbers, even if some cells do not."""
    if column.dtype.kind != "O":
        return column.dtype.kind in "iufc"
    cells = sample(column)
    return 5 * sum(bool(NUMBER.fullmatch(c.lstrip(">≥~ ")) or UNDER_LIMIT.fullmatch(c)) for c in cells) >= len(cells)


def place(column: pd.Series, row: int) -> str:
    return f"{column.index.name or 'row'} {column.index[row]}"


def grouped(mark: str) -> str:
    """The pattern of a number whose thousands `mark` sets apart."""
    return rf"[-+]?[1-9][0-9]{{0,2}}(?:[{mark}][0-9]{{3}})+(?![0-9{mark}])(?:[.,][0-9]*)?"


def numbers(column: pd.Series, decimal: str | None = ".") -> Float[np.ndarray, " row"]:
    """The column's values, NaN where missing. With no known `decimal` mark, a number such as 1,234 is refused."""
    if column.dtype.kind in "iufb":
        return column.to_numpy(dtype=float, na_value=np.nan)
    if decimal != "," and column.dtype.kind == "O":
        with suppress(TypeError, OverflowError):  # plain numbers, among words for "missing", need no more than pandas
            plain = pd.to_numeric(column.astype(object), errors="coerce")
            if plain.dtype.kind in "iufb" and filled(column[plain.isna()].drop_duplicates()).empty:
                return numbers(plain)
    parsed = np.array([isinstance(cell, float) for cell in column], dtype=bool)  # whose point is always decimal
    cells = filled(column.reset_index(drop=True)[~parsed])
    digits = _plain_digits(cells, decimal)
    for row in digits.index[~digits.str.fullmatch(_FLOAT, na=False).astype(bool)][:1]:
        fix = "Correct or empty the cell, or choose the states without that column."
        if decimal is None and re.fullmatch(grouped(","), cells[row]):
            fix = "Its comma may mark decimals or thousands: set data.decimal to ',' or '.'."
        raise InputError(
            f"Column {quote(column.name)} has {quote(cells[row])} in {place(column, row)}, not a number. {fix}"
        )
    values = np.full(len(column), np.nan)
    values[parsed], values[digits.index] = column[parsed].to_numpy(), digits.to_numpy().astype(float)
    return values


def measurements(
    column: pd.Series, decimal: str | None = "."
) -> tuple[Float[np.ndarray, " row"], Float[np.ndarray, " row"], str]:
    """The values; the detection limits of those that lie under one, which are NaN among the values; and a note.

    A cell that states no limit takes the largest that the column states, or else its smallest positive value.
    """
    texts = [cell for cell in column.unique() if isinstance(cell, str)] if column.dtype.kind == "O" else []
    stated = {cell: match["limit"] for cell in texts if (match := UNDER_LIMIT.fullmatch(tidy(cell)))}
    if not stated:
        return numbers(column, decimal), np.full(len(column), np.nan), ""
    under = column.isin(stated).to_numpy()
    values = numbers(column.astype(object).map(lambda cell: stated.get(cell, cell)), decimal)
    limits, values = np.where(under, values, np.nan), np.where(under, np.nan, values)
    note = f"Under a detection limit: {under.sum():,} of {quote(column.name)}"
    if (bare := under & np.isnan(limits)).any():
        if (bare < under).any():
            limits[bare], source = np.nanmax(limits), "as stated elsewhere in the column"
        elif (values > 0).any():
            limits[bare], source = values[values > 0].min(), "its smallest measured value"
        else:
            raise InputError(f"Column {quote(column.name)} has no value over its limit. State the limit, as in <0.05.")
        note += f"; where none is stated, the limit is taken as {limits[bare][0]:g}, {source}"
    return values, limits, note


def _plain_digits(cells: pd.Series, decimal: str | None) -> pd.Series:
    """Without thousands marks and a unit that every cell has. Anything else that is wrong stays in."""
    cells = cells.str.replace("(?i)^true$", "1", regex=True).str.replace("(?i)^false$", "0", regex=True)
    parts = cells.str.extract(f"(?i)^{NUMBER.pattern.removeprefix('(?i)')}$").fillna("")
    unit = parts["currency"] + parts["unit"]
    usual = unit.mode()[0] if len(unit) else ""
    digits = parts["digits"].where((unit == usual) & (parts["digits"] != ""), cells).astype(object)
    for mark in " '’" + {".": ",", ",": ".", None: ""}[decimal]:
        marked = digits.str.fullmatch(grouped(mark))
        if marked[digits.str.contains(mark, regex=False)].all():  # one 0.5 shows that 1.234 is not a thousand
            digits = digits.str.replace(mark, "")
    if decimal == ",":
        digits = digits.str.replace(",", ".")
    return digits.str.replace("(?i)d(?=[-+]?[0-9])", "e", regex=True)  # Fortran's exponents
