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

from polyode.lightning.module import Batches, Fit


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
