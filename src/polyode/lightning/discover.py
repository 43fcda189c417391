"""Running a `Fit` with Lightning: quietly, and leaving the process as it was."""

import logging
import signal
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from functools import cache
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.utilities.exceptions import SIGTERMException
from pytorch_lightning.utilities.seed import isolate_rng

from polyode.data.trajectories import Trajectories
from polyode.errors import InputError
from polyode.inference.method import Method
from polyode.inference.problem import Problem
from polyode.lightning.module import Batches, Fit
from polyode.models.model import Formula, Library
from polyode.selection.loop import FitState

DEFAULT_METHOD = Method()


def discover(
    data: Trajectories, model: Library | Formula, method: Method = DEFAULT_METHOD, device: str = "cpu"
) -> tuple[Problem, FitState]:
    """The finished Gauss-Newton fit, through the same module as the command's."""
    place = find_device(device)
    problem = Problem.build(data, model, method, place)
    fit = Fit(problem)
    train(fit, place)
    assert fit.state is not None
    return problem, fit.state


def find_device(name: str, count: int = 1) -> torch.device:
    """From "cpu", "gpu", "cuda" or "cuda:1"."""
    kind, _, index = str(name).partition(":")
    if kind not in ("cpu", "gpu", "cuda") or not (index or "0").isdecimal():
        raise InputError(f'There is no device "{name}". Use cpu or gpu.')
    if kind == "cpu":
        return torch.device("cpu")
    if (found := torch.cuda.device_count()) < int(index or 0) + count:
        raise InputError(
            f"PyTorch finds {f'only {found}' if found else 'no'} CUDA GPU here. Use the CPU (trainer=cpu)."
        )
    return torch.device("cuda", int(index or 0))


def train(fit: Fit, device: torch.device, callbacks: Sequence[Callback] = ()) -> None:
    """Until the fit is done, or a callback stops it."""
    with quiet_lightning(), isolate_rng(include_cuda=False), torch.enable_grad():
        trainer = new_trainer(device, callbacks)
        try:
            trainer.fit(fit, datamodule=Batches(fit.descent))
        except SIGTERMException:  # Lightning would report success
            raise SystemExit(128 + signal.SIGTERM) from None
        except SystemExit as stop:  # and would end a notebook's kernel on Ctrl-C
            raise stop.__context__ if isinstance(stop.__context__, KeyboardInterrupt) else stop from None
    fit.to(device)  # Lightning leaves it on the CPU


def new_trainer(device: torch.device, callbacks: Sequence[Callback]) -> Trainer:
    """A copy of an unused one: building one reads every installed package's entry points, which is far slower."""
    unused: Any = _unused_trainer(device)  # its type does not declare `callbacks`
    trainer = deepcopy(unused, {id(callback): callback for callback in unused.callbacks})  # those may hold anything
    trainer.callbacks[:0] = callbacks
    return trainer


@cache
def _unused_trainer(device: torch.device) -> Trainer:
    return Trainer(
        accelerator=device.type,
        devices=[device.index] if device.type == "cuda" else 1,
        plugins=[LightningEnvironment()],  # or SLURM's variables would be taken for a request to use many nodes
        max_epochs=1,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )


@contextmanager
def quiet_lightning() -> Iterator[None]:
    logs = [logging.getLogger(name) for name in ("pytorch_lightning", "lightning_fabric")]
    levels = [log.level for log in logs]
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
            for log in logs:
                log.setLevel(logging.ERROR)
            yield
    finally:
        for log, level in zip(logs, levels):
            log.setLevel(level)
