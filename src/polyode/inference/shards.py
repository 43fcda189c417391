"""Large data, dealt into shards of bounded size that each resemble the whole."""

import numpy as np

from polyode.inference.samples import ScaledRows
from polyode.models.units import time_scale

SHARD_VALUES = 48_000  # a shard's Jacobian on a few hundred columns stays near 100 MB
WINDOWS = 8  # a long run is cut so that a shard holds at least this many stretches of it
STRETCHES = 3  # of an excerpt
ROWS_PER_TIME_SCALE = 30  # thinning leaves this many rows while a state moves by its own spread


def split(rows: ScaledRows, thin: bool) -> tuple[tuple[ScaledRows, ...], int]:
    """The shards, and the stride: how many of them interleave.

    Where the sampling is much finer than the dynamics, every stride-th time goes to one shard, which so keeps the
    whole span. What is still too long is cut into windows, and these are dealt out in turn.
    """
    if rows.y.size <= SHARD_VALUES:
        return (rows,), 1
    needed = -(-rows.y.size // SHARD_VALUES)
    lags = time_scale(rows.y[:, np.isfinite(rows.y).mean(axis=0) > 0.01], rows.run)
    stride = int(np.clip(lags.min(initial=len(rows.t)) // ROWS_PER_TIME_SCALE, 1, needed)) if thin else 1
    node = rows.node
    opening = node[np.searchsorted(rows.run, rows.run)]
    place, length = node - opening, node[np.searchsorted(rows.run, rows.run, side="right") - 1] - opening + 1
    hands = -(-needed // stride)
    longest = stride * max(ROWS_PER_TIME_SCALE, SHARD_VALUES // rows.y.shape[1] // WINDOWS)
    part = place * -(-length // longest) // length if hands > 1 else np.zeros_like(place)
    window = np.r_[0, np.cumsum((np.diff(rows.run) != 0) | (np.diff(part) != 0))]
    shard = (place % stride) * hands + window % hands
    order = np.argsort(shard, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(shard[order])) + 1)
    return tuple(rows.take(group, window[group]) for group in groups), stride


def excerpt(rows: ScaledRows, most: int) -> ScaledRows:
    """About `most` rows, in a few stretches that are spread over the data."""
    if len(rows.t) <= 1.5 * most:
        return rows
    firsts = np.linspace(0, len(rows.t) - most // STRETCHES, STRETCHES).astype(int)
    index = (firsts[:, None] + np.arange(most // STRETCHES)).ravel()
    return rows.take(index, np.r_[0, np.cumsum((np.diff(index) > 1) | (np.diff(rows.run[index]) != 0))])
