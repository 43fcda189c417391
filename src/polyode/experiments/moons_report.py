"""The metrics and the figures of a flow that classifies points in the plane."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from polyode.command.outcome import Outcome
from polyode.command.plan import Plan
from polyode.command.report import Report
from polyode.errors import InputError
from polyode.figures.experiments.regions import Region
from polyode.figures.style import COLOURS, MAX_POINTS, legend, new_figure, points
from polyode.solvers.integrate import integrate
from polyode.solvers.segments import Segments
from polyode.solvers.tableaus import TABLEAUS

STEPS = 20  # along a path, each of two Runge-Kutta steps: only the side of the boundary matters, or a line's look


class MoonsReport(Report):
    dataset: Any
    scores = {"validation_accuracy": "validation accuracy", "test_accuracy": "test accuracy"}

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        if plan.settings.objective.name != "classification":
            raise InputError("These data are no time series. Set objective=classification.")

    def score(self, model: Any) -> None:
        return None

    def forecast(self, model: Any) -> None:
        return None

    def metrics(self, outcome: Outcome) -> dict[str, Any]:
        signs, metrics = 2 * self.dataset.labels - 1, {}
        margins = np.nan_to_num(logits_at(outcome, self.dataset.train.values[0]) * signs, nan=-np.inf)
        for name, rows in self.dataset.split().items():
            metrics[f"{name}_accuracy"] = float((margins[rows] > 0).mean())
            metrics[f"{name}_loss"] = float(np.logaddexp(0, -margins[rows]).mean())
        return metrics

    def figures(self, outcome: Outcome) -> dict[str, Figure]:
        x, labels = self.dataset.train.values[0], self.dataset.labels
        carried = paths_from(outcome.model, x)
        return {"paths": paths(carried, labels), "boundary": boundary(partial(logits_at, outcome), x, labels)}


def paths_from(model: Any, x: Float[np.ndarray, "point 2"]) -> Float[np.ndarray, "point time 2"]:
    rates, path = model.field.rates(), [torch.from_numpy(x)]
    for _ in range(STEPS):
        path.append(integrate(rates, path[-1], Segments(path[0].new_full((len(x),), 1 / STEPS)), TABLEAUS["rk4"], 2))
    return torch.stack(path, dim=1).numpy()


def logits_at(outcome: Outcome, x: Float[np.ndarray, "point 2"]) -> Float[np.ndarray, " point"]:
    return paths_from(outcome.model, x)[:, -1] @ outcome.module.objective.head.detach().cpu().numpy()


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
