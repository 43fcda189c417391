"""Many states and many samples. Each fit has a process of its own, so that the peak memory is its own."""

import re
import warnings
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.recovery import LORENZ, found
from benchmarks.timing import duration, heading, row, timed
from polyode import PolyODE
from polyode.data.systems import System

TOLERANCE = 1e-8  # of the data's integration, far under their noise


def load_libraries(device: str = "cpu") -> None:
    """A first fit, so that the imports are not timed."""
    PolyODE(1, device=device).fit(0.9 ** np.arange(20), 1.0)


@dataclass(frozen=True)
class Load:
    name: str
    system: System
    trajectories: int = 1  # equal cuts of the system's one
    degree: int | str = 2
    measured: slice = field(default_factory=lambda: slice(None))  # the states that the fit is given

    def fit(self, device: str = "cpu") -> tuple[float, PolyODE]:
        data = self.system.sample()
        x, t = (np.split(whole, self.trajectories) for whole in (data.values[0][:, self.measured], data.times[0]))
        load_libraries(device)
        return timed(lambda: PolyODE(self.degree, device=device).fit(x, t))


def lorenz_96(states: int, t_end: float, samples: int) -> Load:
    equations = [
        f"x{i}' = (x{(i + 1) % states} - x{(i - 2) % states})*x{(i - 1) % states} - x{i} + 8" for i in range(states)
    ]
    start = 8 + np.random.default_rng(0).standard_normal((1, states))
    return Load(
        f"Lorenz-96, {states} states", System(equations, start, t_end, samples, noise=0.05, tolerance=TOLERANCE)
    )


def lorenz(samples: int, trajectories: int = 1) -> Load:
    system = System(LORENZ, [[-8, 8, 27]], 0.01 * (samples - 1), samples, noise=0.02, tolerance=TOLERANCE)
    return Load("Lorenz", system, trajectories)


def beyond_polynomials(samples: int) -> list[Load]:
    """Oscillators, for a fit with no options: one has a law, and of the other only x is measured."""
    sampling = {"t_end": 0.1 * (samples - 1), "points": samples, "noise": 0.02, "tolerance": TOLERANCE}
    saturating = System(["x' = x - 0.2*x^2 - 2*x*y/(1 + x)", "y' = x*y/(1 + x) - 0.5*y"], [[1, 1]], **sampling)
    cycle = System(["x' = y", "y' = y - x - x^2*y"], [[2, 0]], **sampling)
    return [Load("a law", saturating, degree="auto"), Load("a hidden state", cycle, 1, "auto", slice(1))]


def scale(loads: Sequence[Load] = ()) -> None:
    heading("system", "samples", "trajectories", "time", "peak memory", "terms", "exact")
    long = (lorenz(samples, cuts) for samples in (10**5, 10**6) for cuts in (1, samples // 100))
    beyond = (load for pair in zip(*map(beyond_polynomials, (10**4, 10**5))) for load in pair)
    for load in loads or (lorenz_96(10, 20, 1001), lorenz_96(40, 100, 5001), *long, *beyond):
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            cells = process.submit(_measure, load).result()
        row(load.name, f"{load.system.points:,}", f"{load.trajectories:,}", *cells)


def _measure(load: Load) -> tuple[str, str, int, str]:
    with warnings.catch_warnings(action="ignore"):
        seconds, model = load.fit()
    # getrusage would count the peak of the process that started this one.
    kibibytes = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    exact = "" if load.degree == "auto" else "yes" if found(model).keys() == load.system.terms().keys() else "no"
    return duration(seconds), f"{kibibytes * 1024 / 1e9:.2f} GB", np.count_nonzero(model.coefficients()), exact
