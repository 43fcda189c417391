"""A user's own parts, as docs/framework.md writes them, from a folder outside the checkout."""

import csv
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from commands import EARLY_STOPPING, MLP, SMALL, refusal, run
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from polyode import load
from polyode.command.launch import launch
from polyode.errors import InputError

PAGE = (Path(__file__).parents[2] / "docs/framework.md").read_text("utf-8")
OWN = "--config-dir mine figures.enabled=false"


@pytest.fixture(autouse=True)
def own_files(empty_folder):
    for name, text in re.findall(r"```\w+\n# (mine/\S+)\n(.*?)```", PAGE, re.DOTALL):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text, encoding="utf-8")
    yield
    sys.modules.pop("parts", None)


def curve(name):
    with open("run/curves/version_0/metrics.csv") as file:
        return [float(row[name]) for row in csv.DictReader(file) if row[name]]


def test_every_part_can_be_the_users_own():
    command = re.search(r"\$ polyode (--config-dir mine model=siren.*?)```", PAGE, re.DOTALL)[1]
    metrics = run(command.replace("\\\n", ""))
    assert curve("val/loss")[-1] < 0.3 * curve("val/loss")[0] and len(set(curve("weight_norm"))) > 10
    assert curve("lr-RMSprop")[0] == 0.01 > curve("lr-RMSprop")[-1]
    events = EventAccumulator("run/tensorboard/version_0").Reload().Tags()
    assert {"train/loss", "val/loss", "validation_error"} <= set(events["scalars"]) and "fit" in events["images"]

    with pytest.raises(InputError, match="network=Siren"):
        load("run")
    network = sys.modules["parts"].Siren(2, 2, width=32)
    (best,) = Path("run").rglob("checkpoints/*.ckpt")
    t = np.linspace(0, 10, 60)[:48]
    x = np.exp(-0.2 * t)[:, None] * np.c_[np.cos(t), np.sin(t)]
    for path in ("run", best):
        steps = np.array([load(path, network).simulate(start, t[:2])[1] for start in x[:-1:8]])
        assert np.abs(steps - x[1::8]).max() < 0.03
    assert metrics["loss"] == pytest.approx(curve("train/loss")[-1], rel=0.5) and metrics["loss"] > 1e-5  # no square


def test_an_own_network_is_seeded_and_in_float64_and_takes_no_keys_of_another():
    job = f"{OWN} experiment=lotka_volterra model=siren trainer.max_epochs=2 report._target_=commands.NoScores"
    first, again, other = (run(f"{job} seed={seed}", f"run{k}")["loss"] for k, seed in enumerate((0, 0, 1)))
    assert first == again != other
    run(f"{job} optimizer.lr=1e-300")
    weights = torch.load("run/last.ckpt", weights_only=True)["state_dict"]["network.inner.weight"]
    assert weights.shape == (32, 2) and not weights.equal(weights.float().double())


def test_gauss_newton_takes_own_data_a_tableau_and_lightnings_callbacks():
    Path("mine/parts.py").rename("parts.py")  # the working folder serves too
    errors = []
    for name in ("midpoint", "ralston", "rk4"):
        run(f"{OWN} data=spiral model.degree=1 objective=segments solver={name} ++solver.substeps=1", name)
        errors.append(np.abs(load(name).predict([1, 0]) - [-0.2, 1]).max())
    assert errors[0] > 5 * errors[1] > 25 * errors[2]
    run(f"{OWN} data=spiral model.degree=1 callbacks=watch logger=tensorboard data.validation.tail=0.2")
    assert curve("val/loss")[-1] < 1e-8 and list(Path("run").rglob("checkpoints/*.ckpt"))
    assert "equations/text_summary" in EventAccumulator("run/tensorboard/version_0").Reload().Tags()["tensors"]


def test_early_stopping_ends_the_training():
    job = f"{MLP} data.validation.tail=0.2 +trainer.gradient_clip_val=1 {EARLY_STOPPING} +callbacks.stop.min_delta=1"
    assert run(job)["steps"] == 4


def test_a_users_file_for_torchs_adam_gets_torchs_defaults():
    Path("mine/optimizer/plain.yaml").write_text("{_target_: torch.optim.AdamW, _partial_: true}")
    run(f"--config-dir mine {MLP} optimizer=plain trainer.max_epochs=1")
    (group,) = torch.load("run/last.ckpt", weights_only=True)["optimizer_states"][0]["param_groups"]
    assert (group["initial_lr"], group["betas"], group["weight_decay"]) == (1e-3, (0.9, 0.999), 0.01)


def test_a_key_that_the_target_lacks_is_named(capsys, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    assert "depth" in refusal(capsys, f"{OWN} model=siren +model.depth=3")


def test_a_folder_of_data_is_not_imported_from(monkeypatch):
    seen = []
    monkeypatch.setattr("polyode.command.job.run", lambda *arguments: seen.extend(sys.path))
    assert launch([]) == 0 and seen and str(Path.cwd()) not in seen


def test_a_network_keeps_the_estimators_parameters():
    run(f"""{MLP} trainer.max_epochs=1 'features=["sin(prey)"]'""", "mlp")
    run(f"{SMALL} model.degree=2 structure=populations " + shlex.quote('prior.required=["prey\': prey"]'))
    assert repr(load("mlp")) == "PolyODE(features=['sin(prey)'], solver='midpoint')"
    assert load("run/last.ckpt").get_params() == load("run").get_params() and load("run").structure == "populations"
