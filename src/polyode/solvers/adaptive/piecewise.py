"""A whole simulation: cut wherever an input changes, with each piece crossed by the method that suits it."""

import warnings

import numpy as np
from jaxtyping import Float

from polyode.data.signals import Signal
from polyode.solvers.adaptive.inputs import Course, Field
from polyode.solvers.adaptive.integration import Effort, Solution, integrate, raise_lsoda_failures
from polyode.solvers.adaptive.picard import Picard

FLOOR = 1e-2  # the share of a state's size below which its error is held absolutely; rounding forbids much less
DEPTH = 1e-20  # a further factor for a state that cannot cross zero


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
        sizes = _sizes(field, x0, t, signal)
        if hasattr(field, "soften"):
            field.soften(np.median(sizes, axis=0))
        atol = effort.tolerance * FLOOR * sizes * np.where(getattr(field, "proportional", False), DEPTH, 1.0)
        atol = np.maximum(atol, 1e-260)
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
    u = None if signal is None else np.fmax.reduce(np.abs(signal.values), initial=0)[:, None] + np.zeros(len(x0))
    for _ in range(min(len(size), 8) if not size.all() else 0):
        speed = np.fmax(*(np.abs(field(np.full(len(x0), time), size, u)) for time in (t[0], t.mean())))
        duration = np.fmin(abs(t[-1] - t[0]), np.where(size > 0, size / speed, np.inf).min(axis=0))
        size = np.where(size > 0, size, np.nan_to_num(duration * speed, posinf=0.0))
    fallback = np.where(size > 0, size, np.inf).min(axis=0)
    return np.where(size > 0, size, np.where(np.isfinite(fallback), fallback, DEPTH)).T
