"""From residuals to each state's measurement error: its level, its growth with the value, and its outliers."""

from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from polyode.inference.error_models import STEADY
from polyode.inference.noise import FLOOR, NoiseModel, outlier_threshold
from polyode.inference.problem import Problem
from polyode.inference.smoothing import neighbours
from polyode.models.units import root_mean_square

MEDIAN_SQUARE = 0.455  # of a standard normal variable


def fit_scatter(
    problem: Problem,
    noise: NoiseModel,
    x: Float[Tensor, "node column"],
    off: Float[Tensor, "row column"],
    freedom: Float[np.ndarray, " column"],
) -> NoiseModel:
    """`off` is x less the measurements, and `freedom` the share of the noise's variance that the fit leaves in it."""
    samples, threshold = problem.samples, outlier_threshold(problem.count)
    unknown, limit = samples.estimated, threshold**2 if problem.method.outliers else 1e300
    forms, size = problem.errors, samples.at_rows(x).abs()
    steady = samples.tensor(forms.steady[:, None])
    shapes = steady + (1 - steady) * torch.stack([size if power == 1 else size.square() for power in forms.power])
    if forms.logged.any():
        shapes = torch.where(forms.logged_at(samples), samples.y.square(), shapes)
    squares = off.square() / shapes  # (shape, row, state)
    scale = squares.masked_fill(~unknown, torch.nan).nanmedian(1, keepdim=True).values / MEDIAN_SQUARE
    for _ in range(2):  # from the median to the mean of all but the outliers
        kept = unknown & (squares < limit * scale + FLOOR**2)
        scale = (squares * kept).sum(1, keepdim=True) / kept.sum(1, keepdim=True).clamp(min=1)
    variances = scale * shapes + FLOOR**2
    deviance = (((off.square() / variances).clamp(max=limit) + variances.log()) * unknown).sum(1)
    grows = (forms.steady < 1) & ~forms.named
    deviance += samples.tensor(
        np.where(forms.allowed, grows * (np.log(problem.count) + 2 * np.log(len(STEADY))), np.inf)
    )
    wild = scale[:, 0] > problem.tuning.most_growth**2 * samples.tensor(freedom)
    choice = deviance.masked_fill(wild & samples.tensor(grows), torch.inf).argmin(0)
    state = torch.arange(len(choice), device=choice.device)
    shape, chosen = shapes[choice, :, state].T, choice.cpu().numpy()
    share, counted = forms.steady[chosen, np.arange(len(chosen))], forms.power[chosen] == 1

    left = samples.tensor(freedom)
    variance = scale[choice, 0, state] * shape / left + FLOOR**2
    outliers = _outliers(problem, noise, off, variance, threshold)
    kept = unknown & ~outliers
    sums, counts = torch.stack([(off.square() / shape * kept).sum(0), kept.sum(0) * left]).cpu().numpy()
    scatter = pooled_levels(problem, sums, counts)
    share, typical = np.where(counts > 0, share, 1.0), np.ones_like(share)
    if not problem.measured.all():
        # A hidden state has only its fitted size to go by. Under relative errors its small values matter too.
        share = np.where(problem.measured, share, share.min())
        sizes = x.abs().median(0).values if (share < 1).any() else x.square().mean(0).sqrt()
        typical = np.where(problem.measured, 1, sizes.cpu().numpy().clip(1e-3, 1e3))
    noise = replace(
        noise,
        level=np.maximum(scatter * typical * np.sqrt(share), FLOOR),
        growth=scatter * np.sqrt(1 - share),
        counted=counted if counted.any() else None,
        excess=off.square() * outliers * threshold**2 if outliers.any() else None,
    )
    return with_hidden_sizes(problem, noise.along(x), x)


def with_hidden_sizes(problem: Problem, noise: NoiseModel, x: Float[Tensor, "node column"]) -> NoiseModel:
    """A given model's hidden states may grow by many decades. Each is resolved as finely, for the size that it has
    reached, as the measured columns are for theirs.

    Not so with constants that differ between runs: as those are found, a run's sizes move far from these.
    """
    if not problem.has_given_hidden or problem.model.differing:
        return noise
    hidden, samples, measured = slice(problem.model.measured, problem.own.start), problem.samples, problem.measured
    values = x[:, hidden].abs().cpu().numpy()
    values[:-1] = np.maximum(values[:-1], values[1:] * samples.linked[:, None])
    apart = 2000.0 * samples.run[:, None]  # in the logs, so that each run's maximum starts afresh
    reached = np.exp(np.maximum.accumulate(np.log(values + 1e-300) + apart) - apart)
    size, steady = (x if noise.size is None else noise.size).clone(), (noise.level / noise.scatter)[measured].min()
    least = 1e-3 * np.minimum(root_mean_square(values), 1)
    size[:, hidden] = samples.tensor(np.maximum(values, steady * np.maximum(reached, least)))
    level, growth = noise.level.copy(), noise.growth.copy()
    level[hidden], growth[hidden] = 0.0, np.exp(np.log(noise.scatter[measured]).mean())
    return replace(noise, level=level, growth=growth, size=size)


def pooled_levels(problem: Problem, squares: np.ndarray, freedom: np.ndarray) -> Float[np.ndarray, " state"]:
    """Each state's noise from its residuals' sum of squares and degrees of freedom.

    One further degree of freedom comes from the other states, or a poor model could fit one state exactly. A state
    with no residuals of its own takes its given error, or the others' level.
    """
    own, units = freedom > 0, problem.units.columns
    if problem.method.shared_noise and own.any():
        level = np.sqrt(squares @ units**2 / freedom.sum()) / units
    else:
        level = np.maximum(np.sqrt(squares / np.where(own, freedom, 1)), FLOOR)
        usual = problem.spread * np.exp(np.log(level / problem.spread)[own].sum() / max(own.sum(), 1))
        level = np.sqrt((squares + usual**2) / (freedom + 1))
    level = np.where(own, level, problem.given_level)
    known = level > 0
    return np.maximum(np.where(known, level, np.exp(np.log(level[known]).mean()) if known.any() else 0.0), FLOOR)


def _outliers(
    problem: Problem, noise: NoiseModel, off: Tensor, variance: Tensor, threshold: float
) -> Bool[Tensor, "row state"]:
    """Large residuals that stand alone: a stretch of them is the model's fault, not the data's.

    A value whose error was given is never one.
    """
    samples = problem.samples
    variance = variance + samples.tensor(noise.total**2 - noise.scatter**2)
    large = samples.estimated & (off.square() > threshold**2 * variance) & problem.method.outliers
    # Where the states bend to the data, or the model is known to be flawed, only a spike that shows without it counts.
    if not noise.deterministic or noise.keep_white or len(noise.between):
        return large & samples.at_rows(samples.tensor(problem.smooth.suspects))
    for column in np.flatnonzero(large.any(0).cpu().numpy()):
        rows = np.flatnonzero(np.isfinite(samples.rows.y[:, column]))
        window, own = neighbours(samples.rows.run[rows], 3), off[samples.tensor(rows), column]
        itself = samples.tensor(window == np.arange(len(rows))[:, None])
        around = own[samples.tensor(window)].masked_fill(itself, torch.nan)
        apart = (own - around.nanmedian(1).values).square() > threshold**2 * variance[samples.tensor(rows), column] / 4
        large[samples.tensor(rows), column] &= apart & (own.abs() > 3 * around.abs().nanquantile(0.5, 1))
    return large
