"""How often the states that were not measured are found, and how often one is invented."""

import time
from dataclasses import replace

import numpy as np
from scipy.signal import lfilter

from benchmarks.odebench import with_noise
from polyode import PolyODE
from polyode.data.systems import System

ROWS = 150
SYSTEMS = {  # equations, starts, the time span, and the measured states, which come first
    "damped spring": (["x' = y", "y' = -3*x - 0.4*y"], [[1, 0], [-0.3, 2]], 12, 1),
    "Van der Pol": (["x' = y", "y' = 1.5*y - x - 1.5*x^2*y"], [[0.3, 0], [3, 1]], 18, 1),
    "Duffing": (["x' = y", "y' = x - x^3 - 0.2*y"], [[2, 0], [-0.5, 1]], 18, 1),
    "predator": (["x' = 0.4*x*y - 0.9*x", "y' = 1.2*y - 0.6*x*y"], [[1, 4], [2.5, 1]], 16, 1),
    "crowded prey": (["x' = 2*x - 0.2*x^2 - x*y", "y' = 0.5*x*y - y"], [[6, 0.3], [0.5, 3]], 12, 1),
    "endemic disease": (["x' = 3*x*y - x", "y' = 0.1 - 0.1*y - 3*x*y"], [[0.01, 0.9], [0.2, 0.4]], 30, 1),
    "protein from mRNA": (["x' = 2*y - 0.3*x", "y' = 1 - 1.1*y"], [[0, 0], [3, 4]], 12, 1),
    "dimerisation": (["x' = y^2 - 0.3*x", "y' = -2*y^2"], [[0, 2], [0.6, 0.7]], 10, 1),
    "glycolysis": (["x' = -x + 0.08*y + x^2*y", "y' = 0.6 - 0.08*y - x^2*y"], [[0.2, 1], [1.5, 2]], 30, 1),
    "autocatalysis": (["x' = 0.2 - x + x^2*y", "y' = 0.7 - x^2*y"], [[0.5, 1], [2, 1.5]], 25, 1),
    "laser": (["x' = 4*x*y - 4*x", "y' = 1.2 - 0.6*y - 0.6*x*y"], [[0.05, 1], [3, 1.5]], 12, 1),
    "rigid body": (["x' = y*z", "y' = -2*x*z", "z' = 0.7*x*y"], [[1, 0.5, 1], [0.3, 1.5, 0.6]], 12, 2),
    "Sprott B": (["x' = y*z", "y' = x - y", "z' = 1 - x*y"], [[1, 0.5, 0.5], [-1, 1, -1]], 20, 2),
    "Shimizu-Morioka": (["x' = y", "y' = x - 0.8*y - x*z", "z' = x^2 - 0.45*z"], [[0.5, 0, 0.3], [-2, 1, 1]], 30, 2),
    "latent infection": (
        ["x' = 0.5*y - 0.25*x", "y' = 1.2*x*z - 0.5*y", "z' = -1.2*x*z"], [[0.01, 0, 0.99], [0.1, 0.1, 0.5]], 35, 2,
    ),
    "coupled springs": (
        ["x' = u", "y' = v", "u' = -3*x + y - 0.1*u", "v' = x - 2*y"], [[1, 0, 0, 0], [0, 1, 1, 0]], 20, 2,
    ),
    "spring with a lag": (["x' = y", "y' = -4*x - 0.3*y + z", "z' = -0.4*z"], [[1, 0, 5], [0, 2, -3]], 12, 1),
    "jerk": (["x' = y", "y' = z", "z' = -0.9*z - y + 0.7*x - x^3"], [[0.3, 0, 0], [-1.1, 0.1, 0.1]], 25, 1),
}  # fmt: skip


def hidden(noises: list[float], seeds: int) -> None:
    """Found means: as many states as the truth, no more terms, and within 3% over windows of a clean new run."""
    for noise in noises:
        found, seconds = [], []
        for name, (equations, starts, span, measured) in SYSTEMS.items():
            system = System(equations, starts, t_end=span, points=ROWS)
            data, new = system.sample(0), replace(system, starts=[np.average(starts, 0, [2, 1])]).sample(0)
            for seed in range(seeds):
                runs, clock = with_noise([x[:, :measured] for x in data.values], noise, seed), time.process_time()
                model = PolyODE().fit(runs, list(data.times))
                seconds.append(time.process_time() - clock)
                error = model.evaluate(new.values[0][:, :measured], new.times[0]).window_error
                short = len(model.sympy()) == len(equations) and model.size <= len(system.terms())
                found.append(short and error < 0.03)
                if not found[-1]:
                    doubts = [doubt.kind for doubt in model.equations_.doubts]
                    print(f"  {name}: {len(model.sympy())} states, {model.size} terms, error {error:.3f}, {doubts}")
        times = f"median {np.median(seconds):.1f} s, longest {max(seconds):.1f} s"
        print(f"{noise:.0%} noise: {sum(found)} of {len(found)} found; {times}", flush=True)


def invented(seeds: int) -> None:
    """The same systems with every state measured, under sensor noise of 3% whose errors fade over five rows."""
    gained = []
    for equations, starts, span, _ in SYSTEMS.values():
        data = System(equations, starts, t_end=span, points=ROWS).sample(0)
        spread = np.concatenate(data.values).std(axis=0)
        for rng in map(np.random.default_rng, range(seeds)):
            white = rng.standard_normal((len(data), 2 * ROWS, len(equations)))
            errors = lfilter([0.6], [1, -0.8], white, axis=1)[:, ROWS:]
            model = PolyODE().fit(list(data.values + 0.03 * spread * errors), list(data.times))
            gained.append(len(model.sympy()) > len(equations))
    print(f"correlated sensor noise: {sum(gained)} of {len(gained)} fits gain a state")
