"""Which figures a run gets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from polyode.command.outcome import Outcome
from polyode.command.plan import Plan
from polyode.data.systems import System
from polyode.errors import InputError
from polyode.figures.experiments import animations, comparisons, expansion, moons
from polyode.figures.experiments.regions import Region
from polyode.figures.fit import fit_figure
from polyode.figures.overview import overview
from polyode.figures.style import png
from polyode.io import storage
from polyode.lightning.checkpoints import load_network
from polyode.terms.mlp import MLP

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


def compared_models(plan: Plan) -> list[Any]:
    models = [
        storage.load(path) if Path(path, storage.FILE_NAME).is_file() else load_network(path)
        for path in plan.settings.figures.compare
    ]
    for path, model in zip(plan.settings.figures.compare, models):
        if (model.states, model.inputs) != (plan.model.states, plan.model.inputs):
            raise InputError(f"figures.compare names {path}, whose model has other states or inputs than this one.")
    return models


def side_by_side(plan: Plan, models: Sequence[Any]) -> dict[str, Any]:
    """By title: MLPs, the truth if it is known, and π-nets."""
    mlps = [model for model in models if isinstance(getattr(model, "network", None), MLP)]
    columns = [(f"MLP ({model.network.arguments['activation']})", model) for model in mlps]
    if plan.dataset.system is not None:
        columns.append(("truth", Truth(plan.dataset.system)))
    columns += [("π-net", model) for model in models if not any(model is mlp for mlp in mlps)]
    titles = [title for title, _ in columns]
    return {
        f"{title} {1 + titles[:k].count(title)}" if titles.count(title) > 1 else title: model
        for k, (title, model) in enumerate(columns)
    }


def fit_options(plan: Plan, model: Any) -> dict[str, Any]:
    dataset = plan.dataset
    options: dict[str, Any] = {"held_out": dataset.tail or dataset.held_out, "until": plan.settings.figures.until}
    if dataset.system is not None and not model.hidden:
        start = np.array(dataset.system.starts[0], dtype=float)
        options["truth"] = lambda x0, t: Truth(dataset.system).simulate(start if len(dataset.train) == 1 else x0, t)
    return options


def extrapolation(plan: Plan, model: Any) -> bytes:
    if plan.dataset.static:
        return png(comparisons.curves(side_by_side(plan, [model]), plan.dataset.train))
    return png(fit_figure(model, plan.dataset.train, **fit_options(plan, model)))


def draw(plan: Plan, outcome: Outcome, others: Sequence[Any], history: Sequence[tuple[int, Any]]) -> dict[str, bytes]:
    """Each file's name and content."""
    dataset, model, options = plan.dataset, outcome.model, plan.settings.figures
    models, planar = side_by_side(plan, [*others, model]), len(model.states) == 2 and not (model.inputs or model.hidden)
    figures: dict[str, Figure] = {}
    if dataset.labels is not None:
        points = dataset.train.values[0]
        figures["paths"] = moons.paths(outcome.paths(points, np.linspace(0, 1, 21)), dataset.labels)
        figures["boundary"] = moons.boundary(outcome.logits, points, dataset.labels)
    elif dataset.static:
        figures["fit"] = comparisons.curves(models, dataset.train)
    else:
        assert outcome.score is not None
        figures |= overview(model, dataset.train, outcome.score, **fit_options(plan, model))
        if dataset.test is not None:
            figures["test"] = fit_figure(model, dataset.test, until=-np.inf)
        if options.until is not None and len(models) > 1 and not (model.inputs or model.hidden):
            start = outcome.score.runs[0].simulated[0] if dataset.system is None else dataset.system.starts[0]
            figures["forecast"] = comparisons.forecasts(models, dataset.train, np.array(start), options.until)
        if planar:
            figures |= in_the_plane(plan, models)
    if pieces := outcome.expansion():
        figures["expansion"] = expansion.expansion_figure(pieces)
    files = {f"{name}.png": png(figure) for name, figure in figures.items()}
    if options.animate and planar:
        start, t = dataset.train.values[0][0], np.linspace(0, 1, 400)
        if outcome.score is not None:
            times = dataset.train.times[0]
            start, t = outcome.score.runs[0].simulated[0], np.linspace(times[0], times[-1], len(t))
        files["trajectory.gif"] = animations.trajectory(model, dataset.train, start, t, FRAMES)
        steps = [(step, past) for step, past in history if past is not None]
        files["learning.gif"] = animations.learning(steps or [(0, model)], dataset.train, FRAMES)
    return files


def in_the_plane(plan: Plan, models: Mapping[str, Any]) -> dict[str, Figure]:
    options, data, figures = plan.settings.figures, plan.dataset.train, {}
    if options.fields:
        regions = [Region.named(name, np.concatenate(data.values)) for name in options.fields]
        figures["fields"] = comparisons.fields(models, data, regions)
    if options.field_error and "truth" in models:
        figures["field_error"] = comparisons.field_errors(models, data)
    if options.start is not None:
        figures["orbit"] = comparisons.orbits(models, data, np.array(options.start))
    return figures
