"""A file's text. A workbook's sheet becomes comma-separated text, so that both are read the same way from there."""

import csv
import datetime
import io
import warnings
import zipfile
from math import inf
from pathlib import Path
from typing import Any

import charset_normalizer

from polyode.data.names import listing, quote, unknown
from polyode.data.rows import MIN_STEPS
from polyode.data.trajectories import MAX_COLUMNS, MAX_VALUES
from polyode.errors import InputError

MAX_BYTES = 2**30  # a million rows of forty states, with all their digits, take 0.8 GB
WORKBOOKS = (".xlsx", ".xlsm")
ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # all that Excel saves on Windows, the strictest first


def file_text(path: Path, sheet: str | int | None) -> tuple[str, str]:
    """The text, and for a workbook a note of the sheet that it comes from."""
    try:
        if not path.exists():
            beside = [other.name for other in path.parent.glob("*" + path.suffix.lower() * path.suffix[1:].isalnum())]
            raise InputError(
                f"There is no file {quote(path)}. " + unknown("file", path.name, beside).partition('". ')[2]
            )
        _check_bytes(path.stat().st_size)
        if path.suffix.lower() in WORKBOOKS:
            return _sheet_text(path, sheet)
        if sheet is not None:
            raise InputError(f"data.sheet is for .xlsx workbooks, but {quote(path.name)} is read as text.")
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)  # a pipe has no size to ask for
        _check_bytes(len(data))
        # Its own ranking is for prose: among numbers, it takes UTF-8's minus sign for three letters of Windows-1252.
        valid = charset_normalizer.from_bytes(data, cp_isolation=ENCODINGS, threshold=inf, preemptive_behaviour=False)
        text = min(valid, key=lambda match: ENCODINGS.index(match.encoding), default=None)
        if text is None:
            raise InputError(f'{quote(path.name)} is not text that can be read. Save it as "CSV UTF-8" or as .xlsx.')
        return str(text).replace("\r\n", "\n").replace("\r", "\n").replace("\0", ""), ""
    except OSError as error:
        raise InputError(f"{quote(path)} cannot be read: {error.strerror}.") from None


def _check_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"The file is past the limit of {MAX_BYTES >> 30} GB. Save fewer rows or columns.")


def _holds_table(page: Any) -> bool:
    """Whether it is visible and has more numbers near its top than a cover page has."""
    page.reset_dimensions()
    cells = (cell for row in page.iter_rows(max_row=100, max_col=50, values_only=True) for cell in row)
    return page.sheet_state == "visible" and sum(str(cell).lstrip("-")[:1].isdigit() for cell in cells) > MIN_STEPS


def _as_text(cell: Any, has_clock: bool) -> Any:
    """A duration becomes h:mm:ss. So does a date in 1900 that follows a clock: Excel's form of one past 24 hours."""
    if has_clock and isinstance(cell, datetime.datetime) and cell.year == 1900:
        cell -= datetime.datetime(1899, 12, 31)
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(abs(cell.total_seconds()), 60)
        return f"{'-' * (cell.days < 0)}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    return " ".join(cell.split()) if isinstance(cell, str) else cell


def _sheet_text(path: Path, sheet: str | int | None) -> tuple[str, str]:
    import openpyxl

    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # of styles that openpyxl lacks
            _check_bytes(sum(member.file_size for member in zipfile.ZipFile(file).infolist()))
            sheets = {page.title: page for page in openpyxl.load_workbook(file, read_only=True, data_only=True)}
            name = (
                next(filter(lambda name: _holds_table(sheets[name]), sheets), [*sheets][0])
                if sheet is None
                else str(sheet)
            )
            if name not in sheets:
                raise InputError(unknown("sheet", name, sheets))
            sheets[name].reset_dimensions()  # some programs state them wrongly
            text, cells, has_clock = io.StringIO(), 0, False
            writer = csv.writer(text, lineterminator="\n")
            for row in sheets[name].iter_rows(values_only=True):
                if (cells := cells + len(row) + 1) > MAX_VALUES or any(row[2 * MAX_COLUMNS :]):
                    raise InputError(f"The sheet is past the limit of {MAX_COLUMNS:,} columns or {MAX_VALUES:,} cells.")
                has_clock = has_clock or any(isinstance(cell, datetime.time) for cell in row)
                writer.writerow([_as_text(cell, has_clock) for cell in row[: 2 * MAX_COLUMNS]])
    except (InputError, OSError):
        raise
    except Exception as error:  # a damaged workbook fails in zipfile, zlib, the XML parser or openpyxl itself
        raise InputError(f"{quote(path.name)} is not a readable workbook: {quote(error)}. Save it again.") from None
    others = [other for other in sheets if other != name]
    return text.getvalue(), f"sheet {quote(name)}" + f" (data.sheet may name {listing(others)})" * bool(others)
