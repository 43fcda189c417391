"""A narrow π-net learns a polynomial system whose monomials are too many to list."""

import numpy as np
from scipy.integrate import solve_ivp

from benchmarks.descents import Schedule, module_of, train
from benchmarks.timing import duration, heading, row, timed
from polyode.data.arrays import from_arrays
from polyode.figures.experiments.regions import field_error
from polyode.lightning import PiNet, TrajectoryDataModule

STATES, DEGREE, RANK, WIDTH = 100, 4, 4, 16
RUNS, HELD_OUT, TIMES = 5000, 100, np.linspace(0, 0.5, 6)
SCHEDULE, BATCH = Schedule(epochs=60, decay=0.01), 250


def narrow() -> None:
    """x' = Σᵣ wᵣ Πₖ (1 + aᵣₖ · x), with random vectors w and a: every monomial is in every equation."""
    rng = np.random.default_rng(0)
    slopes, outputs = (rng.normal(size=(*shape, STATES)) / STATES**0.5 for shape in ((DEGREE, RANK), (RANK,)))

    def rates(x: np.ndarray) -> np.ndarray:
        return (1 + x @ slopes.mT / 2).prod(axis=0) @ outputs

    starts = rng.standard_normal((RUNS + HELD_OUT, STATES))
    solution = solve_ivp(
        lambda t, x: rates(x.reshape(starts.shape)).ravel(),
        TIMES[[0, -1]],
        starts.ravel(),
        "DOP853",
        TIMES,
        rtol=1e-11,
        atol=1e-11,
    )
    paths, unseen = np.split(solution.y.reshape(*starts.shape, -1).mT, [RUNS])
    data = from_arrays(list(paths), [TIMES] * RUNS)
    module = module_of(data, PiNet(STATES, STATES, DEGREE, "normal", WIDTH), SCHEDULE)
    seconds, _ = timed(lambda: train(module, TrajectoryDataModule(module.dataset, batch_size=BATCH), SCHEDULE.epochs))

    model, x0 = module.current(), unseen[:, 0]
    moved = model.simulate(x0, TIMES)[:, -1] - x0
    errors = field_error(model.rates(x0), rates(x0)), field_error(moved, unseen[:, -1] - x0)
    heading("monomials in an equation", "weights", "training", "field error", "error of the simulated change")
    weights = sum(weight.numel() for weight in module.parameters())
    row(f"{module.network.terms:,}", f"{weights:,}", duration(seconds), *(f"{error:.1e}" for error in errors))
