"""Points in two half moons, classified by where a flow carries them in unit time."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from polyode.data.trajectories import Trajectories
from polyode.datasets import Dataset
from polyode.errors import InputError
from polyode.inference.samples import Samples
from polyode.lightning import SegmentLoss
from polyode.lightning.data import Batch
from polyode.lightning.solvers import Flow
from polyode.models.model import Model
from polyode.models.units import Units


@dataclass(frozen=True)
class Moons(Dataset):
    """`train` is one run that lists all the points."""

    labels: Float[np.ndarray, " point"] = field(kw_only=True)

    def split(self) -> dict[str, slice]:
        first, second = len(self.labels) * 8 // 10, len(self.labels) * 9 // 10
        return {"train": slice(first), "validation": slice(first, second), "test": slice(second, None)}

    def holding_out(self, share: float = 0.0, count: int = 0) -> Self:
        if share or count:
            raise InputError("The moons are split 80/10/10, so data.validation does not apply.")
        return self

    def runs(self) -> tuple[Trajectories, Trajectories]:
        """Each point is a run of unit length, labelled with its class."""

        def as_runs(rows: slice) -> Trajectories:
            values = tuple(np.stack([point, point]) for point in self.train.values[0][rows])
            labels = tuple(map(str, self.labels[rows]))
            return Trajectories((np.array([0.0, 1.0]),) * len(values), values, self.train.names, labels=labels)

        return as_runs(self.split()["train"]), as_runs(self.split()["validation"])

    def adapted(self, model: Model) -> Model:
        if model.features or model.size or model.constants or model.transition.carry:
            raise InputError("A classifier has no equations, so prior, features and discrete do not apply to it.")
        return model

    def units(self, model: Model) -> Units:
        return Units(np.ones(2), np.ones(0), np.ones(0), 1.0, 1.0)


def draw(points: int, sigma: float = 0.0, seed: int = 0) -> Moons:
    """Two half circles, one shifted by (1, ½) and turned over, in random order and with noise of size `sigma`."""
    if not 10 <= points <= 10**7:
        raise InputError("data=moons needs from 10 to 10,000,000 data.points, to split them 80/10/10.")
    upper, lower = (np.linspace(0, np.pi, n) for n in (points // 2, points - points // 2))
    x = np.r_[np.c_[np.cos(upper), np.sin(upper)], np.c_[1 - np.cos(lower), 0.5 - np.sin(lower)]]
    labels = np.r_[np.zeros_like(upper), np.ones_like(lower)]
    rng = np.random.default_rng(seed)
    order = rng.permutation(points)
    x = x[order] + sigma * rng.standard_normal(x.shape)
    reading = [f"Drew {points} half-moon points with noise of σ = {sigma:g}, split 80/10/10."]
    return Moons(Trajectories((np.arange(points, dtype=float),), (x,), ("x", "y")), reading, labels=labels[order])


class Classification(SegmentLoss):
    """Binary cross-entropy of a linear head, with no bias, on where the flow carries each point."""

    def __init__(self, seed: int = 0) -> None:
        super().__init__()
        # Only its direction is drawn: a head that starts small takes most of a short training to grow.
        head = torch.randn(2, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))
        self.head = nn.Parameter(head / head.square().mean().sqrt())

    def examples(self, data: Trajectories, samples: Samples, extent: np.ndarray, training: bool) -> Batch:
        batch = super().examples(data, samples, extent, training)
        if len(batch["values"]) != len(data.labels):
            raise InputError("objective=classification is for data=moons.")
        return batch | {"labels": torch.tensor(list(map(float, data.labels)), dtype=torch.float64)}

    def forward(self, flow: Flow, batch: Batch) -> Float[Tensor, ""]:
        logits = flow(batch["values"][:, 0], batch["segment"][:, 0]) @ self.head
        return nn.functional.binary_cross_entropy_with_logits(logits, batch["labels"])

    def tolerance(self, loss: float) -> float:
        """Far too little to move a point across the boundary."""
        return 1e-5
