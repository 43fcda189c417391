"""From a plan to the objects that train it, each built from its option's `_target_`."""

import inspect
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import Checkpoint, ModelSummary, ProgressBar
from pytorch_lightning.loggers import CSVLogger, Logger
from pytorch_lightning.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from pytorch_lightning.utilities.exceptions import MisconfigurationException
from torch import nn

from polyode.command import ranks
from polyode.command.folder import RunFolder
from polyode.command.options import build, maker, plain
from polyode.command.plan import Plan
from polyode.errors import InputError
from polyode.inference.device import find_device
from polyode.inference.method import Method
from polyode.inference.tuning import Tuning
from polyode.lightning import NeuralODE, PolynomialODE, RungeKutta, Solver, TrajectoryDataModule, WindowLoss
from polyode.lightning.checkpoints import Checkpoints, load_model
from polyode.lightning.trained import TrainedNetwork
from polyode.solvers.tableaus import Tableau

CURVE_STEPS = 10  # between the points of a network's curve


def data_module(plan: Plan) -> TrajectoryDataModule:
    module = plan.datamodule or TrajectoryDataModule(plan.dataset, seed=plan.settings.seed)
    module.dataset, module.batch_size = plan.dataset, plan.settings.optimizer.batch_size or module.batch_size
    return module


def neural_ode(plan: Plan) -> NeuralODE:
    settings = plan.settings
    fused = {} if settings.optimizer.kind == "own" else {"fused": True}
    with seeded(settings.seed):
        module = NeuralODE(
            lambda **shape: network(plan, **shape),
            features=settings.features,
            prior=plan.prior,
            discrete=settings.discrete,
            objective=checked(build(settings.objective, seed=settings.seed), WindowLoss, "objective"),
            solver=solver(plan),
            optimizer=maker(settings.optimizer, **fused),
            scheduler=maker(settings.scheduler) if settings.scheduler._target_ else None,
            reject_blow_ups=False,  # it is among the callbacks
        )
        module.prepare(plan.dataset)
    with refusals("The optimizer"):
        optimizer = module.optimizer([nn.Parameter(torch.zeros(2, 2))])
    with refusals("The scheduler"):
        if module.scheduler is not None and "total_steps" not in inspect.signature(module.scheduler).parameters:
            module.scheduler(optimizer)
    if settings.weights_from is not None:
        if not isinstance(saved := load_model(settings.weights_from, module.network), TrainedNetwork):
            raise InputError(f"weights_from needs a network, and Gauss-Newton made {settings.weights_from}.")
        module.start_from(saved)
    return module


def polynomial_ode(plan: Plan, trained: TrainedNetwork | None) -> PolynomialODE:
    """The whole fit, or the pruning of a `trained` π-net."""
    settings, steps, model = plan.settings, solver(plan), plan.model
    if not (isinstance(steps, RungeKutta) or trained):
        raise InputError("Gauss-Newton needs a solver that is a tableau. Set optimizer=adam.")
    arguments = plan.method(steps.asked if isinstance(steps, RungeKutta) else "auto")
    arguments["tuning"] = Tuning.of(settings.tuning)
    method = (maker(settings.objective) if settings.objective.kind == "latent" else Method)(**arguments)
    if trained:
        return PolynomialODE(model, start=trained, method=method)
    shape = {"in_features": len(plan.dataset.variables(len(model.variables))), "out_features": len(model.states)}
    start: Any = network(plan, **shape) if settings.model.init == "normal" else None
    return PolynomialODE(model, start=start, method=method, optimizer=maker(settings.optimizer))


def network(plan: Plan, **shape: int) -> nn.Module:
    options = replace(plan.settings.model, degree=plan.degree)
    return checked(maker(options, seed=plan.settings.seed)(**shape), nn.Module, "model")


def solver(plan: Plan) -> Solver:
    options = plan.settings.solver
    made = build(options, **({"substeps": options.substeps} if options.kind == "own" else {"tableau": options.name}))
    return RungeKutta(made, options.substeps) if isinstance(made, Tableau) else checked(made, Solver, "solver")


def callbacks(plan: Plan, **offered: Any) -> list[Callback]:
    entries = filter(None, plan.settings.callbacks.own.values())
    with refusals("A callback"):
        made = [checked(build(entry, **offered), Callback, "callbacks") for entry in entries]
    for monitor in (str(getattr(callback, "monitor", "")) for callback in made):
        if monitor.startswith("val/") and plan.dataset.runs()[1] is None:
            raise InputError(f"A callback monitors {monitor}, and nothing is held out. Set data.validation.tail=0.2.")
    return made


def loggers(plan: Plan, folder: RunFolder, sweep_name: str | None) -> list[Logger]:
    """The chosen one, and always a CSV file."""
    options, offered = plan.settings.logger, dict[str, Any](save_dir=str(folder.path))
    if options.kind == "wandb":
        import wandb

        # wandb itself reads WANDB_MODE only for a process's first run.
        more: dict[str, Any] = {"entity": options.entity, "group": options.group or sweep_name}
        more["config"] = plain(plan.settings)
        more |= {"mode": os.environ.get("WANDB_MODE"), "settings": wandb.Settings(silent=True, console="off")}
        chosen = maker(options, **offered)(**{key: value for key, value in more.items() if key not in options.own})
        if "anonymous" not in options.own:  # Lightning passes it anyway, and wandb then warns that it is obsolete
            getattr(chosen, "_wandb_init", {}).pop("anonymous", None)
    else:
        chosen = checked(build(options, **offered), Logger, "logger")
    return [chosen] if isinstance(chosen, CSVLogger) else [chosen, CSVLogger(folder.path, "curves")]


def trainer(
    plan: Plan,
    folder: RunFolder,
    loggers: Sequence[Logger],
    callbacks: Sequence[Callback],
    io: Checkpoints,
    **fixed: Any,
) -> Trainer:
    """The user's arguments override the defaults here, and `fixed` ones override theirs."""
    options = plan.settings.trainer
    if options.accelerator in ("gpu", "cuda"):
        find_device(options.accelerator, options.devices if isinstance(options.devices, int) else 1)
    cluster: ClusterEnvironment = LightningEnvironment()
    if ranks.under_slurm(options):
        cluster = SLURMEnvironment(auto_requeue=False)
    elif TorchElasticEnvironment.detect() and (options.devices != 1 or options.num_nodes > 1):
        cluster = TorchElasticEnvironment()
    elif ranks.is_first(options):
        cluster.set_global_rank(0)  # Lightning has read it from SLURM_PROCID, and logs nothing at any other
    uses = {"checkpointing": Checkpoint, "progress_bar": ProgressBar, "model_summary": ModelSummary}
    make = maker(
        options,
        **{f"enable_{name}": any(isinstance(each, kind) for each in callbacks) for name, kind in uses.items()},
        **{name: getattr(options, name) for name in options.SHARED},
        default_root_dir=folder.path,
        gradient_clip_val=plan.settings.optimizer.clip,
        log_every_n_steps=CURVE_STEPS if plan.settings.first_order else 1,
        num_sanity_val_steps=0,
        logger=list(loggers),
    )
    plugins = make.keywords.get("plugins") or []
    plugins = plugins if isinstance(plugins, list) else [plugins]
    plugins += [] if any(isinstance(plugin, ClusterEnvironment) for plugin in plugins) else [cluster]
    with refusals("The Trainer"):
        return make(callbacks=[*make.keywords.get("callbacks", ()), *callbacks], plugins=[*plugins, io], **fixed)


@contextmanager
def refusals(subject: str) -> Iterator[None]:
    """torch and Lightning check their arguments well, and tell it with a traceback."""
    try:
        yield
    except InputError:
        raise
    except (TypeError, ValueError, ImportError, MisconfigurationException) as error:
        raise InputError(f"{subject} refuses its arguments: {error}") from None


def checked(made: Any, kind: type, group: str) -> Any:
    if not isinstance(made, kind):
        raise InputError(f"The _target_ of {group} must give a {kind.__name__}, not a {type(made).__name__}.")
    return made


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """For a user's own modules. They are built in float64, since a conversion would keep float32's rounding."""
    before = torch.get_default_dtype()
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        torch.set_default_dtype(torch.float64)
        try:
            yield
        finally:
            torch.set_default_dtype(before)
