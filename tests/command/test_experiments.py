from pathlib import Path

import pytest
from commands import SMALL, run
from experiments import page
from experiments.runs import PUBLISHED, runs
from PIL import Image

from polyode.command.arguments import CONF
from polyode.command.launch import launch

NO_FIGURES = "figures.enabled=false"
SHORT = f"trainer.max_epochs=2 {NO_FIGURES}"


def options(group):
    return sorted(path.stem for path in (CONF / group).glob("*.yaml"))


def figures(folder="run"):
    return {path.name for path in Path(folder, "figures").iterdir()}


@pytest.mark.parametrize("name", PUBLISHED)
def test_polynomial_experiments_are_exact(name):
    metrics = run(f"experiment={name} {NO_FIGURES}")
    assert metrics["exact_terms"] and metrics["correct_digits"] >= 10


def test_the_networks_digits_are_its_own(monkeypatch):
    job = f"experiment=lotka_volterra {NO_FIGURES}"
    trained = run(job, "trained")
    monkeypatch.setattr("polyode.selection.tasks.weights.levenberg_marquardt", lambda start, *limits: start)
    assert run(job, "untrained")["network_digits"] < 1 < 3 < trained["network_digits"]


@pytest.mark.parametrize("name", options("experiment"))
def test_every_experiment_trains_an_mlp(name):
    assert run(f"experiment={name} model=mlp model.hidden=[4] solver=rk4 {SHORT}")["loss"] < 10


@pytest.mark.parametrize("solver", options("solver"))
def test_every_solver_trains(solver):
    assert (
        run(f"{SMALL} model=mlp model.hidden=[4] solver={solver} trainer.max_epochs=20 callbacks=none")["loss"] < 0.01
    )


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
    monkeypatch.setattr("polyode.command.gallery.FRAMES", 4)
    metrics = run("experiment=moons model=pinet data.points=100 trainer.max_epochs=3 figures.animate=true")
    assert metrics["rejected_steps"] == 0
    assert all(Image.open(f"run/figures/{name}.gif").n_frames > 1 for name in ("trajectory", "learning"))


def test_the_script_asks_only_for_runs_that_compose(tmp_path):
    listed = dict(runs(tmp_path))
    assert page.IMAGES.keys() <= listed.keys()
    for name in ("mlp/quartic_relu_seed0", "gauss_newton/van_der_pol_4_coarse", "tutorial/windows_converged"):
        assert launch([*listed[name], "--cfg", "job"]) == 0
    assert len(page.tables(tmp_path)["digits"]) == 10
