"""The LightningModule that trains any network as a vector field, by any `torch.optim` optimizer."""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from pytorch_lightning import Callback, LightningModule
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR, LRScheduler

from polyode.datasets import Dataset
from polyode.errors import InputError
from polyode.inference.samples import Samples, ScaledRows
from polyode.io.migrations import FORMAT
from polyode.lightning.blow_ups import BLOW_UP, RejectBlowUps
from polyode.lightning.data import Batch, count, dataset_of
from polyode.lightning.migrations import migrate_training
from polyode.lightning.objectives import SegmentLoss, WindowLoss
from polyode.lightning.solvers import Exact, RungeKutta, Solver
from polyode.lightning.trained import TrainedNetwork
from polyode.models.prior import Prior
from polyode.solvers.segments import Segments
from polyode.solvers.tableaus import Tableau
from polyode.terms.field import VectorField

CONTROL_EVERY = 50  # evaluations of the loss between choices of the substeps, which cost a few
FIRST_CONTROLS = 4  # trained weights may start with a loss that is all the solver's error, which each control lowers
# The widest layer's values in one pass. On a CPU they then stay in the cache; on a GPU, the graph in memory.
CPU_CHUNK, GPU_CHUNK = 2**17, 2**25
# With the usual β₂ of 0.999, early gradients stall the last digits.
ADAM = partial(torch.optim.Adam, lr=0.01, betas=(0.95, 0.99), fused=True)
NO_VALUE = (None, inspect.Parameter.empty)


def level_then_decay(optimizer: Optimizer, total_steps: float, decay: float = 0.001) -> LambdaLR:
    """The learning rate is level for half of `total_steps`, and then falls geometrically to `decay` times itself."""
    return LambdaLR(optimizer, lambda step: decay ** max(0.0, 2 * step / (total_steps or 1) - 1))


class NeuralODE(LightningModule):
    """dx/dt = known terms + network(z), where z are the states, inputs and features. It logs train/loss and val/loss.

    The network works in float64, on variables that are divided by their root mean squares.

    Parameters
    ----------
    network : nn.Module, or a function of `in_features` and `out_features` that builds one
        From (point, variable) to (point, rate). It has a rate for each equation that lacks terms.
    features, prior, discrete
        As for `PolyODE`. In `prior.equations` the network stands for each `?`, and constants train with it.
    objective : WindowLoss
        By default, `SegmentLoss()`.
    solver : Solver, Tableau or str
    optimizer : function of the parameters
        Such as `partial(torch.optim.SGD, lr=0.1)`. By default, Adam.
    scheduler : function of the optimizer, or None
        One that takes `total_steps` is given them, and steps with each batch. Any other steps with each epoch.
    reject_blow_ups : bool
        Whether to add a `RejectBlowUps` to a `Trainer` that has none.
    """

    def __init__(
        self,
        network: nn.Module | Callable[..., nn.Module],
        *,
        features: Sequence[str] = (),
        prior: Prior | Mapping[str, Any] | None = None,
        discrete: bool = False,
        objective: WindowLoss | None = None,
        solver: Solver | Tableau | str = "auto",
        optimizer: Callable[..., Optimizer] = ADAM,
        scheduler: Callable[..., LRScheduler] | None = level_then_decay,
        reject_blow_ups: bool = True,
    ) -> None:
        super().__init__()
        self.objective = (objective or SegmentLoss()).double()
        self.network: Any = network
        self.solver = solver if isinstance(solver, Solver) else RungeKutta(solver)
        self.optimizer, self.scheduler, self.reject_blow_ups = optimizer, scheduler, reject_blow_ups
        self.knowledge = (features, prior, discrete)
        self.field: Any = None  # a VectorField, once the data have given it names and scales
        self.dataset: Dataset | None = None
        self.examples: list[Batch] = []  # for training, and then any for validation
        self.loss, self.since_control, self.loss_unit = math.nan, 0, 1.0

    def setup(self, stage: str) -> None:
        self.prepare(dataset_of(self.trainer))

    def prepare(self, dataset: Dataset) -> None:
        """Cuts the examples. The first data also fix the field's variables and scales."""
        if dataset is self.dataset:
            return
        model, columns, rows = dataset.given(*self.knowledge)
        if self.field is not None and model.variables != self.field.model.variables:
            raise InputError("This module was trained on other states or inputs. Give it data with the same names.")
        units = dataset.units(model) if self.field is None else self.field.units
        runs = [data for data in dataset.runs() if data is not None]
        models = (model, replace(model, known_starts={}) if dataset.tail else model)
        parts = [Samples(ScaledRows.of(data, m, units), data, m, units, "cpu") for data, m in zip(runs, models)]
        if self.field is None:
            if not isinstance(self.network, nn.Module):
                self.network = self.network(in_features=len(columns), out_features=len(rows))
            self.field = VectorField(self.network, model, units, columns, rows, typical_rate(parts[0]))
            self.field.check()
            self.solver = Exact() if model.transition.solver else self.solver
        self.width = max(max(weight.shape, default=1) for weight in self.network.parameters())
        extent = np.nanmax(parts[0].means, axis=0) - np.nanmin(parts[0].means, axis=0)
        self.dataset, self.extent = dataset, np.where(extent > 0, extent, 1.0)
        self.examples = [self.objective.examples(*pair, self.extent, not k) for k, pair in enumerate(zip(runs, parts))]
        for validation in self.examples[1:]:
            validation["segment"] += len(parts[0].segments) * (validation["segment"] >= 0)
        drives = [part.segments.drive for part in parts if part.segments.drive is not None]
        self.solver.prepare(
            Segments(torch.cat([p.segments.step for p in parts]), torch.cat(drives) if drives else None)
        )

    def start_from(self, trained: TrainedNetwork) -> None:
        """Takes its weights, and the scales in which they were trained."""
        field, saved, dataset = self.field, trained.field, self.dataset
        if dataset is None or (saved.model.variables, saved.rows) != (field.model.variables, field.rows):
            raise InputError("That network was trained on other states, inputs, features or equations.")
        self.network.load_state_dict(trained.network.state_dict())
        self.field = VectorField(self.network, field.model, saved.units, field.columns, field.rows, saved.gain)
        self.dataset = None
        self.prepare(dataset)

    def training_step(self, batch: dict[str, Any], index: int) -> Tensor:
        loss = self.loss_on(batch["examples"]) * batch["share"]
        self.loss, self.since_control = float(self.trainer.strategy.reduce(loss.detach())), self.since_control + 1
        self.log("train/loss", self.loss, prog_bar=True, batch_size=batch["size"])
        if self.line_search and not self.loss < BLOW_UP:  # it backs away from a high plateau, and is lost at NaN
            nothing = torch.cat([weight.flatten()[:0] for weight in self.parameters()]).sum()  # with zero gradients
            return nothing + BLOW_UP / self.loss_unit
        if self.trainer.world_size > 1:  # the same value in every process, or their line searches would part
            loss = loss - loss.detach() + self.loss
        return loss / self.loss_unit

    @property
    def line_search(self) -> bool:
        return isinstance(self.trainer.optimizers[0], torch.optim.LBFGS)

    def validation_step(self, batch: dict[str, Any], index: int) -> None:
        loss = (self.loss_on(batch["examples"]) * batch["share"]).nan_to_num(math.inf, math.inf)
        self.log("val/loss", loss, prog_bar=True, batch_size=batch["size"], sync_dist=True)

    def configure_optimizers(self) -> Any:
        optimizer = self.optimizer([weight for weight in self.parameters() if weight.requires_grad])
        if self.scheduler is None:
            return optimizer
        total = inspect.signature(self.scheduler).parameters.get("total_steps")
        steps = {"total_steps": self.trainer.estimated_stepping_batches} if total and total.default in NO_VALUE else {}
        scheduler, interval = self.scheduler(optimizer, **steps), "step" if total else "epoch"
        monitor = "val/loss" if self.examples[1:] else "train/loss"
        return [optimizer], [{"scheduler": scheduler, "interval": interval, "monitor": monitor}]

    def configure_callbacks(self) -> list[Callback]:
        present = any(isinstance(each, RejectBlowUps) for each in self.trainer.callbacks)  # type: ignore[attr-defined]
        return [RejectBlowUps()] if self.reject_blow_ups and not present else []

    def on_train_batch_start(self, batch: Any, index: int) -> None:
        if not self.global_step:
            for _ in range(FIRST_CONTROLS):
                if not (math.isfinite(loss := self.whole_loss()) and self.control(loss)):
                    break
            # L-BFGS ignores any curvature under a fixed size, so it is given the loss as a multiple of its first.
            self.loss_unit = loss if self.line_search and 0 < loss < BLOW_UP else 1.0
        elif self.since_control >= max(CONTROL_EVERY, self.trainer.num_training_batches) and math.isfinite(self.loss):
            self.control(self.loss)

    @torch.no_grad()
    def control(self, loss: float) -> bool:
        """Sets the solver's effort for a fit that has reached this loss. True if it needs more than it had."""
        tolerance, more = torch.as_tensor(self.objective.tolerance(loss) * self.extent, device=self.device), False
        for chunk in (chunk for examples in self.examples for chunk in self._chunks(examples)):
            real = chunk["segment"] >= 0
            more |= self.solver.control(self.field, chunk["values"][:, :-1][real], chunk["segment"][real], tolerance)
        self.since_control = 0
        return more

    def loss_on(self, batch: Batch) -> Float[Tensor, ""]:
        """The mean loss, which is NaN after a blow-up. A large batch's gradient is summed chunk by chunk."""
        if count(batch) <= self._chunk_size() and not self.solver.may_raise:
            return self.objective(self.solver.flow(self.field), batch)
        weights = [weight for weight in self.parameters() if weight.requires_grad]
        total, gradients = 0.0, [torch.zeros_like(weight) for weight in weights]
        try:
            for chunk in self._chunks(batch):
                loss = self.objective(self.solver.flow(self.field), chunk) * (count(chunk) / count(batch))
                total += loss.detach()
                if loss.requires_grad:
                    for gradient, part in zip(gradients, torch.autograd.grad(loss, weights, materialize_grads=True)):
                        gradient += part
        except FloatingPointError:
            total = math.nan
        return total + sum(((weight - weight.detach()) * part).sum() for weight, part in zip(weights, gradients))  # type: ignore[return-value]

    @torch.no_grad()
    def whole_loss(self) -> float:
        """On all the training data."""
        return float(self.loss_on({name: part.to(self.device) for name, part in self.examples[0].items()}))

    def _chunk_size(self) -> int:
        return max(256, (CPU_CHUNK if self.device.type == "cpu" else GPU_CHUNK) // self.width)

    def _chunks(self, batch: Batch) -> Iterator[Batch]:
        size = self._chunk_size()
        for first in range(0, count(batch), size):
            yield {name: part[first : first + size].to(self.device) for name, part in batch.items()}

    @property
    def steps(self) -> int:
        return self.global_step

    def status(self) -> tuple[str, float, float]:
        """The stage, the share of it that is done, and the loss."""
        return "training", max(0.0, self.global_step / self.trainer.estimated_stepping_batches), self.loss

    def current(self) -> TrainedNetwork:
        """A copy of the model as it stands, in the user's units."""
        if self.field is None:
            raise InputError("This module has seen no data. Fit it first.")
        return TrainedNetwork.of(self.field)

    def simulate(self, x0: Any, t: Any, u: Any = None) -> np.ndarray:
        """As `PolyODE.simulate`: the states at the times `t`, from `x0`, under the inputs `u`, in the user's units."""
        return self.current().simulate(x0, t, u)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["format"], checkpoint["model"] = FORMAT, self.current().to_plain()
        checkpoint["counters"] = (self.loss, self.since_control, self.loss_unit)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if "descent" in checkpoint:
            migrate_training(checkpoint, self)
        self.loss, self.since_control, self.loss_unit = checkpoint["counters"]
        if self.field is None:  # in `load_from_checkpoint`, where there are no data
            saved = TrainedNetwork.from_plain(checkpoint["model"], self.network).field
            self.field = saved.requires_grad_().train()
            self.network, self.strict_loading = saved.network, False


def typical_rate(samples: Samples) -> float:
    """The root mean square of the scaled slopes between samples."""
    slopes = samples.rises(samples.filled) / np.maximum(samples.dt[samples.linked, None], 1)
    return float(np.sqrt(np.square(slopes).mean())) or 1.0
