import logging
import os
import signal
import warnings

import pytest
import torch
from pytorch_lightning.callbacks import LambdaCallback

from polyode.data.systems import System
from polyode.errors import InputError
from polyode.inference.device import find_device
from polyode.inference.problem import Problem
from polyode.lightning.discover import train
from polyode.lightning.module import Fit
from polyode.models.build import build_model

DATA = System(["x' = -x"], [[1]], 3, 20, noise=0.01).sample()


def discover(data, model):
    train(fit := Fit(Problem.build(data, model)), torch.device("cpu"))
    return fit.problem, fit.state


def process_state():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    logs = [logging.getLogger(name).level for name in (None, "pytorch_lightning", "lightning_fabric")]
    settings = torch.get_default_dtype(), torch.is_grad_enabled(), torch.get_num_threads()
    return handlers, logs, settings, dict(os.environ), list(warnings.filters), torch.get_rng_state().tolist()


def test_a_fit_is_silent_and_leaves_the_process_as_it_was(tmp_path, monkeypatch, capfd, caplog):
    monkeypatch.chdir(tmp_path)
    for name, value in {"SLURM_NTASKS": "4", "PL_GLOBAL_SEED": "7"}.items():
        monkeypatch.setenv(name, value)
    model = build_model(DATA, 1)
    with torch.no_grad(), warnings.catch_warnings(action="error"):
        before = process_state()
        _, state = discover(DATA, model)
        assert process_state() == before
    assert state.done and capfd.readouterr() == ("", "") and not caplog.records and not list(tmp_path.iterdir())


@pytest.mark.parametrize(("number", "stop"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)])
def test_a_signal_never_looks_like_success(monkeypatch, number, stop):
    monkeypatch.setattr(Fit, "on_train_batch_start", lambda *arguments: signal.raise_signal(number))
    model, before = build_model(DATA, 1), process_state()
    with pytest.raises(stop) as caught:
        discover(DATA, model)
    assert getattr(caught.value, "code", 1) and process_state() == before


def test_an_unknown_device_is_refused():
    with pytest.raises(InputError, match="cpu or gpu"):
        find_device("tpu")


def test_a_fit_leaves_nothing_behind_for_the_next():
    problem, whole = discover(DATA, build_model(DATA, 1))
    stopped, trainers = Fit(problem), []

    def stop(trainer, *arguments):
        trainers.append(trainer)
        trainer.should_stop = True

    train(stopped, torch.device("cpu"), [LambdaCallback(on_train_batch_end=stop)])
    train(again := Fit(problem), torch.device("cpu"))
    assert stopped.steps == len(trainers) == 1 and again.trainer is not trainers[0]
    assert again.done and again.state.loss == whole.loss
