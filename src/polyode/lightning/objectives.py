"""Losses for `NeuralODE`. Each cuts the data into examples, and gives the mean loss of a batch of them."""

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from polyode.data.trajectories import Trajectories
from polyode.errors import InputError
from polyode.inference.samples import Samples
from polyode.lightning.data import Batch
from polyode.lightning.solvers import Flow

LONGEST_BRIDGE = 8  # segments chained across rows with gaps; a longer chain restarts from interpolated values
SOLVER_SHARE = 0.03  # of the residuals, that the solver's error may reach
FINEST = 1e-13  # a smaller solver's error is lost in rounding


class WindowLoss(nn.Module):
    """mean(((ŷ - y) / (y_max - y_min))²) over the measured values in windows, each simulated from its first sample.

    All windows advance together, each by its own steps, so their times need not agree.

    Parameters
    ----------
    length : int
        Samples in a window.
    count : int
        How many windows to draw, once. By default they cover the data end to end.
    seed : int
        Of the draw.
    """

    restart = False  # whether each segment starts from the values measured there, where there are any

    def __init__(self, length: int = 20, count: int | None = None, seed: int = 0) -> None:
        super().__init__()
        self.length, self.count, self.seed = length, count, seed

    def forward(self, flow: Flow, batch: Batch) -> Float[Tensor, ""]:
        residuals = self.residuals(flow, batch)
        return (residuals * residuals).sum() / len(residuals)

    def residuals(self, flow: Flow, batch: Batch) -> Float[Tensor, "window segment state"]:
        """Simulated less measured, weighted. They are zero where nothing was measured."""
        values, weights = batch["values"], batch["weights"]
        x, ends = values[:, 0], []
        for k, segment in enumerate(batch["segment"].unbind(1)):
            if k and self.restart:
                x = torch.where(weights[:, k] > 0, values[:, k], x)
            if k and (segment < 0).any():
                (going,) = torch.where(segment >= 0)
                x = x.index_copy(0, going, flow(x[going], segment[going])) if len(going) else x
            else:
                x = flow(x, segment)
            ends.append(x)
        return ((torch.stack(ends, 1) if len(ends) > 1 else x[:, None]) - values[:, 1:]) * weights[:, 1:]

    def examples(self, data: Trajectories, samples: Samples, extent: np.ndarray, training: bool) -> Batch:
        """The windows: scaled `values` with gaps filled, their `weights`, and the number of each `segment`.

        A window that is shorter than the longest has segments of -1 at its end, and weights of zero there.
        """
        first, length = self.windows(samples, training)
        place = np.arange(length.max() + 1)
        node, inside = first[:, None] + np.minimum(place, length[:, None]), place <= length[:, None]
        counts = samples.counts[node] * inside[:, :, None]
        weights = np.sqrt(counts / max(counts[:, 1:].sum() / len(first), 1)) / extent
        segment = np.where(inside[:, 1:], node[:, :-1], -1)
        arrays = {"values": samples.filled[node], "weights": weights, "segment": segment}
        return {name: torch.as_tensor(array) for name, array in arrays.items()}

    def windows(self, samples: Samples, training: bool) -> tuple[np.ndarray, np.ndarray]:
        """Each window's first segment, and its number of segments."""
        linked, reach = np.flatnonzero(samples.linked), self.length - 1
        if self.count is None or not training:
            return laid_end_to_end(linked, np.isin(linked, samples.opens), reach)
        possible = np.flatnonzero(samples.run[reach:] == samples.run[: max(0, len(samples.run) - reach)])
        if len(possible) < self.count:
            raise InputError(
                f"The data hold {len(possible)} windows of {self.length} samples, not {self.count}. "
                "Lower objective.length or objective.count."
            )
        first = np.random.default_rng(self.seed).choice(possible, self.count, replace=False)
        return np.sort(first), np.full(self.count, reach)

    def tolerance(self, loss: float) -> float:
        """The error that the solver may make at this loss, as a share of each state's range."""
        return max(SOLVER_SHARE * abs(loss) ** 0.5, FINEST)


class SegmentLoss(WindowLoss):
    """The same over each pair of neighbouring samples. Pairs are chained only where the sample between has a gap."""

    restart = True

    def __init__(self) -> None:
        super().__init__(length=2)

    def windows(self, samples: Samples, training: bool) -> tuple[np.ndarray, np.ndarray]:
        linked = np.flatnonzero(samples.linked)
        opens = (samples.counts[linked] > 0).all(axis=1) | np.isin(linked, samples.opens)
        return laid_end_to_end(linked, opens, LONGEST_BRIDGE)


def laid_end_to_end(segments: np.ndarray, opens: np.ndarray, longest: int) -> tuple[np.ndarray, np.ndarray]:
    """The first segment and the length of windows that begin wherever `opens` holds, and after `longest` more."""
    place = np.arange(len(segments))
    begins = np.flatnonzero((place - np.maximum.accumulate(place * opens)) % longest == 0)
    return segments[begins], np.diff(np.r_[begins, len(segments)])
