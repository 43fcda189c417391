"""Reading and writing checkpoints. They hold tensors and plain containers only, so nothing in one is ever run."""

import io
import os
import pickle
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning.plugins.io import TorchCheckpointIO
from torch import nn

from polyode.errors import InputError
from polyode.io import storage
from polyode.lightning.migrations import migrated_network
from polyode.lightning.trained import TrainedNetwork
from polyode.results.equations import Equations

FILE_NAME = "last.ckpt"


def file_of(path: str | os.PathLike) -> Path:
    """From a checkpoint, or from the run folder that holds it."""
    return Path(path) / FILE_NAME if Path(path).is_dir() else Path(path)


def read(path: str | os.PathLike) -> dict[str, Any]:
    if not (path := file_of(path)).is_file():
        raise InputError(f"There is no checkpoint {path}. Give a run folder, or its {FILE_NAME}.")
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, ValueError, OSError):
        checkpoint = None
    if not isinstance(checkpoint, dict) or "model" not in checkpoint:
        raise InputError(f"{path} is damaged, or is no checkpoint of polyode's. Give a run folder, or its {FILE_NAME}.")
    if "descent" in checkpoint and isinstance(checkpoint["model"], dict):
        checkpoint["model"] = migrated_network(checkpoint["model"])
    return checkpoint


def load_model(path: str | os.PathLike, network: nn.Module | None = None) -> TrainedNetwork | Equations:
    """The network that a `NeuralODE` trained, unpruned; or else the equations that Gauss-Newton had reached."""
    checkpoint = read(path)
    model = checkpoint.get("trained", checkpoint)["model"]
    if model is None:
        raise InputError(f"The run in {path} stopped before it had a model. Resume it with ckpt_path.")
    parameters = checkpoint.get("parameters", {})
    if isinstance(model, str):
        return replace(storage.from_text(model), parameters=parameters)
    return TrainedNetwork.of(TrainedNetwork.from_plain(model, network).field, parameters=parameters)


class Checkpoints(TorchCheckpointIO):
    """Writes atomically, which Lightning's own does only if TMPDIR is on the same file system.

    `notes` are added to every checkpoint, and `resumed` is one that has been read already.
    """

    def __init__(self, notes: dict[str, Any], resumed: dict[str, Any] | None = None) -> None:
        super().__init__()
        self.notes, self.resumed = notes, resumed

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        torch.save(checkpoint | self.notes, content := io.BytesIO())
        storage.write_atomically(path, content.getvalue())

    def load_checkpoint(self, path: Any, *arguments: Any, **options: Any) -> dict[str, Any]:
        return self.resumed or read(path)
