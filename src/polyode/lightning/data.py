"""Trajectories for a `Trainer`: their split, and loaders of the examples that a module cuts from them."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningDataModule, Trainer
from torch import Tensor
from torch.utils.data import DataLoader, DistributedSampler

from polyode.data.arrays import from_arrays
from polyode.data.rows import is_shared
from polyode.data.trajectories import Trajectories
from polyode.datasets import Dataset
from polyode.errors import InputError

Batch = dict[str, Tensor]  # each with a row for each example
Key = tuple[Tensor | slice, int, float]  # this process's examples, the whole batch's size, and this share's weight


class TrajectoryDataModule(LightningDataModule):
    """Measured runs, for `NeuralODE` or `PolynomialODE`.

    Parameters
    ----------
    x, t, u, feature_names
        As for `PolyODE.fit`. `x` may also be a `Dataset`.
    validation_tail : float
        The share of each run to hold out, at its end.
    validation_trajectories : int
        How many runs to hold out, counted from the last.
    batch_size : int
        Examples in a batch, which several processes share. By default, all.
    seed : int
        Of the batches' order.
    **options
        The other arguments of `PolyODE.fit`, such as `input_names`.
    """

    def __init__(
        self,
        x: Any,
        t: Any = None,
        u: Any = None,
        feature_names: Sequence[str] | None = None,
        *,
        validation_tail: float = 0.0,
        validation_trajectories: int = 0,
        batch_size: int | None = None,
        seed: int = 0,
        **options: Any,
    ) -> None:
        super().__init__()
        if is_shared(options.get("errors")):
            raise InputError('errors="shared" is an option of the fit: give PolynomialODE Method(shared_noise=True).')
        if not isinstance(x, Dataset):
            x = Dataset(x if isinstance(x, Trajectories) else from_arrays(x, t, u, feature_names, **options))
        self.dataset: Dataset = x.holding_out(validation_tail, validation_trajectories)
        self.batch_size, self.seed = batch_size, seed

    def setup(self, stage: str) -> None:
        if self.trainer is not None and stage == "fit" and self.dataset.runs()[1] is None:
            self.trainer.limit_val_batches = 0

    def train_dataloader(self) -> DataLoader:
        return self._loader(training=True)

    def val_dataloader(self) -> DataLoader:
        if self.dataset.runs()[1] is None:
            raise InputError("Nothing is held out to validate on. Set validation_tail or validation_trajectories.")
        return self._loader(training=False)

    def _loader(self, training: bool) -> DataLoader:
        trainer: Any = self.trainer
        examples = Examples(trainer.lightning_module.examples[not training], trainer.strategy.root_device)
        shares = Shares(examples, self.batch_size, trainer, training, self.seed)
        return DataLoader(examples, None, sampler=shares, collate_fn=dict, generator=torch.Generator())


def dataset_of(trainer: Trainer) -> Dataset:
    if not isinstance(data := trainer.datamodule, TrajectoryDataModule):  # type: ignore[attr-defined]
        raise InputError("This module takes its data as datamodule=TrajectoryDataModule(x, t).")
    return data.dataset


def count(batch: Batch) -> int:
    return len(next(iter(batch.values())))


class Examples(torch.utils.data.Dataset):
    """Held on the device, and taken a batch at a time."""

    def __init__(self, tensors: Batch, device: torch.device) -> None:
        self.tensors = {name: tensor.to(device) for name, tensor in tensors.items()}

    def __len__(self) -> int:
        return count(self.tensors)

    def __getitem__(self, key: Key) -> dict[str, Any]:
        index, size, share = key
        return {"examples": {name: part[index] for name, part in self.tensors.items()}, "size": size, "share": share}


class Shares(DistributedSampler):
    """This process's share of each batch, weighted so that the mean over the processes is the batch's mean.

    The batches depend on the seed and the epoch alone. So any number of processes, and a resumed run, take the same.
    """

    def __init__(self, examples: Examples, batch_size: int | None, trainer: Trainer, training: bool, seed: int) -> None:
        super().__init__(examples, trainer.world_size, trainer.global_rank, training, seed)
        self.size, self.batch_size = len(examples), batch_size or len(examples)
        self.progress = trainer.fit_loop.epoch_loop.batch_progress

    def __len__(self) -> int:
        return math.ceil(self.size / self.batch_size)

    def __iter__(self) -> Iterator[Key]:  # type: ignore[override]
        order = None
        if self.shuffle and len(self) > 1:
            order = torch.as_tensor(np.random.default_rng([self.seed, self.epoch]).permutation(self.size))
        for number in range(self.progress.current.ready if self.shuffle else 0, len(self)):
            batch = range(self.size)[number * self.batch_size :][: self.batch_size]
            own = batch[self.rank :: self.num_replicas]
            taken = own or batch[:1]  # a process with no share must still take part in the step
            index = slice(taken.start, taken.stop, taken.step)
            yield index if order is None else order[index], len(batch), len(own) * self.num_replicas / len(batch)
