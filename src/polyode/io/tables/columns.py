"""What each of a table's columns is for."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from polyode.data.cells import is_numeric, numbers, place, tidy
from polyode.data.clock import COUNTER_NAME, TIME_NAME, is_dated
from polyode.data.names import listing, quote, unknown
from polyode.data.rows import MIN_STEPS, Rows
from polyode.errors import InputError


def _loose(name: str) -> str:
    return re.sub(r"[\s_]", "", tidy(name).casefold())


def column_named(name: object, frame: pd.DataFrame) -> str:
    """The column of that name or, failing that, the only one that differs just in case and spaces."""
    name, columns = str(name), list(frame.columns)
    found = [column for column in columns if column == name] or [c for c in columns if _loose(c) == _loose(name)]
    if len(found) != 1:
        raise InputError(unknown("column", name, columns))
    return found[0]


def runs_of(frame: pd.DataFrame, group: Sequence[str]) -> tuple[Int[np.ndarray, " row"], tuple[str, ...]]:
    """Each row's run, numbered in order of appearance, and the runs' labels."""
    run, labels = np.zeros(len(frame), dtype=int), [""]
    for name in group:
        codes, texts = _labels(frame[name])
        run, pairs = pd.factorize(run * len(texts) + codes)
        labels = [f"{labels[pair // len(texts)]} {texts[pair % len(texts)]}".strip() for pair in pairs]
    return run, tuple(labels) if group else ()


def _labels(column: pd.Series) -> tuple[Int[np.ndarray, " row"], list[str]]:
    if column.isna().any():  # merged cells leave the label in the first row of its run
        if pd.isna(column.iloc[0]) or not column.dropna().is_unique:
            row = int(column.isna().to_numpy().argmax())
            raise InputError(
                f"Column {quote(column.name)} has no label in {place(column, row)}. Give each row its run."
            )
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
                f"Column {quote(column.name)} has both {listing(labels[[other, index]])}. Spell each run one way."
            )
    return merged[codes], list(labels)


def likely_groups(frame: pd.DataFrame, t: Float[np.ndarray, " row"], run: Int[np.ndarray, " row"]) -> list[str]:
    """The columns whose values part the rows into several runs, each with no time twice. The fewest runs come first."""
    counts = {}
    for name in frame.columns:
        codes, found = pd.factorize(frame[name])
        if 1 < len(found) <= len(t) / 2 and codes.min() >= 0 and not len(Rows(t, run * len(found) + codes).repeats):
            counts[name] = len(found)
    return sorted(counts, key=counts.__getitem__)


def not_a_state(column: pd.Series, rows: Rows, decimal: str | None) -> str:
    """Why the column is left out, unless the user names it. Empty for a state."""
    name = str(column.name)
    if is_dated(column) or not is_numeric(column):
        return "text"
    x = numbers(column, decimal)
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
    from_one = x.min() in (0, 1) and ((in_file == 1).all() or (steps == 1).all())
    if whole and (from_one or (COUNTER_NAME.fullmatch(name) and ((steps > 0).all() or (in_file > 0).all()))):
        return "counts the rows; list it in data.states if it is a state"
    if TIME_NAME.fullmatch(name) and not re.match(r"T\b|T_", name) and (steps >= 0).all():
        return "another clock; list it in data.states if it is a state"
    return ""
