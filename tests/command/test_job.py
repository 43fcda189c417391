import shlex
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from commands import MLP, SMALL, refusal, run, write_decay

from polyode import PolyODE, load
from polyode.command.launch import launch
from polyode.data.systems import System

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")


def test_the_default_job_fills_its_folder_and_matches_the_estimator(capsys):
    assert launch([]) == 0
    (folder,) = Path("outputs").iterdir()
    files = {str(path.relative_to(folder)) for path in folder.rglob("*")}
    assert {"config.yaml", "equations.json", "metrics.json", "last.ckpt", "report.html", "figures/fit.png"} <= files
    printed = capsys.readouterr()
    assert printed.err == "" and "dprey/dt = 1.5" in printed.out and printed.out.endswith(f"Run folder: {folder}\n")

    options = yaml.safe_load((folder / "config.yaml").read_text())["data"]
    data = System(**{key: options[key] for key in ("equations", "starts", "t_end", "points", "noise")}).sample(0)
    model = PolyODE().fit(data.values[0], data.times[0], feature_names=data.names)
    assert np.array_equal(load(folder).coefficients(), model.coefficients())
    assert load(folder / "last.ckpt").sympy() == model.sympy()


def test_a_used_folder_is_left_alone(capsys):
    Path("run").mkdir()
    Path("run/report.html").write_text("mine")
    assert "already holds" in refusal(capsys, "hydra.run.dir=run")
    assert Path("run/report.html").read_text() == "mine"


def test_names_stay_text_in_the_terminal(capsys):
    write_decay("a.csv", "t,[red]$x_1")
    run("a.csv model.degree=1 exports=[python,latex]")
    assert "[red]$x_1" in capsys.readouterr().out.partition("\n\n")[2]
    assert {path.name for path in Path("run/exports").iterdir()} == {"model.py", "model.tex"}


def test_a_test_record_is_scored_and_not_fitted():
    write_decay("a.csv")
    write_decay("b.csv", "t,level", rate=1.5)
    metrics = run("a.csv model.degree=1 data.test.path=b.csv data.test.states=[level] data.errors=shared")
    assert metrics["simulation_error"] < 0.01 < 0.3 < metrics["test_error"]
    assert Path("run/figures/test.png").exists()


def test_a_held_out_tail_is_forecast_and_not_fitted():
    t = np.linspace(0, 5, 40)
    x = np.exp(-t / 2) + (t > 4) + 1e-3 * np.random.default_rng(0).standard_normal(40)
    np.savetxt("a.csv", np.c_[t, x], delimiter=",", header="t,x", comments="")
    metrics = run("a.csv model.degree=1 data.validation.tail=0.2 figures.enabled=false")
    assert metrics["simulation_error"] < 0.01
    assert metrics["validation_error"] == pytest.approx(1 / x[:32].std(), rel=0.01)


def test_held_out_trajectories_are_scored():
    metrics = run(f"{SMALL} model.degree=2 data.starts=[[1,1],[2,1]] data.validation.trajectories=1")
    assert metrics["validation_error"] < 0.05 and metrics["validation_error"] != metrics["simulation_error"]


def test_knowledge_reaches_the_fit():
    write_decay("a.csv")
    run("a.csv figures.enabled=false prior.guesses={k:1} " + shlex.quote("""prior.equations=["x' = -k*x"]"""))
    assert load("run").equations_.constants["k"] == pytest.approx(0.5, rel=0.01)


def test_adam_is_followed_by_pruning():
    metrics = run(f"{SMALL} data.noise=0 optimizer=adam model.degree=2 trainer.max_epochs=300 structure=populations")
    assert metrics["exact_terms"] and metrics["correct_digits"] > 9 > metrics["network_digits"]
    assert metrics["network_field_error"] < 0.3  # untrained, it is 1


def test_a_network_starts_as_the_same_field_on_other_data():
    run(f"{MLP} trainer.max_epochs=5", "first")
    run(f"{MLP} data.starts=[[4,3]] data.t_end=2 trainer.max_epochs=0 weights_from=first")
    assert np.array_equal(load("run").predict([1, 2]), load("first").predict([1, 2]))


def test_a_network_with_inputs_and_features_reloads_and_simulates():
    t = np.linspace(0, 12, 80)
    x = (np.sin(t) - np.cos(t)) / 2  # x' = u - x
    np.savetxt("a.csv", np.c_[1e3 * t, 50 * x, np.sin(t)], delimiter=",", header="t,x,u", comments="")
    options = "model=mlp model.hidden=[8] solver=rk4 trainer.max_epochs=300 figures.enabled=false"
    run(f"""a.csv data.inputs=[u] 'features=["sin(x/50)"]' {options}""")
    simulated = load("run").simulate([50 * x[0]], 1e3 * t, np.sin(t))
    assert np.abs(simulated[:, 0] / 50 - x).max() < 0.05


def test_a_narrow_pinet_trains_past_the_limit_on_terms():
    t, rates = np.linspace(0, 1, 20), np.linspace(0.5, 1, 25)
    heading = "t," + ",".join(f"x{k}" for k in range(25))
    np.savetxt("a.csv", np.c_[t, np.exp(-t[:, None] * rates)], delimiter=",", header=heading, comments="")
    options = "optimizer=adam model.init=normal model.width=4 solver=rk4 trainer.max_epochs=300 figures.enabled=false"
    assert run(f"a.csv {options}")["r2"] > 0.99
    assert not Path("run/equations.json").exists()
    assert load("run").simulate(np.ones(25), t).shape == (20, 25)


def test_the_current_model_is_logged_during_training():
    run("data.points=40 data.t_end=4 model.degree=2 optimizer=adam trainer.max_epochs=5 callbacks.every_seconds=0")
    assert Path("run/equations.log").read_text().count("dprey/dt") >= 2
    assert Path("run/figures/training/step_1.png").exists()


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a CUDA GPU")
def test_a_missing_gpu_is_named(capsys):
    assert "no CUDA GPU" in refusal(capsys, "trainer=gpu")


@needs_gpu
@pytest.mark.parametrize(
    "options", [SMALL, f"{SMALL} optimizer=adam trainer.max_epochs=60", f"{MLP} trainer.max_epochs=60"]
)
def test_the_gpu_matches_the_cpu(options):
    cpu, gpu = run(options, "cpu"), run(f"{options} trainer=gpu", "gpu")
    assert gpu["field_error"] == pytest.approx(cpu["field_error"], abs=1e-8)
