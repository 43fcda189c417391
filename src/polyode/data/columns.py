"""What each of a table's columns is for."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from polyode.data.cells import is_numeric, measurements, place, tidy
from polyode.data.clock import COUNTER_NAME, TIME_NAME, is_time
from polyode.data.names import listing, quote, unknown
from polyode.data.rows import MIN_STEPS, Rows
from polyode.errors import InputError

RUN_NAME = re.compile(
    r"(?i)(?:u?subj(?:ect)?|patient|participant|individual|well|run|trial|batch|experiment|culture)"
    r"(?:[ _.]?(?:id|no\.?|nr\.?|number|#))?|(?:(?:animal|mouse|rat|plot|site|tree|sample)[ _.]?)?id"
)
_REPLICATE_NAME = re.compile(r"(?i)rep|repl|replicate")
_ERROR = r"(?i:s\.?d\.?|std|st\.?dev|std[ _.]?(?:dev|err)|sem|se|err|error|sigma|uncertainty)"
_UNIT = r"(?: ?[(\[][^()\[\]]*[)\]])?"
_WELL = re.compile(r"(?i)(?:well[ _]?)?([A-P])(?:0?[1-9]|1\d|2[0-4])(?:[ _:(].*)?")
_TEMPERATURE = re.compile(r"T\b.*|(?i:temp(?:erature)?\b.*)")


def loose(name: str) -> str:
    return re.sub(r"[\s_]", "", tidy(name).casefold())


def column_named(name: object, frame: pd.DataFrame) -> str:
    """The column of that name or, failing that, the only one that differs just in case and spaces."""
    name, columns = str(name), list(frame.columns)
    found = [column for column in columns if column == name] or [c for c in columns if loose(c) == loose(name)]
    if len(found) != 1:
        raise InputError(unknown("column", name, columns))
    return found[0]


def runs_of(frame: pd.DataFrame, group: Sequence[str]) -> tuple[Int[np.ndarray, " row"], tuple[str, ...]]:
    """Each row's run, numbered in order of appearance, and the runs' labels."""
    run, labels = np.zeros(len(frame), dtype=int), [""]
    for name in group:
        codes, texts = labels_of(frame[name])
        run, pairs = pd.factorize(run * len(texts) + codes)
        labels = [f"{labels[pair // len(texts)]} {texts[pair % len(texts)]}".strip() for pair in pairs]
    return run, tuple(labels) if group else ()


def labels_of(column: pd.Series) -> tuple[Int[np.ndarray, " row"], list[str]]:
    """Each row's label as a number, in order of appearance, and the labels."""
    if column.isna().any():  # merged cells leave the label in the first row of its run
        if pd.isna(column.iloc[0]) or not column.dropna().is_unique:
            row = int(column.isna().to_numpy().argmax())
            raise InputError(f"Column {quote(column.name)} has no label in {place(column, row)}. Give each row one.")
        column = column.ffill()
    codes, found = pd.factorize(column)
    texts = [repr(float(label)).removesuffix(".0") if isinstance(label, float) else tidy(label) for label in found]
    merged, labels = pd.factorize(np.array(texts, dtype=object))
    spelled: dict[str, int] = {}
    counts = np.bincount(merged[codes])
    for index, label in enumerate(labels):
        other = spelled.setdefault(label.casefold().rstrip("."), index)
        # Short labels, such as the genotypes Aa and aa, may differ in case alone, unless one is a stray.
        if other != index and (max(len(label), len(labels[other])) > 2 or counts[[index, other]].min() <= MIN_STEPS):
            raise InputError(
                f"Column {quote(column.name)} has both {listing(labels[[other, index]])}. Spell each label one way."
            )
    return merged[codes], list(labels)


def is_label(column: pd.Series) -> bool:
    """Whether it has several values, and few enough that each could label a series."""
    return 1 < column.nunique() <= len(column) / (MIN_STEPS + 1)


def identifiers(frame: pd.DataFrame) -> list[str]:
    """The columns that plainly tell runs apart: named as `subject` is, and with labels or whole numbers that recur."""
    named = (frame[name] for name in frame.columns if RUN_NAME.fullmatch(name))
    return [
        column.name
        for column in named
        if 1 < column.nunique() <= len(frame) / 2 and (column.dtype.kind != "f" or (column.dropna() % 1 == 0).all())
    ]


def error_of(frame: pd.DataFrame) -> dict[str, str]:
    """{a column of errors: the column that it belongs to}, for names such as `OD_sd`, `SE (OD)` and a bare `SD`."""

    def stem(name: str) -> str:
        return loose(re.sub(rf"(?i)^(?:mean|avg)[ _.]|[ _.](?:mean|avg)(?={_UNIT}$)|(?<=.){_UNIT}$", "", name))

    names = [name for name in frame.columns if is_numeric(frame[name])]
    found: dict[str, str] = {}
    owners = {stem(name): name for name in names} | {loose(name): name for name in names}
    for before, name in zip(["", *names], names):
        match = re.fullmatch(rf"(.+?)[ _.(\[-]+{_ERROR}[)\]]?{_UNIT}|{_ERROR}[ _.(-]+(.+?)\)?", name)
        owner = owners.get(stem(match[1] or match[2])) if match else None
        if not owner and re.fullmatch(rf"(?:(?i:s\.?d\.?|std|st\.?dev|sem)|SE|se)(?:\.\d+)?{_UNIT}", name):
            owner = found.get(before, before)
        if owner and owner != name and not TIME_NAME.fullmatch(owner):
            found[name] = owner
    return {name: owner for name, owner in found.items() if not (pd.to_numeric(frame[name], errors="coerce") < 0).any()}


def wells(names: Sequence[str], asked: bool) -> list[str]:
    """The columns that are runs of one state. Unless that is `asked` for, only those of a plain plate."""
    found = {name: ord(match[1].upper()) for name in names if (match := _WELL.fullmatch(name))}
    most, rows = len(found) >= 3 * (len(names) - len(found)), set(found.values())
    if asked:
        measured = [name for name in names if not _TEMPERATURE.fullmatch(name)]
        return list(found) if most else measured if len(measured) == len(names) - 1 > 1 else list(names)
    # States are numbered too, as C1 to C8 or E1, E2, I1, I2 may be, but not in neighbouring rows of a grid.
    grid = sum(name[0].isupper() for name in found) >= 6 and any(row + 1 in rows for row in rows)
    return list(found) if most and (grid or (len(found) >= 12 and min(rows) <= ord("H"))) else []


def likely_groups(frame: pd.DataFrame, t: Float[np.ndarray, " row"], run: Int[np.ndarray, " row"]) -> list[str]:
    """The columns whose values part the rows into several runs, each with no time twice. The fewest runs come first."""
    counts = {}
    for name in frame.columns:
        codes, found = pd.factorize(frame[name])
        if 1 < len(found) <= len(t) / 2 and codes.min() >= 0 and not len(Rows(t, run * len(found) + codes).repeats):
            counts[name] = len(found)
    return sorted(counts, key=counts.__getitem__)


def interleaves(column: pd.Series, x: Float[np.ndarray, "row state"], rows: Rows) -> bool:
    """Whether the rows take turns among several series that this column labels: each is far smoother than the whole."""
    if column.isna().any() or (column.dtype.kind == "f" and (column % 1).any()) or not is_label(column):
        return False
    codes, found = pd.factorize(column)
    counts = np.bincount(codes)
    if is_numeric(column) and counts.max() > 1.5 * counts.min():  # numbers that are labels recur about equally often
        return False

    def roughness(run: np.ndarray) -> pd.Series:
        order = Rows(rows.t, run).order
        return pd.DataFrame(x[order]).groupby(run[order]).diff().abs().mean()

    return bool((2 * roughness(rows.run * len(found) + codes) < roughness(rows.run)).any())


def not_a_state(column: pd.Series, rows: Rows, decimal: str | None, numbered: Collection[str]) -> str:
    """Why the column is left out, unless the user names it. Empty for a state.

    The columns in `numbered` are taken to count the rows whenever they go up by one, whatever their names.
    """
    name = str(column.name)
    if is_time(column) or not is_numeric(column):
        return "text"
    x = np.fmax(*measurements(column, decimal)[:2])
    known = np.count_nonzero(~np.isnan(x))
    if known < 2:
        return "one value" if known else "empty"
    ordered, starts = x[rows.order], rows.bounds[:-1]
    if np.nanmin(x) == np.nanmax(x):
        return "constant"
    if not (np.fmin.reduceat(ordered, starts) < np.fmax.reduceat(ordered, starts)).any():
        return "constant in each run; data.inputs would make it a parameter"
    with np.errstate(invalid="ignore"):
        steps, in_file = np.delete(np.diff(ordered), starts[1:] - 1), np.diff(x)
    whole = (x == np.floor(x)).all()
    from_one = name in numbered and x.min() in (0, 1) and ((in_file == 1).all() or (steps == 1).all())
    if whole and (from_one or (COUNTER_NAME.fullmatch(name) and ((steps > 0).all() or (in_file > 0).all()))):
        return "counts the rows; list it in data.states if it is a state"
    if whole and (RUN_NAME.fullmatch(name) or _REPLICATE_NAME.fullmatch(name)):
        return "an identifier; data.group would make each of its values a run"
    if TIME_NAME.fullmatch(name) and not re.match(r"T\b|T_", name) and (steps >= 0).all():
        return "another clock; list it in data.states if it is a state"
    return ""
