"""Equations as DataFrames."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from polyode.results.equations import Equations
from polyode.results.text import half_width, monomials, sides


def summary(equations: Equations) -> pd.DataFrame:
    """A row for each term, with its 95% interval and the probability that it belongs."""
    rows, columns = np.nonzero(equations.coefficients)
    names, values = monomials(equations), equations.coefficients[rows, columns]
    return pd.DataFrame(
        {
            "equation": [equations.states[i] for i in rows],
            "term": [names[j] for j in columns],
            "coefficient": values,
            **_intervals(equations, values, equations.stds()[: equations.size]),
            "probability": np.nan if equations.probability is None else equations.probability[rows, columns],
        }
    )


def constants(equations: Equations) -> pd.DataFrame:
    """A row for each constant of a given model, or for each reaction's rate constant."""
    estimates = dict(zip(equations.constants, zip(equations.constants.values(), equations.stds()[equations.size :])))
    estimates |= equations.reactions
    values, stds = np.reshape(list(estimates.values()), (-1, 2)).T
    return pd.DataFrame({"constant": list(estimates), "value": values, **_intervals(equations, values, stds)})


def ladder(rungs: Sequence[Equations]) -> pd.DataFrame:
    """A row for each alternative."""
    rows = [
        (rung.size, rung.evidence, rung.simulation_error, "; ".join(map(" = ".join, sides(rung)))) for rung in rungs
    ]
    return pd.DataFrame(rows, columns=["size", "evidence", "simulation_error", "equations"])


def _intervals(equations: Equations, values: np.ndarray, stds: np.ndarray) -> dict[str, np.ndarray]:
    half = half_width(equations, stds)
    return {"std": stds, "low": values - half, "high": values + half}
