"""A model's variables: their names in expressions, their known starts, and their values on the data."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import sympy
from jaxtyping import Float

from polyode.data.names import check_distinct, quote
from polyode.data.trajectories import Trajectories
from polyode.errors import InputError
from polyode.models.events import dose_times, known_start
from polyode.models.model import Model
from polyode.symbolic import evaluator, parse, unparse

NOISE_BELOW_ZERO = 0.25  # of a quantity's largest value: a root of values that are less far below zero is taken as zero


def names_in(model: Model) -> tuple[str, ...]:
    """What an expression may mention besides constants. Time goes by its own name, and by `t` if that is free."""
    return tuple(dict.fromkeys((*model.states, *model.inputs, model.time, "t")))


def read(text: str, model: Model, free: bool = False, more: Sequence[str] = ()) -> sympy.Expr:
    """If `free`, an unknown name is a constant. `more` are further names to accept."""
    expr = parse(text, (*names_in(model), *model.constants, *more), free)
    if "t" in model.states + model.inputs:
        return expr
    return expr.xreplace({sympy.Symbol("t"): sympy.Symbol(model.time)})


def empty_model(data: Trajectories, hidden: Sequence[str] = (), observed: Sequence[str] = ()) -> Model:
    """The data's states and inputs, with these unmeasured states, and no terms. `observed` columns are no states."""
    states = (*(name for name in data.names if name not in observed), *hidden)
    check_distinct((*states, *observed, *data.input_names, data.time_name))
    rates = [states.index(name[:-1]) for name in hidden if name[-1] == "'" and name[:-1] in states[: -len(hidden)]]
    return Model(
        states,
        np.zeros((0, len(states + data.input_names)), dtype=int),
        np.zeros((len(states), 0)),
        data.input_names,
        data.inputs[0].interpolation if data.inputs else (),
        time=data.time_name,
        time_unit=data.time_unit,
        hidden=len(hidden),
        rate_of=tuple(rates) if len(rates) == len(hidden) else (),
        observations=dict.fromkeys(observed, sympy.S.Zero),
    )


def known_starts(model: Model, data: Trajectories) -> Float[np.ndarray, "trajectory state"]:
    """NaN where a start is not known, or depends on what is still to be fitted."""
    fixed = {
        name: start for name, start in model.known_starts.items() if not is_fitted(model, model.start_formulas[name])
    }
    if not fixed:
        return np.full((len(data), len(model.states)), np.nan)
    model, signals = replace(model, known_starts=fixed), data.inputs or [None] * len(data)
    return np.array([known_start(model, t, u) for t, u in zip(start_times(model, data), signals)])


def is_fitted(model: Model, expr: sympy.Expr) -> bool:
    """Whether it holds a constant or a state."""
    return any(symbol.name not in (*model.inputs, model.time) for symbol in expr.free_symbols)


def start_times(model: Model, data: Trajectories) -> list[float]:
    """By default, a run starts at its first row or its first dose."""
    if model.start_time is not None:
        return [model.start_time] * len(data)
    signals = data.inputs or [None] * len(data)
    return [dose_times(model, u).min(initial=t[0]) if model.doses else t[0] for t, u in zip(data.times, signals)]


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
                noise = all(np.nanmin(named[name]) > -NOISE_BELOW_ZERO * np.nanmax(named[name]) for name in needs)
                column[:] = evaluator(expr, np, clamped=noise)(named)
            for row in np.flatnonzero(~np.isfinite(column) & ~np.isnan(sum(named[name] for name in needs)))[:1]:
                where = ", ".join(f"{quote(name)} is {named[name][row]:g}" for name in sorted(needs))
                raise InputError(f"{quote(unparse(expr))} is undefined on the data, where {where}. Use another term.")
    return values
