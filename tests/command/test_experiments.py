import shlex
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
import sympy
import torch
from commands import SMALL, run
from experiments import page
from experiments.runs import PUBLISHED, runs
from PIL import Image

from polyode import load
from polyode.command.arguments import CONF
from polyode.command.launch import launch
from polyode.data.systems import System

NO_FIGURES = "figures.enabled=false"
SHORT = f"trainer.max_epochs=2 {NO_FIGURES}"


def options(group):
    return sorted(path.stem for path in (CONF / group).glob("*.yaml"))


def figures(folder="run"):
    return {path.name for path in Path(folder, "figures").iterdir()}


def through_the_layers(weights, z):
    """Chrysos et al.'s recursion, on the tensors of a checkpoint."""
    first, *others = (sympy.Matrix(layer.tolist()) @ sympy.Matrix([1, *z]) for layer in weights["network.layers"])
    h = reduce(lambda h, layer: layer.multiply_elementwise(h) + h, others, first)
    return sympy.Matrix(weights["network.weight"].tolist()) @ h + sympy.Matrix(weights["network.bias"].tolist())


@pytest.mark.parametrize(("name", "degree"), [(name, max(degrees)) for name, degrees in PUBLISHED.items()])
def test_the_pinet_in_the_checkpoint_beats_the_published_digits(name, degree):
    metrics, published = run(f"experiment={name} model.degree={degree} {NO_FIGURES}"), PUBLISHED[name][degree] or 7
    assert metrics["exact_terms"] and metrics["correct_digits"] >= 10 and metrics["network_digits"] > published
    equations, weights = load("run").equations_, torch.load("run/last.ckpt", weights_only=True)["state_dict"]
    assert weights["network.layers"].unique().numel() > 10  # the trained units, and no monomials
    rates = [sympy.Poly(rate, *equations.variables) for rate in through_the_layers(weights, equations.variables)]
    for (state, powers), value in equations.terms().items():
        found = rates[equations.states.index(state)].coeff_monomial(powers)
        assert float(found) == pytest.approx(value, rel=10.0 ** -(published + 1))


def test_the_networks_digits_are_its_own(monkeypatch):
    job = f"experiment=van_der_pol model.width=4 {NO_FIGURES}"  # too narrow for its last layer alone to do it
    assert run(job, "trained")["network_digits"] > 7
    monkeypatch.setattr("polyode.selection.tasks.weights.levenberg_marquardt", lambda start, *limits: start)
    assert run(job, "untrained")["network_digits"] < 1
    monkeypatch.setattr("polyode.lightning.PiNet.solved_for", lambda *arguments: None)
    assert run(f"{job} model.width=10", "wide")["network_digits"] < 1


def assert_trains(job, steps):
    job += f" {NO_FIGURES} report._target_=commands.NoScores"
    idle = run(f"{job} +trainer.max_steps=1 optimizer.lr=1e-12", "idle")["loss"]
    assert run(f"{job} +trainer.max_steps={steps} optimizer.lr=0.03")["loss"] < 0.8 * idle


@pytest.mark.parametrize("name", options("experiment"))
def test_every_experiment_trains_an_mlp(name):
    network = "model=mlp model.hidden=[8] model.weights=xavier_normal"
    assert_trains(f"experiment={name} {network} solver=midpoint solver.substeps=1", 30)


@pytest.mark.parametrize(
    "option", [f"{group}={name}" for group in ("solver", "scheduler") for name in options(group)] + ["optimizer=lbfgs"]
)
def test_every_option_trains(option):
    assert_trains(f"{SMALL} model=mlp model.hidden=[4] {option}", 2 if "lbfgs" in option else 12)


def test_a_network_learns_what_the_known_terms_lack(capsys):
    known = shlex.quote("""prior.equations=["x' = 1.5*x + ?", "y' = -3*y + ?"]""")
    run(f"data=lotka_volterra model=mlp model.hidden=[16,16] solver=rk4 trainer.max_epochs=300 {NO_FIGURES} {known}")
    assert "dx/dt = 1.5 x + network" in capsys.readouterr().out
    x = System(["x' = 1.5*x - x*y", "y' = -3*y + x*y"], [[1, 1]]).sample().values[0]
    learned, true = load("run").predict(x) - x * [1.5, -3], x.prod(axis=1, keepdims=True) * [-1, 1]
    assert np.linalg.norm(learned - true) < 0.05 * np.linalg.norm(true)


def test_models_are_drawn_side_by_side(capsys):
    job = "experiment=trigonometric data.points=50 data.t_end=10"
    run(f"{job} model=mlp {SHORT}", "mlp")
    metrics = run(f"{job} model.degree=3 figures.compare=[mlp] figures.start=[0,1] figures.until=12")
    assert metrics["field_error"] < 0.1 < metrics["field_error_wide"] and "correct_digits" not in metrics
    assert {"forecast.png", "fields.png", "field_error.png", "orbit.png", "expansion.png"} <= figures()
    assert Image.open("run/figures/fields.png").width > 1200  # three columns
    assert "in red" in capsys.readouterr().out


def test_a_function_is_drawn_beyond_its_range():
    assert run("experiment=quartic optimizer=adam trainer.max_epochs=5")["exact_terms"]
    assert figures() == {"fit.png", "expansion.png"}


def test_the_windows_converge():
    assert run(f"experiment=van_der_pol_windows_converged trainer.max_epochs=600 {NO_FIGURES}")["field_error"] < 0.1


def test_the_moons_are_told_apart():
    assert run("experiment=moons solver=rk4 solver.substeps=2")["test_accuracy"] >= 0.99
    assert figures() == {"paths.png", "boundary.png"}


def test_a_pinet_classifies_with_the_adjoint_method_and_is_animated(monkeypatch):
    monkeypatch.setattr("polyode.command.report.FRAMES", 4)
    metrics = run("experiment=moons model=pinet data.points=100 trainer.max_epochs=3 figures.animate=true")
    assert metrics["rejected_steps"] == 0 and load("run").model_.network.weight.abs().max() > 1e-3
    assert all(Image.open(f"run/figures/{name}.gif").n_frames > 1 for name in ("trajectory", "learning"))


def test_the_script_asks_only_for_runs_that_compose(tmp_path):
    listed = dict(runs(tmp_path))
    assert page.IMAGES.keys() <= listed.keys()
    for name in ("mlp/quartic_relu_seed0", "gauss_newton/van_der_pol_4_coarse", "tutorial/windows_converged"):
        assert launch([*listed[name], "--cfg", "job"]) == 0
    assert len(page.tables(tmp_path)["digits"]) == 10
