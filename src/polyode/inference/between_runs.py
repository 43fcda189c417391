"""Nonlinear mixed effects: how far constants differ between runs, and what each run's own are.

A run's deviation η is a state with rate zero, whose start has the prior N(0, ω²). Eliminating the states integrates
it out by Laplace's method, with the Gauss-Newton curvature, as Lindstrom and Bates (1990) do.
"""

from dataclasses import replace

import numpy as np
from jaxtyping import Float

from polyode.inference.gauss_newton import Linearisation
from polyode.inference.posterior import Gaussian, start_covariances
from polyode.models.population import multiplicative

VAGUE = 30.0  # a separate constant's prior is this many times as wide as the runs' values are apart


def spread_between(point: Linearisation, x: Float[np.ndarray, "node state"]) -> tuple[Float[np.ndarray, " own"], float]:
    """A step of MacKay's iteration towards each ω's maximum likelihood, and the degrees of freedom that the η take."""
    problem, between = point.problem, point.fit.noise.between
    eta, variance = x[problem.samples.opens, problem.own], start_covariances(point).diagonal(0, 1, 2)[:, problem.own]
    taken = (1 - variance / between**2).clip(1e-9, 1).sum(axis=0)
    estimate = np.sqrt(np.square(eta).sum(axis=0) / taken)
    estimate = np.where(taken < 1e-3, np.maximum(estimate, between), estimate)  # no data could show one so small
    drawn = np.arange(len(between)) < len(problem.model.varying)
    return np.where(drawn, estimate, VAGUE * estimate).clip(between / VAGUE, between * VAGUE), float(taken.sum())


def own_constants(point: Linearisation, gaussian: Gaussian) -> tuple[np.ndarray, np.ndarray]:
    """Each run's value of the constants that differ, and its standard deviation: both (run, own)."""
    problem, places = point.problem, _places(point, gaussian)
    opens, factor, k = problem.samples.opens, multiplicative(problem.model), point.fit.theta[places]
    eta = point.fit.x[opens, problem.own].cpu().numpy()
    values = np.where(factor, k * np.exp(eta * factor), k + eta)
    slopes = point.reduction.shifts[opens, problem.own, :-1].cpu().numpy()
    slopes = slopes + np.eye(len(gaussian.theta))[places] / np.where(factor, k, 1)[:, None]
    variance = (
        np.square(slopes @ gaussian.root).sum(axis=2) + start_covariances(point).diagonal(0, 1, 2)[:, problem.own]
    )
    return values, np.sqrt(variance) * np.where(factor, np.abs(values), 1)


def of_population(point: Linearisation, gaussian: Gaussian) -> Gaussian:
    """The point's own posterior, without the η. A separate constant stands for the mean of the runs' values."""
    problem, places = point.problem, _places(point, gaussian)
    if not len(places):
        return gaussian
    opens, apart = problem.samples.opens, np.arange(len(places)) >= len(problem.model.varying)
    size = np.where(multiplicative(problem.model), gaussian.theta[places], 1.0) * apart
    root = np.pad(gaussian.root, ((0, 0), (0, len(places))))
    slopes = point.reduction.shifts[opens, problem.own, :-1].mean(0).cpu().numpy()
    root[places] += size[:, None] * (slopes @ root)
    variance = start_covariances(point).diagonal(0, 1, 2)[:, problem.own].mean(axis=0) / len(opens)
    root[places, -len(places) :] = np.diag(size * np.sqrt(variance))
    freedom = min(gaussian.freedom, max(len(opens) - 1, 1)) if problem.model.varying else gaussian.freedom
    return replace(of_first_run(point, gaussian), theta=gaussian.theta, root=root, freedom=freedom)


def of_first_run(point: Linearisation, gaussian: Gaussian) -> Gaussian:
    """A posterior with the first run's own constants in place of the population's, and without the η."""
    own, places = point.problem.own, _places(point, gaussian)
    if not len(places):
        return gaussian
    variances, axes = np.linalg.eigh(gaussian.last_covariance)
    last_root = np.c_[gaussian.last_slope @ gaussian.root, axes * np.sqrt(variances.clip(0))]
    root, theta = np.pad(gaussian.root, ((0, 0), (0, len(axes)))), gaussian.theta.copy()
    factor, eta = multiplicative(point.problem.model), gaussian.last[own]
    ratio = np.exp(eta * factor)
    theta[places] = np.where(factor, theta[places] * ratio, theta[places] + eta)
    root[places] = root[places] * ratio[:, None] + last_root[own] * np.where(factor, theta[places], 1)[:, None]
    last_root, size = last_root[: own.start], np.linalg.norm(root, axis=1) + 1e-300
    slope = last_root @ np.linalg.pinv(root / size[:, None]) / size
    rest = last_root - slope @ root
    return replace(
        gaussian,
        theta=theta,
        root=root,
        last=gaussian.last[: own.start],
        last_slope=slope,
        last_covariance=rest @ rest.T,
    )


def _places(point: Linearisation, gaussian: Gaussian) -> list[int]:
    """Of the constants that differ, in θ."""
    model = point.problem.model
    return [len(gaussian.active) + list(model.constants).index(name) for name in model.differing]
