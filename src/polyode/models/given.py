"""The part of a model that the user gives: its variables, its known terms and its named constants."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import sympy
from jaxtyping import Bool

from polyode.data.names import as_list, listing, quote, unknown
from polyode.data.trajectories import Trajectories
from polyode.errors import InputError
from polyode.models.model import Model, Unknowns
from polyode.models.monomials import MAX_TERMS
from polyode.models.prior import Prior
from polyode.models.variables import empty_model, names_in, on_data, read
from polyode.symbolic import Abs, first_order
from polyode.symbolic.expansion import expand, exponents_of

MISSING = sympy.Symbol("?")  # in an equation, the terms that are to be found


def given_model(
    data: Trajectories, features: Sequence[str] = (), order: int = 1, prior: Prior | None = None
) -> tuple[Model, Bool[np.ndarray, " state"], int]:
    """The model with no candidates, which of its equations lack terms, and how many variables those may use.

    The other variables are functions that only the known terms hold.
    """
    prior = prior or Prior()
    if order not in (1, 2):
        raise InputError(f"The order must be 1 or 2, not {quote(order)}.")
    sides = _sides(data, prior, order)
    model = empty_model(data, [name for name in sides if name not in data.names], prior.starts)
    written = [_defined_on(data, read(sides[name], model, True, ["?"])) for name in model.states]
    incomplete = np.array([rate.has(MISSING) for rate in written])
    for name in (
        name for name, rate in zip(model.states, written) if (rate - MISSING).has(MISSING) and rate.has(MISSING)
    ):
        raise InputError(f"""In the equation of {quote(name)}, ? must be added on its own, as in "x' = -k*x + ?".""")

    variables = list(dict.fromkeys([*model.variables, *_features(features, model, data)]))
    searched, varying = len(variables), set(map(sympy.Symbol, names_in(model)))
    rates = [expand(rate.xreplace({MISSING: sympy.S.Zero}), variables, varying) for rate in written]
    functions = tuple(variables[len(model.variables) :])
    if functions:
        on_data(functions, data)
    monomials = sorted({monomial for rate in rates for monomial in rate} or [()], key=lambda m: (len(m), m))
    if len(monomials) > MAX_TERMS:
        raise InputError(f"The prior's equations have {len(monomials):,} terms, past the limit of {MAX_TERMS:,}.")
    terms = {(i, monomials.index(m)): c for i, rate in enumerate(rates) for m, c in rate.items()}
    coefficients = np.zeros((len(rates), len(monomials)))
    for place in [place for place, c in terms.items() if c.is_number]:
        coefficients[place] = float(terms.pop(place))

    constants = sorted(symbol.name for symbol in sympy.Tuple(*functions, *terms.values()).free_symbols - varying)
    signs = _checked_signs(constants, names_in(model), prior, complete=not incomplete.any())
    none = np.zeros(0, dtype=int)
    model = replace(
        model,
        exponents=exponents_of(monomials, len(variables)),
        coefficients=coefficients,
        features=functions,
        constants={name: prior.guesses.get(name, np.nan) for name in constants},
        unknowns=Unknowns(terms, signs, np.zeros((0, len(rates))), none, none, none),
    )
    return model, incomplete, searched


def _sides(data: Trajectories, prior: Prior, order: int) -> dict[str, str]:
    """Each state's right-hand side. A column with no equation has all its terms to find."""
    sides = first_order(prior.equations, data.names)
    hidden = [name for name in sides if name not in data.names]
    for name in set(hidden) & {*data.input_names, data.time_name}:
        raise InputError(f"{quote(name)} is an input or the time, so it cannot have an equation.")
    missing = [name for name in data.names if name not in sides]
    for name in hidden:
        if "Did you mean" in (fix := unknown("column", name, missing)):
            raise InputError(f"The prior has no equation for {listing(missing)}. {fix}")
    for name in missing:
        sides |= {name: "?"} if order == 1 else {name: f"`{name.replace('`', '``')}`'", name + "'": "?"}
    return sides


def _features(texts: Sequence[str], model: Model, data: Trajectories) -> list[sympy.Expr]:
    features = [read(text, model, free=True) for text in as_list(texts)]
    for text, feature in zip(as_list(texts), features):
        if not feature.has(*map(sympy.Symbol, names_in(model))):
            for symbol in feature.free_symbols:
                raise InputError(f"In {quote(text)}: " + unknown("name", symbol.name, names_in(model)))
            raise InputError(f"The feature {quote(text)} is a constant. Every model has the constant term already.")
    return features + [sympy.Symbol(model.time)] * data.time_is_input


def _defined_on(data: Trajectories, rate: sympy.Expr) -> sympy.Expr:
    """With |x|ⁿ for an unknown power of a state that noise has taken below zero, where xⁿ is undefined."""
    if not rate.has(sympy.Pow):
        return rate
    lowest = np.fmin.reduce(np.concatenate(data.values))
    sizes = {x: Abs(x) for x, low in zip(map(sympy.Symbol, data.names), lowest) if low < 0}
    return rate.replace(
        lambda part: part.is_Pow and not part.exp.is_number,
        lambda power: sympy.Mul(*(sizes.get(x, x) for x in sympy.Mul.make_args(power.base))) ** power.exp,
    )


def _checked_signs(constants: list[str], names: tuple[str, ...], prior: Prior, complete: bool) -> np.ndarray:
    """Each constant's sign. Where terms are searched, the prior's signs may be of terms too."""
    # Short names are exempt: r is a common constant beside a state R.
    spelled = {name.casefold().removesuffix("s"): name for name in names if len(name) > 2}
    for name in constants:
        if len(name) > 2 and (near := spelled.get(name.casefold().removesuffix("s"))):
            raise InputError(f"{unknown('column', name, [near])} If it is a constant, give it another name.")
        if name in prior.positive and name in prior.negative:
            raise InputError(f"The prior makes {quote(name)} both positive and negative.")
    for name in (*prior.guesses, *((*prior.positive, *prior.negative) if complete else ())):
        if name not in constants:
            raise InputError("In the prior: " + unknown("constant", name, constants))
    signs = np.array([(name in prior.positive) - (name in prior.negative) for name in constants], dtype=int)
    for name, sign in zip(constants, signs):
        if sign * prior.guesses.get(name, 0) < 0:
            raise InputError(f"The guess for {quote(name)} contradicts its sign.")
    return signs
