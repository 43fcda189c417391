from contextlib import nullcontext

import numpy as np
import pretend_device
import pytest
import torch
from cases import predation, solve
from pretend_device import CUDA, pretend_gpu

from polyode import Prior
from polyode.datasets import Dataset
from polyode.errors import InputError
from polyode.inference import shards
from polyode.inference.device import find_device
from polyode.inference.gauss_newton import Linearisation
from polyode.inference.method import Method
from polyode.inference.noise import NoiseModel
from polyode.inference.problem import Problem
from polyode.lightning import NeuralODE, RungeKutta
from polyode.models.build import build_model
from polyode.selection.conclusion import conclude, ladder
from polyode.selection.loop import computing
from polyode.terms.mlp import MLP
from polyode.terms.pinet import PiNet

DATA = predation(noise=0.05, points=80).sample(0)
GIVEN = Prior(equations=["x' = a*x - x*y", "y' = -c*y^k + x*y"], guesses={"a": 1, "c": 3})


@pytest.mark.parametrize(
    ("options", "solver", "shard"),
    [
        ({"features": ["sin(x)", "t"], "degree": 2}, "auto", 1000),
        ({"prior": GIVEN}, "radau", 1000),
        ({"degree": 2}, "auto", 90),
    ],
)
@pytest.mark.parametrize("gpu", ["pretend", "real"])
def test_a_gpu_gives_the_numbers_of_the_cpu(gpu, options, solver, shard, monkeypatch):
    def equations(device):
        problem = Problem.build(DATA, build_model(DATA, **options), Method(solver=solver), device)
        return conclude(problem, state := solve(problem)), len(ladder(problem, state))

    if gpu == "real" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    monkeypatch.setattr(shards, "SHARD_VALUES", shard)
    with pretend_gpu() if gpu == "pretend" else nullcontext():
        found, rungs = equations(CUDA if gpu == "pretend" else "cuda")
    expected, expected_rungs = equations("cpu")
    assert found.terms() == pytest.approx(expected.terms(), rel=1e-8)
    assert rungs == expected_rungs


@pytest.mark.parametrize("solvers", [("euler", "dop853"), ("radau", "radau")])
def test_a_step_waits_no_more_for_more_segments_substeps_or_stages(solvers):
    def waits(points, substeps, solver):
        data = predation(noise=0.05, points=points).sample(0)
        problem = Problem.build(data, build_model(data, 2), Method(solver=solver, substeps=substeps), CUDA)
        noise, x = NoiseModel(np.full(2, 0.05), np.zeros(2), np.full(2, 0.1)), problem.states_along(problem.smooth)
        point = Linearisation.fresh(problem, np.array([1, 8]), np.array([0.01, -0.01]), x, noise)
        step = point.full_step
        pretend_device.waits.clear()
        assert point.moved(step).cost < point.cost
        return sorted(pretend_device.waits)

    with pretend_gpu(), computing():
        waits(20, 1, solvers[1])  # which fills the caches
        assert waits(40, 1, solvers[0]) == waits(300, 5, solvers[1])


@pytest.mark.parametrize("kind", [PiNet, MLP])
def test_adams_gradient_reads_no_value(kind):
    """Tensors on the meta device have none, and refuse to mix with the CPU's."""
    module = NeuralODE(kind(2, 2, **({"init": "normal"} if kind is PiNet else {})), solver=RungeKutta("rk4", 3))
    module.prepare(Dataset(DATA))
    loss = module.to("meta").loss_on({name: part.to("meta") for name, part in module.examples[0].items()})
    assert all(part.is_meta for part in torch.autograd.grad(loss, list(module.parameters())))


@pytest.mark.skipif(torch.cuda.is_available(), reason="this GPU runs")
def test_a_gpu_that_is_counted_but_cannot_run_is_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with pytest.raises(InputError, match="visible but cannot run.*trainer=cpu"):
        find_device("gpu")
