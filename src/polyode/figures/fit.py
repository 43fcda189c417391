"""The data, the fit and the forecast against time, and what the fit leaves over."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from polyode.data.trajectories import Trajectories
from polyode.figures.style import COLOURS, GREY, legend, limits, points, time_panels
from polyode.results import scoring
from polyode.results.equations import Equations
from polyode.results.forecast import band
from polyode.results.scoring import Run, Score, spaced
from polyode.results.starts import Record, Simulator, follow

Truth = Callable[[np.ndarray, np.ndarray], np.ndarray]  # (x0, t) to (time, state)

AHEAD = 120  # memories that a forecast covers at most, unless told: twenty turns of an oscillation
CROWDED = 0.2  # if so many memories are a smaller share of the data, the whole would be a blot: show only the end


def shown_runs(score: Score) -> list[tuple[Run, str]]:
    """As many runs as there are colours."""
    return list(zip((score.runs[k] for k in spaced(len(score.runs), len(COLOURS))), COLOURS))


def smooth(model: Simulator, run: Run) -> tuple[np.ndarray, np.ndarray]:
    """A run's times and simulation, with enough points for a smooth line and no more."""
    record, rows = run.record, len(run.record.times)
    count = int(np.clip(8 * rows // record.autocorrelation_time, 600, 20_000))
    if rows >= count:
        return record.times[:: rows // count], run.simulated[:: rows // count]
    t = model.transition.drawn_at(np.interp(np.linspace(0, rows - 1, count), np.arange(rows), record.times))
    return t, _along(model, run.simulated[0], t, record)


def fit_figure(
    model: Simulator,
    data: Trajectories,
    score: Score | None = None,
    *,
    held_out: Trajectories | None = None,
    truth: Truth | None = None,
    until: float | None = None,
) -> Figure:
    """`held_out` is the tail of each trajectory, or other trajectories. The forecast ends at `until`."""
    score, whole = score or scoring.score(model, data), data
    rows = AHEAD * score.runs[0].record.autocorrelation_time
    if rows < CROWDED * len(data.times[0]) and not model.hidden and not getattr(model, "known_starts", None):
        data = _ends_of(data, rows)
        score = scoring.score(model, data)
    runs = shown_runs(score)
    figure, panels = time_panels(model.states, data)
    if data is not whole:
        panels[-1].set_xlabel(f"{panels[-1].get_xlabel()}    (the end of {len(whole.times[0]):,} samples)")
    key: dict[str, Artist] = {}
    seen: dict[int, list[np.ndarray]] = defaultdict(list)
    drawn: dict[int, list[np.ndarray]] = defaultdict(list)

    def scatter(label: str, t: np.ndarray, values: np.ndarray, colour: str, **style: object) -> None:
        for i, (axes, column) in enumerate(zip(panels, values.T)):
            key.setdefault(label, points(axes, t, column, colour, **style))
            seen[i].append(column)

    def line(label: str, t: np.ndarray, values: np.ndarray, colour: str, **style: object) -> None:
        for i, (axes, column) in enumerate(zip(panels, values.T)):
            key.setdefault(label, axes.plot(t, column, color=colour, **{"linewidth": 1.3, **style})[0])
            (seen if label == "fit" and i >= len(data.names) else drawn)[i].append(column)

    tail = held_out if held_out and len(held_out) == len(data) and held_out.times[0][0] > data.times[0][-1] else None
    for run, colour in runs:
        i, times = run.index, data.times[run.index]
        scatter(data.labels[i] if len(runs) > 1 and data.labels else "data", times, data.values[i], colour)
        t, fitted = smooth(model, run)
        line("fit", t, fitted, colour)
        if tail:
            scatter("held out", tail.times[i], tail.values[i], colour, markerfacecolor="none")
        future = _future(run.record, times, until if until is not None or not tail else tail.times[i][-1])
        if len(future):
            future = model.transition.drawn_at(future)
            ends = getattr(model, "ends", None)
            last = ends[i] if ends is not None and len(ends) == len(data) else run.simulated[-1]
            ahead = _along(model, last, future, run.record)
            signal = run.record.signal
            held = signal and not signal.function and signal.times[-1] < future[-1] and np.ptp(signal.values, 0).any()
            line("forecast, inputs held" if held else "forecast", future, ahead, colour, linestyle="--")
            if i == 0 and isinstance(model, Equations) and model.covariance is not None:
                size = np.nanmax(np.abs(np.r_[ahead, fitted]), initial=0)
                for k, (axes, *edges) in enumerate(zip(panels, *band(model, future, signal, size).mT)):
                    drawn[k] += edges
                    reach = 1e3 * (size or 1)  # stands for a blow-up: far outside the panel
                    shade = axes.fill_between(future, *np.clip(edges, -reach, reach), color=colour, alpha=0.2, lw=0)
                    key.setdefault("95% band", shade)
            if i == 0 or times[-1] != data.times[0][-1]:
                for axes in panels:
                    key.setdefault("end of training data", axes.axvline(times[-1], color=GREY, ls=":", lw=1))
        if truth:
            both = np.r_[t, future[1:]]
            line("true system", both, truth(run.simulated[0], both), GREY, linewidth=3.5, alpha=0.3, zorder=1.5)
        for state, marked in _outliers(model, i, len(whole.times[i]) - len(times), len(times)).items():
            if state < len(panels):
                marks = panels[state].plot(
                    times[marked], data.values[i][marked, state], "x", color="black", markersize=6
                )
                key.setdefault("outlier", marks[0])
    if held_out and not tail:
        for run, _ in shown_runs(scoring.score(model, held_out))[:2]:
            scatter("held out", run.record.times, run.record.values, GREY, markerfacecolor="none")
            line("held-out simulation", *smooth(model, run), GREY, linewidth=0.9)
    for i, axes in enumerate(panels):
        axes.set_ylim(limits(np.concatenate(seen[i]), *drawn[i]))
        axes.margins(x=0.01)
    runs_first = sorted(key, key=lambda label: label not in data.labels)
    legend(figure, {label: key[label] for label in runs_first})
    return figure


def residual_figure(data: Trajectories, score: Score) -> Figure:
    figure, panels = time_panels(tuple(f"{name} − fit" for name in data.names), data)
    key = {}
    for run, colour in shown_runs(score):
        residuals = run.record.values - run.simulated[:, : len(data.names)]
        for axes, column in zip(panels, residuals.T):
            key[data.labels[run.index] if data.labels else ""] = points(axes, run.record.times, column, colour)
    for axes in panels:
        axes.axhline(0, color=GREY, linewidth=0.8)
    if len(key) > 1:
        legend(figure, key)
    return figure


def _ends_of(data: Trajectories, rows: int) -> Trajectories:
    times, values = tuple(t[-rows:] for t in data.times), tuple(x[-rows:] for x in data.values)
    return replace(data, times=times, values=values, errors=None)


def _future(record: Record, times: np.ndarray, until: float | None) -> np.ndarray:
    """Times from the end of the data: by default, as long again."""
    span = times[-1] - times[0]
    until = times[-1] + span * min(1, AHEAD * record.autocorrelation_time / len(times)) if until is None else until
    if until <= times[-1] or not span:
        return np.zeros(0)
    memories = (until - times[-1]) / span * len(times) / record.autocorrelation_time
    return np.linspace(times[-1], until, int(np.clip(8 * memories, 400, 5000)))


def _along(model: Simulator, start: np.ndarray, t: np.ndarray, record: Record) -> np.ndarray:
    if not np.isfinite(start).all():
        return np.full((len(t), len(start)), np.nan)
    return follow(model, start[None], replace(record, times=t, autocorrelation_time=8))[0]


def _outliers(model: Simulator, index: int, skipped: int, count: int) -> dict[int, np.ndarray]:
    """For each state, the rows of one trajectory, among the `count` that follow those skipped."""
    noise = getattr(model, "noise", None)
    if noise is None:
        return {}
    runs, rows, states = (noise.outliers - [0, skipped, 0]).T
    rows, states = (column[(runs == index) & (rows >= 0) & (rows < count)] for column in (rows, states))
    return {int(state): rows[states == state] for state in np.unique(states)}
