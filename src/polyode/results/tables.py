"""Equations as DataFrames."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import softmax

from polyode.data.names import quote
from polyode.errors import InputError
from polyode.models.variables import is_fitted
from polyode.results.equations import Equations
from polyode.results.text import RATE_BOUNDS, interval, monomials, run_estimates, sides


def summary(equations: Equations) -> pd.DataFrame:
    """A row for each term, with its 95% interval and the probability that it belongs."""
    rows, columns = np.nonzero(equations.coefficients)
    names, values = monomials(equations), equations.coefficients[rows, columns]
    return pd.DataFrame(
        {
            "equation": [equations.states[i] for i in rows],
            "term": [names[j] for j in columns],
            "coefficient": values,
            **_intervals(equations, values, equations.stds()[: equations.size], equations.limits()[: equations.size]),
            "probability": np.nan if equations.probability is None else equations.probability[rows, columns],
        }
    )


def constants(equations: Equations) -> pd.DataFrame:
    """A row for each constant of a given model, or for each reaction's rate constant."""
    estimates = dict(zip(equations.constants, zip(equations.constants.values(), equations.stds()[equations.size :])))
    estimates |= equations.reactions
    values, stds = np.reshape(list(estimates.values()), (-1, 2)).T
    limits = np.vstack([equations.limits()[equations.size :], *[RATE_BOUNDS] * len(equations.reactions)])
    intervals = _intervals(equations, values, stds, limits)
    between = [equations.between.get(name, 0.0) for name in estimates]
    return pd.DataFrame({"constant": list(estimates), "value": values, **intervals, "between": between})


def runs(equations: Equations) -> pd.DataFrame:
    """A row for each run, with its own constants and its start."""
    if equations.starts is None:
        raise InputError("This model holds no fitted runs.")
    table = {"run": np.array(equations.labels or range(len(equations.starts)))}
    for name, (values, _, low, high) in run_estimates(equations).items():
        if (start := equations.start_formulas.get(name)) is not None and start.is_number:
            values = low = high = np.full(len(values), float(start))
        elif start is not None and is_fitted(equations, start):  # its constants have the intervals
            low = high = values * np.nan
        name = name + "_start" * (name in equations.states)
        table |= {name: values, f"{name}_low": low, f"{name}_high": high}
    return pd.DataFrame(table)


def comparison(models: Mapping[str, Equations]) -> pd.DataFrame:
    """A row for each model, with the best first."""
    first = next(iter(models))
    for name, model in models.items():
        if model.log_evidence is None:
            raise InputError(
                f"{quote(name)} has no evidence. An alternative has none, nor has a fit by segments, in parts or by "
                "version 0.1. Fit it as a model of its own, or compare scores on held-out data."
            )
        if model.digest != models[first].digest:
            raise InputError(f"{quote(name)} and {quote(first)} were fitted to different values. Fit both to the same.")
    scores = [(model.log_likelihood, model.log_evidence) for model in models.values()]
    table = pd.DataFrame(scores, pd.Index(list(models), name="model"), ["log_likelihood", "log_evidence"])
    behind = table.log_evidence - table.log_evidence.max()
    table = table.assign(log_odds=behind, odds=np.exp(behind), probability=softmax(behind))
    return table.sort_values("log_evidence", ascending=False, kind="stable")


def ladder(rungs: Sequence[Equations]) -> pd.DataFrame:
    """A row for each alternative."""
    rows = [
        (rung.size, rung.evidence, rung.simulation_error, "; ".join(map(" = ".join, sides(rung)))) for rung in rungs
    ]
    return pd.DataFrame(rows, columns=["size", "evidence", "simulation_error", "equations"])


def _intervals(equations: Equations, values: np.ndarray, stds: np.ndarray, limits: np.ndarray) -> dict[str, np.ndarray]:
    low, high = interval(equations, values, stds, limits.T)
    return {"std": stds, "low": low, "high": high}
