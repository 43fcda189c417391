import shlex
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from commands import MLP, SMALL, refusal, run

from polyode import load
from polyode.command.launch import launch
from polyode.command.supervision import Supervisor
from polyode.data.systems import System

MINIBATCHES = f"{MLP} optimizer.batch_size=10 trainer.max_epochs=30"
PRUNED = f"{SMALL} optimizer=adam model.degree=2 trainer.max_epochs=10"


@pytest.mark.parametrize(
    ("options", "step", "number"),
    [
        (MINIBATCHES, 57, signal.SIGINT),
        (f"{MINIBATCHES} data.validation.tail=0.25", 29, signal.SIGTERM),
        (f"{SMALL} model.degree=2", 1, signal.SIGTERM),
        (f"{SMALL} model.degree=2 model.init=normal objective=segments", 2, signal.SIGINT),
        (PRUNED, 4, signal.SIGTERM),
        (PRUNED, 12, signal.SIGTERM),
    ],
    ids=["adam", "epoch_end", "gauss_newton", "weights", "before_pruning", "pruning"],
)
def test_a_stopped_run_resumes_to_the_same_result(monkeypatch, capsys, options, step, number):
    def signal_during_step(callback, trainer, module, *arguments):
        if module.steps == step:
            signal.raise_signal(number)

    handler = signal.getsignal(number)
    with monkeypatch.context() as patch:
        patch.setattr(Supervisor, "on_train_batch_start", signal_during_step)
        assert launch([*shlex.split(options), "hydra.run.dir=stopped"]) == 128 + number
    assert "ckpt_path=stopped/last.ckpt" in capsys.readouterr().err
    assert not Path("stopped/metrics.json").exists() and signal.getsignal(number) is handler

    whole, resumed = run(options, "whole"), run(f"{options} ckpt_path=stopped/last.ckpt", "resumed")
    assert {**resumed, "training_seconds": 0} == {**whole, "training_seconds": 0}
    paths = [load(f"{folder}/last.ckpt").simulate([1, 1], [0, 0.1]) for folder in ("whole", "resumed")]
    assert np.array_equal(*paths)


def test_a_signal_is_honoured_within_a_task(monkeypatch):
    monkeypatch.setattr(Supervisor, "on_train_batch_start", lambda *arguments: signal.raise_signal(signal.SIGTERM))
    assert launch([*shlex.split(SMALL), "hydra.run.dir=stopped"]) == 143
    assert torch.load("stopped/last.ckpt", weights_only=True)["steps"] == 0


def test_a_job_resumes_where_its_simulated_data_round_differently(monkeypatch):
    run(f"{MLP} trainer.max_epochs=2")
    solve = System.solve
    monkeypatch.setattr(System, "solve", lambda *arguments: solve(*arguments) * (1 + 1e-13))
    assert run(f"{MLP} trainer.max_epochs=5 ckpt_path=run")["steps"] == 5


def test_only_the_same_job_resumes(capsys):
    options = f"{MLP} trainer.max_epochs=2"
    run(options)
    assert "optimizer" in refusal(capsys, f"{options} ckpt_path=run optimizer.lr=1")
    assert "data" in refusal(capsys, f"{options} ckpt_path=run data.noise=0.5")
    assert "errors" in refusal(capsys, f"{options} ckpt_path=run data.errors=shared")
    assert run(f"{options} ckpt_path=run trainer.max_epochs=5")["steps"] == 5
    Path("run/last.ckpt").write_bytes(Path("run/last.ckpt").read_bytes()[:500])
    assert "damaged" in refusal(capsys, f"{options} ckpt_path=run")
