"""A flow that classifies points in the plane."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from polyode.figures.experiments.regions import Region
from polyode.figures.style import COLOURS, MAX_POINTS, legend, new_figure, points


def paths(paths: Float[np.ndarray, "point time 2"], labels: Float[np.ndarray, " point"]) -> Figure:
    """Near their starts, and in full."""
    figure, (row,) = new_figure(columns=2, size=(9.0, 4.0))
    key: dict[str, Artist] = {}
    for axes in row:
        for label, colour in enumerate(COLOURS[:2]):
            x, y = paths[labels == label][:MAX_POINTS].T
            axes.plot(x, y, color=colour, lw=0.4, alpha=0.2)
            key[f"class {label}, start"] = points(axes, x[0], y[0], colour, markersize=2)
            key[f"class {label}, end"] = axes.plot(x[-1], y[-1], "x", color=colour, markersize=3, mew=0.6)[0]
        axes.set(xlabel="x", ylabel="y")
    near = Region.named("wide", paths[:, 0])
    row[0].set(xlim=(near.low[0], near.high[0]), ylim=(near.low[1], near.high[1]))
    legend(figure, key)
    return figure


def boundary(
    logits: Callable[[np.ndarray], np.ndarray], x: Float[np.ndarray, "point 2"], labels: Float[np.ndarray, " point"]
) -> Figure:
    figure, ((axes,),) = new_figure(size=(5.5, 4.2))
    grid = Region.named("data", x).grid(70)
    values = logits(grid.reshape(-1, 2)).reshape(grid.shape[:2])
    axes.contourf(*grid.T, values.T, levels=[-1e300, 0, 1e300], colors=COLOURS[:2], alpha=0.15)
    key = {f"class {k}": points(axes, x[labels == k, 0], x[labels == k, 1], COLOURS[k], markersize=2.5) for k in (0, 1)}
    axes.set(xlabel="x", ylabel="y")
    legend(figure, key)
    return figure
