"""Inputs as functions of time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from polyode.data.names import as_list, unknown
from polyode.errors import InputError

INTERPOLATIONS = ("hold", "linear", "cubic")
FEW_CONSTANTS = 10  # a longer flat list that does not match the times is samples of the wrong length
SMOOTH = 0.5  # correlation of successive changes: steps and random walks have 0, a sine of 6 samples a period 0.5


@dataclass(frozen=True)
class Signal:
    """The inputs of one trajectory: samples joined by each input's rule, or the function they were taken from.

    Times increase. A sample may be NaN, and is then passed over; a held sample lasts until the next one. An input
    with no sample, such as the dose of a run that had none, is 0.
    """

    times: Float[np.ndarray, " time"]
    values: Float[np.ndarray, "time input"]
    interpolation: tuple[str, ...]
    function: Callable[[float], object] | None = None
    guessed: tuple[int, ...] = ()  # the inputs whose rule the user left open

    def __call__(self, t: Float[np.ndarray, " point"]) -> Float[np.ndarray, "point input"]:
        """The inputs at any times. Outside the samples, the nearest one holds."""
        t = np.atleast_1d(np.asarray(t, dtype=float))
        if self.function is not None and len(t):
            return sample_function(self.function, t)
        result = np.empty((len(t), len(self.interpolation)))
        for column, curve in enumerate(self._curves):
            result[:, column] = curve(t)
        return result

    @cached_property
    def knots(self) -> Float[np.ndarray, " knot"]:
        """The times at which sampled inputs, or their derivatives, may jump."""
        if self.function is not None or len(self.times) < 2:
            return np.zeros(0)
        changed = np.diff(self(self.times), axis=0) != 0
        joined = [rule != "hold" for rule in self.interpolation]
        return self.times[np.r_[False, changed.any(axis=1)] | np.r_[changed[:, joined].any(axis=1), False]]

    @cached_property
    def _curves(self) -> list[Callable[[np.ndarray], np.ndarray]]:
        known = ~np.isnan(self.values)
        return [_curve(self.times[k], u[k], rule) for u, k, rule in zip(self.values.T, known.T, self.interpolation)]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_curves"}  # closures do not pickle


def _curve(times: np.ndarray, values: np.ndarray, rule: str) -> Callable[[np.ndarray], np.ndarray]:
    if not len(times):
        return np.zeros_like
    if rule == "hold" or len(times) < 2:
        return lambda t: values[np.searchsorted(times[1:], t, side="right")]
    if rule == "linear":
        return lambda t: np.interp(t, times, values)
    from scipy.interpolate import CubicSpline

    spline = CubicSpline(times, values)
    return lambda t: spline(np.clip(t, times[0], times[-1]))


def as_signal(
    u: Any, t: Float[np.ndarray, " time"], interpolation: str | Sequence[str] = "auto", optional: Sequence[bool] = ()
) -> Signal:
    """Inputs from samples at the times `t`, from constants, or from a function of time.

    `interpolation` is one rule, or one for each input, which then settles how many inputs there are.
    An `optional` input may be blank throughout.
    """
    if isinstance(u, Signal):
        return u
    t = np.asarray(t, dtype=float)
    values = input_samples(u, t, None if isinstance(interpolation, str) else len(interpolation))
    order = np.argsort(t, kind="stable")
    functions = [u if callable(u) else None]
    return signals_of(t[order], values[order], np.array([0, len(t)]), interpolation, functions, optional or False)[0]


def input_samples(u: Any, t: Float[np.ndarray, " time"], count: int | None) -> Float[np.ndarray, "time input"]:
    """One run's inputs at its times. `count` is how many inputs there are, if that is known."""
    values = u(t) if isinstance(u, Signal) else sample_function(u, t) if callable(u) else as_floats(u, "u")
    if values.ndim < 2:
        samples = values.size == len(t) and count in (None, 1)
        values = values.reshape((-1, 1) if samples else (1, -1))
        if count is None and not samples and values.size > min(FEW_CONSTANTS, max(1, len(t) // 2)):
            raise InputError(f"u has {values.size} values for {len(t)} times. For constants, give them as one row.")
    if values.ndim > 2 or len(values) not in (1, len(t)) or values.shape[1] != (count or values.shape[1]):
        raise InputError(f"u has the shape {np.shape(u) or values.shape}, not ({len(t)}, {count or 'inputs'}).")
    return np.broadcast_to(values, (len(t), values.shape[1]))


def signals_of(
    t: Float[np.ndarray, " row"],
    u: Float[np.ndarray, "row input"],
    bounds: Int[np.ndarray, " bound"],
    interpolation: str | Sequence[str],
    functions: Sequence[Callable[[float], object] | None] = (),
    optional: Sequence[bool] | bool = False,
) -> tuple[Signal, ...]:
    """A signal for each run of rows between `bounds`. Each input has one rule in all of them.

    A run may leave an `optional` input blank throughout.
    """
    if np.isinf(u).any():
        raise InputError("An input is infinite. Leave out that value, or mark it as missing.")
    if not (np.logical_or.reduceat(~np.isnan(u), bounds[:-1]) | optional).all():
        raise InputError("An input has no value in one of the runs. Give each run at least one.")
    run = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    first = np.flatnonzero(np.r_[True, (np.diff(t) != 0) | (np.diff(run) != 0)])
    if len(first) < len(t):
        low, high = np.fmin.reduceat(u, first), np.fmax.reduceat(u, first)
        if (low < high).any():
            raise InputError("Replicates of one time have different inputs. Give them as separate runs.")
        t, u, run, bounds = t[first], low, run[first], np.searchsorted(first, bounds)
    rules = [interpolation] * u.shape[1] if isinstance(interpolation, str) else as_list(interpolation)
    if len(rules) != u.shape[1]:
        raise InputError(f"There are {len(rules)} rules of interpolation for {u.shape[1]} inputs.")
    for rule in rules:
        if rule not in ("auto", *INTERPOLATIONS):
            raise InputError(unknown("interpolation", rule, ("auto", *INTERPOLATIONS)))
    rules = ["hold" if rule == "auto" and blank else rule for rule, blank in zip(rules, np.isnan(u).all(axis=0))]
    chosen = tuple(_choose_rule(column, run) if rule == "auto" else rule for rule, column in zip(rules, u.T))
    functions = functions or [None] * (len(bounds) - 1)
    guessed = tuple(k for k, rule in enumerate(rules) if rule == "auto")
    return tuple(Signal(t[a:b], u[a:b], chosen, f, guessed) for a, b, f in zip(bounds[:-1], bounds[1:], functions))


def _choose_rule(u: Float[np.ndarray, " row"], run: Int[np.ndarray, " row"]) -> str:
    """Cubic where each change foretells the next; held for constants, steps and random sequences."""
    u, run = u[~np.isnan(u)], run[~np.isnan(u)]
    change, inside = np.diff(u / (np.abs(u).max() or 1)), run[2:] == run[:-2]
    before, after = change[:-1][inside], change[1:][inside]
    return "cubic" if 2 * before @ after > SMOOTH * (before @ before + after @ after) else "hold"


def sample_function(function: Callable[[float], object], t: np.ndarray) -> Float[np.ndarray, "point input"]:
    values = as_floats([function(float(time)) for time in t], "The result of u(t)").reshape(len(t), -1)
    if not np.isfinite(values).all():
        raise InputError(f"u(t) is not finite at t = {t[~np.isfinite(values).all(axis=1)][0]:g}.")
    return values


def as_floats(given: Any, what: str) -> np.ndarray:
    """An array of real numbers, with NaN where `given` is masked."""
    try:
        array = np.asanyarray(given.detach().cpu() if hasattr(given, "detach") else given)
        if array.dtype.kind in "cmM":
            raise ValueError("it holds complex numbers or dates")
        return np.asarray(np.ma.filled(array.astype(float), np.nan))
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{what} must be a rectangular array of real numbers: {str(error)[:100]}") from None
