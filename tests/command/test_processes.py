"""DDP, on the loopback interface, and jobs under a scheduler."""

import json
import os
import shlex
import signal
import subprocess
from pathlib import Path

import pytest
import torch
from commands import MLP, PROCESS, run

from polyode.command.launch import launch
from polyode.command.ranks import on_loopback
from polyode.command.supervision import Supervisor

# Batches of 7, 7, 7, 7 and 1: the shares are uneven, and once a process has none.
JOB = f"{MLP} data.validation.tail=0.25 trainer.max_epochs=12 optimizer.batch_size=7"


def assert_matches_one_process(folder):
    loss = json.loads(Path(folder, "metrics.json").read_bytes())["loss"]
    assert loss == pytest.approx(run(JOB)["loss"], rel=1e-9)
    assert run(f"{JOB} optimizer.lr=1e-12 trainer.max_epochs=1", "idle")["loss"] > 2 * loss
    weights = [torch.load(f"{each}/last.ckpt", weights_only=True)["model"]["weights"] for each in ("run", folder)]
    torch.testing.assert_close(*weights, rtol=0, atol=1e-10)
    last = [Path(each, "curves/version_0/metrics.csv").read_text().split()[-1].split(",") for each in ("run", folder)]
    assert [float(cell or 0) for cell in last[0]] == pytest.approx([float(cell or 0) for cell in last[1]], rel=1e-5)


def test_two_processes_match_one_under_joblib_with_a_space_in_tmpdir():
    Path("my tmp").mkdir()
    arguments = shlex.split(f"-m {JOB} trainer=ddp hydra/launcher=joblib hydra.launcher.n_jobs=2 hydra.sweep.dir=sweep")
    variables = os.environ | {"TMPDIR": str(Path("my tmp").absolute())}
    result = subprocess.run([*PROCESS, *arguments], env=variables, capture_output=True, text=True, timeout=200)
    assert (result.returncode, result.stderr) == (0, "")
    assert_matches_one_process("sweep/0")


def test_two_nodes_match_one_process():
    command = [*PROCESS, *shlex.split(f"{JOB} trainer.num_nodes=2 hydra.run.dir=nodes")]
    with on_loopback():
        nodes = [subprocess.Popen(command, env=os.environ | {"NODE_RANK": k}, stdout=subprocess.PIPE) for k in "01"]
        printed = [node.communicate(timeout=200)[0] for node in nodes]
    assert [node.returncode for node in nodes] == [0, 0] and printed[0] and not printed[1]
    assert_matches_one_process("nodes")


def test_stopped_processes_leave_together_and_resume(monkeypatch, capfd):
    def stop(callback, trainer, *arguments):
        if trainer.global_step == 7:
            signal.raise_signal(signal.SIGTERM)

    before = dict(os.environ)
    with monkeypatch.context() as patch:
        patch.setattr(Supervisor, "on_train_batch_start", stop)
        assert launch(shlex.split(f"{JOB} trainer=ddp hydra.run.dir=two")) == 143
    assert capfd.readouterr().err.count("\n") == 1 and not torch.distributed.is_initialized()
    assert dict(os.environ) == before
    assert run(f"{JOB} ckpt_path=two", "two")["loss"] == pytest.approx(run(JOB)["loss"], rel=1e-9)


def test_a_job_of_one_process_logs_whatever_its_slurm_task(monkeypatch):
    monkeypatch.setattr("lightning_fabric.utilities.rank_zero.rank_zero_only.rank", 3)  # as read at its import
    for name, value in {"SLURM_PROCID": "3", "SLURM_NTASKS": "4"}.items():
        monkeypatch.setenv(name, value)
    run(f"{MLP} trainer.max_epochs=10")
    assert "train/loss" in Path("run/curves/version_0/metrics.csv").read_text()


def test_a_job_that_submitit_requeues_resumes():
    Path("warn.py").write_text("""
import os, signal
from pytorch_lightning import Callback

class Preempt(Callback):
    def on_train_batch_start(self, trainer, *arguments):
        with open("steps.txt", "a") as file:
            print(trainer.global_step, file=file)
        if trainer.global_step == 17:
            signal.raise_signal(signal.SIGUSR2)
""")
    job = f"-m {JOB} +callbacks.warn._target_=warn.Preempt hydra/launcher=submitit_local hydra.sweep.dir=sweep"
    assert launch(shlex.split(job)) == 0
    assert Path("steps.txt").read_text().split() == list(map(str, range(60)))
    assert json.loads(Path("sweep/0/metrics.json").read_bytes())["loss"] == run(JOB)["loss"]


def test_a_checkpoint_that_fails_midway_leaves_the_last_whole(monkeypatch):
    run(job := f"{MLP} trainer.max_epochs=2")
    before = Path("run/last.ckpt").read_bytes()

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert launch(shlex.split(f"{job} trainer.max_epochs=3 ckpt_path=run hydra.run.dir=run")) == 1
    assert Path("run/last.ckpt").read_bytes() == before
