"""Losses for the first-order optimizers. Each is a mean over items: segments, windows or labelled points."""

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from polyode.errors import InputError
from polyode.inference.samples import Samples
from polyode.lightning.flows import Flow

LONGEST_BRIDGE = 8  # segments chained across rows with gaps; a longer chain restarts from interpolated values
SOLVER_SHARE = 0.03  # of the residuals, that the solver's error may reach
FINEST = 1e-13  # a smaller solver's error is lost in rounding


class Objective(nn.Module):
    """The flow, and anything else that trains with it."""

    def __init__(self, flow: Flow, size: int) -> None:
        super().__init__()
        self.flow, self.size = flow, size

    def forward(self, items: Int[Tensor, " item"]) -> Float[Tensor, ""]:
        """The sum of these items' losses."""
        raise NotImplementedError

    def control(self, items: Int[Tensor, " item"], loss: float) -> None:
        """Set the solver's effort on these items for a fit that has reached this loss."""
        raise NotImplementedError


class Windows(Objective):
    """mean(((ŷ - y) / (y_max - y_min))²) over the measured values in windows of consecutive segments.

    All windows advance together, each by its own steps, so their times need not agree. With `restart`, each
    segment starts from the values measured there, and from the simulation only where there are none.
    """

    def __init__(self, flow: Flow, samples: Samples, first: np.ndarray, length: np.ndarray, restart: bool) -> None:
        super().__init__(flow, len(first))
        seen = samples.counts > 0
        self.first, self.length, self.restart = samples.tensor(first), samples.tensor(length), restart
        self.longest, self.ragged = int(length.max()), bool(length.min() < length.max())
        self.values, self.seen = samples.tensor(samples.filled), samples.tensor(seen)
        extent = np.nanmax(samples.means, axis=0) - np.nanmin(samples.means, axis=0)
        self.extent = samples.tensor(np.where(extent > 0, extent, 1.0))
        passed = np.cumsum(samples.counts.sum(axis=1))
        per_window = max((passed[first + length] - passed[first]).mean(), 1)
        self.weights = samples.tensor(np.sqrt(samples.counts / per_window)) / self.extent
        self.targets = self.weights * self.values

    @classmethod
    def segments(cls, flow: Flow, samples: Samples) -> "Windows":
        """Each pair of neighbouring samples, chained only where the one between has a gap."""
        linked = np.flatnonzero(samples.linked)
        opens = (samples.counts[linked] > 0).all(axis=1) | np.isin(linked, samples.opens)
        return cls(flow, samples, *laid_end_to_end(linked, opens, LONGEST_BRIDGE), restart=True)

    @classmethod
    def of(cls, flow: Flow, samples: Samples, points: int, count: int | None = None, seed: int = 0) -> "Windows":
        """`count` windows of `points` samples, drawn once; or, with no count, windows that cover the data."""
        if count is None:
            linked = np.flatnonzero(samples.linked)
            return cls(flow, samples, *laid_end_to_end(linked, np.isin(linked, samples.opens), points - 1), False)
        possible = np.flatnonzero(samples.run[points - 1 :] == samples.run[: max(0, len(samples.run) - points + 1)])
        if len(possible) < count:
            raise InputError(
                f"The data hold {len(possible)} windows of {points} samples, not {count}. "
                "Lower objective.length or objective.count."
            )
        first = np.sort(np.random.default_rng(seed).choice(possible, count, replace=False))
        return cls(flow, samples, first, np.full(count, points - 1), False)

    def forward(self, items: Int[Tensor, " item"]) -> Float[Tensor, ""]:
        cross, node = self.flow.crossing(), self.first.index_select(0, items)
        x, ends, nodes = self.values.index_select(0, node), [], []
        for crossed in range(self.longest):
            if crossed and self.ragged:
                going = torch.nonzero(self.length[items] > crossed)[:, 0]
                if not len(going):
                    break
                x, node, items = x[going], node[going], items[going]
            if crossed and self.restart:
                x = torch.where(self.seen[node], self.values[node], x)
            x, node = cross(x, node), node + 1
            ends.append(x)
            nodes.append(node)
        if len(ends) > 1:
            x, node = torch.cat(ends), torch.cat(nodes)
        residuals = x * self.weights.index_select(0, node) - self.targets.index_select(0, node)
        return (residuals * residuals).sum()

    def control(self, items: Int[Tensor, " item"], loss: float) -> None:
        steps = torch.arange(self.longest, device=items.device)
        index = (self.first[items, None] + steps)[steps < self.length[items, None]].unique()
        self.flow.control(self.values[index], index, max(SOLVER_SHARE * loss**0.5, FINEST) * self.extent)


class Classification(Objective):
    """Binary cross-entropy of a linear head, with no bias, on where the flow carries each point."""

    TOLERANCE = 1e-5  # of a tableau's error; far too little to move a point across the boundary

    def __init__(
        self, flow: Flow, points: Float[Tensor, "point state"], labels: Float[Tensor, " point"], seed: int
    ) -> None:
        super().__init__(flow, len(points))
        self.points, self.labels = points, labels
        # Only its direction is drawn: a head that starts small takes most of a short training to grow.
        head = torch.randn(points.shape[1], dtype=torch.float64, generator=torch.Generator().manual_seed(seed))
        self.head = nn.Parameter((head / head.square().mean().sqrt()).to(points.device))

    def forward(self, items: Int[Tensor, " item"]) -> Float[Tensor, ""]:
        logits = self.flow.crossing()(self.points[items], items) @ self.head
        return nn.functional.binary_cross_entropy_with_logits(logits, self.labels[items], reduction="sum")

    def control(self, items: Int[Tensor, " item"], loss: float) -> None:
        self.flow.control(self.points[items], items, self.points.new_tensor(self.TOLERANCE))


def laid_end_to_end(segments: np.ndarray, opens: np.ndarray, longest: int) -> tuple[np.ndarray, np.ndarray]:
    """The first segment and the length of windows that begin wherever `opens` holds, and after `longest` more."""
    place = np.arange(len(segments))
    begins = np.flatnonzero((place - np.maximum.accumulate(place * opens)) % longest == 0)
    return segments[begins], np.diff(np.r_[begins, len(segments)])


def typical_rate(samples: Samples) -> float:
    """The root mean square of the scaled slopes between samples."""
    slopes = samples.rises(samples.filled) / np.maximum(samples.dt[samples.linked, None], 1)
    return float(np.sqrt(np.square(slopes).mean())) or 1.0
