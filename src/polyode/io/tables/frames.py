"""A file as a DataFrame, with its columns' names and with its line numbers as the index."""

import io
import re
import warnings
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from polyode.data.names import listing
from polyode.data.trajectories import check_size
from polyode.errors import InputError
from polyode.io.tables.files import file_text
from polyode.io.tables.layout import COMMENT, SEPARATORS, Layout, find_layout, find_separator, first_table

_BLANKS = ["", "NA", "N/A", "#N/A", "NaN", "nan"]  # the rest are found cell by cell, as "None" may label a run
_BROKEN_CELL = re.compile(r'"(?<![^,;\t\n]")(?:[^"\n]|"")*+\n[^"]{0,1000}+"(?![^,;\t\n])')  # quoted, over several lines


def file_frame(
    path: Path, sheet: str | int | None, names: Sequence[str], decimal: str | None, stepped: bool, across: bool
) -> tuple[pd.DataFrame, str | None, list[str]]:
    """The table, its decimal mark, and notes on how it was found.

    If `stepped`, each row counts a step. If `across`, time runs across, so that the header holds numbers.
    """
    text, source = file_text(path, sheet)
    text = _BROKEN_CELL.sub(lambda cell: cell[0].replace("\n", " "), text)
    separator = "," if source else find_separator(text)
    text, below = first_table(text, separator)
    layout = find_layout(text, separator, decimal, across)
    names = list(names) or _names(layout)
    if len(names) < layout.width or (len(names) > layout.width and len(names) != len(layout.header or ())):
        raise InputError(f"data.names has {len(names)} names, but the table has {layout.width} columns.")

    start, end = 0, len(text)
    for _ in range(layout.first):
        start = text.index("\n", start) + 1
    for _ in range(layout.footer(text)):
        end = max(start, text.rfind("\n", 0, end))
    footer = [line for line in text[end:].split("\n") if any(layout.cells(line))]
    text = text[start:end]
    if any(mark in text for mark in "#%/`"):
        text = re.sub(f"\n{COMMENT.pattern}", "\n", text)
    check_size(text.count("\n"), len(names))
    frame = _without_blank_rows(_parse(text, layout, len(names)), text, layout, stepped)
    frame.columns = names

    notes = [source or f"separated by {SEPARATORS[layout.separator]}"]
    notes += ["decimal commas"] * (layout.decimal == ",")
    notes += [f"data from line {layout.first + 1}"] * (layout.first > 1)
    notes += [f"without {listing(footer)} at the end"] * bool(footer)
    notes += [f"without {listing([below])} and what follows it"] * bool(below)
    return frame, layout.decimal, notes


def _names(layout: Layout) -> list[str]:
    header = layout.header
    if header is None or len(header) != layout.width:
        cause = (
            f"The header names {len(header)} columns ({listing(header)}), but the rows have"
            if header
            else "No header names the columns, of which there are"
        )
        raise InputError(f"{cause} {layout.width}. Name them all with data.names=[...].")
    header = [" ".join("".join(c if c.isprintable() else " " for c in name).split()) for name in header]
    return [name or f"column {index}" for index, name in enumerate(header, 1)]


def _parse(text: str, layout: Layout, width: int) -> pd.DataFrame:
    """One call to pandas. Columns that hold anything but plain numbers come back as text."""
    spaces = layout.separator == " "
    lines = text[:200_000].split("\n", 50)[:50]
    read = max(width, *(len(layout.cells(line)) for line in lines))
    # A first row of empty cells tells pandas the width, and takes the place of the lines above.
    top = layout.separator.join(['""'] * read) + "\n"
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                io.BytesIO((top + text).encode()),
                sep=r"\s+" if spaces else layout.separator,
                header=None,
                decimal="," if layout.decimal == "," != layout.separator else ".",
                dtype=object if layout.decimal == "," == layout.separator else None,  # 1.234 may be a thousand
                skipinitialspace=True,
                skip_blank_lines=False,
                keep_default_na=False,
                na_values=_BLANKS,
            )
    except pd.errors.ParserError as error:
        if line := re.search(r"in line (\d+)", str(error)):
            raise _too_wide(int(line[1]) + layout.first - 1, width) from None
        raise InputError("A quotation mark in the table is never closed.") from None
    frame.index = pd.RangeIndex(layout.first, layout.first + len(frame), name="line")
    for line in frame.index[frame.iloc[:, width:].notna().any(axis=1)][:1]:
        raise _too_wide(line, width)
    return frame.iloc[1:, :width]


def _without_blank_rows(frame: pd.DataFrame, text: str, layout: Layout, stepped: bool) -> pd.DataFrame:
    """Refuses empty cells that could shift the others into the wrong column or the wrong time."""
    short = frame.index[frame.iloc[:, -1].isna()]
    blank = short[frame.loc[short].isna().all(axis=1)]
    if len(short) and (layout.separator == " " or (stepped and len(blank))):
        lines = dict(enumerate(text.split("\n"), layout.first + 1))
        for line in short if layout.separator == " " else ():
            if 0 < len(lines[line].split()) < layout.width:
                raise InputError(f"Line {line} lacks a value, and spaces do not show which. Write NA in its place.")
        if stepped:
            blank = blank[[not any(layout.cells(lines[line])) for line in blank]]
            for line in blank:
                if lines[line].strip() or frame.shape[1] == 1:
                    raise InputError(
                        f"Line {line} is empty, and may be a step in time or not. Write NA in it, or delete it."
                    )
    return frame.drop(blank) if len(blank) else frame


def _too_wide(line: int, width: int) -> InputError:
    return InputError(f"Line {line} has more than the table's {width} cells. Is a separator or a note in it astray?")
