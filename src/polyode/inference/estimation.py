"""The noise model with the most evidence, on a linearised fit.

The evidence has several modes: white measurement noise, correlated measurement noise, and process noise. Each is
climbed from its own start, and the best is kept.
"""

from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from polyode.inference.between_runs import spread_between
from polyode.inference.gauss_newton import Linearisation
from polyode.inference.measurement_noise import fit_scatter, pooled_levels
from polyode.inference.noise import FLOOR, NoiseModel
from polyode.inference.problem import Problem
from polyode.inference.smoothing import Smooth

PINNED = 1e-3  # measurement error as a share of the process noise, at which segments in effect start from the data


def first_noise(
    problem: Problem, process_noise: Float[np.ndarray, " state"], smooth: Smooth | None = None
) -> NoiseModel:
    """The noise before any fit, from a smoother."""
    smooth, samples, states = smooth or problem.smooth, problem.samples, len(process_noise)
    if problem.method.objective == "segments":
        ranges = np.ptp(smooth.values, axis=0)  # each end's error counts as a share of its state's range
        ranges = np.where(ranges > 0, ranges, 1.0)
        return NoiseModel(PINNED * ranges, 0 * ranges, ranges[:states]).times(np.mean(process_noise / ranges[:states]))
    counts = problem.unknown * (smooth.level > 0)
    level = pooled_levels(problem, smooth.level**2 * counts, counts)
    off = samples.at_rows(samples.tensor(smooth.values)) - samples.y
    suspects = samples.at_rows(samples.tensor(smooth.suspects)) & samples.estimated
    excess = (off * suspects).square() if smooth.suspects.any() else None
    return _above_least_level(problem, NoiseModel(level, np.zeros_like(level), process_noise, excess=excess))


def estimate(point: Linearisation) -> Linearisation:
    """The point under the noise that best explains its linearisation."""
    problem, noise = point.problem, point.fit.noise
    if problem.method.objective == "segments":
        return _rescaled(point)
    white, off = white_estimate(point)
    level, finite = white.fit.noise.scatter, white.goal < np.inf
    if noise.keep_white or problem.memoryless:
        return white
    if finite and (level.max() < 2 * FLOOR or _is_plain_noise(white, off)):
        return white
    if noise.deterministic:
        point = point.under(first_noise(problem, level[: len(noise.process_noise)] / 3 * problem.has_process_noise))
    modes = [stochastic_estimate(point, 0.5 + 0.002 * problem.count)] if problem.has_process_noise.any() else []
    if finite and problem.samples.node is None and follows(problem, white.fit.noise):
        modes.append(_correlated_estimate(white, off))
    return min([*modes, white], key=lambda mode: mode.goal)


def follows(problem: Problem, noise: NoiseModel) -> bool:
    """Whether a fit with this noise keeps to the data."""
    return bool((noise.total < problem.tuning.astray * problem.spread)[problem.measured].all())


def white_estimate(point: Linearisation) -> tuple[Linearisation, Float[Tensor, "row column"]]:
    """The point under its best noise with no memory, and the residuals."""
    problem, off = point.problem, point.problem.samples.y
    point = point if point.fit.noise.white else point.under(point.fit.noise.without_memory())
    for _ in range(4):
        if not np.isfinite(point.reduction.logdet):
            break
        (fitted, off), noise = point.outcome(), point.fit.noise
        between, taken = spread_between(point, fitted.cpu().numpy()) if len(noise.between) else (noise.between, 0.0)
        point = point.under(
            replace(fit_scatter(problem, noise, fitted, off, _share_left(point, taken)), between=between)
        )
        ratio = np.exp(np.log(point.fit.noise.scatter / noise.scatter).mean())
        same = noise.times(ratio).resembles(point.fit.noise, 1.3)  # a multiple of the same noise gives the same fit
        if same or not _is_white(off * point.weights.observation, 5 * problem.tuning.white):
            break
    return point, off


def _correlated_estimate(white: Linearisation, off: Float[Tensor, "row column"]) -> Linearisation:
    """Each column's errors as a first-order autoregression, where that pays for its parameter."""
    problem, point = white.problem, white
    pairs, steps = problem.samples.consecutive, problem.samples.arrivals.step[:, None]
    for _ in range(2):
        z = off * white.weights.observation
        before = z.roll(1, 0)
        sums = [(part * pairs).sum(0) for part in (z * before, (z**2 + before**2) / 2, steps, 1)]
        products, squares, span, count = torch.stack(sums).cpu().numpy()
        rho = np.clip(products / (squares + 1e-300), 0, 1 - 1e-9)
        rho = np.where(-count * np.log1p(-(rho**2)) > np.log(problem.count), rho ** (count / (span + 1e-300)), 0.0)
        if not rho.any() or (1 - rho.max()) * problem.samples.longest < problem.tuning.fadings:
            return white
        point = white.under(replace(white.fit.noise, correlation=rho))
        if not np.isfinite(point.reduction.logdet):
            return white
        fitted, off = point.outcome()
        white = white.under(fit_scatter(problem, white.fit.noise, fitted, off, _share_left(point)))
        point = white.under(replace(white.fit.noise, correlation=rho))
    return point


def stochastic_estimate(point: Linearisation, tolerance: float, rounds: int = 8) -> Linearisation:
    """Fellner and Schall's iteration: each variance is scaled by its residuals' squares over their freedom.

    The freedom is what the same fit leaves of standard random residuals, the probes.
    """
    problem, samples, first_probe = point.problem, point.problem.samples, len(point.fit.theta) + 1
    best, least, point = point, np.inf, replace(point, probed=True)
    for _ in range(rounds):
        noise, gain = point.fit.noise, least - point.goal
        if gain > 0:
            best, least = point, point.goal
        if not gain > tolerance:
            break
        reduction, spare = point.reduction, max(1 - len(point.fit.theta) / problem.count, 0.1)
        gaps = reduction.residuals(samples.tensor(np.append(point.full_step, 1.0)))[1]
        kept = (reduction.measurements[:, :, first_probe:].square().mean(2) * samples.estimated).sum(0)
        sums = [reduction.continuity[:, :, first_probe:].square().mean(2), gaps.square()]
        free, squares = (torch.stack(sums) * samples.linked_node).sum(1).cpu().numpy()
        process_noise = noise.process_noise * np.sqrt(squares / np.maximum(spare * free, 1e-300))
        process_noise = np.maximum(process_noise, 1e-3 * noise.scatter[: len(free)]) * problem.has_process_noise
        share = np.maximum(spare * kept.cpu().numpy() / np.maximum(problem.unknown, 1), 1e-12)
        noise = fit_scatter(problem, replace(noise, process_noise=process_noise), *point.outcome(), share)
        point = point.under(_above_least_level(problem, noise), probed=True)
    return _rescaled(best) if least < np.inf else best


def _above_least_level(problem: Problem, noise: NoiseModel) -> NoiseModel:
    least = np.pad(noise.process_noise, (0, len(noise.level) - len(noise.process_noise))) * (problem.given_level == 0)
    return replace(noise, level=np.maximum(noise.level, problem.tuning.least_level * least))


def _share_left(point: Linearisation, taken: float = 0.0) -> Float[np.ndarray, " column"]:
    """Of the measurements' variance, that a deterministic fit leaves in its residuals.

    `taken` are the degrees of freedom of the runs' own constants, which include their means.
    """
    freedom = max(point.problem.count - len(point.fit.theta) + len(point.fit.noise.between) - taken, 0.5)
    return np.full(len(point.fit.noise.level), freedom / point.problem.samples.count)


def _rescaled(point: Linearisation) -> Linearisation:
    """The same proportions, at the scale that the residuals have."""
    freedom = max(point.problem.count - len(point.fit.theta), 0.5)
    factor = 1.0 if point.problem.absolute else np.sqrt(point.predicted(point.full_step) / freedom)
    return point.under(point.fit.noise.times(factor))


def _is_plain_noise(point: Linearisation, off: Float[Tensor, "row column"]) -> bool:
    weighted = off * point.weights.observation
    too_large = point.problem.absolute and weighted.square().sum() > 2 * point.problem.count + 10
    return not too_large and _is_white(weighted, point.problem.tuning.white)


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
