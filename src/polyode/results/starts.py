"""The initial state that best explains a record, by least squares on the start alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import Float

from polyode.data.signals import Signal
from polyode.models.events import with_observations
from polyode.models.field import NumpyField
from polyode.models.model import Model
from polyode.models.simulation import solve_with_doses
from polyode.models.transitions import Transition
from polyode.solvers.adaptive.inputs import RESTART, knots
from polyode.solvers.adaptive.integration import RUNAWAY, Effort
from polyode.solvers.least_squares import damping_for, least_squares
from polyode.solvers.levenberg_marquardt import levenberg_marquardt

NUDGE = 1e-6  # of a state's size, for derivatives by differences
CHAOS = 0.1  # once a nudge grows to this share of the data's spread, a longer record cannot refine the start
FORGOTTEN = 1e-3  # nor can it once every nudge has shrunk to this share of the least that any reached
FIT_VALUES = 2_000_000  # rows × states²; more are thinned, since they would barely move a start
ITERATIONS = 12  # for one length of record; a good guess needs two
LONG = 300  # autocorrelation times, or fifty periods of an oscillation. On a longer record a start is only refined,
REFINEMENTS = 4  # in this many iterations,
LOST = 0.2  # and not at all if the simulation already misses this share of the variance
EARLY = 24  # autocorrelation times in which the hidden states show their sizes
GAIN = 1e-3  # a step that promises a smaller share of the squared error is not taken


class Simulator(Protocol):
    """Equations, or a network, which also has a `numpy_field` and a `scoring_tolerance`."""

    @property
    def states(self) -> tuple[str, ...]: ...

    @property
    def hidden(self) -> int: ...

    @property
    def inputs(self) -> tuple[str, ...]: ...

    @property
    def transition(self) -> Transition: ...

    def rates(self, x: Any, u: Any = None, t: Any = 0.0) -> np.ndarray: ...

    def simulate(self, x0: Any, t: Any, u: Any = None) -> np.ndarray: ...


@dataclass(frozen=True)
class Record:
    """One trajectory, or a part of it, to compare a simulation with."""

    times: Float[np.ndarray, " time"]
    values: Float[np.ndarray, "time measured"]
    signal: Signal | None
    spread: Float[np.ndarray, " measured"]  # each state's standard deviation, over all trajectories
    autocorrelation_time: int  # rows over which the autocorrelation halves
    observed: int = 0  # how many of the columns, counted from the end, are observations and not states

    def measured(self, simulated: Float[np.ndarray, "... output"]) -> Float[np.ndarray, "... measured"]:
        """A simulation without its hidden states."""
        if not self.observed:
            return simulated[..., : len(self.spread)]
        return simulated[..., np.r_[: len(self.spread) - self.observed, -self.observed : 0]]

    def rows(self, start: int, stop: int, stride: int = 1) -> "Record":
        return replace(self, times=self.times[start:stop:stride], values=self.values[start:stop:stride])

    def residuals(self, simulated: np.ndarray) -> np.ndarray:
        """In units of the spread: zero where nothing was measured, NaN after a blow-up."""
        difference = (self.measured(simulated) - self.values) / self.spread
        return np.where(np.isnan(self.values), 0.0, difference)

    def cost(self, simulated: np.ndarray) -> np.ndarray:
        return np.nan_to_num(np.square(self.residuals(simulated)).sum(axis=(-2, -1)), nan=np.inf, posinf=np.inf)


class Trial(NamedTuple):
    """A start's simulation over a record."""

    simulated: Float[np.ndarray, "time output"]
    cost: float
    final: bool = False  # a longer record cannot refine the start: it is too sensitive to it, or has forgotten it


def follow(
    model: Simulator, x0: Float[np.ndarray, "start state"], record: Record, together: bool = False
) -> Float[np.ndarray, "start time output"]:
    """Simulates over a record's times, with an effort in proportion to what the record shows. Fails in silence.

    `x0` comes after any dose at the first time. It may be rows of an earlier simulation, observations and all.
    """
    x0 = x0[:, : len(model.states)]
    network: Any = None if isinstance(model, Model) else model
    field = NumpyField(model) if isinstance(model, Model) else network.numpy_field
    size = max(np.nanmax(np.abs(record.values), initial=0), record.spread.max(), np.abs(x0).max())
    restarts = np.diff(knots(record.signal).searchsorted(record.times[[0, -1]])).item()
    evaluations = 50_000 + 2000 * len(record.times) // record.autocorrelation_time + RESTART * restarts
    bound = np.inf if model.hidden or getattr(model, "doses", None) else RUNAWAY * size  # these have their own sizes
    effort = Effort(_tolerance(model, record), evaluations, min(bound, Effort.bound), together)
    states = solve_with_doses(field, model, x0, record.times, record.signal, effort)[0]
    return with_observations(model, states, record.times, record.signal)


def _tolerance(model: Any, record: Record) -> float:
    """A solver's error matters only beside the noise, though a long run may magnify it."""
    if not isinstance(model, Model):
        return model.scoring_tolerance
    noise = getattr(model, "noise", None)
    share = 0.0 if noise is None or not len(noise.level) else (noise.level / record.spread).min()
    return float(np.clip(1e-6 * share, 1e-10, 1e-7))


def from_best_start(
    model: Simulator, record: Record, guesses: Sequence[np.ndarray], known: np.ndarray
) -> Float[np.ndarray, "time output"]:
    """Fits ever longer parts of the record, since from a poor start a long one has many minima.

    `known` holds the states that are not to be fitted, and NaN for the others.
    """
    free = np.isnan(known)
    candidates = np.unique(np.where(free, guesses, known), axis=0)
    if not free.any():
        return follow(model, candidates, record)[0]
    lengths = [len(record.times)]
    while lengths[0] // 4 >= max(4 * record.autocorrelation_time, 2 * len(known)):
        lengths.insert(0, lengths[0] // 4)
    best = None
    for length in lengths:
        part, long = (
            record.rows(0, length, 1 + length * len(known) ** 2 // FIT_VALUES),
            length > LONG * record.autocorrelation_time,
        )
        starts = np.vstack([best.simulated[0, : len(known)], candidates]) if best else candidates
        if best and (best.final or (long and best.cost > LOST * len(best.simulated) * len(record.spread))):
            return _best_of(model, record, starts).simulated
        start = starts[0] if len(starts) == 1 or (best and long) else _best_of(model, part, starts).simulated[0]
        best = _refined(model, part, start[: len(known)], free, REFINEMENTS if best and long else ITERATIONS)
        if best.cost == np.inf and len(part.times) == length:  # what blows up within a part does so in the whole
            return np.pad(best.simulated, ((0, len(record.times) - length), (0, 0)), constant_values=np.nan)
    assert best is not None
    return best.simulated if len(best.simulated) == len(record.times) else follow(model, best.simulated[:1], record)[0]


def _best_of(model: Simulator, record: Record, starts: Float[np.ndarray, "start state"]) -> Trial:
    simulated = follow(model, starts, record)
    costs = record.cost(simulated)
    return Trial(simulated[costs.argmin()], float(costs.min()))


@dataclass(frozen=True)
class _Start:
    """A start, linearised by differences."""

    model: Simulator
    record: Record
    sizes: Float[np.ndarray, " state"]
    free: np.ndarray
    x: Float[np.ndarray, " state"]

    @cached_property
    def nudges(self) -> Float[np.ndarray, "free state"]:
        return np.diag(NUDGE * np.maximum(np.abs(self.x), 1e-3 * self.sizes))[self.free]

    @cached_property
    def simulated(self) -> Float[np.ndarray, "1+free time state"]:
        return follow(self.model, np.vstack([self.x, self.x + self.nudges]), self.record, together=True)

    @cached_property
    def cost(self) -> float:
        return float(self.record.cost(self.simulated[0]))

    @cached_property
    def linear(self) -> tuple[np.ndarray, np.ndarray]:
        residuals = self.record.residuals(self.simulated).reshape(len(self.simulated), -1)
        return (residuals[1:] - residuals[0]).T, -residuals[0]

    @property
    def chaotic(self) -> bool:
        return not np.abs(self.linear[0]).max() < CHAOS * max(1, np.abs(self.linear[1]).max())

    def step(self, share: float) -> tuple[np.ndarray, float]:
        """With its predicted gain. Differences are too rough for a damping under NUDGE² or so."""
        design, target = self.linear
        step = least_squares(design, target, max(damping_for(design, target, share), 100 * NUDGE**2))
        return step @ self.nudges, self.cost - float(np.square(design @ step - target).sum())

    @property
    def remaining(self) -> float:
        """As a share of the cost, or of rounding error."""
        return 0.0 if self.chaotic else self.step(1.0)[1] / max(self.cost, 1e-15 * len(self.linear[1]))

    def trial(self, share: float) -> tuple["_Start", float]:
        step, expected = self.step(share)
        moved = replace(self, x=self.x + step)
        return moved, (self.cost - moved.cost) / max(expected, 1e-300)


def _refined(model: Simulator, record: Record, x: np.ndarray, free: np.ndarray, iterations: int) -> Trial:
    """The best start near `x`."""
    sizes = record.spread[: len(x) - model.hidden]
    if model.hidden:
        early = follow(model, x[None], record.rows(0, EARLY * record.autocorrelation_time))
        reach = np.nan_to_num(np.abs(early[0, :, len(sizes) : len(x)])).max(axis=0)
        sizes = np.r_[sizes, np.where(reach > 0, reach, record.spread.mean())]
    start = _Start(model, record, sizes, free, x)
    if start.cost == np.inf and (alive := int(np.isfinite(start.simulated[0, :, 0]).sum())) > 1:
        # The guess blows up. What it simulated until then may still show a start that does not.
        early_start = levenberg_marquardt(replace(start, record=record.rows(0, alive)), GAIN, iterations)
        start = replace(start, x=early_start.x) if (early_start.x != x).any() else start
    best = levenberg_marquardt(start, GAIN, iterations)
    apart = np.abs((best.simulated[1:] - best.simulated[0])[..., : len(x)] / sizes)
    forgotten = apart[:, -1].max() < FORGOTTEN * apart.max(axis=(1, 2)).min()
    return Trial(best.simulated[0], best.cost, best.cost < np.inf and bool(best.chaotic or forgotten))
