"""How well a simulation reproduces data. Every simulation starts from a fitted initial state."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Float
from scipy import fft

from polyode.data.trajectories import Trajectories
from polyode.errors import InputError
from polyode.models.events import dose_at, known_start
from polyode.models.variables import start_times
from polyode.results.ahead import one_step_ahead
from polyode.results.equations import Equations
from polyode.results.starts import Record, Simulator, from_best_start
from polyode.solvers.adaptive.inputs import knots

# Limits that keep scoring to seconds. Lengths are in autocorrelation times.
MAX_TRAJECTORIES = 32
MAX_LENGTH = 3000  # in all: 500 periods of an oscillation
MAX_LENGTH_EACH = 1000  # a simulation that follows a run for this long, or leaves it, has shown what it will do
MAX_JUMPS = 10_000  # of the inputs, in all; each restarts the solver
MAX_STEPS = 600  # that are predicted one at a time, in all
WINDOWS = 12
WINDOW_LENGTH = 4  # two thirds of a period


@dataclass(frozen=True)
class Run:
    """One trajectory and its simulation, hidden states included. Its record has a blank row for an earlier start."""

    index: int
    record: Record
    simulated: Float[np.ndarray, "time output"]
    model: Simulator  # with this trajectory's own constants


@dataclass(frozen=True)
class Score:
    """Errors are RMSE over each state's standard deviation, averaged over the states. A blow-up makes them infinite."""

    model: Simulator
    runs: tuple[Run, ...]
    new: bool = False  # the model was not fitted to these data
    data: Trajectories | None = None

    @cached_property
    def error(self) -> float:
        return float(_errors(self.runs).mean())

    @cached_property
    def r2(self) -> float:
        return float(1 - np.square(_errors(self.runs)).mean())

    @cached_property
    def window_error(self) -> float:
        """Over short windows, each from its own fitted start: a right model of a chaotic system stays close there."""
        windows = [(run, *rows) for run in self.runs for rows in _windows(run.record, len(self.model.states))]
        runs = []
        for run, first, last in (windows[k] for k in spaced(len(windows), WINDOWS)):
            record, passing = run.record.rows(first, last), run.simulated[first, : len(self.model.states)]
            guesses = [passing] if np.isfinite(passing).all() else []
            runs.append(_run(run.model, run.index, record, guesses, np.full(len(passing), np.nan)))
        return float(_errors(tuple(runs)).mean()) if runs else self.error

    @cached_property
    def without_outliers(self) -> "Score":
        """On the values that the fit did not set aside."""
        noise = getattr(self.model, "noise", None)
        if self.new or self.data is None or noise is None or not len(noise.outliers):
            return self
        values = [x.copy() for x in self.data.values]
        for run, row, column in noise.outliers.tolist():
            values[run][row, column] = np.nan
        return score(self.model, replace(self.data, values=tuple(values)))

    @cached_property
    def ahead(self) -> tuple[Run, ...]:
        """With process noise, the first rows of each run, each predicted from those before it. Otherwise empty."""
        model, runs = self.model, []
        if not (isinstance(model, Equations) and model.noise and model.noise.process_noise.any()):
            return ()
        for run in self.runs:
            assert isinstance(run.model, Equations)
            record = run.record.rows(0, MAX_STEPS // len(self.runs))
            start = run.simulated[0, : len(model.states)]
            runs.append(replace(run, record=record, simulated=one_step_ahead(run.model, record, start)))
        return tuple(runs)

    @cached_property
    def one_step_error(self) -> float | None:
        """Of those predictions, from the second time on. None without process noise."""
        runs = [replace(run, record=run.record.rows(1, MAX_STEPS), simulated=run.simulated[1:]) for run in self.ahead]
        return float(_errors(tuple(runs)).mean()) if runs else None


def score(
    model: Simulator, data: Trajectories, like: Score | None = None, *, new: bool = False, refine: bool = True
) -> Score:
    """Simulates each trajectory of `data`: with its own constants or, if the data are `new`, with the population's.

    `like` is another model's score on the same data, which saves preparing them again. Each start is refined by
    least squares; without `refine`, it stays where the model's own fit put it.
    """
    starts, runs, data = getattr(model, "starts", None), [], aligned(model, data)
    # Least squares on the values themselves would pull a start away from the small ones, which the fit had weighed.
    noise = getattr(model, "noise", None)
    weighed = noise is not None and noise.relative().any() and not noise.process_noise.any()
    keeps_starts = (weighed or not refine) and not new and starts is not None and len(starts) == len(data)
    for i, record in [(run.index, run.record) for run in like.runs] if like else _records(model, data):
        own = model.of_run(i) if isinstance(model, Equations) and not new else model
        dose = dose_at(own, record.times[0], record.signal)
        guesses = [] if starts is None else [starts[i % len(starts)] + dose]
        known = known_start(own, record.times[0], record.signal) + dose
        measured = len(known) - model.hidden
        if record.times[0] == data.times[i][0]:
            known[np.flatnonzero(data.absent[i, :measured])] = 0.0
            if data.errors is not None:
                exact = np.flatnonzero(((data.errors[i][0] == 0) & np.isfinite(record.values[0]))[:measured])
                known[exact] = record.values[0, exact]
        runs.append(_run(own, i, record, guesses, guesses[0] if keeps_starts else known))
    return Score(model, tuple(runs), new, data)


def last_state(run: Run, data: Trajectories) -> Float[np.ndarray, " output"]:
    """Where the simulation ends. If the score covered only the run's beginning, that of as many rows at its end."""
    times, values, rows = data.times[run.index], data.values[run.index], len(run.record.times)
    if run.record.times[-1] < times[-1]:
        record, states = replace(run.record, times=times[-rows:], values=values[-rows:]), len(run.model.states)
        run = _run(run.model, run.index, record, [], np.full(states, np.nan))
    return run.simulated[-1]


def aligned(model: Simulator, data: Trajectories) -> Trajectories:
    """With the columns in the model's order, and the inputs joined by its rules."""
    columns = getattr(model, "columns", ())
    data = data.in_order(columns) if set(columns) == set(data.names) else data
    return data.joined_by(getattr(model, "interpolation", ()))


def _records(model: Simulator, data: Trajectories) -> Iterator[tuple[int, Record]]:
    """The trajectories that are scored, by their numbers."""
    chosen = spaced(len(data), MAX_TRAJECTORIES).tolist()
    if all(np.isnan(data.values[i]).all() for i in chosen):
        raise InputError("There are no measured values to score.")
    spread, observed = _spread(np.concatenate(data.values)), len(getattr(model, "observations", ()))
    firsts = start_times(model, data) if isinstance(model, Equations) else [t[0] for t in data.times]
    for i in chosen:
        signal = data.inputs[i] if data.inputs else None
        record = Record(data.times[i], data.values[i], signal, spread, _autocorrelation_time(data.values[i]), observed)
        if firsts[i] < record.times[0]:
            blank = np.full((1, len(spread)), np.nan)
            record = replace(record, times=np.r_[firsts[i], record.times], values=np.r_[blank, record.values])
        yield i, _affordable(record, len(chosen))


def spaced(count: int, most: int) -> np.ndarray:
    """At most `most` of the indices below `count`, evenly spread."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def _run(model: Simulator, index: int, record: Record, guesses: list[np.ndarray], known: np.ndarray) -> Run:
    first = _first_row(model, record, guesses[0] if guesses else np.zeros(len(known)))
    return Run(index, record, from_best_start(model, record, [*guesses, first], known), model)


def _first_row(model: Simulator, record: Record, default: np.ndarray) -> np.ndarray:
    """Each state's first measurement and, at order 2, its first slope."""
    start = default.copy()
    rates = {state: k for k, state in enumerate(getattr(model, "rate_of", ()), record.values.shape[1])}
    for state, column in enumerate(record.values.T[: len(start) - model.hidden]):
        t, x = record.times[np.isfinite(column)], column[np.isfinite(column)]
        if len(x):
            start[state] = x[t == t[0]].mean()
        if len(x) and state in rates and t[-1] > t[0]:
            later = np.clip(record.autocorrelation_time // 4, t.searchsorted(t[0], side="right"), len(t) - 1)
            start[rates[state]] = (x[later] - start[state]) / (t[later] - t[0])
    return start


def _spread(values: np.ndarray) -> np.ndarray:
    """The standard deviation or, for a state that never changes, its size."""
    masked = np.ma.masked_invalid(values)
    std, size = masked.std(axis=0).filled(0), np.abs(masked).max(axis=0).filled(0)
    return np.where(std > 1e-14 * size, std, np.where(size > 0, size, 1.0))


def _autocorrelation_time(values: np.ndarray) -> int:
    """Rows until the autocorrelation falls to half of that between neighbours, which noise lowers just as much."""
    masked = np.ma.masked_invalid(values)
    standard = ((masked - masked.mean(axis=0)) / _spread(values)).filled(0)
    size = fft.next_fast_len(2 * len(values), real=True)
    correlation = fft.irfft(np.square(np.abs(fft.rfft(standard, size, axis=0))).sum(axis=1), size)[1 : len(values)]
    return 1 + int(np.argmax(correlation < correlation[0] / 2)) if len(correlation) else 1


def _affordable(record: Record, trajectories: int) -> Record:
    """The first part of a record that is within the limits."""
    rows = min(MAX_LENGTH // trajectories, MAX_LENGTH_EACH) * record.autocorrelation_time
    jumps = knots(record.signal)
    if len(jumps) > MAX_JUMPS // trajectories:
        rows = min(rows, int(record.times.searchsorted(jumps[MAX_JUMPS // trajectories])) + 1)
    return record.rows(0, rows)


def _windows(record: Record, states: int) -> list[tuple[int, int]]:
    """Short beside the record, yet with several times more values than a start has."""
    rows = len(record.times)
    enough = 4 * states * rows // max(np.isfinite(record.values).sum(), 1) + 1
    length = min(max(min(WINDOW_LENGTH * record.autocorrelation_time, rows // 4), enough), rows)
    firsts = range(0, rows - length + 1, length)
    return [(first, first + length) for first in firsts if np.isfinite(record.values[first : first + length]).any()]


def _errors(runs: tuple[Run, ...]) -> Float[np.ndarray, " measured"]:
    """Of each state that was measured at all."""
    squares = np.sum([np.square(run.record.residuals(run.simulated)).sum(axis=0) for run in runs], axis=0)
    counts = np.sum([np.isfinite(run.record.values).sum(axis=0) for run in runs], axis=0)
    return np.nan_to_num(np.sqrt(squares[counts > 0] / counts[counts > 0]), nan=np.inf, posinf=np.inf)
