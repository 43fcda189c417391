"""What a fit leaves unexplained: its one-step errors, and whether a description with no structure predicts them."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy.spatial import KDTree

from polyode.inference.gauss_newton import Linearisation
from polyode.solvers.kalman import kalman_update

MOST_ROWS = 1500  # from the beginning of the data, that are examined
LAGS = (1, 2, 3, 4, 16, 64)  # the errors are predicted from their means over so many rows before
NEIGHBOURS = (4, 16, 64)  # and from their means at so many of the nearest states
CLIP = 4.0  # standard deviations


@dataclass(frozen=True)
class Pattern:
    """Structure in the one-step errors."""

    kind: str  # "past", "state", "run", "input" or "jumps": what foretells them
    column: int
    gain: float  # in deviance, less the penalty for the description's parameters


def innovations(point: Linearisation) -> tuple[Float[np.ndarray, "row column"], Float[np.ndarray, "row state"]]:
    """Each measurement's error of prediction from those before it, in standard deviations, or NaN. And the states
    that it was predicted from.
    """
    samples, measurements, continuity = point.problem.samples, point.measurements, point.continuity
    x, run = samples.at_rows(point.fit.x)[:MOST_ROWS].cpu().numpy(), samples.rows.run[:MOST_ROWS]
    before = np.where((np.roll(run, 1) == run)[:, None], np.roll(x, 1, axis=0), x)
    telling = (samples.telling & (samples.error != 0 if samples.error is not None else True)).cpu().numpy()
    # The residuals about one solution will do, unless its runs are so short that fitting their starts patterns them.
    bias = min(len(telling), MOST_ROWS) * (point.fit.x.shape[1] * len(samples.opens) / len(telling)) ** 2
    if point.fit.noise.deterministic and (bias < 3 or not point.fit.noise.white):
        white = measurements.whitened(measurements.residual[:, :, None])[:, :, 0].cpu().numpy()
        return np.where(telling, white, np.nan)[:MOST_ROWS], before
    states = point.fit.x.shape[1]
    identity = samples.tensor(np.eye(states)).expand(len(samples.y), -1, -1)
    parts = (
        measurements.apply(identity),
        measurements.residual,
        continuity.transition,
        continuity.gap,
        continuity.weight,
    )
    slopes, residuals, transition, gap, weight = (part[:MOST_ROWS].cpu().numpy() for part in parts)
    jumps = None if continuity.own is None else np.linalg.inv(continuity.own[:MOST_ROWS].cpu().numpy())
    node = samples.rows.node[:MOST_ROWS]
    gained = np.where(weight > 0, weight, 1e-3 / point.fit.noise.total[:states]) ** -2.0  # a free start is vague
    errors, mean, covariance = np.full(residuals.shape, np.nan), np.zeros(states), np.zeros((states, states))
    for row, k in enumerate(node):
        if samples.rows.opens_node[row]:
            mean = transition[k] @ mean - gap[k]
            covariance = transition[k] @ covariance @ transition[k].T + np.diag(gained[k])
            if jumps is not None:
                mean, covariance = jumps[k] @ mean, jumps[k] @ covariance @ jumps[k].T
        if point.fit.noise.deterministic:  # a short run's fitted states give its errors away
            before[row] = x[row] + mean
        for column in np.flatnonzero(slopes[row].any(axis=1)):
            slope = slopes[row, column]
            # Until a run's start and own constants are known, its errors are about those, and far from linear.
            early = point.fit.noise.deterministic and slope @ covariance @ slope > 2
            mean, covariance, error = kalman_update(mean, covariance, slope, -residuals[row, column])
            errors[row, column] = np.nan if early else error
    errors[np.isin(node, samples.opens)] = np.nan  # nothing predicts a start
    return np.where(telling[:MOST_ROWS], errors, np.nan), before


def strongest_pattern(point: Linearisation) -> Pattern:
    """The description with no structure that predicts the one-step errors best.

    Under the right model they are independent, so no gain exceeds what chance and the penalties allow.
    """
    samples, (errors, before) = point.problem.samples, innovations(point)
    rows = len(errors)
    run, known = samples.rows.run[:rows], np.isfinite(errors)
    errors = np.nan_to_num(errors)
    errors /= np.sqrt(np.square(errors).sum(axis=0) / np.maximum(known.sum(axis=0), 1)) + 1e-300
    drive = samples.arrivals.drive_at(0.5)
    inputs = np.zeros((rows, 0)) if drive is None else samples.at_rows(drive)[:rows].cpu().numpy()
    place = np.c_[before, inputs]
    found = [Pattern("past", 0, -np.inf)]
    pasts = np.stack([_past_mean(errors, run, lag) for lag in LAGS], axis=1)
    driven = np.stack([_past_mean(inputs - inputs.mean(axis=0), run, lag) for lag in (1, 4, 16, 64)], axis=1)
    for column in np.flatnonzero(known.sum(axis=0) > 7).tolist():
        own, z = known[:, column], errors[known[:, column], column]
        others = np.delete(pasts[own][:, :2], column, axis=2).reshape(len(z), -1)
        near = _neighbour_means(place[own], z, np.flatnonzero(own))
        descriptions = [("past", pasts[own, :count, column]) for count in (1, 2, 4, len(LAGS))]
        descriptions += [("past", np.c_[pasts[own, :2, column], others]), ("input", driven[own].reshape(len(z), -1))]
        descriptions += [("state", each[:, None]) for each in near]
        descriptions += [("run", _run_trends(run[own]))] * int(run[-1] > run[0])
        found += [
            Pattern(kind, column, _gain(design, z)) for kind, design in descriptions if 0 < 2 * design.shape[1] < len(z)
        ]
        far = np.abs(z) > CLIP * np.median(np.abs(z)) / 0.675
        if far.any() and not far.all():  # a second, wider normal distribution holds these
            wide, narrow = np.mean(z[far] ** 2), np.mean(z[~far] ** 2) + 1e-300
            gain = -far.sum() * np.log(wide) - (~far).sum() * np.log(narrow) + 2 * far.sum() * np.log(far.mean())
            found.append(Pattern("jumps", column, gain - 2 * far.sum() - 2 * np.log(len(z))))
    return max(found, key=lambda pattern: pattern.gain)


def _gain(design: np.ndarray, z: np.ndarray) -> float:
    """A regression's gain in deviance, under Schwarz's penalty."""
    left = np.mean(np.square(z - design @ np.linalg.lstsq(design, z)[0])) + 1e-300
    return -(len(z) - design.shape[1]) * np.log(left) - design.shape[1] * np.log(len(z))


def _past_mean(values: np.ndarray, run: np.ndarray, lag: int) -> np.ndarray:
    row, sums = np.arange(len(run)), np.cumsum(np.r_[0 * values[:1], values], axis=0)
    return (sums[row] - sums[np.maximum(row - lag, np.searchsorted(run, run))]) / lag


def _neighbour_means(place: np.ndarray, z: np.ndarray, row: np.ndarray) -> list[np.ndarray]:
    """Over the nearest states among the earlier rows: later ones depend on the error that is to be predicted."""
    place = place / (place.std(axis=0) + 1e-9)
    nearest = KDTree(place).query(place, min(len(z), 2 * NEIGHBOURS[-1]))[1]
    earlier = row[nearest] < row[:, None]
    chosen = (earlier & (earlier.cumsum(axis=1) <= count) for count in NEIGHBOURS)
    return [(z[nearest] * each).sum(axis=1) / (each.sum(axis=1) + 1) for each in chosen]


def _run_trends(run: np.ndarray) -> np.ndarray:
    """A slope in each run. With a free start, that is how a difference between runs shows."""
    members = run[:, None] == np.unique(run)
    place = members.cumsum(axis=0) * members
    return members * (place - place.sum(axis=0) / members.sum(axis=0))
