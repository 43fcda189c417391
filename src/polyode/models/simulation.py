"""Trajectories of a model, in the user's units."""

import warnings
from typing import Any

import numpy as np
from jaxtyping import Float

from polyode.data.names import listing
from polyode.data.signals import Signal, as_floats, as_signal
from polyode.errors import DoubtWarning, InputError
from polyode.models.events import known_start
from polyode.solvers.adaptive.inputs import RESTART, Field, knots
from polyode.solvers.adaptive.integration import Effort


def simulate_field(
    field: Field, model: Any, x0: Any, t: Any, u: Any = None, *, tolerance: float = Effort.tolerance
) -> Float[np.ndarray, "*start time state"]:
    """`Model.simulate` for any field. `model` gives the names, the known starts and the transition."""
    t = as_times(t)
    signal = as_inputs(model, u, t)
    starts = _as_starts(model, x0, t[0], signal)
    effort = Effort(tolerance, Effort.evaluations + RESTART * (len(t) + len(knots(signal))))
    values, reached = model.transition.solve(field, np.atleast_2d(starts), t, signal, effort)
    failed = np.isfinite(reached)
    if failed.any():
        first = reached[failed][np.abs(reached[failed] - t[0]).argmin()]
        subject = f"{failed.sum()} of {len(failed)} simulations, the first" if len(failed) > 1 else "The simulation"
        cause = "it takes too many steps" if effort.exhausted else "it blows up or leaves the model's domain"
        message = f"{subject} stopped at t = {first:.8g}, where {cause}. Later values are NaN."
        warnings.warn(message, DoubtWarning, stacklevel=3)
    return values if starts.ndim > 1 else values[0]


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
