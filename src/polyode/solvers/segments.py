"""A batch of initial-value problems, each with its own length, inputs and number of substeps."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from jaxtyping import Float, Int
from torch import Tensor

# (states, drive) -> rates, each of shape (segment, ...). The drive is None for an autonomous field.
Rates = Callable[[Tensor, Tensor | None], Tensor]


@dataclass(frozen=True)
class Segments:
    """Each segment's length, and what drives it (inputs, time) as a polynomial in the fraction of it covered."""

    step: Float[Tensor, " segment"]
    drive: Float[Tensor, "segment power drive"] | None = None

    def __len__(self) -> int:
        return self.step.shape[0]

    def select(self, index: Tensor | slice) -> "Segments":
        step = self.step[index] if isinstance(index, slice) else self.step.index_select(0, index)
        return Segments(step, None if self.drive is None else self.drive[index])

    def drive_at(self, fraction: Float[Tensor, "segment 1"] | float) -> Float[Tensor, "segment drive"] | None:
        if self.drive is None:
            return None
        *lower, value = self.drive.unbind(1)
        for coefficient in reversed(lower):
            value = value * fraction + coefficient
        return value


@dataclass(frozen=True)
class Substeps:
    """How many equal steps cross each segment. Taken hardest first, those still under way are always a prefix."""

    counts: Int[Tensor, " segment"]

    @cached_property
    def under_way(self) -> list[int]:
        """For each substep, how many segments take it."""
        return torch.bincount(self.counts).flip(0).cumsum(0).flip(0)[1:].tolist()

    @cached_property
    def order(self) -> Int[Tensor, " segment"] | None:
        """The segments, hardest first; None if all are alike."""
        alike = self.under_way[0] == self.under_way[-1]
        return None if alike else torch.argsort(self.counts, descending=True, stable=True)

    @cached_property
    def places(self) -> Int[Tensor, " segment"] | None:
        """The inverse of `order`."""
        return None if self.order is None else torch.argsort(self.order)
