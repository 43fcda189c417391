"""Estimation of the noise model, in turn with the fit.

While a model is wrong its drift is large, and loose links keep Gauss-Newton's problem nearly linear. As the model
improves the links tighten, so the estimate is also the schedule by which a fit approaches one exact solution.
"""

from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from polyode.fitting.elimination import Reduction
from polyode.fitting.gauss_newton import Point, descend
from polyode.fitting.noise import FLOOR, Noise
from polyode.fitting.problem import Problem
from polyode.fitting.scatter import fit_scatter, pooled_levels

ROUNDS = 8  # of estimating and refitting; clean data, whose noise falls by decades, need about four
PINNED = 1e-3  # measurement error as a share of the drift, at which segments in effect start from the data
ASTRAY = 0.4  # a solution that misses the data by this share of their spread no longer follows them
CORRELATED = 1.7  # standard errors; beyond this, residuals are not white and drift is worth estimating


def first_noise(problem: Problem, drift: Float[np.ndarray, " state"]) -> Noise:
    """The noise before any fit, from the smoother."""
    if problem.method.objective == "segments":
        ranges = np.ptp(problem.smooth.x, axis=0)  # each end's error counts as a share of its state's range
        ranges = np.where(ranges > 0, ranges, 1.0)
        return Noise(PINNED * ranges, 0 * ranges, ranges).times(np.mean(drift / ranges))
    smooth, samples = problem.smooth, problem.samples
    counts = problem.unknown.sum(axis=0) * (smooth.level > 0)
    level = pooled_levels(problem, smooth.level**2 * counts, counts)
    level = np.where(problem.given_level > 0, level, np.maximum(level, 0.03 * drift))
    off = samples.at_rows(samples.tensor(smooth.x)) - samples.y
    excess = (off * samples.at_rows(samples.tensor(smooth.suspects))).square() if smooth.suspects.any() else None
    return Noise(level, np.zeros_like(level), drift, excess=excess)


def settle(point: Point, rounds: int = ROUNDS) -> Point:
    """Fits the parameters, the noise and the solver's steps until they agree."""
    point = descend(point, tolerance=3.0)
    for _ in range(rounds):
        if point.cost == np.inf:
            break
        weighed = estimate(point)
        stepped = weighed.restepped()
        trial = descend(stepped)
        # Too few steps may have flattered the point, but not by much.
        if trial.result.deviance > point.result.deviance + 1 + 0.2 * point.problem.count * (stepped is not weighed):
            if point.fit.noise.tight:
                break
            # The links tightened too fast for Gauss-Newton to follow.
            trial = descend(point.under(replace(point.fit.noise, drift=point.fit.noise.drift / 5)))
            if trial.result.deviance > point.result.deviance:
                break
        agreed = stepped is weighed and trial.fit.noise.resembles(point.fit.noise, 1.5)
        agreed |= stepped is weighed is trial and trial.fit.noise.tight
        point = trial
        if agreed:
            break
    return descend(point)


def polish(point: Point) -> Point:
    """To full precision. Data that are exact to below the floor still have digits to give."""
    if point.fit.noise.total.max() < 10 * FLOOR:
        point = point.restepped(strictness=100)
        trial = point.moved(point.full_step) if point.cost < np.inf else point
        point = min(point, trial, key=lambda candidate: candidate.cost)
    return descend(point, 40, tolerance=1e-3)


def regrown(point: Point) -> Point:
    """The fit settled anew from noise that grows with the value, if it has none such and that might suit.

    A fit under even weights neglects the small values, and so hides that they are the more precise.
    """
    noise, x = point.fit.noise, point.fit.x
    spans = ((x.amin(0) > -0.1) & (x.amin(0) < 0.3)).cpu().numpy() & (point.problem.given_level == 0)
    fixed = point.problem.method.shared_noise or point.problem.method.objective != "latent"
    if fixed or not noise.tight or not (spans := spans & point.problem.measured & (noise.growth == 0)).any():
        return point
    level, growth = np.where(spans, 0.1 * noise.level, noise.level), np.where(spans, 1.5 * noise.level, noise.growth)
    return settle(point.under(replace(noise, level=level, growth=growth, size=x)))


def stiffen(point: Point) -> Point | None:
    """The fit as one exact solution through each run, if that still follows the data.

    It simulates best. Drift then shows as correlated residuals, which the yardstick discounts.
    """
    problem = point.problem
    while not point.fit.noise.tight:
        rigid, deviance, _ = tighten(point)
        if deviance == np.inf or not follows(problem, rigid.fit.noise):
            return None
        noise = point.fit.noise
        near = (noise.drift * np.sqrt(problem.samples.longest) < noise.scatter).all()
        level = np.where(problem.given_level > 0, noise.level, np.sqrt(noise.level * rigid.fit.noise.scatter))
        point = descend(
            (rigid if near else point.under(replace(noise, level=level, drift=noise.drift / 5))).restepped()
        )
        if point.cost == np.inf:
            return None
    point = settle(point.under(replace(point.fit.noise, rigid=True)))
    converged = point.result.deviance < _predicted_deviance(point, point.reduction) + 0.1 * problem.count
    return point if converged and follows(problem, point.fit.noise) else None


def follows(problem: Problem, noise: Noise) -> bool:
    return bool((noise.total < ASTRAY * problem.spread)[problem.measured].all())


def estimate(point: Point) -> Point:
    """The point under the noise that best explains its linearisation."""
    problem, noise = point.problem, point.fit.noise
    if problem.method.objective == "segments":
        return _rescaled(point, point.reduction)
    tight, deviance, off = tighten(point)
    level = tight.fit.noise.scatter
    if noise.rigid or deviance < np.inf and (level.max() < 2 * FLOOR or _is_plain_noise(tight, off)):
        return tight
    if noise.tight:
        point = point.under(first_noise(problem, level / 3 * problem.may_drift))
    loose, rival = _loosen(point)
    return loose if rival < deviance or deviance == np.inf else tight


def tighten(point: Point) -> tuple[Point, float, Tensor]:
    """The point under its best noise with no drift, the deviance predicted for it, and the residuals."""
    problem, noise = point.problem, point.fit.noise
    seen = problem.samples.telling.sum()
    freedom = np.full(len(noise.level), max(problem.count - len(point.fit.active), 0.5) / seen)
    point = point if noise.tight else point.under(replace(noise, drift=np.zeros_like(noise.drift)))
    for _ in range(4):
        if not np.isfinite(point.reduction.logdet):
            break
        x, off, _ = _outcome(point, point.reduction)
        noise, point = point.fit.noise, point.under(fit_scatter(problem, point.fit.noise, x, off, freedom))
        if _in_proportion(noise, point.fit.noise) or not _is_white(off * point.weights.observation, 5 * CORRELATED):
            return point, _predicted_deviance(point, point.reduction), off
    return point, _predicted_deviance(point, point.reduction), point.fit.x


def _loosen(point: Point) -> tuple[Point, float]:
    """Fellner and Schall's iteration: each variance is scaled by its residuals' squares over their freedom.

    The freedom is what the same fit leaves of standard random targets.
    """
    problem, rows = point.problem, len(point.problem.samples.y)
    unknown, may_drift = problem.samples.tensor(problem.unknown), problem.may_drift
    best, least = None, np.inf
    for _ in range(8):
        noise, reduction = point.fit.noise, point.reduced(probes=problem.probes)
        deviance = _predicted_deviance(point, reduction)
        gain = least - deviance
        if gain > 0:
            best, least = (point, reduction), deviance
        if not gain > 0.5 + 0.002 * problem.count:
            break
        x, off, residuals = _outcome(point, reduction)
        left = reduction.probed.square().mean(2) * max(1 - len(point.fit.active) / problem.count, 0.1)
        sums = [(left[:rows] * unknown).sum(0), left[rows:].sum(0), residuals[rows:].square().sum(0)]
        kept, free, squares = torch.stack(sums).cpu().numpy()
        drift = noise.drift * np.sqrt(squares / np.maximum(free, 1e-300))
        drift = np.maximum(drift, 1e-3 * noise.scatter) * may_drift
        share = kept / np.maximum(problem.unknown.sum(axis=0), 1)
        noise = fit_scatter(problem, replace(noise, drift=drift), x, off, np.maximum(share, 1e-12))
        point = point.under(replace(noise, level=np.maximum(noise.level, 0.03 * drift * (problem.given_level == 0))))
    return _rescaled(*best) if best else point, least


def _rescaled(point: Point, reduction: Reduction) -> Point:
    """The same proportions, at the scale that the residuals have."""
    if point.problem.absolute:
        return point
    freedom = max(point.problem.count - len(point.fit.active), 0.5)
    return point.under(point.fit.noise.times(np.sqrt(point.predicted(reduction, point.step(reduction)) / freedom)))


def _outcome(point: Point, reduction: Reduction) -> tuple[Tensor, Tensor, Tensor]:
    """After a full step: the states, their distance from the measurements, and the weighted residuals."""
    samples = point.problem.samples
    step = samples.tensor(np.append(point.step(reduction), 1.0))
    x = point.fit.x + reduction.shifts @ step
    return x, samples.at_rows(x) - samples.y, reduction.residuals @ step


def _predicted_deviance(point: Point, reduction: Reduction) -> float:
    if not np.isfinite(reduction.logdet):
        return np.inf
    return point.deviance(point.predicted(reduction, point.step(reduction)), reduction)


def _in_proportion(old: Noise, new: Noise) -> bool:
    """Whether the two give nearly the same fit, as they do if one is a multiple of the other."""
    ratio = np.exp(np.log(new.scatter / old.scatter).mean())
    return old.times(ratio).resembles(new, 1.3)


def _is_plain_noise(point: Point, off: Float[Tensor, "row state"]) -> bool:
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
