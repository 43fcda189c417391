"""A device against the CPU, and against the torch peers on that device."""

from dataclasses import replace

import numpy as np

from benchmarks.adam import adam
from benchmarks.digits import CASES
from benchmarks.scale import lorenz
from benchmarks.timing import duration, heading, row, times
from polyode import PolyODE
from polyode.errors import InputError
from polyode.inference.device import find_device

AGREEMENT = 1e-8


def gpu(device: str = "cuda", size: int = 10**6) -> None:
    try:
        find_device(device)
    except InputError:
        raise SystemExit(f"The part gpu needs the device {device}, which PyTorch does not find.") from None
    heading("fit, at 2% noise", "difference from the CPU's", f"under {AGREEMENT:g}")
    for name, case in CASES.items():
        data = replace(case.system, noise=0.02).sample()
        fits = (PolyODE(case.degree, device=place).fit(*data.values, *data.times) for place in ("cpu", device))
        row(name, *_compared(*fits))
    print()
    adam(((size, 1),), device)
    print()
    (slow, expected), (fast, model) = lorenz(size).fit(), lorenz(size).fit(device)
    heading("samples of Lorenz", "CPU", device, "speed-up", "difference", f"under {AGREEMENT:g}")
    row(f"{size:,}", duration(slow), duration(fast), times(slow / fast), *_compared(expected, model))


def _compared(expected: PolyODE, model: PolyODE) -> tuple[str, str]:
    """The largest relative difference of a coefficient. A term that only one of them has counts as 1."""
    a, b = expected.coefficients(), model.coefficients()
    difference = (np.abs(a - b) / np.maximum(np.abs([a, b]).max(axis=0), np.finfo(float).tiny)).max()
    return f"{difference:.0e}", "yes" if difference < AGREEMENT else "no"
