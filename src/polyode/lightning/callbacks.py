"""What happens beside the training: curves, the progress bar, logs of the current model, and checkpoints."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer

from polyode.lightning.discover import quiet_lightning
from polyode.lightning.module import Fit

SIDE_SHARE = 0.1  # of the training time, at most, goes to a periodic action


class AfterStep(Callback):
    def on_train_batch_end(self, trainer: Trainer, fit: LightningModule, *args: Any) -> None:  # type: ignore[override]
        assert isinstance(fit, Fit)
        self.after(fit)

    def after(self, fit: Fit) -> None:
        raise NotImplementedError


class Periodic(AfterStep):
    """Acts every so many seconds, so a short fit pays nothing, and less often if the action is slow."""

    def __init__(self, seconds: float, action: Callable[[Fit], None]) -> None:
        self.seconds, self.action, self.due = seconds, action, time.monotonic() + seconds

    def after(self, fit: Fit) -> None:
        if (start := time.monotonic()) >= self.due and not fit.done:
            self.action(fit)
            self.due = start + max(self.seconds, (time.monotonic() - start) / SIDE_SHARE)


class Stepwise(AfterStep):
    """Acts after each step of Gauss-Newton, and after about `count` steps of a descent, the early ones closer."""

    def __init__(self, count: int, action: Callable[[Fit], None]) -> None:
        self.count, self.action = count, action

    def after(self, fit: Fit) -> None:
        if fit.descent is not None and fit.descending:
            before, now = (int(self.count * math.sqrt(k / fit.descent.steps)) for k in (fit.steps - 1, fit.steps))
            if before == now:
                return
        self.action(fit)


class Checkpoint(Periodic):
    """Saves every minute, and when told to."""

    def __init__(self, path: Path) -> None:
        super().__init__(60, self.save)
        self.path = path

    def save(self, fit: Fit) -> None:
        with quiet_lightning():
            fit.trainer.save_checkpoint(self.path, weights_only=True)


class StopWhen(AfterStep):
    """Between steps, where the state is whole."""

    def __init__(self, asked: Callable[[], bool]) -> None:
        self.asked = asked

    def after(self, fit: Fit) -> None:
        fit.trainer.should_stop |= self.asked()
