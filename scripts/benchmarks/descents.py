"""Our training on the segments of some data: by a `Trainer`, or step by step with none."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import nn

from polyode.command.supervision import quiet_lightning
from polyode.data.trajectories import Trajectories
from polyode.datasets import Dataset
from polyode.lightning import NeuralODE, RungeKutta, level_then_decay


@dataclass(frozen=True)
class Schedule:
    epochs: int
    lr: float = 0.01
    decay: float = 0.001
    betas: tuple[float, float] = (0.95, 0.99)

    def adam(self, weights: Sequence[nn.Parameter]) -> torch.optim.Adam:
        return torch.optim.Adam(weights, self.lr, self.betas, fused=True)


def module_of(data: Trajectories, network: nn.Module, schedule: Schedule, substeps: int = 1) -> NeuralODE:
    """With `substeps` of the classical Runge-Kutta method."""
    scheduler = partial(level_then_decay, decay=schedule.decay)
    module = NeuralODE(network, solver=RungeKutta("rk4", substeps), optimizer=schedule.adam, scheduler=scheduler)
    module.prepare(Dataset(data))
    return module


def stepper(module: NeuralODE) -> Callable[[], float]:
    """Makes one step on all the data, and gives the loss before it."""
    optimizer = module.optimizer(list(module.parameters()))
    batch = {name: part.to(module.device) for name, part in module.examples[0].items()}

    def step() -> float:
        optimizer.zero_grad()
        (loss := module.loss_on(batch)).backward()
        optimizer.step()
        return loss.item()

    return step


def train(
    module: LightningModule, data: object, epochs: int, callbacks: Sequence[Callback] = (), device: str = "cpu"
) -> None:
    off = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False)
    with quiet_lightning():
        Trainer(accelerator=device, devices=1, max_epochs=epochs, callbacks=list(callbacks), **off).fit(module, data)
