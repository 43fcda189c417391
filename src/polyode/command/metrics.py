"""The numbers in metrics.json."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from polyode.command.outcome import Outcome
from polyode.data.systems import System
from polyode.data.trajectories import Trajectories
from polyode.datasets import Dataset
from polyode.figures.experiments.regions import Region, field_error
from polyode.results import text
from polyode.results.equations import Equations
from polyode.results.scoring import Run, Score, aligned, last_state, score
from polyode.results.starts import follow

FLOAT_DIGITS = 16  # all that float64 has


def measure(dataset: Dataset, outcome: Outcome) -> dict[str, Any]:
    """Of the equations, the simulations, and the coefficients if the true ones are known."""
    model, metrics = outcome.model, dict[str, Any]()
    if isinstance(model, Equations):
        metrics |= {"equations": text.lines(model), "terms": model.size, "doubts": [d.kind for d in model.doubts]}
        scores = {"log_likelihood": model.log_likelihood, "log_evidence": model.log_evidence}
        metrics |= {name: value for name, value in scores.items() if value is not None}
    elif model.known.size:
        metrics["known_terms"] = text.lines(model.known)
    if outcome.score is not None:
        metrics |= {"r2": outcome.score.r2, "simulation_error": outcome.score.error}
        metrics["window_error"] = outcome.score.window_error
        if outcome.score.one_step_error is not None:
            metrics["one_step_error"] = outcome.score.one_step_error
        if dataset.tail is not None:
            metrics["validation_error"] = forecast_error(outcome.score, dataset.train, dataset.tail)
        for name, data in {"validation_error": dataset.held_out, "test_error": dataset.test}.items():
            if data is not None:
                metrics[name] = score(model, data, new=True).error
    if (system := dataset.system) and (truth := system.terms()) and isinstance(model, Equations) and not model.hidden:
        found = model.numbered_terms(len(system.names))
        metrics |= {"exact_terms": found.keys() == truth.keys(), "correct_digits": correct_digits(found, truth)}
        if outcome.unpruned is not None:
            metrics["network_digits"] = correct_digits(outcome.unpruned.numbered_terms(len(system.names)), truth)
    return metrics


def to_minimise(metrics: Mapping[str, Any]) -> float:
    """What a job returns to a sweeper: the error on held-out data or, with none, on the training data."""
    value = next(
        metrics[name] for name in ("validation_error", "validation_loss", "simulation_error") if name in metrics
    )
    return math.inf if value is None or math.isnan(value) else value


def forecast_error(fitted: Score, head: Trajectories, tail: Trajectories) -> float:
    """Of a forecast from the end of the training data. Nothing is fitted to the tail."""
    ends, runs, tail = getattr(fitted.model, "ends", None), [], aligned(fitted.model, tail)
    for run in fitted.runs:
        i = run.index
        last = last_state(run, aligned(fitted.model, head)) if ends is None else ends[i]
        if not np.isfinite(last).all():
            return math.inf
        record = replace(run.record, times=tail.times[i], values=tail.values[i])
        ahead = follow(run.model, last[None], replace(record, times=np.r_[head.times[i][-1], record.times]))
        runs.append(Run(i, record, ahead[0, 1:], run.model))
    return Score(fitted.model, tuple(runs)).error


def field_errors(dataset: Dataset, system: System, outcome: Outcome) -> dict[str, float]:
    metrics = {}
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
