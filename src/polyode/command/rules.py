"""Which values and which combinations of groups run. The rest are refused before anything is read."""

import math
import operator
import os
from collections.abc import Iterator, Sequence
from dataclasses import fields, is_dataclass
from importlib.util import find_spec
from typing import Any

from polyode.command.schema import Settings
from polyode.errors import InputError

BOUNDS = {"least": (operator.ge, "at least"), "above": (operator.gt, "above"), "most": (operator.le, "at most")}
MAX_DEGREE = 100  # far past what float64 can resolve, and it keeps a slip of the finger from filling the memory
OBJECTIVE_OF_DATA = {"function": "regression", "moons": "classification"}


def check(settings: Settings, typed: Sequence[str] = ()) -> None:
    """Raise the first reason why `settings` cannot run. `typed` are the keys that the user set by name."""
    for reasons in (bad_values(settings), bad_shapes(settings), conflicts(settings), idle_keys(settings, typed)):
        for reason in reasons:
            raise InputError(reason)


def bad_values(group: Any, prefix: str = "") -> Iterator[str]:
    for entry in fields(group):
        name, value, limits = prefix + entry.name, getattr(group, entry.name), entry.metadata
        if is_dataclass(value):
            yield from bad_values(value, f"{name}.")
        elif value is not None:
            for item in value if isinstance(value, list) else [value]:
                if "choices" in limits and item not in limits["choices"]:
                    yield f"{name} cannot be {item}. Choose from {', '.join(map(str, limits['choices']))}."
                for bound, (holds, words) in BOUNDS.items():
                    if bound in limits and not (holds(item, limits[bound]) and item != math.inf):
                        yield f"{name}={value} must be a finite number, {words} {limits[bound]}."


def bad_shapes(settings: Settings) -> Iterator[str]:
    degree, data = settings.model.degree, settings.data
    if degree != "auto" and not (isinstance(degree, int) and 1 <= degree <= MAX_DEGREE):
        yield f"model.degree={degree} must be auto, or a whole number from 1 to {MAX_DEGREE}."
    if (solver := settings.solver.name) not in ("auto", "torchdyn"):
        from polyode.inference.method import SOLVERS  # with SciPy, which the usual job can do without until later

        if solver not in SOLVERS:
            yield f"solver.name cannot be {solver}. Choose from {', '.join(SOLVERS)}, torchdyn."
    if settings.ckpt_path is not None and not os.path.exists(settings.ckpt_path):
        yield f"There is no checkpoint {settings.ckpt_path}. Give a run folder, or its last.ckpt."
    if len(settings.optimizer.betas) != 2:
        yield "optimizer.betas holds two numbers, as in optimizer.betas=[0.9,0.999]."
    if not settings.model.hidden:
        yield "model.hidden needs the width of at least one layer, as in model.hidden=[50,50]."
    for name in ("guesses", "starts"):
        if not isinstance(getattr(settings.prior, name), dict | None):
            yield f"prior.{name} takes names and values, as in 'prior.{name}={{a: 1.5}}'."
    if data.name == "system" and not (data.equations and data.starts):
        yield "The data need a file (data.path), or a system to simulate (data.equations and data.starts)."
    if data.name == "function":
        ends = data.interval or []
        if not (len(ends) == 2 and -math.inf < ends[0] < ends[1] < math.inf and data.points):
            yield "data.function needs data.points and data.interval=[low,high]."
    if data.name == "moons" and (data.points or 0) < 10:
        yield "data=moons needs data.points of at least 10, to split them 80/10/10."
    if data.validation.tail and data.validation.trajectories:
        yield "Hold out either data.validation.tail or data.validation.trajectories, not both."
    if settings.figures.start is not None and len(settings.figures.start) != 2:
        yield "figures.start is a point in the plane, as in figures.start=[4,4]."
    for region in settings.figures.fields:
        if region not in ("data", "wide") and not is_positive(region):
            yield f"figures.fields holds {region}. A region is data, wide, or a half-width about zero."


def is_positive(text: str) -> bool:
    try:
        return 0 < float(text) < math.inf
    except ValueError:
        return False


def conflicts(settings: Settings) -> Iterator[str]:
    model, objective, solver, data = settings.model, settings.objective.name, settings.solver.name, settings.data.name
    knowledge = settings.structure is not None or any(vars(settings.prior).values())

    for kind, needed in OBJECTIVE_OF_DATA.items():
        if data == kind and objective != needed:
            yield f"These data are no time series, so objective={objective} does not apply. Set objective={needed}."
        if data != kind and objective == needed:
            yield f"objective={needed} is for data={'moons' if kind == 'moons' else 'quartic'} and its like."
    if data in OBJECTIVE_OF_DATA and (settings.order != 1 or settings.structure is not None):
        yield "order and structure describe differential equations, and these data are no time series."
    if data == "function" and set(settings.exports) - {"latex"}:
        yield "A function is no differential equation, so it exports only as latex."
    if settings.discrete and "sbml" in settings.exports:
        yield "SBML has no discrete maps. Export another format."
    if "sbml" in settings.exports and find_spec("libsbml") is None:
        yield "Exporting SBML needs python-libsbml: pip install 'polyode[sbml]'."
    if data == "moons" and (knowledge or settings.features or settings.exports):
        yield "A classifier has no equations, so prior, features and exports do not apply to it."
    if model.name == "mlp" and (knowledge or settings.exports):
        yield "An MLP has no terms, so prior, structure and exports do not apply to it. Set model=pinet."
    if model.name == "pinet" and model.init == "monomials" and model.width is not None:
        yield "model.init=monomials has one unit for each monomial. To choose a width, set model.init=normal."
    if settings.prior.equations and (settings.first_order or model.init == "normal"):
        yield "prior.equations leaves no network to train. Set optimizer=gauss_newton and model.init=monomials."

    if settings.first_order:
        if objective == "latent":
            yield "objective=latent is solved by optimizer=gauss_newton. With Adam, set objective=segments or windows."
        if settings.discrete:
            yield "discrete=true needs optimizer=gauss_newton and model=pinet."
        if settings.order == 2:
            yield "order=2 has unmeasured states, which need objective=latent, optimizer=gauss_newton and model=pinet."
        return
    for refused, reason in [
        (model.name == "mlp", "model=mlp is no polynomial"),
        (solver == "torchdyn", "solver=torchdyn gives gradients but no Jacobians"),
        (objective in ("windows", "classification"), f"objective={objective} gives a loss but no Jacobians"),
        (settings.trainer.devices > 1, "Several processes (trainer=ddp) share gradients but no Jacobians"),
    ]:
        if refused:
            yield f"{reason}, so optimizer=gauss_newton cannot be used. Set optimizer=adam."


def idle_keys(settings: Settings, typed: Sequence[str]) -> Iterator[str]:
    for name in typed:
        group_name, key, *_ = *name.split("."), ""
        group = getattr(settings, group_name, None)
        for entry in fields(group) if is_dataclass(group) else ():
            only, chosen = entry.metadata.get("only"), getattr(group, "kind", getattr(group, "name", ""))
            if entry.name == key and only and chosen not in only:
                yield f"{name} has no effect when the {group_name} is {chosen}. It is for: {', '.join(only)}."
