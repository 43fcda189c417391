"""What a user waits for besides a fit: simulations, and the command's start."""

from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.digits import CASES
from benchmarks.recovery import LORENZ
from benchmarks.timing import duration, heading, medians, python, row, timed, times
from polyode import PolyODE
from polyode.data.systems import System

STARTS, TIMED_STARTS = 1000, 3  # PySINDy takes one start at a time, so a few are timed and the time is scaled
COMMANDS = {
    "`polyode --help`": (["--help"], 0),
    "an error in the arguments": (["model.degre=2"], 1),
    "an error in the file": (["repeated.csv"], 1),
    "the default job": ([], 0),
}


def simulate() -> None:
    heading("system", "starts", "polyode", "PySINDy", "speed-up", "polyode's error", "PySINDy's")
    _simulate("Lotka-Volterra", CASES["Lotka-Volterra"].system)
    _simulate("Lorenz", System(LORENZ, [[-8, 8, 27]], t_end=5, points=501))


def _simulate(name: str, system: System) -> None:
    """Both have the true coefficients, and their default tolerances."""
    from benchmarks.sindy import default_fit

    (t,), (x,) = system.sample().times, system.sample().values
    ours, theirs = PolyODE(2).fit(x, t), default_fit(t, [x], 2)
    assert np.array_equal(theirs.feature_library.powers_, ours.equations_.exponents)
    theirs.optimizer.coef_ = ours.coefficients()
    starts = x[0] * np.random.default_rng(0).uniform(0.8, 1.2, (STARTS, x.shape[1]))
    seconds, paths = zip(*(timed(partial(theirs.simulate, start, t)) for start in starts[:TIMED_STARTS]))
    truth = system.solve(starts[0], t)
    for count in (1, STARTS):
        run = partial(ours.simulate, starts[:count], t)
        own, peer = median(timed(run)[0] for _ in range(5)), count * median(seconds)
        errors = (f"{np.abs(path - truth).max() / np.abs(truth).max():.0e}" for path in (run()[0], paths[0]))
        row(name, f"{count:,}", duration(own), duration(peer), times(peer / own), *errors)


def startup() -> None:
    heading("process", "time", "as a share of the import's")
    with TemporaryDirectory() as name:
        run = partial(python, folder=Path(name))
        Path(name, "repeated.csv").write_text("t,x\n" + "".join(f"{k % 10},{k}\n" for k in range(20)))
        rivals = {"`import torch, pytorch_lightning`": partial(run, "-c", "import torch, pytorch_lightning")}
        for label, (arguments, status) in COMMANDS.items():
            rivals[label] = partial(run, "-m", "polyode.cli", *arguments, status=status)
        seconds = medians(rivals, 3)
    for label, spent in seconds.items():
        row(label, duration(spent), f"{spent / next(iter(seconds.values())):.2f}")
