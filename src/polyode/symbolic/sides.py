"""The two sides of a differential equation."""

import re
from collections import Counter
from collections.abc import Iterable

import sympy

from polyode.data.names import quote
from polyode.errors import InputError
from polyode.symbolic.parser import QUOTED, WORD, split
from polyode.symbolic.printing import unparse


def derivative(text: str, names: Iterable[str]) -> tuple[str, int]:
    """The state and the order in `x'`, `x''`, `dx/dt` or `d^2x/dt^2`. A bare name has order 0."""
    text, names = text.strip().replace("′", "'"), tuple(names)
    if text[-1:] == "'" and text[:-1] in names:
        return text[:-1], 1
    ratio = None if text in names else re.fullmatch(r"d(\^?2|²|)(.+)/ ?d[^/]+?\1", text[:1000])
    name = ratio[2].strip() if ratio else text.rstrip("'")
    order = 1 + bool(ratio[1]) if ratio else len(text) - len(name)
    if name not in names:
        name = name[1:-1] if re.fullmatch(r"\(.+\)", name) else name
        if re.fullmatch(QUOTED, name):
            name = name[1:-1].replace("``", "`")
        elif name not in names and not re.fullmatch(WORD, name):
            raise InputError(f"{quote(text)} is not a rate. Write x' or dx/dt, with an unusual name in backticks.")
    return name, order


def equation(text: str, names: Iterable[str] = ()) -> tuple[str, int, str]:
    """The state, the order and the right side's text of `x' = ...`, `dx/dt = ...` or `x'' = ...`."""
    names = tuple(names)
    if sides := split(text, "=", names):
        name, order = derivative(sides[0], names)
        if order in (1, 2):
            return name, order, sides[1]
    raise InputError(f"""{quote(text)} is not an equation. Write "x' = ...", "dx/dt = ..." or "x'' = ...".""")


def definition(text: str, names: Iterable[str] = ()) -> tuple[str, str] | None:
    """The name and the right side's text of `y = ...`; None if the left side is a derivative."""
    names = tuple(names)
    if (sides := split(text, "=", names)) and (left := derivative(sides[0], names))[1] == 0:
        return left[0], sides[1]
    return None


def first_order(equations: Iterable[str], names: Iterable[str] = ()) -> dict[str, str]:
    """Each state's rate, as text. A second-order equation in x adds the state x', after the others."""
    names = tuple(names)
    parts = [equation(text, names) for text in equations]
    rates = [(name, side if order == 1 else unparse(sympy.Symbol(name + "'"))) for name, order, side in parts]
    rates += [(name + "'", side) for name, order, side in parts if order == 2]
    for name, count in Counter(name for name, _ in rates).items():
        if count > 1:
            raise InputError(f"{quote(name)} has {count} equations. Give it one.")
    return dict(rates)
