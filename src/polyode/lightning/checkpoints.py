"""Reading checkpoints. They hold tensors and plain containers only, so nothing in one is ever run."""

import os
import pickle
from pathlib import Path
from typing import Any

import torch

from polyode.errors import InputError
from polyode.io import storage
from polyode.lightning.trained import TrainedNetwork
from polyode.results.equations import Equations

FILE_NAME = "last.ckpt"


def read(path: str | os.PathLike) -> dict[str, Any]:
    """From a checkpoint, or from the run folder that holds it."""
    path = Path(path) / FILE_NAME if Path(path).is_dir() else Path(path)
    if not path.is_file():
        raise InputError(f"There is no checkpoint {path}. Give a run folder, or its {FILE_NAME}.")
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, ValueError, OSError):
        checkpoint = None
    if not isinstance(checkpoint, dict) or not {"model", "settings"} <= checkpoint.keys():
        raise InputError(f"{path} is damaged, or is no checkpoint of polyode's. Give a run folder, or its {FILE_NAME}.")
    return checkpoint


def plain_model(model: TrainedNetwork | Equations | None) -> dict[str, Any] | str | None:
    if isinstance(model, Equations):
        return storage.to_text(model)
    return None if model is None else model.to_plain()


def load_network(path: str | os.PathLike) -> TrainedNetwork | Equations:
    """The network that Adam trained, unpruned; or the equations that Gauss-Newton had reached."""
    model = read(path)["model"]
    if model is None:
        raise InputError(f"The run in {path} stopped before it had a model. Resume it with ckpt_path.")
    return storage.from_text(model) if isinstance(model, str) else TrainedNetwork.from_plain(model)
