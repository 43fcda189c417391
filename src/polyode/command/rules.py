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
OF_GIVEN = ("equations", "guesses", "starts", "positive", "negative")  # the fields of a prior that any network takes
OF_PETAB = ("data", "data.path", "seed", "exports", "figures.enabled")
MAX_DEGREE = 100  # far past what float64 can resolve, and it keeps a slip of the finger from filling the memory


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
        elif value is not None and not (entry.name == "name" and group.kind == "own"):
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
    if (solver := settings.solver.name) != "auto" and settings.solver.kind == "a tableau":
        from polyode.inference.method import SOLVERS  # with SciPy, which the usual job can do without until later

        if solver not in SOLVERS:
            yield f"solver.name cannot be {solver}. Choose from {', '.join(SOLVERS)}, torchdyn."
    for path in (settings.ckpt_path, settings.weights_from):
        if path is not None and not os.path.exists(path):
            yield f"There is no checkpoint {path}. Give a run folder, or its last.ckpt."
    for name, entry in settings.callbacks.own.items():
        if entry is not None and not (isinstance(entry, dict) and "_target_" in entry):
            yield f"callbacks.{name} needs its class, as in +callbacks.{name}._target_=module.Class."
    if any(word in str(settings.trainer.own.get("strategy")) for word in ("spawn", "fork", "notebook")):
        yield "The command starts the processes itself. Leave trainer.strategy unset, or use ddp."
    if settings.logger.kind == "tensorboard" and not (find_spec("tensorboard") or find_spec("tensorboardX")):
        yield "logger=tensorboard needs TensorBoard: pip install tensorboard."
    if len(settings.optimizer.betas) != 2:
        yield "optimizer.betas holds two numbers, as in optimizer.betas=[0.9,0.999]."
    if not settings.model.hidden:
        yield "model.hidden needs the width of at least one layer, as in model.hidden=[50,50]."
    for name in ("guesses", "starts", "doses"):
        if not isinstance(getattr(settings.prior, name), dict | None):
            yield f"prior.{name} takes names and values, as in 'prior.{name}={{a: 1.5}}'."
    if not isinstance(settings.tuning, dict | None):
        yield "tuning takes names and values, as in 'tuning={budget: 8}'."
    if data.kind == "system" and not (data.equations and data.starts):
        yield "The data need a file (data.path), or a system to simulate (data.equations and data.starts)."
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
    model, objective, solver, trainer = settings.model, settings.objective, settings.solver, settings.trainer
    of_terms = [name for name, value in vars(settings.prior).items() if value and name not in OF_GIVEN]
    of_terms += [name for name in ("structure", "exports") if getattr(settings, name)]

    if settings.discrete and "sbml" in settings.exports:
        yield "SBML has no discrete maps. Export another format."
    if settings.prior.doses and "sbml" in settings.exports:
        yield "SBML would need the times of the doses, which are data and no part of the model. Export another format."
    if "sbml" in settings.exports and find_spec("libsbml") is None:
        yield "Exporting SBML needs python-libsbml: pip install python-libsbml"
    if model.kind != "pinet" and of_terms:
        yield f"This network has no terms, so {of_terms[0]} does not apply to it. Set model=pinet."
    if not settings.prune and of_terms:
        yield f"With prune=false there are no equations, so {of_terms[0]} does not apply."
    if model.kind == "pinet" and model.init == "monomials" and model.width is not None:
        yield "model.init=monomials has one unit for each monomial. To choose a width, set model.init=normal."

    if settings.first_order:
        if objective.kind == "latent":
            yield "objective=latent is solved by optimizer=gauss_newton. With Adam, set objective=segments or windows."
        if settings.hidden not in ("auto", 0):
            yield f"hidden={settings.hidden} adds states, under optimizer=gauss_newton. For layers, set model.hidden."
        if settings.order == 2:
            yield "order=2 has unmeasured states, which need objective=latent, optimizer=gauss_newton and model=pinet."
        return
    if settings.prior.equations and model.init == "normal":
        yield "With prior.equations, Gauss-Newton needs model.init=monomials. Or set optimizer=adam."
    for refused, reason in [
        (model.kind != "pinet", "This model is no polynomial"),
        (solver.kind == "torchdyn", "solver=torchdyn gives gradients but no Jacobians"),
        (objective.kind in ("windows", "own"), "This objective gives a loss but no Jacobians"),
        (isinstance(trainer.devices, int) and trainer.devices * trainer.num_nodes > 1, "Processes share no Jacobians"),
        (settings.weights_from or not settings.prune, "weights_from and prune=false are for a network"),
    ]:
        if refused:
            yield f"{reason}, so optimizer=gauss_newton cannot be used. Set optimizer=adam."


def idle_keys(settings: Settings, typed: Sequence[str]) -> Iterator[str]:
    for name in typed:
        if settings.data.is_petab and not (name in OF_PETAB or name.startswith(("tuning", "hydra"))):
            yield f"{name} has no effect on a PEtab problem, which takes seed, tuning, exports and figures.enabled."
        group_name, key, *_ = *name.split("."), ""
        group = getattr(settings, group_name, None)
        for entry in fields(group) if is_dataclass(group) else ():
            only, chosen = entry.metadata.get("only"), getattr(group, "kind", "")
            if entry.name == key and only and chosen not in (*only, "own"):
                yield f"{name} has no effect when the {group_name} is {chosen}. It is for: {', '.join(only)}."
