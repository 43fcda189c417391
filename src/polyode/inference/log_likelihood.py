"""A fit's likelihood in the user's units, as other software reports it."""

from dataclasses import replace

import numpy as np
import torch
from scipy.special import gammaln, log_ndtr, xlogy

from polyode.inference.elimination import normal_matrix
from polyode.inference.gauss_newton import Linearisation
from polyode.inference.problem import Problem
from polyode.solvers.block_tridiagonal import solve_block_tridiagonal

START_WEIGHT = 1e3  # a start is held with this many times the weight of the segment that leaves it


def log_likelihood(point: Linearisation) -> float:
    """At the fitted parameters, free starts and separate constants, and at the best overall scale of the noise.

    The other states and the varying constants are integrated out.
    """
    problem, samples, weights = point.problem, point.problem.samples, point.weights
    held = ~samples.predicted
    held[samples.tensor(samples.opens), problem.own.start + len(problem.model.varying) :] = True
    weight = torch.where(held, START_WEIGHT * weights.continuity.amax(0).clamp(min=1), weights.continuity)
    blocks = normal_matrix(samples, point.measurements, replace(point.continuity, weight=weight))
    logdet = solve_block_tridiagonal(*blocks, point.fit.x.new_zeros(*weight.shape, 1))[1]
    priors = torch.where(samples.predicted, weights.continuity, 1.0)  # which `constant` holds already
    volume = float(logdet - 2 * ((weight / priors).log() * held).sum()) + weights.constant - weights.penalty
    under = (
        np.zeros(0)
        if samples.censored is None
        else (point.off[0] * weights.observation)[samples.censored].cpu().numpy()
    )
    squares = point.cost + weights.quiet + 2 * log_ndtr(-under).sum()  # of the other values

    def deviance(scale: float) -> float:
        return squares / scale + samples.count * np.log(2 * np.pi * scale) - 2 * log_ndtr(-under / np.sqrt(scale)).sum()

    scale = 1.0 if problem.absolute else squares / samples.count
    if len(under) and not problem.absolute:
        scale = min(scale * np.geomspace(0.5, 4, 100), key=deviance)
    return -(deviance(scale) + volume) / 2 - log_units(problem) + _counts_less_normal(point, scale)


def log_units(problem: Problem) -> float:
    """What turns a log density of the scaled measurements into one of the user's."""
    return float(problem.samples.telling.sum(0).cpu().numpy() @ np.log(problem.units.columns))


def _counts_less_normal(point: Linearisation, scale: float) -> float:
    """Counts have a Poisson distribution or, if they scatter more, a negative binomial one."""
    noise, samples, total = point.fit.noise, point.problem.samples, 0.0
    for column in np.flatnonzero(noise.counted) if noise.counted is not None and noise.white else ():
        unit, rows = samples.units.columns[column], samples.estimated[:, column]
        parts = samples.at_rows(point.fitted), samples.y, np.sqrt(scale) / point.weights.observation
        mean, count, std = (part[rows, column].cpu().numpy() * unit for part in parts)
        normal = -(((mean - count) / std) ** 2 + np.log(2 * np.pi * std**2)) / 2
        mean, excess = mean.clip(1e-9), scale * noise.growth[column] ** 2 * unit - 1
        exact = xlogy(count, mean) - mean
        if excess > 1e-3:
            size = mean / excess
            exact = gammaln(count + size) - gammaln(size) + count * np.log(excess) - (count + size) * np.log1p(excess)
        total += float((exact - gammaln(count + 1) - normal).sum())
    return total
