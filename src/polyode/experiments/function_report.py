"""The metrics and the figure of a function's fit."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from polyode.command.metrics import measure
from polyode.command.outcome import Outcome
from polyode.command.plan import Plan
from polyode.command.report import Report
from polyode.data.trajectories import Trajectories
from polyode.errors import InputError
from polyode.figures.experiments.comparisons import columns
from polyode.figures.style import COLOURS, GREY, legend, limits, plain, points


class FunctionReport(Report):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        if plan.settings.objective.kind != "segments":
            raise InputError("These data are no time series. Set objective=regression.")
        if set(plan.settings.exports) - {"latex"}:
            raise InputError("A function is no differential equation, so it exports only as latex.")

    def metrics(self, outcome: Outcome) -> dict[str, Any]:
        return measure(self.dataset, outcome)

    def forecast(self, model: Any) -> Figure:
        return curves(self.side_by_side(model), self.dataset.train)

    def figures(self, outcome: Outcome) -> dict[str, Figure]:
        return {"fit": self.forecast(outcome.model)}


def curves(models: Mapping[str, Any], data: Trajectories) -> Figure:
    """A function of one input: on the range of the data, and on three times that."""
    figure, grid = columns(models, rows=2)
    x, f = data.inputs[0].values[:, 0], data.values[0][:, 0]
    key: dict[str, Artist] = {}
    for row, margin in zip(grid, (0, np.ptp(x))):
        line = np.linspace(x.min() - margin, x.max() + margin, 400)[:, None]
        values = {title: model.rates(np.zeros_like(line), line) for title, model in models.items()}
        for axes, title in zip(row, models):
            key["data"] = points(axes, x, f, COLOURS[1])
            key["model"] = axes.plot(line, values[title], color=COLOURS[0])[0]
            key["truth"] = axes.plot(line, values["truth"], color="black", lw=0.7)[0]
            for edge in (x.min(), x.max()) if margin else ():
                key["range of the data"] = axes.axvline(edge, color=GREY, ls=":", lw=1)
        row[0].set(ylabel=plain(data.names[0]), ylim=limits(values["truth"][:, 0]))
    for axes in grid[-1]:
        axes.set_xlabel(plain(data.input_names[0]))
    legend(figure, key)
    return figure
