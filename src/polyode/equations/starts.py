"""The initial state that best explains a record, by least squares on the start alone."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from jaxtyping import Float

from polyode.data.signals import Signal
from polyode.equations.field import NumpyField
from polyode.equations.inputs import RESTART, knots
from polyode.equations.integration import Effort
from polyode.equations.result import Equations
from polyode.equations.simulation import solve
from polyode.errors import DoubtWarning

NUDGE = 1e-6  # of a state's size, for derivatives by differences
CHAOS = 0.1  # once a nudge grows to this share of the data's spread, a longer record cannot refine the start
RUNAWAY = 1e6  # a state this many times the size of the data has blown up
FIT_ROWS = 20_000  # more rows than this are thinned: they would barely move a start
ITERATIONS = 12  # for one length of record; a good guess needs two
GAIN = 1e-3  # a step that promises a smaller share of the squared error is not taken


class Simulator(Protocol):
    """Equations, or a network."""

    @property
    def states(self) -> tuple[str, ...]: ...

    @property
    def hidden(self) -> int: ...

    @property
    def inputs(self) -> tuple[str, ...]: ...

    def rates(self, x: Any, u: Any = None, t: Any = 0.0) -> np.ndarray: ...

    def simulate(self, x0: Any, t: Any, u: Any = None) -> np.ndarray: ...


@dataclass(frozen=True)
class Record:
    """One trajectory, or a part of it, to compare a simulation with."""

    times: Float[np.ndarray, " time"]
    values: Float[np.ndarray, "time measured"]
    signal: Signal | None
    spread: Float[np.ndarray, " measured"]  # each state's standard deviation, over all trajectories
    memory: int  # rows over which the autocorrelation halves

    def rows(self, start: int, stop: int, stride: int = 1) -> "Record":
        return replace(self, times=self.times[start:stop:stride], values=self.values[start:stop:stride])

    def residuals(self, simulated: np.ndarray) -> np.ndarray:
        """In units of the spread: zero where nothing was measured, NaN after a blow-up."""
        difference = (simulated[..., : len(self.spread)] - self.values) / self.spread
        return np.where(np.isnan(self.values), 0.0, difference)

    def cost(self, simulated: np.ndarray) -> np.ndarray:
        return np.nan_to_num(np.square(self.residuals(simulated)).sum(axis=(-2, -1)), nan=np.inf, posinf=np.inf)


def attempt(
    model: Simulator, x0: Float[np.ndarray, "start state"], t: np.ndarray, signal: Signal | None, effort: Effort
) -> Float[np.ndarray, "start time state"]:
    """A simulation that fails in silence, with NaN."""
    if isinstance(model, Equations) and not model.static:
        return solve(NumpyField(model), x0, t, signal, effort)[0]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DoubtWarning)
        return np.reshape(model.simulate(x0, t, signal), (-1, len(t), x0.shape[1]))


def follow(model: Simulator, x0: Float[np.ndarray, "start state"], record: Record) -> np.ndarray:
    """Simulates over a record's times, with an effort in proportion to what the record shows."""
    size = max(np.nanmax(np.abs(record.values), initial=0), record.spread.max(), np.abs(x0).max())
    restarts = np.diff(knots(record.signal).searchsorted(record.times[[0, -1]])).item()
    evaluations = 50_000 + 2000 * len(record.times) // record.memory + RESTART * restarts
    bound = np.inf if model.hidden else RUNAWAY * size  # hidden states have units of their own
    return attempt(model, x0, record.times, record.signal, Effort(1e-10, evaluations, min(bound, Effort.bound)))


def fit_start(model: Simulator, record: Record, guesses: Sequence[np.ndarray], known: np.ndarray) -> np.ndarray:
    """Fits ever longer parts of the record, since from a poor start a long one has many minima.

    `known` holds the states that are not to be fitted, and NaN for the others.
    """
    free = np.isnan(known)
    candidates = np.where(free, guesses, known)
    best, sensitive = candidates[0], False
    lengths = [len(record.times)]
    while lengths[0] // 4 >= max(4 * record.memory, 2 * len(known)):
        lengths.insert(0, lengths[0] // 4)
    for length in lengths if free.any() else ():
        part = record.rows(0, length, 1 + length // FIT_ROWS)
        if sensitive and length < lengths[-1]:
            continue
        rivals = np.unique(np.vstack([best, candidates]), axis=0)
        if len(rivals) > 1:
            best = rivals[part.cost(follow(model, rivals, part)).argmin()]
        if not sensitive:
            best, sensitive = _gauss_newton(model, part, best, free)
    return best


def _gauss_newton(
    model: Simulator, record: Record, x: np.ndarray, free: np.ndarray, retreat: bool = True
) -> tuple[np.ndarray, bool]:
    """The best start near `x`, and whether the record is too sensitive to it for derivatives to hold."""
    sizes = record.spread
    if model.hidden:
        reach = np.nan_to_num(np.abs(follow(model, x[None], record)[0, :, len(sizes) :])).max(axis=0)
        sizes = np.r_[sizes, np.where(reach > 0, reach, sizes.mean())]
    best, least, step, failures = x, np.inf, np.zeros(len(x)), 0
    for _ in range(ITERATIONS):
        x = best + step
        nudges = np.diag(NUDGE * np.maximum(np.abs(x), 1e-3 * sizes))[free]
        simulated = follow(model, np.vstack([x, x + nudges]), record)
        cost = float(record.cost(simulated[0]))
        alive = int(np.isfinite(simulated[0, :, 0]).sum())
        if cost == least == np.inf and not step.any() and retreat and alive > 1:
            # The guess blows up. What it simulated until then may still show a start that does not.
            step = _gauss_newton(model, record.rows(0, alive), x, free, retreat=False)[0] - x
        elif not cost < least:
            step, failures = step / 4, failures + 1
            if failures > 3 or not step.any():
                break
        if not cost < least:
            continue
        best, least = x, cost
        residuals = record.residuals(simulated).reshape(len(simulated), -1)
        jacobian = (residuals[1:] - residuals[0]).T
        if not np.abs(jacobian).max() < CHAOS * max(1, np.abs(residuals[0]).max()):
            return best, True
        norms = np.linalg.norm(jacobian, axis=0)
        jacobian /= np.where(norms > 0, norms, 1)
        move = np.linalg.lstsq(jacobian, -residuals[0], rcond=1e-5)[0]
        if np.square(jacobian @ move).sum() < max(GAIN * cost, 1e-18 * len(jacobian)):
            break
        step = move / np.where(norms > 0, norms, 1) @ nudges
    return best, False
