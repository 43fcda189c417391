from contextlib import nullcontext

import numpy as np
import pretend_device
import pytest
import torch
from cases import noisy, predation, solve
from pretend_device import CUDA, pretend_gpu

from polyode import Prior
from polyode.data.arrays import from_arrays
from polyode.data.systems import System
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
from polyode.solvers.radau import implicit_step
from polyode.solvers.tableaus import TABLEAUS
from polyode.terms.mlp import MLP
from polyode.terms.pinet import PiNet

DATA = predation(noise=0.05, points=80).sample(0)
GIVEN = Prior(equations=["x' = a*x - x*y", "y' = -c*y^k + x*y"], guesses={"a": 1, "c": 3})
T = np.arange(12.0)


def subjects():
    """Each is dosed twice, and has a rate of its own."""
    amounts = np.where(T % 6, np.nan, 4.0)
    rates = np.random.default_rng(0).lognormal(-1, 0.2, 5)
    runs = [2 * np.exp(-k * T) + 2 * np.exp(-k * (T - 6)) * (T >= 6) for k in rates]
    runs = [c[:, None] * np.random.default_rng(seed).lognormal(0, 0.05, (len(T), 1)) for seed, c in enumerate(runs)]
    return from_arrays(runs, [T] * 5, [amounts] * 5, ["c"], ["amt"], doses=["amt"])


DOSED = Prior(equations=["a' = -k*a", "c = a/V"], starts={"a": 0}, doses={"a": "amt"}, varying=["k"], positive=["k"])
ENZYME = System(["s' = -2*s/(3 + s)"], [[20], [6]], 14, 30, noise=0.003).sample(0)
DECAYS = from_arrays(
    [noisy(3 * np.exp(-k * T / 2), 0.005, seed)[:, None] for seed, k in enumerate([0.2, 0.3, 0.4, 0.5, 0.6])], [T] * 5
)
HIDDEN = Prior(equations=["x' = a*x - x*h", "h' = -c*h + x*h"])
PREY = from_arrays(DATA.values[0][:, :1], DATA.times[0], feature_names=["x"])
# The data, the model's options, the method's, and the values in a shard.
FITS = {
    "features": (DATA, {"features": ["sin(x)", "t"], "degree": 2}, {}, 1000),
    "given and stiff": (DATA, {"prior": GIVEN}, {"solver": "radau"}, 1000),
    "shards": (DATA, {"degree": 2}, {}, 90),
    "doses, observations, log errors and a varying constant": (subjects(), {"prior": DOSED}, {"noise": "log"}, 1000),
    "given, with a hidden state and no guess": (PREY, {"prior": HIDDEN}, {}, 1000),
    "a law": (ENZYME, {}, {"laws": ("saturation",), "hidden": 0}, 1000),
    "runs that differ": (DECAYS, {"degree": 1}, {"laws": ()}, 1000),
}


@pytest.mark.parametrize("name", FITS)
@pytest.mark.parametrize("gpu", ["pretend", "real"])
def test_a_gpu_gives_the_numbers_of_the_cpu(gpu, name, monkeypatch):
    data, options, method, shard = FITS[name]

    def equations(device):
        problem = Problem.build(data, build_model(data, **options), Method(**method), device)
        return conclude(problem, state := solve(problem)), len(ladder(problem, state))

    if gpu == "real" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    monkeypatch.setattr(shards, "SHARD_VALUES", shard)
    with pretend_gpu() if gpu == "pretend" else nullcontext():
        found, rungs = equations(CUDA if gpu == "pretend" else "cuda")
    expected, expected_rungs = equations("cpu")
    assert found.terms() == pytest.approx(expected.terms(), rel=1e-8)
    assert found.constants == pytest.approx(expected.constants, rel=1e-8)
    assert (found.log_likelihood or 0) == pytest.approx(expected.log_likelihood or 0, rel=1e-6)  # shards have none
    assert bool(found.constants) == (name not in ("features", "shards"))
    assert rungs == expected_rungs


def test_an_explicit_step_waits_no_more_for_more_segments_substeps_or_stages():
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
        waits(20, 1, "dop853")  # which fills the caches
        assert waits(40, 1, "euler") == waits(300, 5, "dop853")


def test_newtons_method_stops_on_a_gpu_once_it_has_converged():
    calls = []

    def decay(x, drive):
        calls.append(x)
        return -x

    with pretend_gpu(), computing():
        x = torch.ones(4, 1, dtype=torch.float64, device=CUDA)
        decay.jacobian = lambda x, drive: -torch.ones_like(x)[:, :, None]
        end, _ = implicit_step(decay, x, 0.1 * x, [None] * 3, TABLEAUS["radau"])
        assert end.cpu().numpy() == pytest.approx(np.exp(-0.1))
    assert len(calls) == 2  # one iteration solves a linear equation, and the next shows it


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
