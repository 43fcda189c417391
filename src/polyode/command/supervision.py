"""What the command does beside any `Trainer`: its bar, its checkpoint, stopping on a signal, and keeping quiet."""

import logging
import math
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, Trainer

from polyode.command.process import Interrupt

BAR_SECONDS, CHECKPOINT_SECONDS = 0.1, 60


class Interrupted(Exception):
    """By a signal. The checkpoint is written."""


class Supervisor(Callback):
    """It acts between steps, where the state is whole, and after the other callbacks."""

    def __init__(self, path: Path, interrupt: Interrupt, bar: Callable[[str, float, float], None]) -> None:
        self.path, self.interrupt, self.bar = path, interrupt, bar
        self.shown, self.saved = -math.inf, time.monotonic()

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self.interrupt.hold()  # in place of Lightning's answer to SIGTERM, which saves nothing and reports success

    def on_train_batch_end(self, trainer: Trainer, module: Any, *arguments: Any) -> None:  # type: ignore[override]
        if (now := time.monotonic()) > self.shown + BAR_SECONDS:
            self.shown = now
            self.bar(*module.status())
        agreed, stop = trainer.strategy.reduce_boolean_decision, self.interrupt.received is not None
        if agreed(stop or now > self.saved + CHECKPOINT_SECONDS, all=False):
            self.saved = now
            trainer.save_checkpoint(self.path, weights_only=False)
            if agreed(stop, all=False):
                raise Interrupted


class History(Callback):
    """The model after each step of Gauss-Newton, or after about `count` of a network's, the early ones closer."""

    def __init__(self, count: int) -> None:
        self.count, self.models = count, list[tuple[int, Any]]()

    def on_train_batch_end(self, trainer: Trainer, module: Any, *arguments: Any) -> None:  # type: ignore[override]
        due = not module.automatic_optimization or self.count * math.sqrt(module.status()[1]) >= len(self.models)
        if due and (model := module.current()) is not None:
            self.models.append((module.steps, model))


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
