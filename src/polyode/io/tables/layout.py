"""Where the table lies in a file's text: its separator, its header, its first and last rows and its decimal mark."""

import csv
import re
from dataclasses import dataclass
from itertools import pairwise, zip_longest

from polyode.data.cells import MISSING, NUMBER, UNDER_LIMIT, grouped, signed, tidy
from polyode.data.dates import DATE
from polyode.data.durations import is_duration
from polyode.data.rows import MIN_STEPS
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
    return (
        len(cell) < 100
        and bool(
            NUMBER.fullmatch(signed(cell))
            or DATE.fullmatch(cell)
            or UNDER_LIMIT.fullmatch(cell)
            and not re.fullmatch("(?i)l?lo[dq]", cell)  # which may name a column
            or (cell[:1].isdigit() and is_duration(cell))
        )
    )


def _head(text: str) -> list[str]:
    lines = text[:HEAD_CHARACTERS].split("\n")
    lines = lines[: min(HEAD_LINES, len(lines) - (len(text) > HEAD_CHARACTERS))]
    if not lines:
        raise InputError("The file's first line is too long for a table. Is each row a time?")
    return lines


def first_table(text: str, separator: str) -> tuple[str, str]:
    """The text up to a title that follows a blank line and rows of numbers, as a plate reader's results do; and that.

    Refuses the file if rows like the table's come after the title, since they may be data too.
    """

    def shape(line: str) -> set[int]:
        """Where a row of data has its values."""
        cells = split_line(line, separator)
        values = {k for k, cell in enumerate(cells) if _is_value(cell)}
        return values if 2 * len(values) > sum(map(bool, cells)) > 1 else set()

    gap, cell = f"[ {separator}]*+", r"[^\d\n]" if separator == " " else f"[^{separator}\n]"
    for match in re.finditer(rf"\n{gap}\n({cell}++){gap}\n", text):
        above = text[max(0, match.start() - HEAD_CHARACTERS // 4) : match.start()].rstrip().rsplit("\n", TAIL_LINES)
        rows = [found for line in above if (found := shape(line))]
        if COMMENT.fullmatch(match[1]) or len(rows) <= MIN_STEPS or 2 * len(rows) <= len(above) - TAIL_LINES // 2:
            continue
        usual = max(rows, key=len)
        for line in text[match.end() :].split("\n"):
            if min(usual) in (found := shape(line)) and 2 * len(found) > len(usual):
                line_number = text.count("\n", 0, match.start(1)) + 1
                raise InputError(f"Line {line_number} starts a second table, or is a note among the rows. Remove it.")
        return text[: match.start() + 1], match[1].strip()
    return text, ""


def find_layout(text: str, separator: str, decimal: str | None, across: bool) -> Layout:
    lines = _head(text)
    rows = [[] if COMMENT.fullmatch(line) else split_line(line, separator) for line in lines]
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
    labelled = numeric and numeric[0] > 0 and numeric == list(range(numeric[0], width)) and len(numeric) > MIN_STEPS
    if (across and not header) or (labelled and len(header or ()) < width and _rises(rows[first][numeric[0] :])):
        header, first = rows[first], first + 1  # of times
    if header and separator != " ":  # the last columns may be empty, and a stray cell adds none
        while len(header) > width and not header[-1]:
            header = header[:-1]
        width = max(len(header), extents[(len(extents) - 1) // 2])
    return Layout(separator, header, first, width, decimal or _decimal(rows[first:], separator))


def _rises(cells: list[str]) -> bool:
    """Whether they may be a row of times: dates, clocks and durations, or plain numbers that never fall."""
    try:
        return all(a <= b for a, b in pairwise(float(cell.replace(",", ".")) for cell in cells if cell))
    except ValueError:
        return all(_is_value(cell) for cell in cells if cell)


def find_separator(text: str) -> str:
    """The one that sets the most numbers apart."""

    def score(separator: str) -> float:
        rows = [row for line in lines if len(row := split_line(line, separator)) > 1]
        cells = [cell for row in rows for cell in row if cell]
        return sum(1 if _is_value(cell) else -1 if re.search(r"\d[;\t].*[;\t]", cell) else -0.01 for cell in cells)

    lines = [line for line in _head(text) if line.strip() and not COMMENT.fullmatch(line)][-30:]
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


def _decimal(rows: list[list[str]], separator: str) -> str | None:
    """A mark is decimal if some number has it where thousands cannot be meant."""
    cells = [cell.lstrip("<≤= ") for row in rows for cell in row]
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
    dotted = [cell for cell in digits if re.fullmatch(grouped("."), cell)]
    if dotted and separator not in ",;":  # then only a step such as from 856 to 1.113 casts doubt
        steps = (sorted(pair, key=len) for column in zip_longest(*rows, fillvalue="") for pair in pairwise(column))
        dotted = [
            b for a, b in steps if a.isdecimal() and re.fullmatch(r"\d+\.\d{3}", b) and int(a) > 1000**0.5 * float(b)
        ]
    if dotted and separator != ",":
        raise InputError(f"The point in {dotted[0]} may mark decimals or thousands: set data.decimal to '.' or ','.")
    return "."
