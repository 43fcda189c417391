"""Where the table lies in a file's text: its separator, its header, its first and last rows and its decimal mark."""

import csv
import re
from dataclasses import dataclass

from polyode.data.cells import MISSING, NUMBER, grouped, signed, tidy
from polyode.data.clock import DATE
from polyode.data.trajectories import check_size
from polyode.errors import InputError

SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}  # on a tie, the first wins
HEAD_LINES, HEAD_CHARACTERS = 500, 200_000  # looked at to find the table
TAIL_LINES = 30  # looked at for totals and notes
# Not a row that starts with a spreadsheet's #N/A, or with a label such as #1.
COMMENT = re.compile(r"[ \t]*(?:#(?!N/A|[A-Z/0]+[!?]|\d+[,;\t])|%|//|```).*")
_SUMMARY = re.compile(r"(?i)(?:grand |sub)?(?:totals?|sum|summe|mean|average|avg|median|sd|std|stdev|min|max|count):?")
_SYMBOL = (
    r"(?:[kMmµμunpcd]?(?:s|m|g|l|L|M|mol|V|A|K|N|W|J|Pa|Hz|bar)|h|d|sec|min|hr|rad|deg|ppm|°[CF]?|%|1)[-^]?[\d²³]?"
)
_UNIT = re.compile(rf"[(\[].*[)\]]|-|units?:?|(?:second|minute|hour|day|week|year)s?|{_SYMBOL}(?:[/·* ]{_SYMBOL})*")


@dataclass(frozen=True)
class Layout:
    separator: str
    header: list[str] | None
    first: int  # lines above the first row of data
    width: int
    decimal: str | None  # None if the numbers leave it open

    def cells(self, line: str) -> list[str]:
        return split_line(line, self.separator)

    def footer(self, text: str) -> int:
        """How many lines at the end are blank, notes or totals."""
        lines = text[-HEAD_CHARACTERS:].split("\n")[: -TAIL_LINES - 2 : -1]
        labels = [next(filter(None, self.cells(line)), "") for line in lines]
        for count, (line, label) in enumerate(zip(lines, labels)):
            cells = [cell for cell in self.cells(line) if cell]
            # A label that recurs is a run's, even if it is Max.
            is_note = labels.count(label) == 1 and (
                _SUMMARY.fullmatch(label) or (label[:1].isalpha() and 2 * len(cells) < self.width)
            )
            if any(map(_is_value, cells)) and not is_note and not COMMENT.fullmatch(line):
                return count
        return 0


def split_line(line: str, separator: str) -> list[str]:
    line = line.replace("\t", " ").strip() if separator == " " else line
    try:
        return [tidy(cell) for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
    except csv.Error:  # a cell of more than 128 kB
        return []


def _is_value(cell: str) -> bool:
    return len(cell) < 100 and bool(NUMBER.fullmatch(signed(cell)) or DATE.fullmatch(cell))


def find_layout(text: str, separator: str | None, decimal: str | None) -> Layout:
    lines = text[:HEAD_CHARACTERS].split("\n")
    lines = lines[: min(HEAD_LINES, len(lines) - (len(text) > HEAD_CHARACTERS))]
    if not lines:
        raise InputError("The file's first line is too long for a table. Is each row a time?")
    plain = ["" if COMMENT.fullmatch(line) else line for line in lines]
    separator = separator or _separator(plain)
    rows = [split_line(line, separator) for line in plain]
    body = [row for row in rows if any(map(_is_value, row))]
    if not body:
        raise InputError(f"The file has no rows of numbers{' near its top' * (len(lines) == HEAD_LINES)}.")
    body = body[len(body) // 2 :]
    extents = sorted(max(index for index, cell in enumerate(row, 1) if cell) for row in body)
    width = extents[-1]
    check_size(1, width)
    numeric = [k for k in range(width) if 4 * sum(k < len(row) and _is_value(row[k]) for row in body) >= len(body)]
    header, first = _header(rows, numeric or list(range(width)))
    comments = [line for line in lines[:first] if COMMENT.fullmatch(line)]
    if header is None and comments:  # as numpy.savetxt writes it
        header = split_line(re.sub(r"^\s*[#%/]+ *", "", comments[-1]), separator)
    if header and separator != " ":  # the last columns may be empty, and a stray cell adds none
        while len(header) > width and not header[-1]:
            header = header[:-1]
        width = max(len(header), extents[(len(extents) - 1) // 2])
    return Layout(
        separator, header, first, width, decimal or _decimal([cell for row in rows[first:] for cell in row], separator)
    )


def _separator(lines: list[str]) -> str:
    """The one that sets the most numbers apart."""

    def score(separator: str) -> float:
        rows = [row for line in lines if len(row := split_line(line, separator)) > 1]
        return sum(1 if _is_value(cell) else -0.01 for row in rows for cell in row if cell)

    lines = [line for line in lines if line.strip()][-30:]
    scores = {separator: score(separator) for separator in SEPARATORS}
    best = max(list(SEPARATORS)[:-1], key=scores.__getitem__)
    # Spaces also part "Sample 1" and "1 234", so they must beat the others clearly.
    if scores[best] < len(lines) / 2 or best == ",":
        aligned = len({len(split_line(line, " ")) for line in lines[len(lines) // 2 : -3]}) <= 2
        commas_part = any(re.search(r"\D,|,\D", line) for line in lines[len(lines) // 2 : -3])
        if scores[" "] >= max(scores[best], 1) and aligned and not (commas_part and scores[","] > 0):
            return " "
    return best if scores[best] > 0 else ","


def _header(rows: list[list[str]], numeric: list[int]) -> tuple[list[str] | None, int]:
    """The row of names, if there is one, and the index of the first row of data."""
    cells = [[row[k] if k < len(row) else "" for k in numeric] for row in rows]
    values = [sum(map(_is_value, row)) for row in cells]
    words = [sum(not MISSING.fullmatch(cell) for cell in row) - count for row, count in zip(cells, values)]
    named = [2 * count > len(numeric) for count in words]
    clean = [i for i in range(len(rows)) if values[i] and not words[i]]
    full = [i for i in clean if 2 * values[i] > len(numeric)] or clean or [next(i for i, n in enumerate(values) if n)]
    # Export details such as "Rate,100" look like data, but a few of them cannot outweigh a row of names below.
    top = next((i for i in range(len(rows)) if named[i]), len(rows))
    end = next((i for i in full if i > top), full[0]) if sum(i < top for i in full) < 3 else full[0]
    above = [i for i in range(end) if named[i]]
    if not above:  # names may be numbers themselves, as in "time,1,2,3"
        above = [i for i in range(end) if words[i] and all(cells[i])][-1:]
    if not above:
        return None, next(i for i in range(end + 1) if 2 * values[i] > len(numeric) or i == end)
    at = next((i for i in reversed(above) if not _is_value(cells[i][0])), above[-1])
    first = next((i for i in range(at + 1, end) if values[i]), end)
    if at - 1 in above and len(set(cells[at - 1]) - {""}) == len(numeric):
        shown = [cell for cell in cells[at] if cell]
        at -= len(set(shown)) < len(shown) or 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in shown) >= len(shown)
    return rows[at], first


def _decimal(cells: list[str], separator: str) -> str | None:
    """A mark is decimal if some number has it where thousands cannot be meant."""
    digits = [match["digits"] for cell in cells if len(cell) < 100 and (match := NUMBER.fullmatch(cell))]

    def decides(mark: str) -> int:
        return sum(
            bool(re.search(rf"[{mark}]\d+(?:[eE][-+]?\d+)?$", cell))
            and cell.count(mark) == 1
            and not re.fullmatch(grouped(mark), cell)
            for cell in digits
        )

    points, commas = decides("."), decides(",")
    if points or commas:
        return "," if commas > points else "."
    if any("," in cell for cell in digits):
        return "," if separator == ";" else None
    if separator == ";" and (dotted := [cell for cell in digits if re.fullmatch(grouped("."), cell)]):
        raise InputError(f"The point in {dotted[0]} may mark decimals or thousands: set data.decimal to '.' or ','.")
    return "."
