"""Inputs as the solvers need them: cut into pieces that are smooth, and quick to evaluate."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float

from polyode.data.signals import Signal
from polyode.solvers.adaptive.integration import Rates

Field = Callable[[Any, np.ndarray, Any], np.ndarray]  # (t, x, u): x is (state,) or (state, start), and u likewise
Inputs = Callable[[Any], np.ndarray]  # of the time since a piece began: (input,), or (input, start) for many times

PROBES = np.array([0.125, 0.375, 0.625, 0.875])  # inside a piece; four values give any cubic
TO_POWERS = np.linalg.inv(np.vander(PROBES, increasing=True))
SCAN = 1001  # points at which a function is searched for switches, beside its own samples
RESTART = 500  # evaluations to allow for each piece or output; most take under fifty


def knots(signal: Signal | None) -> Float[np.ndarray, " knot"]:
    return np.zeros(0) if signal is None else signal.knots


@dataclass(frozen=True)
class Course:
    """The times of a simulation, counted as they elapse from `origin`, forwards or backwards."""

    signal: Signal | None
    origin: float
    direction: float
    span: float

    def time(self, elapsed: Any) -> Any:
        return self.origin + self.direction * elapsed

    @cached_property
    def edges(self) -> Float[np.ndarray, " piece+1"]:
        """Of the pieces on which the inputs are smooth."""
        signal, limits = self.signal, sorted([self.origin, self.time(self.span)])
        times = _switches(signal, *limits) if signal and signal.function else knots(signal)
        elapsed = self.direction * (times[slice(*times.searchsorted(limits))] - self.origin)
        return np.unique(np.r_[0.0, elapsed[(elapsed > 0) & (elapsed < self.span)], self.span])

    def rates(self, field: Field, begin: float, end: float) -> Rates:
        """On one piece, against the time elapsed in it."""
        start, direction, signal = self.time(begin), self.direction, self.signal
        if signal is None and direction > 0:
            return lambda s, x: field(start + s, x, None)
        inputs = signal and (_called if signal.function else _cubic)(signal, start, direction, end - begin)

        def rates(s: Any, x: np.ndarray) -> np.ndarray:
            u = inputs(s) if inputs else None
            if u is not None and x.ndim > 1:
                u = u.reshape(len(u), -1) + np.zeros(x.shape[1])
            return field(start + s, x, u) if direction > 0 else -field(start - s, x, u)

        return rates


def _switches(signal: Signal, first: float, last: float) -> np.ndarray:
    """Where an input that was constant starts to change, by bisection: a solver at rest would step over a pulse."""
    own = signal.times[slice(*signal.times.searchsorted((first, last)))]
    t = np.union1d(np.linspace(first, last, SCAN), own)
    values = signal(t)
    changed = np.diff(values, axis=0) != 0
    rows, columns = np.nonzero(changed & ~np.roll(changed, 1, axis=0) | changed & ~np.roll(changed, -1, axis=0))
    low, high = t[rows], t[rows + 1]
    wakes = ~np.roll(changed, 1, axis=0)[rows, columns]  # the others come to rest
    level = np.where(wakes, values[rows, columns], values[rows + 1, columns])
    while (((middle := (low + high) / 2) > low) & (middle < high) & (high - low > 1e-16 * (last - first))).any():
        later = (signal(middle)[np.arange(len(rows)), columns] == level) == wakes
        low, high = np.where(later, middle, low), np.where(later, high, middle)
    return high


def _called(signal: Signal, start: float, direction: float, length: float) -> Inputs:
    margin = min(4 * np.spacing(abs(start) + length), length / 2)  # keeps to this side of a switch at either end

    def inputs(s: Any) -> np.ndarray:
        if isinstance(s, float):
            return signal(np.array([start + direction * min(max(s, margin), length - margin)]))[0]
        return signal(start + direction * s.clip(margin, length - margin)).T

    return inputs


def _cubic(signal: Signal, start: float, direction: float, length: float) -> Inputs:
    samples = signal(start + direction * length * PROBES)
    held, powers = samples[0], (TO_POWERS @ (samples - samples[0])).T
    if not powers.any():
        return lambda s: held
    powers[:, 0] += held

    def inputs(s: Any) -> np.ndarray:
        r = s / length
        return powers.dot((r**0, r, r * r, r * r * r))

    return inputs
