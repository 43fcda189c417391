"""The data and the simulation in the space of the states."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from polyode.data.trajectories import Trajectories
from polyode.figures.fit import runs_note, shown_runs, smooth
from polyode.figures.style import label, legend, limits, new_figure, note, points
from polyode.results.equations import Equations
from polyode.results.scoring import Run, Score
from polyode.results.starts import Simulator

ARROWS = 20  # along each axis


def phase_figure(model: Simulator, data: Trajectories, score: Score) -> Figure:
    """Pairs of the first three states, over the field if two are all there are. One state is set against its rate."""
    names = model.states
    pairs = [(0, 1), (0, 2), (1, 2)] if len(names) > 2 else [(0, 1)]
    figure, grid = new_figure(1, len(pairs), size=(9.0, 3.4) if len(pairs) > 1 else (5.2, 4.4))
    runs = [(*_series(model, run), colour) for run, colour in shown_runs(score)]
    names = names if len(names) > 1 else (names[0], f"d{names[0]}/d{data.time_name}")
    key = {}
    for axes, pair in zip(grid.flat, pairs):
        for values, curve, colour in runs:
            if pair[1] < values.shape[1]:
                key["data"] = points(axes, values[:, pair[0]], values[:, pair[1]], colour)
            key["fit"] = axes.plot(*curve[:, pair].T, color=colour, linewidth=1)[0]
        for axis, state in zip("xy", pair):
            curves = np.concatenate([curve[:, state] for _, curve, _ in runs])
            measured = np.concatenate([values[:, state] for values, *_ in runs if state < values.shape[1]] or [curves])
            axes.set(**{f"{axis}lim": limits(measured, curves)})
            label(axes, axis, names[state])
    note(grid.flat[len(pairs) // 2], runs_note(score, data))
    if isinstance(model, Equations) and len(model.states) == 2 and _autonomous(model):
        _arrows(grid[0, 0], model)
    legend(figure, key)
    return figure


def _series(model: Simulator, run: Run) -> tuple[np.ndarray, np.ndarray]:
    """The measured points and the simulated curve."""
    record, (t, curve) = run.record, smooth(run)
    values = record.values[:, : len(model.states) - model.hidden]
    if len(model.states) > 1:
        return values, curve
    return _slopes(record.times, values[:, 0], 1 + record.autocorrelation_time // 4), _slopes(t, curve[:, 0], 1)


def _slopes(t: np.ndarray, x: np.ndarray, lag: int) -> np.ndarray:
    """Each chord's middle value and its slope. A longer chord has less noise."""
    with np.errstate(all="ignore"):  # replicates share a time
        return np.c_[(x[lag:] + x[:-lag]) / 2, (x[lag:] - x[:-lag]) / (t[lag:] - t[:-lag])]


def _autonomous(equations: Equations) -> bool:
    timed = any(symbol.name == equations.time for feature in equations.features for symbol in feature.free_symbols)
    return not (equations.inputs or timed or equations.differing)


def _arrows(axes: Axes, equations: Equations) -> None:
    """The field's direction, with arrows of one length on the page."""
    bounds = np.array([axes.get_xlim(), axes.get_ylim()])
    grid = np.stack(np.meshgrid(*(np.linspace(low, high, ARROWS + 2)[1:-1] for low, high in bounds)), axis=-1).reshape(
        -1, 2
    )
    with np.errstate(all="ignore"):
        rates = equations.rates(grid)
        rates /= 1.5 * ARROWS * np.linalg.norm(rates / np.ptp(bounds, axis=1), axis=1, keepdims=True)
    axes.quiver(*grid.T, *rates.T, color="#bbbbbb", angles="xy", scale_units="xy", scale=1, pivot="mid", width=0.003)
