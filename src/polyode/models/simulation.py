"""Trajectories of a model, in the user's units."""

import warnings
from typing import Any

import numpy as np
import sympy
from jaxtyping import Float

from polyode.data.names import listing, quote
from polyode.data.signals import Signal, as_floats, as_signal
from polyode.errors import DoubtWarning, InputError
from polyode.models.events import Constants, dose_at, jumps, known_start, with_observations
from polyode.solvers.adaptive.inputs import RESTART, Field, knots
from polyode.solvers.adaptive.integration import Effort, Solution


def simulate_field(
    field: Field, model: Any, x0: Any, t: Any, u: Any = None, *, tolerance: float = Effort.tolerance
) -> Float[np.ndarray, "*start time output"]:
    """`Model.simulate` for any field. `model` gives the names, the known starts, the doses and the transition."""
    t = as_times(t)
    signal = as_inputs(model, u, t)
    starts, origin = _as_starts(model, x0, t[0], signal)
    if origin > t.min() and origin != t[0] or (origin < t[0] > t[-1]):
        raise InputError(f"The model's starts are at {origin:.10g}. Give times that rise from there, or every state.")
    times = t if origin == t[0] else np.r_[origin, t]
    starts = starts + dose_at(model, origin, signal)
    effort = Effort(tolerance, Effort.evaluations + RESTART * (len(t) + len(knots(signal))))
    values, reached = solve_with_doses(field, model, np.atleast_2d(starts), times, signal, effort)
    values = with_observations(model, values[:, -len(t) :], t, signal)
    failed = np.isfinite(reached)
    if failed.any():
        first = reached[failed][np.abs(reached[failed] - t[0]).argmin()]
        subject = f"{failed.sum()} of {len(failed)} simulations, the first" if len(failed) > 1 else "The simulation"
        cause = "it takes too many steps" if effort.exhausted else "it blows up or leaves the model's domain"
        message = f"{subject} stopped at t = {first:.8g}, where {cause}. Later values are NaN."
        warnings.warn(message, DoubtWarning, stacklevel=3)
    return values if starts.ndim > 1 else values[0]


def solve_with_doses(
    field: Field,
    model: Any,
    x0: Float[np.ndarray, "start state"],
    t: Float[np.ndarray, " time"],
    signal: Signal | None,
    effort: Effort,
    constants: Constants = None,
) -> Solution:
    """As `Transition.solve`, with a jump at each dose. A state at a dose's time is after the dose, and so is `x0`."""
    if not getattr(model, "doses", None):
        return model.transition.solve(field, x0, t, signal, effort)
    times, amounts = jumps(model, signal, constants)
    amounts = np.broadcast_to(amounts, (len(x0), *amounts.shape[-2:]))
    given = np.flatnonzero((times > t.min()) & (times <= t.max()) & amounts.any(axis=(0, 2)))
    if not len(given):
        return model.transition.solve(field, x0, t, signal, effort)
    if t[-1] < t[0]:
        raise InputError("A simulation cannot go backwards through a dose. Give times that rise.")
    effort.evaluations += RESTART * len(given)
    values, reached = np.full((len(x0), len(t), x0.shape[1]), np.nan), np.full(len(x0), np.inf)
    x, begin = x0.astype(float), t[0]
    for dose, end in [*zip(given, times[given]), (None, t[-1])]:
        rows, live = slice(t.searchsorted(begin), t.searchsorted(end, side="right")), np.isinf(reached)
        if not live.any():
            break
        path, reached[live] = model.transition.solve(field, x[live], np.r_[begin, t[rows], end], signal, effort)
        values[live, rows], x[live], begin = path[:, 1:-1], path[:, -1], end
        if dose is not None:
            x[:, : len(model.states)] += amounts[:, dose]
    return values, reached


def as_numbers(values: Any, name: str) -> np.ndarray:
    numbers = as_floats(values, name)
    if not numbers.size or not np.isfinite(numbers).all():
        raise InputError(f"{name} must hold finite numbers, and at least one.")
    return numbers


def as_times(t: Any) -> Float[np.ndarray, " time"]:
    times = as_numbers(t, "t")
    if times.ndim != 1 or ((np.diff(times) < 0).any() and (np.diff(times) > 0).any()):
        raise InputError("t must be a one-dimensional array of times in order, such as np.linspace(0, 10, 101).")
    return times


def as_inputs(model: Any, u: Any, t: np.ndarray) -> Signal | None:
    """Samples at the times `t`, constants, a function of time or a `Signal`. Named columns are matched by name."""
    names = list(model.inputs)
    if (u is None) != (not names):
        raise InputError(f"This model needs u, for {listing(names)}." if names else "This model has no inputs: omit u.")
    if u is None or isinstance(u, Signal):
        return u
    doses = getattr(model, "doses", {})
    named = by_name(u, names)
    for state, amount in doses.items() if len(t) > 1 and not callable(u) else ():
        columns = [k for k, name in enumerate(names) if amount.has(sympy.Symbol(name))]
        parts = (
            [u[names[k]] for k in columns]
            if named is not u
            else np.ravel(u)[columns]
            if np.size(u) == len(names)
            else []
        )
        if len(parts) and all(np.size(part) == 1 and np.nan_to_num(part) for part in parts):
            raise InputError(
                f"A constant u would give {quote(state)} a dose at every time. Give a value for each time, "
                "with NaN where there is no dose."
            )
    optional = [any(amount.has(sympy.Symbol(name)) for amount in doses.values()) for name in names]
    return as_signal(named, t, tuple(model.interpolation) or ("auto",) * len(names), optional)


def by_name(values: Any, names: list[str]) -> Any:
    """A DataFrame's columns, or the entries of a Series or a dict, in the order of `names`, if it has them all."""
    keys = {str(key): key for key in values.keys()} if hasattr(values, "keys") else {}  # noqa: SIM118
    if not keys or not names or not all(name in keys for name in names):
        return values
    return np.stack(np.broadcast_arrays(*(np.asarray(values[keys[name]]) for name in names)), axis=-1)


def _as_starts(model: Any, x0: Any, time: float, signal: Signal | None) -> tuple[np.ndarray, float]:
    """Every state, before any dose, and its time. What `x0` leaves out starts as declared, or as in the first run."""
    start_time, fitted = getattr(model, "start_time", None), getattr(model, "starts", None)
    origin, states = time if start_time is None else start_time, list(model.states)
    known = known_start(model, origin, signal)
    measured, unknown = states[: len(states) - model.hidden], [s for s, x in zip(states, known) if np.isnan(x)]
    default = known if fitted is None else np.where(np.isnan(known), fitted[0], known)
    if x0 is None and np.isfinite(default).all():
        return default, origin
    if x0 is None:
        raise InputError(f"This model has no start for {listing(unknown)}. Give x0.")
    needed = [state for state in states if state in measured + unknown]
    choices = [states, needed, *[measured] * (fitted is not None), unknown]
    for names in choices:
        if (named := by_name(x0, names)) is not x0:
            x0, choices = named, [names]
            break
    given = np.atleast_1d(as_numbers(x0, "x0"))
    for names in (names for names in choices if given.ndim < 3 and given.shape[-1] == len(names)):
        starts = np.tile(default, (*given.shape[:-1], 1))
        starts[..., [states.index(name) for name in names]] = given
        return starts, time if names == states else origin
    raise InputError(
        f"x0 has shape {given.shape}. Give a value for each of {listing(needed or states)}, or rows of them."
    )
