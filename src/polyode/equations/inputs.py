"""Inputs as the solvers need them: cut into pieces that are smooth, and quick to evaluate."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from jaxtyping import Float

from polyode.data.signals import Signal

Inputs = Callable[[Any], np.ndarray]  # of the time since a piece began: (input,), or (input, start) for many times

PROBES = np.array([0.125, 0.375, 0.625, 0.875])  # inside a piece; four values give any cubic
TO_POWERS = np.linalg.inv(np.vander(PROBES, increasing=True))
SCAN = 1001  # points at which a function is searched for switches, beside its own samples
RESTART = 500  # evaluations to allow for each piece or output; most take under fifty


def knots(signal: Signal | None) -> Float[np.ndarray, " knot"]:
    """The times at which sampled inputs, or their derivatives, may jump."""
    if signal is None or signal.function is not None or len(signal.times) < 2:
        return np.zeros(0)
    changed = np.diff(signal(signal.times), axis=0) != 0
    joined = [rule != "hold" for rule in signal.interpolation]
    return signal.times[np.r_[False, changed.any(axis=1)] | np.r_[changed[:, joined].any(axis=1), False]]


def pieces(
    signal: Signal | None, origin: float, direction: float, span: float
) -> Iterator[tuple[float, float, Inputs | None]]:
    """Intervals of the time elapsed since `origin`, forwards or backwards, each with its inputs."""
    if signal is None:
        yield 0.0, span, None
        return
    times = _switches(signal, *sorted([origin, origin + direction * span])) if signal.function else knots(signal)
    elapsed = direction * (times - origin)
    edges = np.unique(np.r_[0.0, elapsed[(elapsed > 0) & (elapsed < span)], span])
    intervals = zip(edges[:-1].tolist(), edges[1:].tolist())
    if signal.function:
        for begin, end in intervals:
            yield begin, end, _called(signal, origin + direction * begin, direction, end - begin)
        return
    probes = origin + direction * (edges[:-1, None] + np.diff(edges)[:, None] * PROBES)
    samples = signal(probes.ravel()).reshape(*probes.shape, -1)
    cubics = (TO_POWERS @ (samples - samples[:, :1])).swapaxes(1, 2)
    cubics[:, :, 0] += samples[:, 0]
    for (begin, end), powers in zip(intervals, cubics):
        yield begin, end, _cubic(powers, end - begin)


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


def _cubic(powers: Float[np.ndarray, "input 4"], length: float) -> Inputs:
    if not powers[:, 1:].any():
        held = powers[:, 0]
        return lambda s: held

    def inputs(s: Any) -> np.ndarray:
        r = s / length
        return powers.dot((r**0, r, r * r, r * r * r))

    return inputs
