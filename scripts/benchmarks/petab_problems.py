"""Problems of the PEtab benchmark collection, from their bounds, beside pyPESTO. Times are the processor's."""

import json
import subprocess
import time
from dataclasses import replace
from pathlib import Path
from tempfile import gettempdir

import numpy as np

from benchmarks.timing import duration, heading, row, times
from polyode.inference.petab import PetabFit
from polyode.io.petab.problem import PetabProblem, read_problem
from polyode.solvers.shooting.multistart import FINE, Quadratic

# The lowest known negative log likelihood, and the seconds for which the peer runs.
PROBLEMS = {
    "Perelson": (222.281, 10),
    "Rahman": (21.153, 20),
    "Bruno": (-46.688, 20),
    "Boehm": (138.222, 60),
    "Crauste": (190.964, 90),
    "Elowitz": (-65.633, 90),
}


def petab_problems(folder: Path, names: list[str], seeds: int, peer: Path | None) -> None:
    """`peer` is a Python that has pypesto, fides and amici. A hit is within 0.1 of the best."""
    heading("problem", "hits", "median", "to a hit", "to the end", "pyPESTO's hits", "its time a hit", "speed-up")
    for name in names or PROBLEMS:
        (best, allowed), path = PROBLEMS[name], next(folder.glob(f"{name}*/*.yaml"))
        problem = read_problem(path)
        PetabFit(problem).likelihood(PetabFit(problem).draws(np.random.default_rng(0), 1), 0.1)  # compiles
        found, first, whole = np.array([_fit(problem, seed, best) for seed in range(seeds)]).T
        hits, theirs = int((found < best + 0.1).sum()), ["", "", ""]
        if peer:
            build = Path(gettempdir(), "polyode-amici", name)
            command = [peer, Path(__file__).with_name("pypesto_peer.py"), path, best, allowed, build]
            printed = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True).stdout
            starts, reached, spent = json.loads(printed.splitlines()[-1])
            each, over = spent / max(reached, 1), "" if reached else "over "
            theirs = [f"{reached} of {starts}", over + duration(each), over + times(each * hits / first.sum())]
        row(
            name,
            f"{hits} of {seeds}",
            f"{np.median(found):.3f}",
            duration(first.sum() / hits) if hits else "",
            duration(whole.mean()),
            *theirs,
        )


def _fit(problem: PetabProblem, seed: int, best: float) -> tuple[float, float, float]:
    """The result, the time until a descent first hit (or else the whole), and the whole.

    The peer's time for a hit is that of a search which is told when it has hit. A real search must go on to be sure.
    """
    began, fit, hit = time.process_time(), PetabFit(problem), []
    likelihood, limit = fit.likelihood, 2 * (best + 0.1 - fit.log_jacobian)

    def watched(theta: np.ndarray, tolerance: float) -> Quadratic:
        found = likelihood(theta, tolerance)
        if not hit and (near := found.cost < limit).any() and (unwatched(theta[near], FINE).cost < limit).any():
            hit.append(time.process_time() - began)
        return found

    unwatched = replace(likelihood, count=lambda *work: None)
    result = -fit.equations(fit.minima(seed, watched)).log_likelihood
    whole = time.process_time() - began
    return result, min([*hit, whole]), whole
