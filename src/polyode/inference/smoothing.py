"""A first guess at the states, before there is any model."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.linalg.lapack import dpbsv

from polyode.inference.samples import Samples
from polyode.models.model import Model

ORDER = 3  # of the differences that the smoother penalises
PENALTIES = 10.0 ** np.arange(-2, 11, 1.5)  # from nearly interpolating to a window of about a hundred samples
UNSEEN = 1e-6  # the weight of a filled-in value, which only keeps the system regular


@dataclass(frozen=True)
class Smooth:
    values: Float[np.ndarray, "node column"]
    level: Float[np.ndarray, " state"]  # the scatter about it
    suspects: Bool[np.ndarray, "node state"]  # lone spikes, left out
    penalties: Float[np.ndarray, " state"]


def smooth(
    samples: Samples, model: Model, spike: float, penalties: Float[np.ndarray, " state"] | None = None
) -> Smooth:
    """Whittaker's smoother. Without `penalties`, each state's is chosen by its marginal likelihood.

    A value that is `spike` local steps from its neighbours' median is left out.
    """
    filled = samples.filled
    window = neighbours(samples.piece, 4)
    change = np.abs(np.diff(filled[window], axis=1))
    pace = np.sort(change, axis=1)[:, 4] + np.median(change[:, 4], axis=0) / 2
    middle = np.sort(filled[window[:, 2:-2]], axis=1)[:, 2]
    suspects = (np.abs(filled - middle) > spike * pace) & (pace > 0)
    values, counts = np.where(suspects, middle, filled), np.where(suspects, 0.0, samples.counts)
    choices = np.tile(PENALTIES, (values.shape[1], 1)) if penalties is None else penalties[:, None]
    x, level, penalties = _whittaker(samples, values, counts, choices)
    for hidden, state in enumerate(model.rate_of, model.measured):
        ratio = samples.units.states[state] / samples.units.states[hidden]
        before, after = window[:, 3], window[:, 5]
        span = samples.t[after] - samples.t[before]
        x[:, hidden] = ratio * (x[after, state] - x[before, state]) / np.where(span > 0, span, np.inf)
    return Smooth(x, level, suspects, penalties)


def neighbours(run: Int[np.ndarray, " node"], reach: int) -> Int[np.ndarray, "node window"]:
    """The nodes within `reach` of each; at the ends of its run, the last one repeats."""
    first, last = np.searchsorted(run, run)[:, None], np.searchsorted(run, run, side="right")[:, None] - 1
    return np.clip(np.arange(len(run))[:, None] + np.arange(-reach, reach + 1), first, last)


def _whittaker(
    samples: Samples, y: np.ndarray, counts: np.ndarray, choices: Float[np.ndarray, "state penalty"]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Minimises Σ counts (x - y)² + λ |Dx|², where D's rows are divided differences of unit length."""
    nodes = len(y)
    start = np.flatnonzero(samples.piece[ORDER:] == samples.piece[:-ORDER])
    stencil = start[:, None] + np.arange(ORDER + 1)
    t = samples.t[stencil] - samples.t[start, None]
    t = t / t[:, -1:]
    rows = 1 / np.prod(t[:, :, None] - t[:, None, :] + np.eye(ORDER + 1), axis=2)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    band = np.zeros((nodes, ORDER + 1))
    for j in range(ORDER + 1):
        band[start + j, : ORDER + 1 - j] += rows[:, j, None] * rows[:, j:]

    x, level, chosen = y.copy(), np.zeros(y.shape[1]), choices[:, 0].copy()
    for state, (values, count, penalties) in enumerate(zip(y.T, counts.T, choices)):
        freedom = np.count_nonzero(count) - (nodes - len(start))
        if freedom < 1:
            continue
        # All penalties in one banded solve, for the correction to the values.
        weight, rough = count + UNSEEN, (rows * values[stencil]).sum(axis=1)
        pull = np.bincount(stencil.ravel(), (rows * rough[:, None]).ravel(), nodes)
        system = penalties[:, None, None] * band
        system[:, :, 0] += weight
        factor, shift, failed = dpbsv(system.reshape(-1, ORDER + 1).T, np.outer(penalties, pull).ravel(), lower=1)
        if failed:
            continue
        shift = shift.reshape(-1, nodes)
        misfit = shift**2 @ weight + penalties * ((rough - (rows * shift[:, stencil]).sum(axis=2)) ** 2).sum(axis=1)
        logdet = 2 * np.log(factor[0]).reshape(-1, nodes).sum(axis=1) - len(start) * np.log(penalties)
        best = np.argmin(freedom * np.log(misfit + 1e-300) + logdet)
        x[:, state], level[state] = values - shift[best], np.sqrt(misfit[best] / freedom)
        chosen[state] = penalties[best]
    return x, level, chosen
