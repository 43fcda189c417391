"""Callbacks that log the model as it stands, during training and at its end."""

import math
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, Trainer

from polyode.lightning.data import dataset_of
from polyode.lightning.loggers import folder_of, log_equations, log_image
from polyode.lightning.trained import TrainedNetwork

SIDE_SHARE = 0.1  # of the training time, at most, goes to each of these callbacks


class ModelLogger(Callback):
    """Acts by the clock, so that a short fit pays nothing, and less often if the action is slow."""

    def __init__(
        self, every_seconds: float | None = 30.0, at_end: bool = True, folder: str | os.PathLike | None = None
    ) -> None:
        self.seconds, self.at_end = math.inf if every_seconds is None else every_seconds, at_end
        self.folder = None if folder is None else Path(folder)

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self.due = time.monotonic() + self.seconds

    def on_train_batch_end(self, trainer: Trainer, module: Any, *arguments: Any) -> None:  # type: ignore[override]
        if (start := time.monotonic()) >= self.due and not trainer.should_stop:
            self._act(trainer, module)
            self.due = start + max(self.seconds, (time.monotonic() - start) / SIDE_SHARE)

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        if self.at_end:
            self._act(trainer, module)

    def _act(self, trainer: Trainer, module: Any) -> None:
        if trainer.is_global_zero and (model := module.current()) is not None:
            self.write(trainer, self.folder or folder_of(trainer.loggers), model, module.steps)

    def write(self, trainer: Trainer, folder: Path | None, model: Any, step: int) -> None:
        raise NotImplementedError


class EquationLogger(ModelLogger):
    """Logs the equations, or a π-net's expansion: to equations.log beside a CSV log, to TensorBoard and to wandb.

    Parameters
    ----------
    every_seconds : float or None
        Between logs during training.
    at_end : bool
        Whether to log when the training ends.
    folder : path
        For the file, in place of the CSV logger's.
    """

    def write(self, trainer: Trainer, folder: Path | None, model: Any, step: int) -> None:
        if equations := model.expansion() if isinstance(model, TrainedNetwork) else model:
            log_equations(trainer.loggers, folder, equations, step)


class ExtrapolationPlot(ModelLogger):
    """Logs a figure of the data, the fit and the forecast: to figures/ beside a CSV log, to TensorBoard and to wandb.

    Parameters
    ----------
    every_seconds, at_end, folder
        As for `EquationLogger`.
    until : float
        The time at which the forecast ends. By default it is as long as the data.
    draw : function of the model
        Gives another figure in its place, or None.
    """

    def __init__(
        self,
        every_seconds: float | None = 30.0,
        at_end: bool = True,
        folder: str | os.PathLike | None = None,
        until: float | None = None,
        draw: Callable[[Any], Any] | None = None,
    ) -> None:
        super().__init__(every_seconds, at_end, folder)
        self.until, self.draw = until, draw

    def write(self, trainer: Trainer, folder: Path | None, model: Any, step: int) -> None:
        from polyode.figures.fit import fit_figure
        from polyode.figures.style import png

        train, held_out = dataset_of(trainer).runs()
        figure = self.draw(model) if self.draw else fit_figure(model, train, held_out=held_out, until=self.until)
        if figure is not None:
            log_image(trainer.loggers, folder, f"training/step_{step}.png", png(figure), step)
