"""From PEtab's tables to a model, its data and its likelihood.

Each condition is a run, and what it sets are inputs that stay constant. Each observable is a column, once for each
list of parameters that its measurements give it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import sympy
from jaxtyping import Bool, Float
from sympy import Expr, Symbol

from polyode.data.names import quote
from polyode.data.signals import Signal
from polyode.data.trajectories import Trajectories
from polyode.errors import InputError
from polyode.io.petab.files import cells, load
from polyode.models.model import Model
from polyode.symbolic import evaluator, parse, sign, unparse


@dataclass(frozen=True)
class Parameters:
    """Those that are estimated. Their nominal values are not read."""

    names: tuple[str, ...]
    bounds: Float[np.ndarray, "2 parameter"]
    scales: tuple[str, ...]
    initialisation: tuple[tuple[str, str], ...]  # the type of the prior that starts are drawn from, and its numbers

    @property
    def logged(self) -> Bool[np.ndarray, " parameter"]:
        return np.array(self.scales) != "lin"


@dataclass(frozen=True)
class PetabProblem:
    model: Model  # its constants are the estimated parameters
    data: Trajectories
    parameters: Parameters
    # A row for each value: its run, time, column, measurement, scale (lin, log or log10), and noise (an expression).
    measurements: pd.DataFrame
    switches: tuple[Float[np.ndarray, " switch"], ...]  # for each run, the times at which a rate jumps


def read_problem(path: str | Path) -> PetabProblem:
    tables = load(Path(path))
    from polyode.io.petab.sbml import TIME, kinetics, number

    sbml, parameters = kinetics(tables.sbml_document), _estimated(tables.parameter_df)
    used = cells(tables.measurement_df, "simulationConditionId")
    conditions = tables.condition_df.rename(index=str).loc[used.unique()].drop(columns="conditionName", errors="ignore")
    for name in {*conditions, *tables.parameter_df.index} & {symbol.name for symbol in sbml.rules}:
        raise InputError(f"{quote(name)} follows a rule of the SBML model, so no table can set it.")
    for name in (name for name in tables.parameter_df.index if Symbol(name) in sbml.rates or name in conditions):
        raise InputError(f"{quote(name)} is a state or is set by the conditions, so it cannot be a parameter too.")

    initial = {name: value for name, value in sbml.initial.items() if name.name not in parameters.names}
    nominal = pd.to_numeric(cells(tables.parameter_df, "nominalValue"), errors="coerce").drop(list(parameters.names))
    initial |= {Symbol(name): number(value) for name, value in nominal.items()}
    fixed = {name: value for name, value in initial.items() if value.is_number and name.name not in conditions}
    inputs: dict[str, np.ndarray] = {}
    for name in conditions:
        if Symbol(name) not in sbml.initial and not _mentioned(name, tables.observable_df):
            raise InputError(f"The condition table sets {quote(name)}, which the model does not have.")
        own = initial.pop(Symbol(name), sympy.nan)
        values = [(parse(cell, (), free=True) if cell else own).xreplace(fixed) for cell in cells(conditions, name)]
        initial |= _by_condition(name, values, inputs, is_state=Symbol(name) in sbml.rates)

    at_start = _written_out(initial | sbml.rules | {TIME: sympy.S.Zero})
    steady = {name: at_start[name] for name in initial if name not in sbml.rates}
    meanings = _written_out(steady | sbml.rules)
    rates = [rate.xreplace(meanings) for rate in sbml.rates.values()]
    starts = {state.name: at_start[state] for state in sbml.rates}
    measurements, observations = _observed(tables, meanings, [state.name for state in sbml.rates])
    known = {*parameters.names, *inputs, *starts, TIME.name}
    _check_defined([*rates, *starts.values(), *observations.values(), *measurements.noise.unique()], known, initial)
    if not rates:
        raise InputError("The SBML model has no reaction or rate rule.")

    measurements["run"] = pd.factorize(used)[0]
    data = _trajectories(measurements, tuple(observations), inputs, tuple(conditions.index))
    features, variables = tuple(dict.fromkeys(rates)), len(rates) + len(inputs)
    model = Model(
        tuple(starts),
        np.eye(variables + len(features), dtype=int)[variables:],
        np.array([[float(rate == feature) for feature in features] for rate in rates]),
        tuple(inputs),
        ("hold",) * len(inputs),
        features,
        TIME.name,
        hidden=len(rates),
        known_starts={name: float(start) if start.is_number else unparse(start) for name, start in starts.items()},
        constants=dict.fromkeys(parameters.names, np.nan),
        observations=observations,
        start_time=0.0,
        written=_as_written(sbml.rates, sbml.rules | steady, observations),
    )
    return PetabProblem(model, data, parameters, measurements, _switches(rates, TIME, inputs, len(data)))


def _estimated(table: pd.DataFrame) -> Parameters:
    table = table[pd.to_numeric(table["estimate"]) == 1]
    if not len(table):
        raise InputError("The parameter table estimates nothing. Set estimate to 1 for a parameter.")
    bounds = np.array([pd.to_numeric(table[side], errors="coerce") for side in ("lowerBound", "upperBound")], float)
    kinds = cells(table, "initializationPriorType", "parameterScaleUniform")
    priors = tuple(zip(kinds, cells(table, "initializationPriorParameters")))
    found = Parameters(tuple(map(str, table.index)), bounds, tuple(cells(table, "parameterScale")), priors)
    valid = np.isfinite(bounds).all(axis=0) & (bounds[0] < bounds[1]) & ~(found.logged & (bounds[0] <= 0))
    for name in table.index[~valid]:
        raise InputError(f"{quote(name)} needs finite bounds with the lower first, and above 0 on a log scale.")
    return found


def _mentioned(name: str, observables: pd.DataFrame) -> bool:
    return any(name in text for kind in ("observable", "noise") for text in cells(observables, f"{kind}Formula"))


def _by_condition(name: str, values: list[Expr], inputs: dict[str, np.ndarray], is_state: bool) -> dict[Symbol, Expr]:
    """Adds the inputs that give each run its value: one for the numbers, and one of 1 or 0 for each parameter."""
    if len(set(values)) == 1:
        return {Symbol(name): values[0]}
    formulas = list(dict.fromkeys(value for value in values if not value.is_number))
    numbers, total = np.array([float(value) if value.is_number else 0.0 for value in values]), sympy.S.Zero
    if np.isnan(numbers).any():
        raise InputError(f"The condition table leaves {quote(name)} blank, and the model has no value for it.")
    if not (formulas or is_state):
        inputs[name] = numbers
        return {}
    if numbers.any():
        inputs[f"{name}_given"], total = numbers, Symbol(f"{name}_given")
    for k, formula in enumerate(formulas, 1):
        inputs[chosen := f"{name}_is_{formula if formula.is_Symbol else k}"] = np.array(
            [float(value == formula) for value in values]
        )
        total += Symbol(chosen) * formula
    return {Symbol(name): total}


def _written_out(meanings: Mapping[Symbol, Expr]) -> dict[Symbol, Expr]:
    """Each in terms of none of the others."""
    needs = {name: value.free_symbols & meanings.keys() for name, value in meanings.items()}
    found: dict[Symbol, Expr] = {}
    try:
        for name in TopologicalSorter(needs).static_order():
            found[name] = meanings[name].xreplace({other: found[other] for other in needs[name]})
    except CycleError as error:
        raise InputError(f"In the PEtab problem, {quote(error.args[1][0].name)} is defined by itself.") from None
    return {
        name: sympy.Float(value) if value.is_number and not value.is_Number and value.is_real else value
        for name, value in found.items()
    }


def _observed(tables: Any, meanings: Mapping[Symbol, Expr], states: list[str]) -> tuple[pd.DataFrame, dict[str, Expr]]:
    """The measurements, and each column's expression."""
    table, observables = tables.measurement_df, tables.observable_df.rename(index=str)
    keys = list(zip(*(cells(table, name) for name in ("observableId", "observableParameters", "noiseParameters"))))

    def formula(name: str, kind: str, overrides: str) -> Expr:
        found = parse(cells(observables, f"{kind}Formula")[name], states, free=True)
        given = [parse(part, (), free=True) for part in overrides.split(";") if overrides]
        places = {Symbol(f"{kind}Parameter{k}_{name}"): part for k, part in enumerate(given, 1)}
        return found.xreplace(places).xreplace(meanings)

    columns: dict[tuple[str, str], str] = {}
    observations, noises = {}, {}
    for name, own, noise in dict.fromkeys(keys):
        if (name, own) not in columns:
            count = 1 + sum(other == name for other, _ in columns)
            columns[name, own] = name if count == 1 and name not in states else f"{name} ({count})"
            observations[columns[name, own]] = formula(name, "observable", own)
        itself = {} if name in states else {Symbol(name): observations[columns[name, own]]}
        noises[name, own, noise] = formula(name, "noise", noise).xreplace(itself)
    scales = cells(observables, "observableTransformation", "lin")
    found = pd.DataFrame({name: pd.to_numeric(table[name]).to_numpy(float) for name in ("time", "measurement")})
    found = found.assign(column=[columns[key[:2]] for key in keys], scale=[scales[key[0]] for key in keys])
    for row in np.flatnonzero((found.scale != "lin") & (found.measurement <= 0)):
        raise InputError(
            f"Row {row + 1} of the measurement table is not above 0, and its observable is on a log scale."
        )
    return found.assign(noise=np.array([noises[key] for key in keys], dtype=object)), observations


def _check_defined(expressions: list[Expr], known: set[str], initial: Mapping[Symbol, Expr]) -> None:
    every = sympy.Tuple(*expressions)
    for name in sorted({symbol.name for symbol in every.free_symbols} - known):
        raise InputError(f"{quote(name)} has no value in the PEtab problem. Give it one, or list it as a parameter.")
    if every.has(sympy.nan, sympy.zoo, sympy.I):
        blank = [f" {quote(name.name)} has no value." for name, value in initial.items() if value.has(sympy.nan)]
        raise InputError(f"A formula of the PEtab problem is undefined.{''.join(blank[:1])}")


def _trajectories(
    measurements: pd.DataFrame, columns: tuple[str, ...], inputs: Mapping[str, np.ndarray], labels: tuple[str, ...]
) -> Trajectories:
    """Replicates get rows of their own."""
    table = measurements.assign(replicate=measurements.groupby(["run", "time", "column"]).cumcount())
    wide = table.pivot(index=["run", "time", "replicate"], columns="column", values="measurement")[list(columns)]
    runs = [wide.loc[run].sort_index() for run in range(len(labels))]
    rows = np.reshape(list(inputs.values()), (-1, len(labels))).T if inputs else ()
    return Trajectories(
        tuple(run.index.get_level_values("time").to_numpy(float) for run in runs),
        tuple(run.to_numpy(float) for run in runs),
        columns,
        "time",
        labels=labels,
        input_names=tuple(inputs),
        inputs=tuple(Signal(np.zeros(1), row[None], ("hold",) * len(inputs)) for row in rows),
    )


def _switches(rates: list[Expr], time: Symbol, inputs: Mapping[str, np.ndarray], runs: int) -> tuple[np.ndarray, ...]:
    """A solver could step over a jump, so each must be at a time that is known beforehand."""
    from polyode.io.petab.sbml import lacking

    times = [np.zeros(runs)]
    for side in {part.args[0] for part in sympy.Tuple(*rates).atoms(sign)}:
        if not {symbol.name for symbol in side.free_symbols} <= {time.name, *inputs} or side.diff(time).has(time):
            raise lacking(f"a piecewise rate whose switch is not at a known time ({unparse(side)})")
        if side.has(time):
            times.append(evaluator(-side.subs(time, 0) / side.diff(time), np)(inputs) + np.zeros(runs))
    return tuple(np.array(times).T)


def _as_written(
    rates: Mapping[Symbol, Expr], meanings: Mapping[Symbol, Expr], observations: Mapping[str, Expr]
) -> tuple[str, ...]:
    """With the numbers put in, and with the named quantities that the rates use."""
    numbers = {name: value for name, value in meanings.items() if value.is_number}
    shown, waiting = {}, [(f"{unparse(state)}'", rate) for state, rate in rates.items()]
    for left, side in waiting:
        if left not in shown:
            shown[left] = side = side.xreplace(numbers)
            waiting += [
                (unparse(name), meanings[name]) for name in sorted(side.free_symbols & meanings.keys(), key=str)
            ]
    shown |= {unparse(Symbol(name)): side for name, side in observations.items()}
    return tuple(f"{left} = {unparse(side)}" for left, side in shown.items())
