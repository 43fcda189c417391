"""A model's variables: their names in expressions, their known starts, and their values on the data."""

from collections.abc import Mapping, Sequence

import numpy as np
import sympy
from jaxtyping import Float

from polyode.data.names import as_list, check_distinct, quote, unknown
from polyode.data.trajectories import Trajectories
from polyode.errors import InputError
from polyode.models.model import Variables
from polyode.symbolic import evaluator, parse, unparse


def names_in(variables: Variables) -> tuple[str, ...]:
    """What an expression may mention. Time goes by its own name, and by `t` if that is free."""
    return tuple(dict.fromkeys((*variables.states, *variables.inputs, variables.time, "t")))


def read(text: str, variables: Variables, free: bool = False) -> sympy.Expr:
    expr = parse(text, names_in(variables), free)
    if "t" in variables.states + variables.inputs:
        return expr
    return expr.xreplace({sympy.Symbol("t"): sympy.Symbol(variables.time)})


def featureless(data: Trajectories, hidden: Sequence[str], starts: Mapping[str, float | str]) -> Variables:
    """The states, with these unmeasured ones, and the inputs."""
    states = (*data.names, *hidden)
    check_distinct((*states, *data.input_names, data.time_name))
    known = np.full((len(data), len(states)), np.nan)
    for name, start in starts.items():
        if name not in states:
            raise InputError("In the prior's starts: " + unknown("state", name, states))
        if not isinstance(start, str):
            known[:, states.index(name)] = start
        elif start in data.input_names:
            column = data.input_names.index(start)
            known[:, states.index(name)] = [u(t[:1])[0, column] for u, t in zip(data.inputs, data.times)]
        else:
            fix = unknown("input", start, data.input_names)
            raise InputError(f"{quote(name)} starts at a number or at an input, so list its column as one. {fix}")
    rates = [states.index(name[:-1]) for name in hidden if name[-1] == "'" and name[:-1] in data.names]
    rate_of = tuple(rates) if len(rates) == len(hidden) else ()
    return Variables(states, data.input_names, (), data.time_name, known, rate_of, dict(starts))


def read_features(texts: Sequence[str], variables: Variables, data: Trajectories) -> tuple[sympy.Expr, ...]:
    """Each feature once, without those that are variables already."""
    features = [read(text, variables) for text in as_list(texts)]
    for text, feature in zip(as_list(texts), features):
        if feature.is_number:
            raise InputError(f"The feature {quote(text)} is a constant. Every model has the constant term already.")
    features += [sympy.Symbol(variables.time)] * data.time_is_input
    return tuple(feature for feature in dict.fromkeys(features) if feature not in variables.symbols)


def on_data(expressions: Sequence[sympy.Expr], data: Trajectories) -> Float[np.ndarray, "row expression"]:
    """Their values at the rows of all runs: NaN where they need what was not measured. Undefined ones are refused."""
    t = np.concatenate(data.times)
    named = {data.time_name: t, **dict(zip(data.names, np.concatenate(data.values).T))}
    if any(expr.has(*map(sympy.Symbol, data.input_names)) for expr in expressions if data.inputs):
        named |= zip(data.input_names, np.concatenate([u(t) for u, t in zip(data.inputs, data.times)]).T)
    values = np.full((len(t), len(expressions)), np.nan)
    for column, expr in zip(values.T, expressions):
        needs = [symbol.name for symbol in expr.free_symbols]
        if all(name in named for name in needs):
            with np.errstate(all="ignore"):
                column[:] = evaluator(expr, np)(named)
            for row in np.flatnonzero(~np.isfinite(column) & ~np.isnan(sum(named[name] for name in needs)))[:1]:
                where = ", ".join(f"{quote(name)} is {named[name][row]:g}" for name in sorted(needs))
                raise InputError(f"{quote(unparse(expr))} is undefined on the data, where {where}. Use another term.")
    return values
