"""Running the command within the tests' own process, since each import of torch costs seconds."""

import json
import os
import shlex
import sys
from pathlib import Path

import numpy as np

os.environ["WANDB_MODE"] = "offline"  # before anything imports wandb, which would otherwise send telemetry
os.environ["WANDB_ERROR_REPORTING"] = "false"

from polyode.command.launch import launch  # noqa: E402

PROCESS = [sys.executable, "-m", "polyode.cli"]
SMALL = "data.points=40 data.t_end=4 figures.enabled=false"
MLP = f"{SMALL} model=mlp model.hidden=[8] solver=midpoint"
EARLY_STOPPING = "+callbacks.stop._target_=pytorch_lightning.callbacks.EarlyStopping +callbacks.stop.monitor=val/loss"


def run(arguments, folder="run"):
    """The metrics of a run that must succeed."""
    assert launch([*shlex.split(arguments), f"hydra.run.dir={folder}"]) == 0
    return json.loads(Path(folder, "metrics.json").read_bytes())


def refusal(capsys, arguments):
    """The message of a run that must be refused, and leave nothing behind."""
    before = sorted(Path().rglob("*"))
    assert launch(shlex.split(arguments)) == 1
    assert sorted(Path().rglob("*")) == before
    return capsys.readouterr().err


def write_decay(path, heading="t,x", rate=0.5):
    t = np.linspace(0, 5, 30)
    x = 2 * np.exp(-rate * t) + 1e-3 * np.random.default_rng(0).standard_normal(len(t))
    np.savetxt(path, np.c_[t, x], delimiter=",", header=heading, comments="", encoding="utf-8")


def NoScores(plan):
    """A report that simulates nothing, which for a barely trained network is most of a run's time."""
    from polyode.command.report import Report

    report = Report(plan)
    report.score, report.metrics = lambda model: None, lambda outcome: {"simulation_error": 0.0}
    return report
