"""Equations with no derivative on the left: observations, and named quantities."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter

import sympy

from polyode.data.names import listing, quote
from polyode.errors import InputError
from polyode.models.model import Model
from polyode.models.variables import names_in, read
from polyode.symbolic import parse, unparse


def resolved(texts: Mapping[str, str], model: Model) -> dict[sympy.Symbol, sympy.Expr]:
    """Each quantity in terms of the states, the inputs, time and the constants. They may come in any order."""
    for name in set(texts) & set(names_in(model)):
        raise InputError(f"{quote(name)} is a state, an input or the time, so it cannot be defined as well.")
    written = {sympy.Symbol(name): read(text, model, True, list(texts)) for name, text in texts.items()}
    try:
        order = list(
            TopologicalSorter({q: side.free_symbols & set(written) for q, side in written.items()}).static_order()
        )
    except CycleError as error:
        names = listing(sorted({symbol.name for symbol in error.args[1]}))
        raise InputError(f"The definition of {names} goes in a circle. For a rate, write x' on the left.") from None
    quantities: dict[sympy.Symbol, sympy.Expr] = {}
    for symbol in order:
        quantities[symbol] = written_out(written[symbol], quantities)
    return quantities


def written_out(expr: sympy.Expr, quantities: Mapping[sympy.Symbol, sympy.Expr]) -> sympy.Expr:
    """With the quantities put in. The result is read again, so that it keeps within the parser's limits."""
    if not expr.free_symbols & set(quantities):
        return expr
    whole = expr.xreplace(quantities)
    return parse(unparse(whole), [symbol.name for symbol in whole.free_symbols])
