"""Scoring a network. ReLU's bends and a sampled input's knots both shorten a solver's steps."""

from benchmarks.descents import Schedule, module_of, train
from benchmarks.features import USES, Use
from benchmarks.timing import duration, heading, row, timed, times
from polyode.data.arrays import from_arrays
from polyode.lightning import MLP, TrajectoryDataModule
from polyode.results.scoring import score

ROWS, SCHEDULE = 1000, Schedule(300, 0.003)
FREE, DRIVEN = Use(["x' = v", "v' = -x - 0.3*x^3"], [1.5, 0]), USES["a sampled input: Duffing"]
NETWORKS = {
    "tanh, no input": (FREE, "tanh", "auto"),
    "ReLU, a cubic input": (DRIVEN, "relu", "cubic"),
    "ReLU, a held input": (DRIVEN, "relu", "hold"),
}


def networks() -> None:
    heading("network", "`score`", "as a multiple of the first", "the error that it gives")
    first = 0.0
    for name, case in NETWORKS.items():
        seconds, error = _scored(*case)
        first = first or seconds
        row(name, duration(seconds), times(seconds / first), f"{error:.2g}")


def _scored(use: Use, activation: str, interpolation: str) -> tuple[float, float]:
    data = from_arrays(use.table(ROWS, noise=0.0), "t", list(use.inputs) or None, interpolation=interpolation)
    module = module_of(data, MLP(2 + len(use.inputs), 2, activation=activation), SCHEDULE)
    train(module, TrajectoryDataModule(module.dataset), SCHEDULE.epochs)
    model = module.current()
    return timed(lambda: score(model, data).error)
