"""Which metrics and figures a run gets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from matplotlib.figure import Figure

from polyode.command import metrics
from polyode.command.outcome import SCORES, Outcome
from polyode.command.plan import Plan
from polyode.data.systems import System
from polyode.errors import InputError
from polyode.estimator import load
from polyode.figures.experiments import animations, comparisons, expansion
from polyode.figures.experiments.regions import Region
from polyode.figures.fit import fit_figure
from polyode.figures.overview import overview
from polyode.figures.style import png
from polyode.results.scoring import Score, score
from polyode.terms.mlp import MLP
from polyode.terms.pinet import PiNet

FRAMES = 40  # of an animation


@dataclass(frozen=True)
class Truth:
    """A simulated system, as a model."""

    system: System

    def rates(self, x: np.ndarray, u: np.ndarray | None = None) -> np.ndarray:
        return self.system.field(x if u is None else np.c_[x, u])[..., : x.shape[-1]]

    def simulate(self, x0: np.ndarray, t: np.ndarray) -> np.ndarray:
        """NaN if it blows up."""
        try:
            return replace(self.system, method="LSODA", tolerance=1e-9).solve(x0.tolist(), t)
        except InputError:
            return np.full((len(t), len(x0)), np.nan)


class Report:
    """For a time series. `report._target_` may name a subclass, which is built before the training."""

    scores: ClassVar[Mapping[str, str]] = SCORES  # the metrics that the terminal shows, and its words for them

    def __init__(self, plan: Plan) -> None:
        self.dataset, self.options = plan.dataset, plan.settings.figures
        self.others: list[Any] = [load(path).model_ for path in self.options.compare]
        for path, model in zip(self.options.compare, self.others):
            if (model.states, model.inputs) != (plan.model.states, plan.model.inputs):
                raise InputError(f"figures.compare names {path}, whose model has other states or inputs than this one.")

    def score(self, model: Any) -> Score | None:
        return score(model, self.dataset.train)

    def metrics(self, outcome: Outcome) -> dict[str, Any]:
        found = metrics.measure(self.dataset, outcome)
        if self.dataset.system is not None and not outcome.model.hidden:
            found |= metrics.field_errors(self.dataset, self.dataset.system, outcome)
        return found

    def forecast(self, model: Any) -> Figure | None:
        """The figure that is logged during training."""
        return fit_figure(model, self.dataset.train, **self._fit_options(model))

    def figures(self, outcome: Outcome) -> dict[str, Figure]:
        dataset, model, options = self.dataset, outcome.model, self.options
        assert outcome.score is not None
        models, data = self.side_by_side(model), dataset.train
        figures = overview(model, data, outcome.score, **self._fit_options(model))
        if dataset.test is not None:
            figures["test"] = fit_figure(model, dataset.test, score(model, dataset.test, new=True), until=-np.inf)
        if options.until is not None and len(models) > 1 and not (model.inputs or model.hidden):
            start = outcome.score.runs[0].simulated[0] if dataset.system is None else dataset.system.starts[0]
            figures["forecast"] = comparisons.forecasts(models, data, np.array(start), options.until)
        if is_planar(model) and options.fields:
            regions = [Region.named(name, np.concatenate(data.values)) for name in options.fields]
            figures["fields"] = comparisons.fields(models, data, regions)
        if is_planar(model) and options.field_error and "truth" in models:
            figures["field_error"] = comparisons.field_errors(models, data)
        if is_planar(model) and options.start is not None:
            figures["orbit"] = comparisons.orbits(models, data, np.array(options.start))
        return figures

    def images(self, outcome: Outcome, history: Sequence[tuple[int, Any]]) -> dict[str, bytes]:
        """Each file's name and content: the `figures`, a π-net's expansion, and the animations."""
        figures, model, data = self.figures(outcome), outcome.model, self.dataset.train
        if pieces := outcome.expansion():
            figures["expansion"] = expansion.expansion_figure(pieces)
        files = {f"{name}.png": png(figure) for name, figure in figures.items()}
        if self.options.animate and is_planar(model):
            start, t = data.values[0][0], np.linspace(0, 1, 400)
            if outcome.score is not None:
                start, t = outcome.score.runs[0].simulated[0], data.times[0][0] + np.ptp(data.times[0]) * t
            files["trajectory.gif"] = animations.trajectory(model, data, start, t, FRAMES)
            files["learning.gif"] = animations.learning(history or [(0, model)], data, FRAMES)
        return files

    def side_by_side(self, model: Any) -> dict[str, Any]:
        """By title: other networks, the truth if it is known, and π-nets."""
        columns = [(title_of(getattr(each, "network", None)), each) for each in (*self.others, model)]
        if self.dataset.system is not None:
            columns.append(("truth", Truth(self.dataset.system)))
        columns.sort(key=lambda column: (column[0] == "π-net", column[0] == "truth"))
        titles = [title for title, _ in columns]
        return {
            f"{title} {1 + titles[:k].count(title)}" if titles.count(title) > 1 else title: each
            for k, (title, each) in enumerate(columns)
        }

    def _fit_options(self, model: Any) -> dict[str, Any]:
        dataset = self.dataset
        options: dict[str, Any] = {"held_out": dataset.tail or dataset.held_out, "until": self.options.until}
        if dataset.system is not None and not model.hidden:
            truth, start = Truth(dataset.system), np.array(dataset.system.starts[0], dtype=float)
            first = dataset.train.times[0][0] if len(dataset.train) == 1 else None
            options["truth"] = lambda x0, t: truth.simulate(start if t[0] == first else x0, t)
        return options


def title_of(network: Any) -> str:
    if isinstance(network, MLP):
        return f"MLP ({network.arguments['activation']})"
    return "π-net" if isinstance(network, PiNet | None) else type(network).__name__


def is_planar(model: Any) -> bool:
    return len(model.states) == 2 and not (model.inputs or model.hidden)
