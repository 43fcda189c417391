"""Trajectories of a model, in the user's units."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float

from polyode.data.names import listing
from polyode.data.signals import Signal, as_floats, as_signal
from polyode.errors import DoubtWarning, InputError
from polyode.models.field import NumpyField
from polyode.solvers.adaptive.inputs import RESTART, Course, Field, knots
from polyode.solvers.adaptive.integration import Effort, Solution, integrate, raise_lsoda_failures
from polyode.solvers.adaptive.picard import Picard

if TYPE_CHECKING:
    from polyode.results.equations import Equations

FLOOR = 1e-2  # the share of a state's size below which its error is held absolutely; rounding forbids much less
DEPTH = 1e-20  # a further factor for a state that cannot cross zero


def simulate(equations: Equations, x0: Any, t: Any, u: Any = None) -> Float[np.ndarray, "*start time state"]:
    """The states at times `t`, from `x0` at `t[0]`. After a blow-up, which warns, they are NaN."""
    if equations.static:
        t = as_times(t)
        signal = as_inputs(equations, u, t)
        return equations.rates(np.zeros((len(t), len(equations.states))), signal(t) if signal else None, t)
    return simulate_field(NumpyField(equations), equations, x0, t, u)


def simulate_field(
    field: Field, model: Any, x0: Any, t: Any, u: Any = None, *, tolerance: float = Effort.tolerance
) -> Float[np.ndarray, "*start time state"]:
    """`simulate` for any field. `model` has the `states`, `inputs`, `interpolation` and `known_starts`."""
    t = as_times(t)
    signal = as_inputs(model, u, t)
    starts = _as_starts(model, x0, t[0], signal)
    effort = Effort(tolerance, Effort.evaluations + RESTART * (len(t) + len(knots(signal))))
    values, reached = solve(field, np.atleast_2d(starts), t, signal, effort)
    failed = np.isfinite(reached)
    if failed.any():
        first = reached[failed][np.abs(reached[failed] - t[0]).argmin()]
        subject = f"{failed.sum()} of {len(failed)} simulations, the first" if len(failed) > 1 else "The simulation"
        cause = "it takes too many steps" if effort.exhausted else "it blows up or leaves the model's domain"
        message = f"{subject} stopped at t = {first:.8g}, where {cause}. Later values are NaN."
        warnings.warn(message, DoubtWarning, stacklevel=3)
    return values if starts.ndim > 1 else values[0]


def solve(
    field: Field, x0: Float[np.ndarray, "start state"], t: np.ndarray, signal: Signal | None, effort: Effort
) -> Solution:
    """The values, and the time at which each start failed, or infinity. Checks nothing and never warns."""
    course = Course(signal, float(t[0]), -1.0 if t[-1] < t[0] else 1.0, abs(float(t[-1] - t[0])))
    elapsed, order = np.unique(np.abs(t - t[0]), return_inverse=True)
    values = np.full((len(x0), len(elapsed), x0.shape[1]), np.nan)
    values[:, 0] = x0
    reached, live, x = np.full(len(x0), np.inf), np.arange(len(x0)), x0
    edges, picard, done = course.edges, Picard(field, course, effort), 0
    with np.errstate(all="ignore"), warnings.catch_warnings():
        raise_lsoda_failures()
        atol = effort.tolerance * FLOOR * _sizes(field, x0, t, signal)
        while done < len(edges) - 1 and len(live):
            path = picard.cross(x, done, atol)
            begin, done = float(edges[done]), done + (len(path.edges) - 1 if path else 1)
            end = float(edges[done])
            low, high = elapsed.searchsorted((begin, end), side="right")
            times = np.concatenate([[begin], elapsed[low:high], [] if elapsed[high - 1] == end else [end]])
            if path:
                piece = path(times)
            else:
                # LSODA refuses an output within rounding of the start, as when samples and `t` differ in a last bit.
                times = np.r_[0.0, np.maximum(times[1:] - begin, 1e-15 * end)]
                piece, stop = integrate(course.rates(field, begin, end), x, times, atol, effort)
                reached[live] = begin + stop
            values[live, low:high], going = piece[:, 1 : 1 + high - low], np.isinf(reached[live])
            live, x, atol = live[going], piece[going, -1], atol[going]
    return values[:, order] if len(elapsed) < len(t) else values, course.time(reached)


def _sizes(field: Field, x0: np.ndarray, t: np.ndarray, signal: Signal | None) -> np.ndarray:
    """Each state's size: its start or, from zero, how far it moves in the time that the others take to change."""
    size = np.abs(x0.T)
    u = None if signal is None else np.nanmax(np.abs(signal.values), axis=0)[:, None] + np.zeros(len(x0))
    for _ in range(min(len(size), 8) if not size.all() else 0):
        speed = np.fmax(*(np.abs(field(np.full(len(x0), time), size, u)) for time in (t[0], t.mean())))
        duration = np.fmin(abs(t[-1] - t[0]), np.where(size > 0, size / speed, np.inf).min(axis=0))
        size = np.where(size > 0, size, np.nan_to_num(duration * speed, posinf=0.0))
    fallback = np.where(size > 0, size, np.inf).min(axis=0)
    size = np.where(size > 0, size, np.where(np.isfinite(fallback), fallback, DEPTH)).T
    return np.maximum(size * np.where(getattr(field, "proportional", False), DEPTH, 1.0), 1e-250)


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
    u = by_name(u, names)
    return as_signal(u, t, tuple(model.interpolation) or ("auto",) * len(names))


def by_name(values: Any, names: list[str]) -> Any:
    """A DataFrame's columns, or the entries of a Series or a dict, in the order of `names`, if it has them all."""
    keys = {str(key): key for key in values.keys()} if hasattr(values, "keys") else {}  # noqa: SIM118
    if not keys or not names or not all(name in keys for name in names):
        return values
    return np.stack(np.broadcast_arrays(*(np.asarray(values[keys[name]]) for name in names)), axis=-1)


def known_start(model: Any, time: float, signal: Signal | None) -> Float[np.ndarray, " state"]:
    """Each state's start where the model declares it, and NaN elsewhere."""
    inputs = dict(zip(model.inputs, signal(np.array([time]))[0])) if signal else {}
    starts = [getattr(model, "known_starts", {}).get(state, np.nan) for state in model.states]
    return np.array([inputs[start] if isinstance(start, str) else start for start in starts], dtype=float)


def _as_starts(model: Any, x0: Any, time: float, signal: Signal | None) -> np.ndarray:
    known = known_start(model, time, signal)
    needed = [i for i, start in enumerate(known) if i < len(known) - model.hidden or np.isnan(start)]
    names = [model.states[i] for i in needed]
    named = by_name(x0, list(model.states))
    given = np.atleast_1d(as_numbers(by_name(x0, names) if named is x0 else named, "x0"))
    if given.ndim > 2 or given.shape[-1] not in (len(known), len(needed)):
        raise InputError(f"x0 has shape {given.shape}. Give a value for each of {listing(names)}, or rows of them.")
    if given.shape[-1] == len(known):
        return given
    starts = np.tile(known, (*given.shape[:-1], 1))
    starts[..., needed] = given
    return starts
