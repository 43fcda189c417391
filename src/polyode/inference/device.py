"""Where a fit runs."""

import torch

from polyode.errors import InputError


def find_device(name: str, count: int = 1) -> torch.device:
    """From "cpu", "gpu", "cuda" or "cuda:1"."""
    kind, _, index = str(name).partition(":")
    if kind not in ("cpu", "gpu", "cuda") or not (index or "0").isdecimal():
        raise InputError(f'There is no device "{name}". Use cpu or gpu.')
    if kind == "cpu":
        return torch.device("cpu")
    if (found := torch.cuda.device_count()) < int(index or 0) + count:
        raise InputError(
            f"PyTorch finds {f'only {found}' if found else 'no'} CUDA GPU here. Use the CPU (trainer=cpu)."
        )
    return torch.device("cuda", int(index or 0))
