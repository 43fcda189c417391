"""The numbers in metrics.json."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from polyode.command.datasets import Dataset, split
from polyode.command.outcome import Outcome
from polyode.command.plan import Plan
from polyode.data.systems import System
from polyode.data.trajectories import Trajectories
from polyode.figures.experiments.regions import Region, field_error
from polyode.lightning.module import Fit
from polyode.results import text
from polyode.results.equations import Equations
from polyode.results.scoring import Run, Score, score
from polyode.results.starts import follow

FLOAT_DIGITS = 16  # all that float64 has


def measure(plan: Plan, fit: Fit, outcome: Outcome) -> dict[str, Any]:
    dataset, model = plan.dataset, outcome.model
    metrics: dict[str, Any] = {}
    if isinstance(model, Equations):
        metrics |= {"equations": text.lines(model), "terms": model.size, "doubts": [d.kind for d in model.doubts]}
    if outcome.score is None:
        metrics |= classified(dataset, outcome)
    else:
        metrics |= {"r2": outcome.score.r2, "simulation_error": outcome.score.error}
        metrics["window_error"] = outcome.score.window_error
        if dataset.tail is not None:
            metrics["validation_error"] = forecast_error(outcome.score, dataset.train, dataset.tail)
        for name, data in {"validation_error": dataset.held_out, "test_error": dataset.test}.items():
            if data is not None:
                metrics[name] = score(model, data).error
    if dataset.system is not None and not model.hidden:
        metrics |= against_truth(dataset, dataset.system, outcome)
    if fit.descent is not None:
        metrics |= {"loss": fit.descent.loss, "rejected_steps": fit.descent.rejected}
    return metrics | {"steps": fit.steps}


def to_minimise(metrics: Mapping[str, Any]) -> float:
    """What a job returns to a sweeper: the error on held-out data or, with none, on the training data."""
    value = next(
        metrics[name] for name in ("validation_error", "validation_loss", "simulation_error") if name in metrics
    )
    return math.inf if value is None or math.isnan(value) else value


def forecast_error(fitted: Score, head: Trajectories, tail: Trajectories) -> float:
    """Of a forecast from the end of the training data. Nothing is fitted to the tail."""
    ends, runs = getattr(fitted.model, "ends", None), []
    for run in fitted.runs:
        i = run.index
        last = run.simulated[-1] if ends is None else ends[i]
        if not np.isfinite(last).all():
            return math.inf
        record = replace(run.record, times=tail.times[i], values=tail.values[i])
        ahead = follow(fitted.model, last[None], replace(record, times=np.r_[head.times[i][-1], record.times]))
        runs.append(Run(i, record, ahead[0, 1:]))
    return Score(fitted.model, tuple(runs)).error


def classified(dataset: Dataset, outcome: Outcome) -> dict[str, float]:
    assert dataset.labels is not None
    margins = np.nan_to_num(outcome.logits(dataset.train.values[0]) * (2 * dataset.labels - 1), nan=-np.inf)
    metrics = {}
    for name, rows in split(len(margins)).items():
        metrics[f"{name}_accuracy"] = float((margins[rows] > 0).mean())
        metrics[f"{name}_loss"] = float(np.logaddexp(0, -margins[rows]).mean())
    return metrics


def against_truth(dataset: Dataset, system: System, outcome: Outcome) -> dict[str, Any]:
    metrics: dict[str, Any] = {}
    if (truth := system.terms()) and isinstance(outcome.model, Equations):
        found = outcome.model.numbered_terms(len(system.names))
        metrics |= {"exact_terms": found.keys() == truth.keys(), "correct_digits": correct_digits(found, truth)}
        if outcome.unpruned is not None:
            metrics["network_digits"] = correct_digits(outcome.unpruned.numbered_terms(len(system.names)), truth)
    if dataset.static:
        return metrics
    clean = dataset.train if not (system.noise or system.sigma) else replace(system, noise=0, sigma=0).sample()
    x = np.concatenate(clean.values)
    t: Any = np.concatenate(clean.times)
    for prefix, model in {"": outcome.model, "network_": outcome.unpruned}.items():
        if model is not None:
            metrics[f"{prefix}field_error"] = field_error(model.rates(x, t=t), system.field(x, t))
            if x.shape[1] == 2:
                grid = Region.named("wide", x).grid(41)
                metrics[f"{prefix}field_error_wide"] = field_error(model.rates(grid), system.field(grid))
    return metrics


def correct_digits(found: Mapping[Any, float], truth: Mapping[Any, float]) -> float:
    """-log10 of the worst relative error of a true coefficient."""
    worst = max(abs(found.get(term, 0.0) / value - 1) for term, value in truth.items())
    return 0.0 - math.log10(max(worst, 10.0**-FLOAT_DIGITS))
