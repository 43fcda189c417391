"""Adam and AdamW, with a rejected step in place of a blow-up."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from jaxtyping import Int
from torch import Tensor, distributed
from torch.autograd import grad
from torch.nn.utils import parameters_to_vector

from polyode.lightning.objectives import Objective

BLOW_UP = 1e6  # a zero field's loss is under 1, so no start is taken with one this large
SPIKE = 100.0  # gradients from a loss this many times the start's would silence Adam for thousands of steps
CONTROL_EVERY = 50  # steps between choices of the substeps, which cost a few steps
RECOVERY = 1.02  # of the learning rate at each good step, after a rejected one has halved it
LAST_REJECTIONS = 60  # they halve the field until nothing is left of it
# The widest layer's values in one pass. On a CPU they then stay in the cache; on a GPU, the graph in memory.
CPU_CHUNK, GPU_CHUNK = 2**17, 2**25
EPSILON = 1e-8  # Kingma and Ba's, and torch's
SAVED = ("taken", "updates", "rejected", "caution", "loss", "failing", "ceiling", "good", "mean", "square")


@dataclass(frozen=True)
class Schedule:
    """The learning rate falls from `lr` to `lr · decay`: level for the first half, and then geometrically."""

    epochs: int
    lr: float = 0.01
    decay: float = 0.001
    betas: Sequence[float] = (0.95, 0.99)  # with the usual 0.999, early gradients stall the last digits
    weight_decay: float = 0.0
    decoupled: bool = False  # AdamW
    clip: float | None = None
    batch_size: int | None = None
    seed: int = 0

    def batches(self, items: int) -> int:
        """In one epoch."""
        return math.ceil(items / (self.batch_size or items))

    def rate(self, progress: float) -> float:
        return self.lr * self.decay ** max(0.0, 2 * progress - 1)


class Descent:
    """In a group of processes, each takes a share of every batch, and all make the same step."""

    def __init__(self, objective: Objective, schedule: Schedule, rank: int = 0, ranks: int = 1) -> None:
        self.objective, self.schedule, self.rank, self.ranks = objective, schedule, rank, ranks
        self.weights = [weight for weight in objective.parameters() if weight.requires_grad]
        self.vector = parameters_to_vector(self.weights).detach()
        for weight, part in zip(self.weights, self.vector.split([weight.numel() for weight in self.weights])):
            weight.data = part.view_as(weight)  # so that one operation on the vector updates them all
        self.device = self.vector.device
        self.updates, self.mean, self.square = 0, torch.zeros_like(self.vector), torch.zeros_like(self.vector)
        width = objective.flow.network.weight.shape[1]
        self.chunk = max(256, (CPU_CHUNK if self.vector.is_cpu else GPU_CHUNK) // width)
        self.steps = schedule.epochs * schedule.batches(objective.size)
        self.taken, self.rejected, self.caution, self.loss, self.failing = 0, 0, 1.0, 1.0, False
        self.good, self.ceiling = self.vector.clone(), BLOW_UP

    @property
    def done(self) -> bool:
        return self.taken >= self.steps

    def step(self, items: Int[Tensor, " item"]) -> None:
        batches = self.schedule.batches(self.objective.size)
        if not self.taken:
            with torch.no_grad():  # one batch may hold all of the loss
                self.ceiling = min(BLOW_UP, max(SPIKE, 2 * batches) * self._evaluate(self._everything())[0] or BLOW_UP)
        elif self.taken % max(CONTROL_EVERY, batches) == 0:
            for chunk in self._everything().split(self.chunk):
                self.objective.control(chunk, self.loss)
        loss, gradient = self._evaluate(items)
        norm = math.sqrt(gradient.dot(gradient).item())
        if loss < self.ceiling and math.isfinite(norm):
            self.loss, self.good, self.failing = loss, self.vector.clone(), False
            self._update(gradient, norm)
        else:
            self._reject()
        self.taken += 1
        if self.done:
            self._settle()

    def _evaluate(self, items: Int[Tensor, " item"]) -> tuple[float, Tensor]:
        """The batch's mean loss, and its gradient as one vector."""
        count, stride = items.numel(), self.chunk * self.ranks
        total, share = self.vector.new_zeros(1 + self.vector.numel()), self.vector.new_full((), 1 / count)
        try:
            for first in range(self.rank, count, stride):
                loss = self.objective(items[first : first + stride : self.ranks])
                if loss.requires_grad:
                    total += torch.cat([part.ravel() for part in (loss.detach(), *grad(loss, self.weights, share))])
                else:
                    total[0] += loss
        except FloatingPointError:
            total[0] = math.nan
        if self.ranks > 1:
            distributed.all_reduce(total)
        return total[0].item() / count, total[1:]

    def _update(self, gradient: Tensor, norm: float) -> None:
        """w -= rate · m̂ / (√v̂ + ε), as `torch.optim` has it. Its bookkeeping takes five times as long as this."""
        schedule, (first, second) = self.schedule, self.schedule.betas
        rate = self.caution * schedule.rate(self.taken / self.steps)
        if schedule.clip is not None and norm > schedule.clip:
            gradient = gradient * (schedule.clip / norm)
        if schedule.weight_decay and schedule.decoupled:
            self.vector *= 1 - rate * schedule.weight_decay
        elif schedule.weight_decay:
            gradient = gradient.add(self.vector, alpha=schedule.weight_decay)
        self.updates += 1
        self.mean.lerp_(gradient, 1 - first)
        self.square.lerp_(gradient * gradient, 1 - second)
        mean_bias, root_bias = 1 - first**self.updates, math.sqrt(1 - second**self.updates)
        self.vector.addcdiv_(
            self.mean, self.square.sqrt().add_(EPSILON * root_bias), value=-rate * root_bias / mean_bias
        )
        self.caution = min(1.0, RECOVERY * self.caution)

    @torch.no_grad()
    def _reject(self) -> None:
        """Back to the last good weights. If those fail too, towards the zero field, which cannot."""
        self.vector.copy_(self.good)
        if self.failing:
            network = self.objective.flow.network
            network.weight /= 2
            network.bias /= 2
            self.good = self.vector.clone()
        else:
            self.caution /= 2
        self.rejected, self.failing = self.rejected + 1, True

    @torch.no_grad()
    def _settle(self) -> None:
        """The last step is judged too, on all the data."""
        for _ in range(LAST_REJECTIONS):
            self.loss, _ = self._evaluate(self._everything())
            if self.loss < self.ceiling:
                break
            self._reject()

    def _everything(self) -> Int[Tensor, " item"]:
        return torch.arange(self.objective.size, device=self.device)

    def to_plain(self) -> dict[str, Any]:
        """With the objective's own `state_dict`, all that the next step depends on."""
        return {name: getattr(self, name) for name in SAVED}

    def restore(self, plain: dict[str, Any]) -> None:
        vars(self).update({name: plain[name] for name in SAVED if name in plain})
        self.good, self.mean, self.square = (part.to(self.device) for part in (self.good, self.mean, self.square))
