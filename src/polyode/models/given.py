"""A whole model with unknown constants."""

from dataclasses import replace

import numpy as np
import sympy

from polyode.data.names import listing, quote, unknown
from polyode.data.trajectories import Trajectories
from polyode.errors import InputError
from polyode.models.model import Formula
from polyode.models.monomials import MAX_TERMS
from polyode.models.prior import Prior
from polyode.models.variables import featureless, names_in, on_data, read
from polyode.symbolic import Abs, first_order
from polyode.symbolic.expansion import expand, exponents_of


def formula(data: Trajectories, prior: Prior) -> Formula:
    sides = first_order(prior.equations, data.names)
    hidden = [name for name in sides if name not in data.names]
    if missing := [name for name in data.names if name not in sides]:
        fix = unknown("column", hidden[0], missing) if hidden else "Add one, or leave that column out."
        raise InputError(f"The prior has no equation for {listing(missing)}. {fix}")
    for name in set(hidden) & {*data.input_names, data.time_name}:
        raise InputError(f"{quote(name)} is an input or the time, so it cannot have an equation.")
    variables = featureless(data, hidden, prior.starts)
    symbols, varying = variables.symbols, set(map(sympy.Symbol, names_in(variables)))
    written = [_defined_on(data, read(sides[name], variables, free=True)) for name in variables.states]
    rates = [expand(rate, symbols, varying) for rate in written]
    variables = replace(variables, features=tuple(symbols[len(variables) :]))
    on_data(variables.features, data)
    monomials = sorted({monomial for rate in rates for monomial in rate} or [()], key=lambda m: (len(m), m))
    if len(monomials) > MAX_TERMS:
        raise InputError(f"The prior's equations have {len(monomials):,} terms, past the limit of {MAX_TERMS:,}.")
    coefficients = tuple(tuple(rate.get(monomial, sympy.S.Zero) for monomial in monomials) for rate in rates)
    mentioned = sympy.Tuple(*variables.features, *(c for rate in rates for c in rate.values())).free_symbols
    constants = tuple(sorted(symbol.name for symbol in mentioned - varying))
    _check_constants(constants, names_in(variables), prior)
    guesses = np.array([prior.guesses.get(name, np.nan) for name in constants])
    signs = np.array([(name in prior.positive) - (name in prior.negative) for name in constants], dtype=int)
    for index in np.flatnonzero(guesses * signs < 0):
        raise InputError(f"The guess for {quote(constants[index])} contradicts its sign.")
    return Formula(variables, exponents_of(monomials, len(variables)), coefficients, constants, guesses, signs)


def _defined_on(data: Trajectories, rate: sympy.Expr) -> sympy.Expr:
    """With |x|ⁿ for an unknown power of a state that noise has taken below zero, where xⁿ is undefined."""
    lowest = np.fmin.reduce(np.concatenate(data.values))
    sizes = {x: Abs(x) for x, low in zip(map(sympy.Symbol, data.names), lowest) if low < 0}
    return rate.replace(
        lambda part: part.is_Pow and not part.exp.is_number,
        lambda power: sympy.Mul(*(sizes.get(x, x) for x in sympy.Mul.make_args(power.base))) ** power.exp,
    )


def _check_constants(constants: tuple[str, ...], names: tuple[str, ...], prior: Prior) -> None:
    # Short names are exempt: r is a common constant beside a state R.
    spelled = {name.casefold().removesuffix("s"): name for name in names if len(name) > 2}
    for name in constants:
        if len(name) > 2 and (near := spelled.get(name.casefold().removesuffix("s"))):
            raise InputError(f"{unknown('column', name, [near])} If it is a constant, give it another name.")
    for name in (*prior.guesses, *prior.positive, *prior.negative):
        if name not in constants:
            raise InputError("In the prior's equations: " + unknown("constant", name, constants))
    for name in set(prior.positive) & set(prior.negative):
        raise InputError(f"The prior makes {quote(name)} both positive and negative.")
