"""The first trajectory's future, with bands."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import sympy
from jaxtyping import Float
from scipy.special import softmax

from polyode.data.signals import Signal
from polyode.errors import InputError
from polyode.models.events import dose_at, with_observations
from polyode.models.field import NumpyField
from polyode.models.model import Model
from polyode.models.simulation import as_inputs, as_times, solve_with_doses
from polyode.results.equations import Equations
from polyode.results.text import LEVEL
from polyode.solvers.adaptive.inputs import RESTART, Field, knots
from polyode.solvers.adaptive.integration import RUNAWAY, Effort

DRAWS = 200  # in mirrored pairs; five then lie beyond each edge of the band
MOST_KICKS = 60  # of process noise; each restarts the solver


@dataclass(frozen=True)
class Forecast:
    """The forecast, and the 95% band of the true state: measurement noise comes on top."""

    t: Float[np.ndarray, " time"]
    values: Float[np.ndarray, "time output"]
    low: Float[np.ndarray, "time output"]
    high: Float[np.ndarray, "time output"]


def forecast(equations: Equations, t: Any, u: Any = None, seed: int = 0) -> Forecast:
    """From the fitted state at the end of the first trajectory, at later times `t`, with its own constants."""
    if equations.span is None or equations.ends is None:
        raise InputError("This model has no fitted last state to go on from. Use simulate(x0, t).")
    t, end = as_times(t), equations.span[1]
    if t[0] < end or t[-1] < t[0]:
        raise InputError(f"A forecast's times rise from the end of the data, {end:.10g}. For others, use simulate.")
    if u is None and equations.inputs and not _is_driven(equations):
        u = Signal(t, np.full((len(t), len(equations.inputs)), np.nan), ("hold",) * len(equations.inputs))
    times, signal, own = np.r_[end, t], as_inputs(equations, u, t), equations.of_run(0)
    values = own.simulate(equations.ends[0] - dose_at(own, end, signal) * equations.ends_in_dose, times, signal)
    low, high = band(equations, times, signal, float(np.nanmax(np.abs(values))), seed)
    return Forecast(t, values[1:], low[1:], high[1:])


def _is_driven(model: Model) -> bool:
    """Whether an input does more than set a start or a dose."""
    return sympy.Tuple(*model.sympy().values(), *model.observations.values()).has(*map(sympy.Symbol, model.inputs))


def band(
    equations: Equations, t: np.ndarray, signal: Signal | None, size: float, seed: int = 0
) -> Float[np.ndarray, "2 time output"]:
    """Quantiles over draws of the model, its coefficients and constants, the state at `t[0]` (the data's end), and
    the process noise that follows.

    A draw that has blown up counts as infinite, on the side where it went. Without a covariance the band is NaN.
    """
    outputs, rng = len(equations.outputs), np.random.default_rng(seed)
    if equations.covariance is None or equations.ends is None:
        return np.full((2, len(t), outputs), np.nan)
    members = equations.ensemble or (
        replace(equations.of_run(0), covariance=equations.covariance, bounds=equations.bounds),
    )
    pairs = np.diff(np.round(np.cumsum(softmax([m.evidence for m in members])) * DRAWS / 2), prepend=0).astype(int)
    batches = defaultdict(list)  # members with the same laws are integrated together
    for member, count in zip(members, pairs):
        batches[member.features, tuple(member.constants)].append((member, count))
    drawn = [tuple(zip(*batch)) for batch in batches.values() if any(count for _, count in batch)]
    values = np.concatenate([_paths(equations, own, np.array(counts), t, signal, size, rng) for own, counts in drawn])
    tail = int(DRAWS * (1 - LEVEL) / 2)
    last = values[np.arange(DRAWS), np.isfinite(values[..., 0]).sum(axis=1) - 1, None]
    values = np.where(np.isnan(values), np.copysign(np.inf, last - values[:, :1]), values)
    return np.sort(values, axis=0)[[tail - 1, -tail]]


def _paths(
    equations: Equations,
    members: Sequence[Equations],
    pairs: np.ndarray,
    t: np.ndarray,
    signal: Signal | None,
    size: float,
    rng: np.random.Generator,
) -> Float[np.ndarray, "draw time output"]:
    """Of so many pairs of draws from each member. They are NaN after a blow-up."""
    states, terms = len(equations.states), list(dict.fromkeys(term for member in members for term in member.terms()))
    draws = np.concatenate([_draws(member, terms, count, rng) for member, count in zip(members, pairs)])
    noises = np.repeat([_process_noise(member) for member in members], 2 * pairs, axis=0)
    constants = dict(zip(members[0].constants, draws.T[states + len(terms) :, :, None].copy()))
    if not equations.ends_in_dose:
        draws[:, :states] += dose_at(members[0], t[0], signal, constants)

    # Process noise comes as a kick after each of the data's typical steps, or after longer ones if those are many.
    step = max(getattr(members[0].noise, "step", None) or 0, (t[-1] - t[0]) / MOST_KICKS)
    kicks = equations.transition.drawn_at(np.arange(t[0], t[-1], step))[1:] if noises.any() and step else t[:0]
    field, values = with_estimates_as_states(members[0], terms), np.empty((len(draws), len(t), states))
    effort = Effort(
        1e-7, 200_000 + RESTART * (len(knots(signal)) + len(kicks)), RUNAWAY * max(size, np.abs(draws).max())
    )
    for begin, end in pairwise([t[0], *kicks, t[-1]]):
        rows, live = (t >= begin) & (t <= end), np.isfinite(draws).all(axis=1)
        path = np.full((len(draws), rows.sum() + 2, draws.shape[1]), np.nan)
        if live.any():
            times, own = np.r_[begin, t[rows], end], {name: value[live] for name, value in constants.items()}
            path[live] = solve_with_doses(field, members[0], draws[live], times, signal, effort, own)[0]
        spread = np.hypot(noises[:, 0], noises[:, 1] * path[:, 1:, :states].swapaxes(0, 1)).swapaxes(0, 1)
        path[:, 1:, :states] += (
            spread * np.sqrt(np.r_[t[rows], end] - begin)[:, None] * rng.standard_normal((len(draws), 1, states))
        )
        values[:, rows], draws = path[:, 1:-1, :states], path[:, -1]
    return with_observations(members[0], values, t, signal, constants)


def _process_noise(equations: Equations) -> Float[np.ndarray, "2 state"]:
    return (
        np.zeros((2, len(equations.states)))
        if equations.noise is None
        else equations.noise.process_parts(len(equations.states))
    )


def _draws(
    member: Equations, terms: list, pairs: int, rng: np.random.Generator
) -> Float[np.ndarray, "draw state+estimate"]:
    """The last state, the coefficients of all the `terms`, and the constants."""
    assert member.covariance is not None and member.ends is not None
    own, states = member.terms(), len(member.states)
    mean = np.r_[list(own.values()), list(member.constants.values()), member.ends[0]]
    draws = mean + _deviations(
        np.pad(member.covariance, (0, len(mean) - len(member.covariance))), member.freedom, pairs, rng
    )
    if member.bounds is not None:
        # Just inside them: a law may be undefined where its constant is zero.
        inside = np.where(member.bounds == 0, 1e-3 * mean[:-states, None], member.bounds)
        draws[:, :-states] = draws[:, :-states].clip(*inside.T)
    coefficients = np.zeros((len(draws), len(terms)))
    coefficients[:, [terms.index(term) for term in own]] = draws[:, : len(own)]
    return np.c_[draws[:, -states:], coefficients, draws[:, len(own) : -states]]


def _deviations(
    covariance: np.ndarray, freedom: float, pairs: int, rng: np.random.Generator
) -> Float[np.ndarray, "draw estimate"]:
    """From Student's t. What the data cannot identify does not change them, so it stays at its estimate."""
    spread = np.sqrt(np.abs(covariance.diagonal()))
    free = np.isfinite(spread) & (spread > 0)
    correlation = covariance[np.ix_(free, free)] / spread[free] / spread[free, None]
    variances, directions = np.linalg.eigh(np.nan_to_num(correlation, posinf=0, neginf=0))
    normal = rng.standard_normal((pairs, free.sum()))
    if np.isfinite(freedom):
        normal /= np.sqrt(rng.chisquare(max(freedom, 1), (pairs, 1)) / max(freedom, 1))
    deviations = np.zeros((pairs, len(spread)))
    deviations[:, free] = normal * np.sqrt(variances.clip(0)) @ directions.T * spread[free]
    return np.r_[deviations, -deviations]


def with_estimates_as_states(model: Model, terms: list[tuple[str, tuple[int, ...]]]) -> Field:
    """The field of these terms, with each coefficient and constant as a state that never changes.

    A draw is then a start, and all the draws are one batch.
    """
    states, count = len(model.states), len(terms)
    names = model.states + tuple(f"\0{k}" for k in range(count)) + tuple(model.constants)
    powers = np.array([exponents for _, exponents in terms], dtype=int).reshape(count, len(model.variables))
    exponents = np.c_[powers[:, :states], np.eye(count, len(names) - states, dtype=int), powers[:, states:]]
    coefficients = np.eye(len(names))[:, [model.states.index(state) for state, _ in terms]]
    if model.transition.carry:  # each is its own next value
        exponents = np.r_[exponents, np.eye(len(names), exponents.shape[1], dtype=int)[states:]]
        coefficients = np.c_[coefficients, np.eye(len(names))[:, states:]]
    return NumpyField(Model(names, exponents, coefficients, model.inputs, features=model.features, time=model.time))
