"""The one LightningModule, and the data module that numbers its batches."""

from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningDataModule, LightningModule
from torch import Tensor

from polyode.inference.problem import Problem
from polyode.io.migrations import FORMAT
from polyode.lightning.checkpoints import plain_model
from polyode.lightning.first_order import Descent
from polyode.lightning.trained import TrainedNetwork
from polyode.results.equations import Equations
from polyode.selection import conclusion
from polyode.selection.loop import FitState, advance, begin


class Fit(LightningModule):
    """Adam's `descent`, if there is one, and then the Gauss-Newton fit and term search of `problem`, if there is one.

    After a descent, Gauss-Newton starts from the network's expansion, and prunes it.
    """

    def __init__(
        self,
        problem: Problem | None,
        descent: Descent | None = None,
        network: TrainedNetwork | None = None,
        settings: dict[str, Any] | None = None,
    ) -> None:
        """`network` is the one that the descent trains. `settings` go into checkpoints, to tell what they resume."""
        super().__init__()
        self.automatic_optimization = False
        self.problem, self.descent, self.network, self.settings = problem, descent, network, settings
        self.objective = descent and descent.objective
        self.state: FitState | None = None
        self.steps = 0

    @property
    def descending(self) -> bool:
        return self.descent is not None and not self.descent.done

    @property
    def done(self) -> bool:
        return not self.descending and (self.problem is None or (self.state is not None and self.state.done))

    def status(self) -> tuple[str, float, float]:
        """The stage, the share of it that is done, and the loss."""
        if self.state is not None:
            return self.state.stage, self.state.progress, self.state.loss
        if self.descent is not None:
            return "descending", self.descent.taken / self.descent.steps, self.descent.loss
        return "starting", 0.0, float("nan")

    def current(self) -> Equations | TrainedNetwork | None:
        """The model as it stands: equations if it has any."""
        if self.problem is None:
            return self.network and self.network.frozen()
        if self.state is not None:
            return conclusion.current(self.problem, self.state)
        return self.unpruned()

    def unpruned(self) -> Equations | None:
        """The π-net's full expansion, if one was trained."""
        if self.network is not None:
            return self.network.expansion()
        if self.problem is None or self.state is None or self.state.unpruned is None:
            return None
        return conclusion.in_user_units(self.problem, self.state.unpruned)

    def conclusions(self) -> list[Equations]:
        """The chosen equations, and then their ladder."""
        assert self.problem is not None and self.state is not None
        return [conclusion.conclude(self.problem, self.state), *conclusion.ladder(self.problem, self.state)]

    def _coefficients(self, problem: Problem) -> Tensor | None:
        """The descent's π-net, expanded on the problem's monomials."""
        if self.network is None:
            return None
        network: Any = self.network.network
        return problem.samples.tensor(problem.terms.placed(network.expand().detach().cpu().numpy(), network.exponents))

    def training_step(self, batch: Tensor, index: int) -> None:
        if self.done:  # it was resumed at its end
            self.trainer.should_stop = True
            return
        if self.descent is not None and self.descending:
            self.descent.step(batch)
        elif self.problem is not None:
            self.state = advance(self.problem, self.state or begin(self.problem, self._coefficients(self.problem)))
        self.steps += 1
        self.trainer.should_stop |= self.done

    def configure_optimizers(self) -> None:
        """Both kinds of step are made in `fitting`, where they can be rejected."""

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["settings"], checkpoint["steps"] = self.settings, self.steps
        checkpoint["format"] = FORMAT
        checkpoint["model"] = plain_model(self.network or self.current())
        checkpoint["descent"] = self.descent and self.descent.to_plain()
        checkpoint["fit"] = self.state and self.state.to_plain()

    def resume(self, checkpoint: dict[str, Any], device: torch.device) -> None:
        self.load_state_dict(checkpoint["state_dict"])
        self.steps = checkpoint["steps"]
        if self.descent is not None:
            self.descent.restore(checkpoint["descent"])
        # A search that an earlier version began is made again from its start.
        if checkpoint["fit"] is not None and checkpoint.get("format") == FORMAT and not self.descending:
            self.state = FitState.from_plain(checkpoint["fit"], device)


class Batches(LightningDataModule):
    """The items of each step. They depend on the seed and the step alone, so a resumed run sees the same ones.

    The data are on the device already. Gauss-Newton takes all of them, and its batches are empty.
    """

    def __init__(self, descent: Descent | None) -> None:
        super().__init__()
        self.descent = descent

    def train_dataloader(self) -> Iterator[Tensor]:
        if self.descent is not None:
            schedule, size, device = self.descent.schedule, self.descent.objective.size, self.descent.device
            first, skipped = divmod(self.descent.taken, schedule.batches(size))
            items = torch.arange(size, device=device)
            for epoch in range(first, schedule.epochs):
                if schedule.batches(size) > 1:
                    items = torch.as_tensor(
                        np.random.default_rng([schedule.seed, epoch]).permutation(size), device=device
                    )
                yield from items.split(schedule.batch_size or size)[skipped if epoch == first else 0 :]
        nothing = torch.zeros(0)
        yield from (nothing for _ in count())
