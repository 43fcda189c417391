"""What happens to a run at one instant: its start, its doses, and its observations."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy
from jaxtyping import Float

from polyode.data.names import listing, quote
from polyode.data.signals import Signal
from polyode.errors import InputError
from polyode.symbolic import evaluator

Constants = Mapping[str, Float[np.ndarray, "start 1"]] | None  # each start's own, in place of the model's


def known_start(model: Any, time: float, signal: Signal | None) -> Float[np.ndarray, " state"]:
    """Each state's start where the model declares it, before any dose, and NaN elsewhere."""
    named, formulas = _named(model, np.array([time]), signal), getattr(model, "start_formulas", {})
    return np.array([_values(formulas[state], named)[0] if state in formulas else np.nan for state in model.states])


def dose_rows(model: Any, signal: Signal | None) -> dict[str, np.ndarray]:
    """For each dosed state, the rows of the inputs at which it jumps: those where its inputs are not blank."""
    rows = {}
    for state, amount in getattr(model, "doses", {}).items() if signal else ():
        assert signal is not None
        names = [name for name in model.inputs if amount.has(sympy.Symbol(name))]
        given = np.isfinite(signal.values[:, [model.inputs.index(name) for name in names]])
        rows[state] = given.all(axis=1)
        if signal.function:
            raise InputError("Doses come at rows of u, so give it as samples, with NaN where there is no dose.")
        if (given[:, ~given.all(axis=0)].any(axis=1) & ~rows[state]).any() and given.any(axis=0).all():
            raise InputError(
                f"The dose of {quote(state)} needs {listing(names)}. Give them all on each row with a dose."
            )
    return rows


def dose_times(model: Any, signal: Signal | None) -> Float[np.ndarray, " dose"]:
    rows = list(dose_rows(model, signal).values())
    return signal.times[np.any(rows, axis=0)] if signal and rows else np.zeros(0)


def jumps(
    model: Any, signal: Signal | None, constants: Constants = None
) -> tuple[Float[np.ndarray, " dose"], Float[np.ndarray, "*start dose state"]]:
    """The times of the doses, and what each adds to the states."""
    times = dose_times(model, signal)
    named = _named(model, times, signal) | dict(constants or {})
    amounts = np.zeros((*np.broadcast_shapes(*{np.shape(value) for value in named.values()}), len(model.states)))
    for state, rows in dose_rows(model, signal).items():
        assert signal is not None
        given = np.isin(times, signal.times[rows])
        amounts[..., model.states.index(state)] = np.where(given, _values(model.doses[state], named), 0.0)
    return times, amounts


def dose_at(model: Any, time: float, signal: Signal | None, constants: Constants = None) -> np.ndarray:
    """What is added to the states at that very time: (state,), or (start, state) with `constants`."""
    times, amounts = jumps(model, signal, constants)
    return amounts[..., times == time, :].sum(axis=-2)


def with_observations(
    model: Any, x: Float[np.ndarray, "*start time state"], t: np.ndarray, u: Signal | None, constants: Constants = None
) -> Float[np.ndarray, "*start time output"]:
    """The states, then what is observed of them."""
    if not getattr(model, "observations", None):
        return x
    named = _named(model, t, u) | dict(constants or {}) | dict(zip(model.states, np.moveaxis(x, -1, 0)))
    observed = [_values(side, named) + 0 * x[..., 0] for side in model.observations.values()]
    return np.concatenate([x, np.stack(observed, axis=-1)], axis=-1)


def _named(model: Any, t: np.ndarray, signal: Signal | None) -> dict[str, Any]:
    inputs = dict(zip(model.inputs, signal(t).T)) if signal else {}
    return {getattr(model, "time", "t"): t, **getattr(model, "constants", {}), **inputs}


def _values(expr: sympy.Expr, named: Mapping[str, Any]) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.asarray(evaluator(expr, np)(named) + np.zeros_like(next(iter(named.values()))), dtype=float)
