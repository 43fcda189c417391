"""The data, the fit and the forecast against time, and what the fit leaves over."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from jaxtyping import Bool
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from polyode.data.trajectories import Trajectories
from polyode.figures.style import COLOURS, GREY, legend, limits, note, points, set_logarithmic, time_panels
from polyode.models.events import dose_times
from polyode.results import scoring
from polyode.results.equations import Equations
from polyode.results.forecast import band
from polyode.results.scoring import Run, Score, aligned, spaced
from polyode.results.starts import Record, Simulator, follow

Truth = Callable[[np.ndarray, np.ndarray], np.ndarray]  # (x0, t) to (time, state)

AHEAD = 120  # autocorrelation times, or twenty periods, that a forecast covers at most, unless told
CROWDED = 0.2  # if those are a smaller share of the data, the whole would be a blot: show only the end


def shown_runs(score: Score) -> list[tuple[Run, str]]:
    """As many runs as there are colours."""
    return list(zip((score.runs[k] for k in spaced(len(score.runs), len(COLOURS))), COLOURS))


def runs_note(score: Score, data: Trajectories) -> str:
    """Empty if no run is left out."""
    shown = len(shown_runs(score))
    return f"{shown} of {len(data):,} runs" * (shown < len(data))


def smooth(run: Run) -> tuple[np.ndarray, np.ndarray]:
    """A run's times and simulation, with enough points for a smooth line and no more."""
    model, record, rows = run.model, run.record, len(run.record.times)
    count = int(np.clip(8 * rows // record.autocorrelation_time, 600, 20_000))
    if rows >= count:
        return record.times[:: rows // count], run.simulated[:: rows // count]
    t = model.transition.drawn_at(np.interp(np.linspace(0, rows - 1, count), np.arange(rows), record.times))
    t = _around_doses(run, t)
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
    data = aligned(model, data)
    score, whole, held_out = score or scoring.score(model, data), data, held_out and aligned(model, held_out)
    rows = AHEAD * score.runs[0].record.autocorrelation_time
    tied = model.hidden or any(getattr(model, name, None) for name in ("known_starts", "doses"))
    if rows < CROWDED * len(data.times[0]) and not tied and getattr(model, "start_time", None) is None:
        data = _ends_of(data, rows)
        unstarted = replace(model, starts=None) if isinstance(model, Equations) else model  # they are of other rows
        score = scoring.score(unstarted, data, new=score.new)
    runs, outputs = shown_runs(score), getattr(model, "outputs", model.states)
    # What was measured comes first, then the hidden states.
    order = [
        *score.runs[0].record.measured(np.arange(len(outputs))),
        *range(len(model.states))[len(model.states) - model.hidden :],
    ]
    figure, panels = time_panels(tuple(outputs[k] for k in order), data)
    note(panels[-1], runs_note(score, data), f"the end of {len(whole.times[0]):,} samples" * (data is not whole))
    ahead_of = {run.index: run for run in score.ahead}
    key: dict[str, Artist] = {}
    seen: dict[int, list[np.ndarray]] = defaultdict(list)
    drawn: dict[int, list[np.ndarray]] = defaultdict(list)

    def scatter(label: str, t: np.ndarray, values: np.ndarray, colour: str, **style: object) -> None:
        for i, (axes, column) in enumerate(zip(panels, values.T)):
            key.setdefault(label, points(axes, t, column, colour, **style))
            seen[i].append(column)

    def line(label: str, t: np.ndarray, values: np.ndarray, colour: str, **style: object) -> None:
        for i, (axes, column) in enumerate(zip(panels, values.T[order])):
            key.setdefault(label, axes.plot(t, column, color=colour, **{"linewidth": 1.3, **style})[0])
            (seen if label == "fit" and i >= len(data.names) else drawn)[i].append(column)

    tail = held_out if held_out and len(held_out) == len(data) and held_out.times[0][0] > data.times[0][-1] else None
    for run, colour in runs:
        i, times = run.index, data.times[run.index]
        scatter(data.labels[i] if len(runs) > 1 and data.labels else "data", times, data.values[i], colour)
        t, fitted = smooth(run)
        line("fit", t, fitted, colour, alpha=0.5 if ahead_of else 1)
        if i in ahead_of:
            ink = "black" if len(runs) == 1 else colour
            line("one step ahead", ahead_of[i].record.times, ahead_of[i].simulated, ink, linewidth=0.6)
        if data.limits and np.isfinite(data.limits[i]).any():
            scatter("under this limit", times, data.limits[i], colour, marker="v", markerfacecolor="none")
        if tail:
            scatter("held out", tail.times[i], tail.values[i], colour, markerfacecolor="none")
        future = _future(run.record, times, until if until is not None or not tail else tail.times[i][-1])
        if len(future):
            future = _around_doses(run, model.transition.drawn_at(future))
            ends = None if score.new else getattr(model, "ends", None)
            last = ends[i] if ends is not None and len(ends) == len(data) else scoring.last_state(run, data)
            ahead = _along(run.model, last, future, run.record)
            signal = run.record.signal
            held = (
                signal
                and not signal.function
                and signal.times[-1] < future[-1]
                and (np.ptp(signal.values, 0) > 0).any()
            )
            line("forecast, inputs held" if held else "forecast", future, ahead, colour, linestyle="--")
            if i == 0 and isinstance(model, Equations) and model.covariance is not None and not score.new:
                size = np.nanmax(np.abs(np.r_[ahead, fitted]), initial=0)
                for k, (axes, *edges) in enumerate(zip(panels, *band(model, future, signal, size).mT[:, order])):
                    drawn[k] += edges
                    reach = 1e3 * (size or 1)  # stands for a blow-up: far outside the panel
                    shade = axes.fill_between(future, *np.clip(edges, -reach, reach), color=colour, alpha=0.2, lw=0)
                    key.setdefault("95% band", shade)
            if len({data.times[each.index][-1] for each, _ in runs}) == 1 and i == runs[0][0].index:
                for axes in panels:
                    key.setdefault("end of training data", axes.axvline(times[-1], color=GREY, ls=":", lw=1))
        if truth:
            both = np.r_[t, future[1:]]
            line("true system", both, truth(run.simulated[0], both), GREY, linewidth=3.5, alpha=0.3, zorder=1.5)
        for state, marked in _outliers(model, i, len(whole.times[i]) - len(times), len(times)).items():
            if state < len(panels) and not score.new:
                marks = panels[state].plot(
                    times[marked], data.values[i][marked, state], "x", color="black", markersize=6
                )
                key.setdefault("outlier", marks[0])
    if held_out and not tail:
        for run, _ in shown_runs(scoring.score(model, held_out, new=True))[:2]:
            scatter("held out", run.record.times, run.record.values, GREY, markerfacecolor="none")
            line("held-out simulation", *smooth(run), GREY, linewidth=0.9)
    for i, axes in enumerate(panels):
        values = np.concatenate(seen[i])
        if i < len(data.names) and is_logarithmic(model, data)[i]:
            set_logarithmic(axes, values, *drawn[i])
        else:
            axes.set_ylim(limits(values, *drawn[i]))
        axes.margins(x=0.01)
    runs_first = sorted(key, key=lambda label: label not in data.labels)
    legend(figure, {label: key[label] for label in runs_first})
    return figure


def residual_figure(data: Trajectories, score: Score) -> Figure:
    """Ratios where the errors are relative, and from the prediction one step ahead where there is process noise."""
    data, fit = aligned(score.model, data), "prediction" if score.ahead else "fit"
    ratios = is_logarithmic(score.model, data)
    names = tuple(f"ln({name} / {fit})" if ratio else f"{name} − {fit}" for name, ratio in zip(data.names, ratios))
    figure, panels = time_panels(names, data)
    note(panels[-1], runs_note(score, data), "one step ahead" * bool(score.ahead))
    key = {}
    for run, colour in shown_runs(replace(score, runs=score.ahead or score.runs)):
        values, fitted = run.record.values, run.record.measured(run.simulated)
        with np.errstate(all="ignore"):
            residuals = np.where(ratios, np.log(values / fitted), values - fitted)
        for axes, column in zip(panels, residuals.T):
            key[data.labels[run.index] if data.labels else ""] = points(axes, run.record.times, column, colour)
    for axes in panels:
        axes.axhline(0, color=GREY, linewidth=0.8)
    if len(key) > 1:
        legend(figure, key)
    return figure


def is_logarithmic(model: Simulator, data: Trajectories) -> Bool[np.ndarray, " column"]:
    """The columns whose errors are relative, unless a logarithmic axis would lose values. An exact start may be 0."""
    noise, later = getattr(model, "noise", None), np.concatenate([x[1:] for x in data.values])
    positive = np.fmin.reduce(later, initial=np.inf) > 0
    return positive & np.isfinite(later).any(axis=0) & (noise is not None and noise.relative())


def _around_doses(run: Run, t: np.ndarray) -> np.ndarray:
    """With each dose's time and a moment before it, so that the line jumps."""
    doses = dose_times(run.model, run.record.signal)
    doses = doses[(doses > t[0]) & (doses <= t[-1])]
    if not len(doses) or run.model.transition.carry:
        return t
    return np.union1d(t, np.r_[doses, np.maximum(doses - 1e-6 * (t[-1] - t[0]), t[0])])


def _ends_of(data: Trajectories, rows: int) -> Trajectories:
    times, values = tuple(t[-rows:] for t in data.times), tuple(x[-rows:] for x in data.values)
    return replace(data, times=times, values=values, errors=None, limits=None)


def _future(record: Record, times: np.ndarray, until: float | None) -> np.ndarray:
    """Times from the end of the data: by default, as long again."""
    span = times[-1] - times[0]
    until = times[-1] + span * min(1, AHEAD * record.autocorrelation_time / len(times)) if until is None else until
    if until <= times[-1] or not span:
        return np.zeros(0)
    length = (until - times[-1]) / span * len(times) / record.autocorrelation_time
    return np.linspace(times[-1], until, int(np.clip(8 * length, 400, 5000)))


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
