"""Where a fit runs."""

import warnings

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
    devices = [torch.device("cuda", int(index or 0) + k) for k in range(count)]
    for device in devices:
        _check_runs(device)
    return devices[0]


def _check_runs(device: torch.device) -> None:
    """PyTorch also counts a GPU that it has no kernels for, whose driver is too old, or that is busy or full."""
    try:
        with warnings.catch_warnings(action="ignore"):  # they repeat the error, at length
            (torch.ones(1, device=device) + 1).item()
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        cause = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
        raise InputError(
            f"The GPU {device} is visible but cannot run: {cause}. Use the CPU (trainer=cpu), or check that the GPU is "
            "free and that its driver and this build of PyTorch support it."
        ) from None
