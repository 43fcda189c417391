"""A device against the CPU, and against the torch peers on that device."""

import time
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks import timing
from benchmarks.adam import adam
from benchmarks.awkward_loads import all_together, subjects
from benchmarks.digits import CASES
from benchmarks.scale import lorenz
from benchmarks.timing import duration, heading, row, timed, times
from polyode import PolyODE, Prior
from polyode.errors import InputError
from polyode.inference.device import find_device

AGREEMENT = 1e-8


def gpu(device: str = "cuda", size: int = 10**6) -> None:
    try:
        find_device(device)
    except InputError:
        raise SystemExit(f"The part gpu needs the device {device}, which PyTorch does not find.") from None
    timing.clock = time.perf_counter  # the processor's time would leave out the device's
    heading("fit, at 2% noise", "difference from the CPU's", f"under {AGREEMENT:g}")
    for name, case in CASES.items():
        data = replace(case.system, noise=0.02).sample()
        fits = (PolyODE(case.degree, device=place).fit(*data.values, *data.times) for place in ("cpu", device))
        row(name, *_compared(*fits))
    print()
    adam(((size, 1),), device)
    print()
    all_together(subjects(10), device)  # so that Numba's compilation is not timed
    runs = subjects(max(size // 1000, 10))
    fits = {
        f"{size:,} samples of Lorenz": lorenz(size).fit,
        f"{len(runs):,} subjects": lambda place: timed(partial(all_together, runs, place)),
        "many starts: a given model with no guesses": _from_many_starts,
    }
    heading("fit", "CPU", device, "speed-up", "difference", f"under {AGREEMENT:g}")
    for name, fit in fits.items():
        (slow, expected), (fast, model) = fit("cpu"), fit(device)
        row(name, duration(slow), duration(fast), times(slow / fast), *_compared(expected, model))


def _from_many_starts(device: str) -> tuple[float, PolyODE]:
    """Lotka-Volterra from the prey alone, with no guess of the constants or of the predators."""
    data = replace(CASES["Lotka-Volterra"].system, noise=0.02).sample()
    model = PolyODE(prior=Prior(equations=["x' = a*x - x*h", "h' = b*x*h - c*h"]), device=device)
    return timed(lambda: model.fit(data.values[0][:, :1], data.times[0], feature_names=["x"]))


def _compared(expected: PolyODE, model: PolyODE) -> tuple[str, str]:
    """The largest relative difference of a coefficient. A term that only one of them has counts as 1."""
    a, b = expected.coefficients(), model.coefficients()
    difference = (np.abs(a - b) / np.maximum(np.abs([a, b]).max(axis=0), np.finfo(float).tiny)).max()
    return f"{difference:.0e}", "yes" if difference < AGREEMENT else "no"
