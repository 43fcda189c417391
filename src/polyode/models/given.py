"""The part of a model that the user gives: its variables, its known terms and its named constants."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import sympy
from jaxtyping import Bool

from polyode.data.names import as_list, listing, quote, unknown
from polyode.data.trajectories import Trajectories
from polyode.errors import InputError
from polyode.models.definitions import resolved, written_out
from polyode.models.model import Model, Unknowns
from polyode.models.monomials import MAX_TERMS
from polyode.models.prior import Prior
from polyode.models.variables import empty_model, names_in, on_data, read
from polyode.symbolic import Abs, definition, first_order, unparse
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
    sides, definitions = _sides(data, prior, order)
    observed = [name for name in data.names if name in definitions]
    model = empty_model(data, [name for name in sides if name not in data.names], observed)
    quantities = resolved(definitions, model)

    def understood(text: str) -> sympy.Expr:
        return written_out(read(text, model, True, ["?", *definitions]), quantities)

    written = [_defined_on(data, understood(sides[name])) for name in model.states]
    observations = {name: quantities[sympy.Symbol(name)] for name in observed}
    starts, doses = (_at_instants(kind, getattr(prior, kind), model, understood) for kind in ("starts", "doses"))
    _check_experiment(data, prior, model, observations, doses)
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

    used = sympy.Tuple(*functions, *terms.values(), *observations.values(), *starts.values(), *doses.values())
    constants = sorted(symbol.name for symbol in used.free_symbols - varying)
    empty = {name: 0.0 for name in doses if name not in (*data.names, *prior.guesses)}  # until its first dose
    signs = _checked_signs(constants, model, prior, complete=not incomplete.any())
    none = np.zeros(0, dtype=int)
    model = replace(
        model,
        exponents=exponents_of(monomials, len(variables)),
        coefficients=coefficients,
        features=functions,
        constants={name: prior.guesses.get(name, np.nan) for name in constants},
        known_starts=empty | {name: _as_start(start) for name, start in starts.items()},
        observations=observations,
        start_time=None if prior.start_time is None else float(prior.start_time),
        doses=doses,
        varying=tuple(dict.fromkeys(prior.varying)),
        separate=tuple(dict.fromkeys(prior.separate)),
        written=() if incomplete.any() else tuple(prior.equations),
        unknowns=Unknowns(terms, signs, np.zeros((0, len(rates))), none, none, none),
    )
    return model, incomplete, searched


def _sides(data: Trajectories, prior: Prior, order: int) -> tuple[dict[str, str], dict[str, str]]:
    """Each state's right-hand side, and each definition's. A column with neither has all its terms to find."""
    defined = [definition(text, data.names) for text in prior.equations]
    definitions = dict(filter(None, defined))
    sides = first_order([text for text, found in zip(prior.equations, defined) if not found], data.names)
    for name, count in Counter([*sides, *(name for name, _ in filter(None, defined))]).items():
        if count > 1:
            raise InputError(f"{quote(name)} has {count} equations. Give it one.")
    hidden = [name for name in sides if name not in data.names]
    for name in set(hidden) & {*data.input_names, data.time_name}:
        raise InputError(f"{quote(name)} is an input or the time, so it cannot have an equation.")
    missing = [name for name in data.names if name not in sides | definitions]
    for name in (*hidden, *(name for name in definitions if name not in data.names)):
        if "Did you mean" in (fix := unknown("column", name, missing)):
            raise InputError(f"The prior has no equation for {listing(missing)}. {fix}")
    for name in missing:
        sides |= {name: "?"} if order == 1 else {name: f"`{name.replace('`', '``')}`'", name + "'": "?"}
    if not sides:
        raise InputError("The prior's equations have no rate. Write one as x' = ..., with a prime on the left.")
    return sides, definitions


def _at_instants(
    kind: str, given: Mapping[str, float | str], model: Model, understood: Callable[[str], sympy.Expr]
) -> dict[str, sympy.Expr]:
    """The prior's starts or doses, which are expressions in the inputs and the constants."""
    found = {}
    for name, text in given.items():
        if name not in model.states:
            raise InputError(f"In the prior's {kind}: " + unknown("state", name, model.states))
        found[name] = sympy.Symbol(text) if text in model.inputs else understood(str(text))
        if found[name].has(MISSING, *map(sympy.Symbol, model.states)):
            raise InputError(
                f"In the prior's {kind}, {quote(name)} may depend on inputs and constants, but not on states. "
                "If that column is an input, list it as one."
            )
    return found


def _as_start(start: sympy.Expr) -> float | str:
    return float(start) if start.is_number else start.name if start.is_Symbol else unparse(start)


def _check_experiment(
    data: Trajectories, prior: Prior, model: Model, observations: dict[str, sympy.Expr], doses: dict[str, sympy.Expr]
) -> None:
    for name in (name for name, side in observations.items() if not side.has(*map(sympy.Symbol, model.states))):
        raise InputError(f"The observation {quote(name)} depends on no state. For a rate, write {name}' on the left.")
    for name in (
        name for name, amount in doses.items() if not (model.inputs and amount.has(*map(sympy.Symbol, model.inputs)))
    ):
        raise InputError(f"The dose of {quote(name)} must name an input, whose rows say when. List its column as one.")
    if prior.start_time is not None and prior.start_time > (first := min(t[0] for t in data.times)):
        raise InputError(f"start_time is after a first row, at {first:.10g}. To leave rows out, give a window.")
    if (prior.varying or prior.separate) and len(data) < 2:
        raise InputError("Constants can only differ between several runs. Name the column that tells the runs apart.")
    for name in set(prior.varying) & set(prior.separate):
        raise InputError(f"The prior makes {quote(name)} both varying and separate.")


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


def _checked_signs(constants: list[str], model: Model, prior: Prior, complete: bool) -> np.ndarray:
    """Each constant's sign. Where terms are searched, the prior's signs may be of terms too."""
    # Short names are exempt: r is a common constant beside a state R.
    spelled = {name.casefold().removesuffix("s"): name for name in names_in(model) if len(name) > 2}
    for name in constants:
        if len(name) > 2 and (near := spelled.get(name.casefold().removesuffix("s"))):
            raise InputError(f"{unknown('column', name, [near])} If it is a constant, give it another name.")
        if name in prior.positive and name in prior.negative:
            raise InputError(f"The prior makes {quote(name)} both positive and negative.")
    for name in set(prior.bounds) & set(model.states):
        raise InputError(f"Bounds are for constants. To bound the start of {quote(name)}, name it in prior.starts.")
    free = [name for name in model.states[model.measured :] if name not in prior.starts]
    guessed = [name for name in prior.guesses if name not in free]
    for name in set(guessed) & set(model.states):
        raise InputError(f"The start of {quote(name)} is measured or given, so it takes no guess.")
    for name in (
        *guessed,
        *prior.bounds,
        *prior.varying,
        *prior.separate,
        *((*prior.positive, *prior.negative) if complete else ()),
    ):
        if name not in constants:
            raise InputError("In the prior: " + unknown("constant", name, constants))
    signs = np.array([(name in prior.positive) - (name in prior.negative) for name in constants], dtype=int)
    for name, sign in zip(constants, signs):
        if sign * prior.guesses.get(name, 0) < 0:
            raise InputError(f"The guess for {quote(name)} contradicts its sign.")
        low, high = prior.interval(name)
        if sign > 0 >= high or sign < 0 <= low:
            raise InputError(f"The bounds of {quote(name)} contradict its sign.")
        if not low <= prior.guesses.get(name, low) <= high:
            raise InputError(f"The guess for {quote(name)} is outside its bounds.")
    low, high = np.reshape([prior.interval(name) for name in constants], (-1, 2)).T
    return np.select([low >= 0, high <= 0], [1, -1], signs)
