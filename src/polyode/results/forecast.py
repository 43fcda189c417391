"""The first trajectory's future, with bands."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float

from polyode.data.signals import Signal
from polyode.errors import InputError
from polyode.models.field import NumpyField
from polyode.models.model import Model
from polyode.models.simulation import as_inputs, as_times
from polyode.results.equations import Equations
from polyode.results.text import LEVEL
from polyode.solvers.adaptive.inputs import RESTART, Field, knots
from polyode.solvers.adaptive.integration import RUNAWAY, Effort

DRAWS = 200  # in mirrored pairs; five then lie beyond each edge of the band


@dataclass(frozen=True)
class Forecast:
    """The forecast, and the 95% band of the true state: measurement noise comes on top."""

    t: Float[np.ndarray, " time"]
    values: Float[np.ndarray, "time state"]
    low: Float[np.ndarray, "time state"]
    high: Float[np.ndarray, "time state"]


def forecast(equations: Equations, t: Any, u: Any = None, seed: int = 0) -> Forecast:
    """From the fitted state at the end of the first trajectory, at later times `t`."""
    if equations.span is None or equations.ends is None:
        raise InputError("This model has no fitted last state to go on from. Use simulate(x0, t).")
    t, end = as_times(t), equations.span[1]
    if t[0] < end or t[-1] < t[0]:
        raise InputError(f"A forecast's times rise from the end of the data, {end:.10g}. For others, use simulate.")
    times, signal = np.r_[end, t], as_inputs(equations, u, t)
    values = equations.simulate(equations.ends[0], times, signal)
    low, high = band(equations, times, signal, float(np.nanmax(np.abs(values))), seed)
    return Forecast(t, values[1:], low[1:], high[1:])


def band(
    equations: Equations, t: np.ndarray, signal: Signal | None, size: float, seed: int = 0
) -> Float[np.ndarray, "2 time state"]:
    """Quantiles over joint draws of the coefficients, the constants and the state at `t[0]`, the data's end.

    A draw that has blown up counts as infinite, on the side where it went. Without a covariance the band is NaN.
    """
    states = len(equations.states)
    if equations.covariance is None or equations.ends is None:
        return np.full((2, len(t), states), np.nan)
    mean = np.r_[list(equations.terms().values()), list(equations.constants.values()), equations.ends[0]]
    covariance = np.pad(equations.covariance, (0, len(mean) - len(equations.covariance)))
    draws = np.roll(mean + _deviations(covariance, equations.freedom, seed), states, axis=1)
    effort = Effort(1e-7, 200_000 + RESTART * len(knots(signal)), RUNAWAY * max(size, np.abs(mean).max()))
    values = equations.transition.solve(_with_estimates_as_states(equations), draws, t, signal, effort)[0][..., :states]
    tail = int(DRAWS * (1 - LEVEL) / 2)
    last = values[np.arange(DRAWS), np.isfinite(values[..., 0]).sum(axis=1) - 1, None]
    values = np.where(np.isnan(values), np.copysign(np.inf, last - values[:, :1]), values)
    return np.sort(values, axis=0)[[tail - 1, -tail]]


def _deviations(covariance: np.ndarray, freedom: float, seed: int) -> Float[np.ndarray, "draw estimate"]:
    """From Student's t. What the data cannot identify does not change them, so it stays at its estimate."""
    spread = np.sqrt(np.abs(covariance.diagonal()))
    free = np.isfinite(spread) & (spread > 0)
    correlation = covariance[np.ix_(free, free)] / spread[free] / spread[free, None]
    variances, directions = np.linalg.eigh(np.nan_to_num(correlation, posinf=0, neginf=0))
    rng = np.random.default_rng(seed)
    normal = rng.standard_normal((DRAWS // 2, free.sum()))
    if np.isfinite(freedom):
        normal /= np.sqrt(rng.chisquare(max(freedom, 1), (DRAWS // 2, 1)) / max(freedom, 1))
    deviations = np.zeros((DRAWS // 2, len(spread)))
    deviations[:, free] = normal * np.sqrt(variances.clip(0)) @ directions.T * spread[free]
    return np.r_[deviations, -deviations]


def _with_estimates_as_states(equations: Equations) -> Field:
    """The same system, with each coefficient and constant as a state that never changes: a draw is then a start."""
    rows, columns = np.nonzero(equations.coefficients)
    states, terms, constants = len(equations.states), len(rows), len(equations.constants)
    names = equations.states + tuple(f"\0{k}" for k in range(terms)) + tuple(equations.constants)
    before, after = np.split(equations.exponents[columns], [states], axis=1)
    coefficients = np.zeros((len(names), terms))
    coefficients[rows, np.arange(terms)] = 1
    exponents = np.hstack([before, np.eye(terms, terms + constants, dtype=int), after])
    kept = (
        np.eye(len(names), len(names) + after.shape[1], dtype=int)[states:]
        if equations.transition.carry
        else exponents[:0]
    )
    coefficients = np.c_[coefficients, equations.transition.carry * kept[:, : len(names)].T]
    features, time = equations.features, equations.time
    return NumpyField(
        Model(names, np.r_[exponents, kept], coefficients, equations.inputs, features=features, time=time)
    )
