"""From a plan to the module that trains it."""

from typing import Any

import numpy as np
import torch

from polyode.command.datasets import given, split
from polyode.command.plan import Plan
from polyode.errors import InputError
from polyode.inference.method import Method
from polyode.inference.problem import Problem
from polyode.inference.samples import Samples
from polyode.lightning import checkpoints
from polyode.lightning.first_order import Descent, Schedule
from polyode.lightning.flows import AdaptiveFlow, Flow, TableauFlow
from polyode.lightning.module import Fit
from polyode.lightning.objectives import Classification, Objective, Windows, typical_rate
from polyode.lightning.trained import TrainedNetwork
from polyode.models.units import Units
from polyode.solvers.segments import Segments
from polyode.terms.mlp import MLP
from polyode.terms.network import Network
from polyode.terms.pinet import PiNet
from polyode.terms.variables import VariableMap

MAX_DERIVATIVES = 10**8  # states × units × terms², which is 800 MB


def assemble(plan: Plan, device: torch.device, rank: int = 0) -> Fit:
    """Resumed, if the settings name a checkpoint. Of several processes, only the first prunes."""
    settings, problem, descent, trained = plan.settings, None, None, None
    if settings.first_order:
        objective, units = build_objective(plan, device)
        options: dict[str, Any] = given(settings.optimizer, Schedule) | {
            "decoupled": settings.optimizer.name == "adamw"
        }
        schedule = Schedule(settings.trainer.max_epochs, seed=settings.seed, **options)
        descent = Descent(objective, schedule, rank, settings.trainer.devices)
        trained = TrainedNetwork(objective.flow.network, plan.model, units)
    if plan.pruned and rank == 0:
        all_weights = settings.model.init == "normal" and not settings.first_order
        network = affordable(build_network(plan)).to(device) if all_weights else None
        problem = Problem.build(plan.data, plan.model, method_of(plan), device, network=network)
    fit = Fit(problem, descent, trained, plan.identity())
    if settings.ckpt_path is not None:
        checkpoint = checkpoints.read(settings.ckpt_path)
        if changed := [name for name, value in plan.identity().items() if checkpoint["settings"].get(name) != value]:
            raise InputError(
                f"The checkpoint was made with different settings for {', '.join(changed)}. Repeat the first "
                "run's arguments, which its config.yaml shows, and add ckpt_path."
            )
        fit.resume(checkpoint, device)
    return fit


def method_of(plan: Plan) -> Method:
    """For Gauss-Newton. Where it only prunes, an objective or solver that it cannot take gives way to its default."""
    objective, solver = plan.settings.objective.name, plan.settings.solver
    return Method(
        "segments" if objective in ("segments", "regression") else "latent",
        "auto" if solver.name == "torchdyn" else solver.name,
        solver.substeps,
        shared_noise=plan.settings.data.errors == "shared",
    )


def build_network(plan: Plan, gain: float = 1.0) -> Network:
    model, variables, states = plan.settings.model, len(plan.model.variables), len(plan.model.states)
    shared = (states * plan.dataset.static, gain, plan.settings.seed)
    if model.name == "mlp":
        return MLP(variables, states, model.hidden, model.activation, model.weights, *shared)
    return PiNet(variables, states, plan.degree, model.init, model.width, *shared)


def affordable(network: Network) -> PiNet:
    """For Gauss-Newton on all its weights, which differentiates every coefficient by every unit's expansion."""
    assert isinstance(network, PiNet)
    if network.weight.numel() * network.terms**2 > MAX_DERIVATIVES:
        raise InputError(
            "This π-net is too large for Gauss-Newton on all its weights. "
            "Set model.init=monomials or optimizer=adam, or lower model.width."
        )
    return network


def build_objective(plan: Plan, device: torch.device) -> tuple[Objective, Units]:
    options, seed, labels = plan.settings.objective, plan.settings.seed, plan.dataset.labels
    if labels is not None:
        rows = split(len(labels))["train"]
        points, classes = (torch.as_tensor(array[rows], device=device) for array in (plan.data.values[0], labels))
        units = Units(np.ones(points.shape[1]), np.ones(0), np.ones(0), 1.0, 1.0)
        flow = build_flow(plan, build_network(plan).to(device), units, Segments(torch.ones_like(classes)))
        return Classification(flow, points, classes, seed), units
    samples = Samples.of(plan.data, plan.model, device)
    flow = build_flow(plan, build_network(plan, typical_rate(samples)).to(device), samples.units, samples.segments)
    if options.name == "windows":
        return Windows.of(flow, samples, options.length, options.count, seed), samples.units
    return Windows.segments(flow, samples), samples.units


def build_flow(plan: Plan, network: Network, units: Units, segments: Segments) -> Flow:
    solver, parts = plan.settings.solver, (network, VariableMap(plan.model, units), segments)
    if plan.dataset.static:  # the field is constant along a segment, so this is plain regression
        return TableauFlow(*parts, "euler", substeps=1)
    if solver.name == "torchdyn":
        return AdaptiveFlow(*parts, method=solver.method, tolerance=solver.tolerance, gradients=solver.gradients)
    return TableauFlow(*parts, solver.name, solver.substeps)
