"""The noise model that best explains a linearised fit."""

from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from polyode.inference.gauss_newton import Linearisation
from polyode.inference.measurement_noise import fit_scatter, pooled_levels
from polyode.inference.noise import FLOOR, NoiseModel
from polyode.inference.problem import Problem
from polyode.inference.smoothing import Smooth

PINNED = 1e-3  # measurement error as a share of the process noise, at which segments in effect start from the data
LEAST_LEVEL = 0.03  # an estimated measurement error is at least this share of the process noise
CORRELATED = 1.7  # standard errors; beyond this, residuals are not white and process noise is worth estimating


def first_noise(
    problem: Problem, process_noise: Float[np.ndarray, " state"], smooth: Smooth | None = None
) -> NoiseModel:
    """The noise before any fit, from the smoother."""
    if problem.method.objective == "segments":
        ranges = np.ptp(problem.smooth.x, axis=0)  # each end's error counts as a share of its state's range
        ranges = np.where(ranges > 0, ranges, 1.0)
        return NoiseModel(PINNED * ranges, 0 * ranges, ranges).times(np.mean(process_noise / ranges))
    smooth, samples = smooth or problem.smooth, problem.samples
    counts = problem.unknown * (smooth.level > 0)
    level = pooled_levels(problem, smooth.level**2 * counts, counts)
    level = np.where(problem.given_level > 0, level, np.maximum(level, LEAST_LEVEL * process_noise))
    off = samples.at_rows(samples.tensor(smooth.x)) - samples.y
    excess = (off * samples.at_rows(samples.tensor(smooth.suspects))).square() if smooth.suspects.any() else None
    return NoiseModel(level, np.zeros_like(level), process_noise, excess=excess)


def estimate(point: Linearisation) -> Linearisation:
    """The point under the noise that best explains its linearisation."""
    problem, noise = point.problem, point.fit.noise
    if problem.method.objective == "segments":
        return _rescaled(point)
    tight, deviance, off = deterministic_estimate(point)
    level = tight.fit.noise.scatter
    if noise.no_process_noise or deviance < np.inf and (level.max() < 2 * FLOOR or _is_plain_noise(tight, off)):
        return tight
    if noise.deterministic:
        point = point.under(first_noise(problem, level / 3 * problem.has_process_noise))
    loose, rival = _stochastic_estimate(point)
    return loose if rival < deviance or deviance == np.inf else tight


def deterministic_estimate(point: Linearisation) -> tuple[Linearisation, float, Tensor]:
    """The point under its best noise with no process noise, the deviance predicted for it, and the residuals."""
    problem, noise = point.problem, point.fit.noise
    seen = problem.samples.count
    freedom = np.full(len(noise.level), max(problem.count - len(point.fit.theta), 0.5) / seen)
    point = (
        point if noise.deterministic else point.under(replace(noise, process_noise=np.zeros_like(noise.process_noise)))
    )
    for _ in range(4):
        if not np.isfinite(point.reduction.logdet):
            break
        x, off, _ = _outcome(point)
        noise, point = point.fit.noise, point.under(fit_scatter(problem, point.fit.noise, x, off, freedom))
        if _in_proportion(noise, point.fit.noise) or not _is_white(off * point.weights.observation, 5 * CORRELATED):
            return point, point.goal, off
    return point, point.goal, point.fit.x


def _stochastic_estimate(point: Linearisation) -> tuple[Linearisation, float]:
    """Fellner and Schall's iteration: each variance is scaled by its residuals' squares over their freedom.

    The freedom is what the same fit leaves of standard random targets.
    """
    problem, rows = point.problem, len(point.problem.samples.y)
    unknown, has_process_noise = problem.samples.estimated, problem.has_process_noise
    best, least, point = None, np.inf, replace(point, probed=True)
    for _ in range(8):
        noise, gain = point.fit.noise, least - point.goal
        if gain > 0:
            best, least = point, point.goal
        if not gain > 0.5 + 0.002 * problem.count:
            break
        x, off, residuals = _outcome(point)
        left = point.reduction.probed.square().mean(2) * max(1 - len(point.fit.theta) / problem.count, 0.1)
        sums = [(left[:rows] * unknown).sum(0), left[rows:].sum(0), residuals[rows:].square().sum(0)]
        kept, free, squares = torch.stack(sums).cpu().numpy()
        process_noise = noise.process_noise * np.sqrt(squares / np.maximum(free, 1e-300))
        process_noise = np.maximum(process_noise, 1e-3 * noise.scatter) * has_process_noise
        share = kept / np.maximum(problem.unknown, 1)
        noise = fit_scatter(problem, replace(noise, process_noise=process_noise), x, off, np.maximum(share, 1e-12))
        level = np.maximum(noise.level, LEAST_LEVEL * process_noise * (problem.given_level == 0))
        point = point.under(replace(noise, level=level), probed=True)
    return replace(_rescaled(best) if best else point, probed=False), least


def _rescaled(point: Linearisation) -> Linearisation:
    """The same proportions, at the scale that the residuals have."""
    if point.problem.absolute:
        return point
    freedom = max(point.problem.count - len(point.fit.theta), 0.5)
    return point.under(point.fit.noise.times(np.sqrt(point.predicted(point.full_step) / freedom)))


def _outcome(point: Linearisation) -> tuple[Tensor, Tensor, Tensor]:
    """After a full step: the states, their distance from the measurements, and the weighted residuals."""
    samples, reduction = point.problem.samples, point.reduction
    step = samples.tensor(np.append(point.full_step, 1.0))
    x = point.fit.x + reduction.shifts @ step
    return x, samples.at_rows(x) - samples.y, reduction.residuals @ step


def _in_proportion(old: NoiseModel, new: NoiseModel) -> bool:
    """Whether the two give nearly the same fit, as they do if one is a multiple of the other."""
    ratio = np.exp(np.log(new.scatter / old.scatter).mean())
    return old.times(ratio).resembles(new, 1.3)


def _is_plain_noise(point: Linearisation, off: Float[Tensor, "row state"]) -> bool:
    weighted = off * point.weights.observation
    too_large = point.problem.absolute and weighted.square().sum() > 2 * point.problem.count + 10
    return not too_large and _is_white(weighted, CORRELATED)


def _is_white(residuals: Float[Tensor, "row state"], limit: float) -> bool:
    """Whether sums over windows of 2, 8, 32, … rows vary no more than those of independent values."""
    rows, sums = len(residuals), residuals.cumsum(0)
    widths = [2 * 4**k for k in range(12) if 8 * 4**k < rows]
    if not widths:
        return True
    spreads = torch.stack([(sums[w:] - sums[:-w]).square().mean(0) for w in widths] + [residuals.square().mean(0)])
    *windows, single = spreads.cpu().numpy()
    # Each ratio is χ² over its freedom, whose cube root is nearly normal. More states and widths give more chances.
    width = np.array(widths)[:, None]
    variance = 2 * (width - 1) * (2 * width - 1) / (3 * width * rows)
    limit = np.sqrt(limit**2 + 2 * np.log(len(widths) * len(single)))
    return bool((np.array(windows) <= single * width * (1 + limit * np.sqrt(variance) / 3) ** 3).all())
