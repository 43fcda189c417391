"""Data and modules for the tests of training."""

import numpy as np
import torch
from pytorch_lightning import Trainer

from polyode.data.arrays import from_arrays
from polyode.data.systems import System
from polyode.datasets import Dataset
from polyode.lightning import NeuralODE, PiNet, TrajectoryDataModule

ROTATION = System(["x' = y", "y' = -x"], [[1, 0]])


def rotations(gaps=False, u=None):
    """Two runs with uneven times and different lengths."""
    rng = np.random.default_rng(0)
    t = [np.cumsum(rng.uniform(0.1, 0.3, rows)) for rows in (30, 17)]
    x = [ROTATION.solve(start, times) for start, times in zip(([1, 0], [0, 2]), t)]
    if gaps:
        x[0][[3, 4, 20, 29], 0] = x[0][[5, 9], 1] = x[1][7] = np.nan
    return Dataset(from_arrays(x, t, u and [u(times) for times in t]))


def prepared(data, network, **options):
    module = NeuralODE(network, **options)
    module.prepare(data)
    return module


def true_module(data, **options):
    module = prepared(data, PiNet(2, 2, 1), **options)
    scaled = np.array([[0, 0, 1], [0, -1, 0]]) / module.field.units.coefficients(module.network.exponents)
    module.network.weight.data[:] = torch.tensor(scaled) / module.field.gain
    return module


def fit(module, data, epochs, callbacks=(), **options):
    quiet = {
        "logger": False,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
    }
    trainer = Trainer(accelerator="cpu", max_epochs=epochs, callbacks=list(callbacks), **quiet | options)
    trainer.fit(module, datamodule=data if isinstance(data, TrajectoryDataModule) else TrajectoryDataModule(data))
    return trainer
