"""The elimination of the states, against a dense solve and a Kalman filter."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import expm

from polyode.data.arrays import from_arrays
from polyode.inference.gauss_newton import Linearisation
from polyode.inference.method import Method
from polyode.inference.noise import NoiseModel
from polyode.inference.problem import Problem
from polyode.models.build import build_model

RNG = np.random.default_rng(0)
T = np.cumsum(RNG.uniform(0.1, 0.4, 14))
Y = np.c_[np.cos(T), np.sin(T)] + 0.1 * RNG.standard_normal((14, 2))
Y[[3, 8], [0, 1]] = np.nan
ACTIVE, THETA = np.array([1, 2, 4]), np.array([-0.03, -0.2, 0.25])  # x and y in x', and x in y'


def linearised(process_noise=(0.05, 0.2), correlation=None):
    data = from_arrays(Y, T, errors=[0.1, 0.07] if correlation is None else None)
    problem = Problem.build(data, build_model(data, 1), Method(solver="dop853", substeps=2))
    noise = NoiseModel(np.array([0.1, 0.07]) / problem.units.states, np.zeros(2), np.array(process_noise))
    noise = replace(noise, correlation=correlation)
    return Linearisation.fresh(problem, ACTIVE, THETA, problem.states_along(problem.smooth), noise)


@pytest.mark.parametrize("correlation", [None, np.array([0.8, 0.3])])
def test_the_step_and_the_determinant_are_those_of_the_dense_problem(correlation):
    point = linearised(correlation=correlation)
    weights, path, x = point.weights, point.path, point.fit.x.numpy()
    seen, tied = np.diag(weights.observation.numpy().ravel()), weights.continuity[1:].numpy().ravel()
    if correlation is not None:
        rho = weights.correlation.numpy().ravel()
        assert np.count_nonzero(rho) == 2 * 13 - 4  # a missing value parts its neighbours
        seen = (np.eye(28) - np.diag(rho[2:], -2)) / np.sqrt(1 - rho**2)[:, None] @ seen
    gaps = np.eye(26, 28, 2)
    for k, block in enumerate(path.transition[1:].numpy()):
        gaps[2 * k : 2 * k + 2, 2 * k : 2 * k + 2] = -block
    by_states = np.r_[seen, tied[:, None] * gaps]
    by_theta = np.r_[np.zeros((28, 3)), -tied[:, None] * point.parameter_jacobian[1:].numpy().reshape(26, 3)]
    off = (x - point.problem.samples.y.numpy()).ravel()
    residuals = np.r_[seen @ off, tied * (x[1:] - path.end[1:].numpy()).ravel()]
    step, (squares,), *_ = np.linalg.lstsq(np.c_[by_states, by_theta], -residuals)
    assert point.full_step == pytest.approx(step[28:], rel=1e-8)
    assert (point.moved(point.full_step).fit.x.numpy() - x).ravel() == pytest.approx(step[:28], abs=1e-9)
    assert point.predicted(point.full_step) == pytest.approx(squares, rel=1e-9)
    assert point.reduction.logdet == pytest.approx(np.linalg.slogdet(by_states.T @ by_states)[1], rel=1e-10)


@pytest.mark.parametrize("process_noise", [(0.05, 0.2), (0.3, 0.01), (0, 0)])
def test_the_deviance_is_a_kalman_filters(process_noise):
    point = linearised(process_noise)
    problem, vague = point.problem, 1e6
    rates, y = problem.terms.coefficients(ACTIVE, THETA)[:, 1:], Y / problem.units.states
    mean, covariance, deviance = np.zeros(2), vague * np.eye(2), -2 * np.log(vague)
    for k, row in enumerate(y):
        if k:
            transition = expm(rates * problem.samples.dt[k - 1])
            gained = np.diag(point.weights.continuity[k].numpy() ** -2.0)
            mean, covariance = transition @ mean, transition @ covariance @ transition.T + gained
        for i in np.flatnonzero(np.isfinite(row)):
            variance, surprise = covariance[i, i] + point.fit.noise.level[i] ** 2, row[i] - mean[i]
            gain, deviance = covariance[i] / variance, deviance + np.log(variance) + surprise**2 / variance
            mean, covariance = mean + gain * surprise, covariance - np.outer(gain, gain) * variance
    penalty = np.log(problem.count) * np.count_nonzero(process_noise)
    assert point.deviance(point.predicted()) == pytest.approx(deviance + penalty, abs=1e-4)
