"""Expressions as a list of elementary operations on numbered registers, which `kernel` interprets.

No code is generated, so one compiled kernel serves every model.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import sympy
from jaxtyping import Float, Int

from polyode.data.names import quote
from polyode.errors import InputError

ADD, MUL, DIV, POW, MIN, MAX, EXP, LOG, ABS, SIGN, SIN, COS, ASIN, ATAN, TANH = range(15)
CODES = {"add": ADD, "mul": MUL, "pow": POW, "min": MIN, "max": MAX, "exp": EXP, "log": LOG, "abs": ABS}
CODES |= {"sign": SIGN, "sin": SIN, "cos": COS, "asin": ASIN, "atan": ATAN, "tanh": TANH}
IDENTITIES = {
    "tan": lambda x: sympy.sin(x) / sympy.cos(x),
    "cot": lambda x: sympy.cos(x) / sympy.sin(x),
    "acos": lambda x: np.pi / 2 - sympy.asin(x),
    "sinh": lambda x: (sympy.exp(x) - sympy.exp(-x)) / 2,
    "cosh": lambda x: (sympy.exp(x) + sympy.exp(-x)) / 2,
}


class Tape(NamedTuple):
    """The first registers hold the states, the time, the inputs, a node's known values, and the constants."""

    registers: Float[np.ndarray, " register"]  # the numbers in the expressions, in their places
    once: Int[np.ndarray, "operation 4"]  # code, result and two operands, of what depends on the constants alone
    operations: tuple[Int[np.ndarray, "operation 4"], ...]  # for each group of expressions
    results: tuple[Int[np.ndarray, " expression"], ...]


def record(
    groups: Sequence[Sequence[sympy.Expr]], changing: Sequence[sympy.Expr], constants: Sequence[sympy.Expr]
) -> Tape:
    """Within a group, a part that several expressions share is computed once."""
    values = [0.0] * (len(changing) + len(constants))
    steady = {symbol: place for place, symbol in enumerate(constants, len(changing))}
    moving = set(range(len(changing)))
    once: list[tuple[int, ...]] = []

    def apply(code: int, a: int, b: int) -> int:
        values.append(0.0)
        if a in moving or b in moving:
            moving.add(len(values) - 1)
        (operations[-1] if len(values) - 1 in moving else once).append((code, len(values) - 1, a, b))
        return len(values) - 1

    def fold(code: int, parts: Sequence[sympy.Expr]) -> int:
        places = sorted(map(visit, parts), key=moving.__contains__)  # the constant ones first, to be folded once
        return reduce(lambda a, b: apply(code, a, b), places)

    def visit(expr: sympy.Expr) -> int:
        if expr not in steady and expr not in seen:
            place = build(expr)
            (seen if place in moving else steady)[expr] = place
        return steady[expr] if expr in steady else seen[expr]

    def build(expr: sympy.Expr) -> int:
        name = type(expr).__name__.lower()
        if not expr.args:
            values.append(float(expr) if expr.is_extended_real else np.nan)
            return len(values) - 1
        if expr.is_Pow and expr.exp.is_Integer and expr.exp < 0:
            return apply(DIV, visit(sympy.S.One), visit(expr.base**-expr.exp))
        if expr.is_Pow and expr.exp.is_Integer and 1 < expr.exp <= 4:
            return fold(MUL, [expr.base] * int(expr.exp))
        if name in IDENTITIES:
            return visit(IDENTITIES[name](*expr.args))
        if name not in CODES:
            raise InputError(f"{quote(name)} is not a function that polyode can evaluate.")
        if expr.is_Pow or len(expr.args) == 1:
            return apply(CODES[name], visit(expr.args[0]), visit(expr.args[-1]))
        return fold(CODES[name], expr.args)

    operations: list[list[tuple[int, ...]]] = []
    results = []
    for group in groups:
        seen = {symbol: place for place, symbol in enumerate(changing)}
        operations.append([])
        results.append(np.array([visit(sympy.S.One * expr) for expr in group], dtype=np.uint32))
    first, *others = (np.array(each, dtype=np.uint32).reshape(-1, 4) for each in (once, *operations))
    return Tape(np.array(values), first, tuple(others), tuple(results))
