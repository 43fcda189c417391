"""The callback that takes back a step after which the simulation blows up."""

import math
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from torch import Tensor
from torch.nn.utils import parameters_to_vector
from torch.optim import Optimizer

BLOW_UP = 1e6  # a zero field's loss is under 1, so no start is taken with one this large
LAST_REJECTIONS = 60  # they halve the network until nothing is left of it
SAVED = ("good", "ceiling", "caution", "failing", "rejected")


class RejectBlowUps(Callback):
    """Returns a `NeuralODE` to its last good weights when the loss blows up, and shortens the next steps.

    If those weights fail too, the network is halved: towards the zero field, which cannot blow up.

    Parameters
    ----------
    spike : float
        A loss this many times the first is a blow-up too. Its gradient would silence Adam for thousands of steps.
    recovery : float
        A rejection halves the steps, and each good step lengthens them by this factor, up to the optimizer's own.
    """

    good: Tensor

    def __init__(self, spike: float = 100.0, recovery: float = 1.02) -> None:
        self.spike, self.recovery = spike, recovery
        self.ceiling, self.caution, self.failing, self.rejected, self.judged = BLOW_UP, 1.0, False, 0, False

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self.weights = [weight for weight in module.parameters() if weight.requires_grad]
        if not trainer.global_step:
            spike = max(self.spike, 2 * trainer.num_training_batches)  # one batch may hold all of the loss
            self.ceiling = min(BLOW_UP, spike * abs(module.whole_loss()) or BLOW_UP)
        if not trainer.global_step or not hasattr(self, "good"):
            self.good = parameters_to_vector(self.weights).detach()

    @torch.no_grad()
    def on_before_optimizer_step(self, trainer: Trainer, module: Any, optimizer: Optimizer) -> None:
        if self.judged:  # a line search's further trials are its own to judge
            return
        self.judged, gradient = True, parameters_to_vector(w.grad for w in self.weights if w.grad is not None)
        if module.loss < self.ceiling and math.isfinite(gradient.dot(gradient)):
            self.good, self.failing = parameters_to_vector(self.weights), False
        else:
            self._reject(module)
            optimizer.zero_grad()  # with no gradients, an optimizer leaves the weights and its own state alone

    @torch.no_grad()
    def on_train_batch_end(self, *arguments: Any) -> None:  # type: ignore[override]
        if self.judged and not self.failing and self.caution < 1:
            self._towards_good(1 - self.caution)
            self.caution = min(1.0, self.recovery * self.caution)
        self.judged = False

    @torch.no_grad()
    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        """The last step is judged too, on all the data."""
        for _ in range(LAST_REJECTIONS):
            if module.whole_loss() < self.ceiling:
                break
            self._reject(module)

    def _reject(self, module: Any) -> None:
        self._towards_good(1.0)
        if self.failing:
            module.field.shrink()
            self.good = parameters_to_vector(self.weights)
        else:
            self.caution /= 2
        self.rejected, self.failing = self.rejected + 1, True

    def _towards_good(self, share: float) -> None:
        for weight, good in zip(self.weights, self.good.split([weight.numel() for weight in self.weights])):
            good = good.to(weight.device).view_as(weight)
            weight.copy_(good if share == 1 else weight.lerp(good, share))

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in SAVED if hasattr(self, name)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update({name: state_dict[name] for name in SAVED if name in state_dict})
