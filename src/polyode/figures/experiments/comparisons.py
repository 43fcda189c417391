"""Models side by side, a column each. A model has `rates` and `simulate`; the one called "truth" is the reference."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.quiver import Quiver

from polyode.data.trajectories import Trajectories
from polyode.errors import DoubtWarning
from polyode.figures.experiments.regions import Region
from polyode.figures.style import COLOURS, GREY, legend, limits, new_figure, plain, points, respace

ARROWS = 17  # along each side of a field
LINE_POINTS = 2000
ERRORS = LogNorm(1e-6, 1e1, clip=True)


def columns(models: Mapping[str, Any], rows: int = 1, **options: Any) -> tuple[Figure, np.ndarray]:
    figure, grid = new_figure(rows, len(models), (1.4 + 2.9 * len(models), 0.9 + 2.6 * rows), sharey="row", **options)
    respace(figure, wspace=0.2, hspace=0.3)
    for axes, title in zip(grid[0], models):
        axes.set_title(title, fontsize=10, pad=3)
    return figure, grid


def simulated(model: Any, start: np.ndarray, t: np.ndarray) -> np.ndarray:
    """A line that ends early shows a blow-up well enough."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DoubtWarning)
        return model.simulate(start, t)


def forecasts(models: Mapping[str, Any], data: Trajectories, start: np.ndarray, until: float) -> Figure:
    """Every model from the same start, over the first trajectory and beyond it."""
    figure, grid = columns(models)
    times, values = data.times[0], data.values[0]
    t = np.linspace(times[0], max(until, times[-1]), LINE_POINTS)
    lines = {title: simulated(model, start, t) for title, model in models.items()}
    key: dict[str, Artist] = {}
    for axes, title in zip(grid[0], models):
        for state, (name, colour) in enumerate(zip(data.names, COLOURS)):
            points(axes, times, values[:, state], colour)
            key[name] = axes.plot(t, lines[title][:, state], color=colour, lw=1.2)[0]
            if "truth" in lines and title != "truth":
                key["truth"] = axes.plot(t, lines["truth"][:, state], color="black", lw=0.5, ls="--")[0]
        key["end of training data"] = axes.axvline(times[-1], color=GREY, ls=":", lw=1)
        axes.set_xlabel(plain(data.time_name))
    grid[0, 0].set(ylabel="state", ylim=limits(values.ravel(), *(line.ravel() for line in lines.values())))
    legend(figure, key)
    return figure


def plane(axes: Axes, data: Trajectories, region: Region) -> Artist:
    """The region, with the data on it."""
    axes.set(xlim=(region.low[0], region.high[0]), ylim=(region.low[1], region.high[1]), xlabel=plain(data.names[0]))
    if axes.get_subplotspec().is_first_col():  # type: ignore[union-attr]
        axes.set_ylabel(plain(data.names[1]))
    x, y = np.concatenate(data.values).T
    return points(axes, x, y, COLOURS[1])


def arrows(axes: Axes, model: Any, region: Region, speeds: LogNorm | None = None) -> Quiver:
    """Arrows of one length give the direction, and their colour the speed."""
    grid, extent = region.grid(ARROWS + 2)[1:-1, 1:-1], region.high - region.low
    with np.errstate(all="ignore"):
        rates = model.rates(grid)
        direction = rates / np.linalg.norm(rates / extent, axis=-1, keepdims=True)
    style: dict[str, Any] = {
        "angles": "xy",
        "scale_units": "xy",
        "scale": 1.25 * ARROWS,
        "pivot": "mid",
        "width": 0.005,
    }
    if speeds is None:
        return axes.quiver(*grid.T, *direction.T, color="#aaaaaa", **style)
    return axes.quiver(*grid.T, *direction.T, np.linalg.norm(rates, axis=-1).T, norm=speeds, cmap="viridis", **style)


def colour_bar(figure: Figure, row: np.ndarray, colours: Any, label: str) -> None:
    respace(figure, right=1 - 0.9 / figure.get_figwidth())
    figure.colorbar(colours, cax=row[-1].inset_axes((1.04, 0, 0.04, 1)), label=label).ax.tick_params(labelsize=8)


def fields(models: Mapping[str, Any], data: Trajectories, regions: Sequence[Region]) -> Figure:
    """A row for each region."""
    figure, grid = columns(models, len(regions))
    for row, region in zip(grid, regions):
        with np.errstate(all="ignore"):
            speed = np.linalg.norm(models.get("truth", [*models.values()][-1]).rates(region.grid(ARROWS)), axis=-1)
        fastest = np.max(speed, where=np.isfinite(speed), initial=1e-300)
        for axes, model in zip(row, models.values()):
            drawn = arrows(axes, model, region, LogNorm(fastest / 100, fastest, clip=True))
            marks = plane(axes, data, region)
        colour_bar(figure, row, drawn, "speed")
    legend(figure, {"training data": marks})
    return figure


def field_errors(models: Mapping[str, Any], data: Trajectories) -> Figure:
    fitted = {title: model for title, model in models.items() if title != "truth"}
    figure, (row,) = columns(fitted)
    region = Region.named("wide", np.concatenate(data.values))
    grid = region.grid(120)
    truth = models["truth"].rates(grid)
    for axes, model in zip(row, fitted.values()):
        error = np.linalg.norm(model.rates(grid) - truth, axis=-1) / np.sqrt(np.square(truth).sum(axis=-1).mean())
        drawn = axes.pcolormesh(*grid.T, error.T, norm=ERRORS, cmap="viridis")
        marks = plane(axes, data, region)
    colour_bar(figure, row, drawn, "|model − truth| / RMS of truth")
    legend(figure, {"training data": marks})
    return figure


def orbits(models: Mapping[str, Any], data: Trajectories, start: np.ndarray) -> Figure:
    """From a start that the models were not trained on, for twice the time of the data."""
    figure, (row,) = columns(models)
    t = data.times[0][0] + np.linspace(0, 2 * np.ptp(data.times[0]), 4 * LINE_POINTS)
    region = Region.named("data", np.vstack([*data.values, start]))
    key: dict[str, Artist] = {}
    for axes, model in zip(row, models.values()):
        arrows(axes, model, region)
        key["training data"] = plane(axes, data, region)
        key["orbit"] = axes.plot(*simulated(model, start, t).T, color=COLOURS[0], lw=1.2)[0]
        key["start"] = axes.plot(*start, "s", color="black", markersize=4)[0]
    legend(figure, key)
    return figure
