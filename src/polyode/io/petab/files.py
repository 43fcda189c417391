"""A PEtab problem's files, as the `petab` library reads them, checked for what polyode lacks.

The library's own checks are not called, since they evaluate a formula's text.
"""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from polyode.data.names import quote, unknown
from polyode.errors import InputError

COLUMNS = {
    "measurement": ("observableId", "simulationConditionId", "measurement", "time"),
    "observable": ("observableFormula", "noiseFormula"),
    "parameter": ("parameterScale", "lowerBound", "upperBound", "estimate"),
    "condition": (),
}
SCALES = ("lin", "log", "log10")


def load(path: Path) -> Any:
    """The library's `Problem`."""
    try:
        import petab
    except ImportError:
        raise InputError('Reading a PEtab problem needs an extra: pip install "polyode[petab]".') from None
    from polyode.io.petab.sbml import lacking

    try:
        config = yaml.safe_load(path.read_bytes())
        if not (isinstance(config, dict) and "format_version" in config):
            raise InputError(
                f"{path} is not a PEtab problem: it has no format_version. A table is a file such as a.csv."
            )
        for feature in _unsupported_files(config):
            raise lacking(feature)
        # Given as a Path, a name is joined to its folder and so is never fetched as a URL.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            problem = petab.Problem.from_yaml(path.absolute())
    except InputError:
        raise
    except AttributeError:  # as the library meets a file that is not SBML
        raise InputError(f"Cannot read the PEtab problem {path}: its SBML file holds no model.") from None
    except (OSError, ValueError, KeyError, TypeError, AssertionError, IndexError, yaml.YAMLError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) and " " not in str(error) else str(error)
        raise InputError(f"Cannot read the PEtab problem {path}: {cause}") from None
    if problem.model is None:
        raise InputError(f"{path} names no SBML file.")
    for name, columns in COLUMNS.items():
        if (table := getattr(problem, f"{name}_df")) is None or not len(table):
            raise InputError(f"{path} has no {name} table, or it is empty.")
        for column in (column for column in columns if column not in table):
            raise InputError(f"The {name} table needs the column {quote(column)}.")
        if name != "measurement" and table.index.has_duplicates:
            raise InputError(f"The {name} table lists {quote(table.index[table.index.duplicated()][0])} twice.")
    _check_values(problem)
    for feature in _unsupported_entries(problem):
        raise lacking(feature)
    return problem


def cells(table: pd.DataFrame, column: str, default: str = "") -> pd.Series:
    """An optional column as text."""
    given = table[column] if column in table else pd.Series(np.nan, table.index)
    return given.map(lambda cell: "" if pd.isna(cell) else str(cell).strip()).replace("", default)


def _unsupported_files(config: dict[str, Any]) -> Iterator[str]:
    if str(config["format_version"]) not in ("1", "1.0.0"):
        yield f"format version {config['format_version']}"
    if config.get("extensions"):
        yield "extensions"
    if len(config["problems"]) > 1 or len(config["problems"][0]["sbml_files"]) > 1:
        yield "several models"
    if config["problems"][0].get("mapping_files"):
        yield "a mapping table"


def _check_values(problem: Any) -> None:
    measurements = problem.measurement_df
    choices = [
        ("observable", cells(measurements, "observableId"), problem.observable_df.index),
        ("condition", cells(measurements, "simulationConditionId"), problem.condition_df.index),
        ("parameter scale", cells(problem.parameter_df, "parameterScale"), SCALES),
        ("transformation", cells(problem.observable_df, "observableTransformation", "lin"), SCALES),
        ("value of estimate", cells(problem.parameter_df, "estimate").str.removesuffix(".0"), ("0", "1")),
    ]
    for kind, given, known in choices:
        for name in given[~given.isin(list(map(str, known)))]:
            raise InputError("In the PEtab tables: " + unknown(kind, name, list(map(str, known))))
    for column in ("measurement", "time"):
        values = pd.to_numeric(measurements[column], errors="coerce")
        for row in np.flatnonzero(~(values >= 0) if column == "time" else ~np.isfinite(values)):
            raise InputError(f"Row {row + 1} of the measurement table has no valid {column}.")


def _unsupported_entries(problem: Any) -> Iterator[str]:
    if cells(problem.measurement_df, "preequilibrationConditionId").any():
        yield "preequilibration"
    if np.isinf(pd.to_numeric(problem.measurement_df["time"])).any():
        yield "measurements at steady state"
    for name in set(cells(problem.observable_df, "noiseDistribution", "normal")) - {"normal"}:
        yield f"the noise distribution {quote(name)}"
    if any(cells(problem.parameter_df, f"objectivePrior{part}").any() for part in ("Type", "Parameters")):
        yield "objective priors"
