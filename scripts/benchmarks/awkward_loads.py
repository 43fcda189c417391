"""Tables that are wide, have many runs or explain nothing, each beside a smaller or plainer one."""

import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

from benchmarks.calibration import HOURS, fit_study, study
from benchmarks.scale import load_libraries, lorenz_96
from benchmarks.timing import duration, heading, row, timed, times
from polyode import PolyODE
from polyode.data.systems import System

DRIVEN = ["x' = -x + y*z + 2*sin(1.3*t)", "y' = -y - x*z + 2*cos(0.7*t)", "z' = -0.5*z + x"]


def plate(wells: int) -> None:
    """Logistic growth at 100 times, whose rate varies by 15% between wells."""
    rng, t = np.random.default_rng(0), np.linspace(0, 24, 100)
    x = 1.2 / (1 + 40 * np.exp(-0.5 * (1 + 0.15 * rng.standard_normal((wells, 1))) * t))
    PolyODE().fit(list((x + 0.01 * rng.standard_normal(x.shape))[:, :, None]), [t] * wells)


def wide(states: int) -> None:
    data = lorenz_96(states, 5, 100).system.sample()
    PolyODE().fit(data.values[0], data.times[0])


def driven(explained: bool) -> None:
    """5,000 rows of three states and two inputs. Unexplained, the states are smoothed random walks."""
    data = System(DRIVEN, [[1, 0, 0]], 250, 5000, noise=0.02, tolerance=1e-8).sample()
    walks = np.random.default_rng(0).standard_normal((5000, 3)).cumsum(axis=0).cumsum(axis=0)
    x = (
        data.values[0]
        if explained
        else np.sin(walks / 300) + 0.02 * np.random.default_rng(1).standard_normal((5000, 3))
    )
    t = data.times[0]
    PolyODE().fit(x, t, np.c_[np.sin(1.3 * t), np.cos(0.7 * t)])


def each_alone(runs: list[np.ndarray]) -> None:
    """SciPy's least squares around its solver, for one subject after another, from polyode's guesses."""

    def residuals(logs: np.ndarray, conc: np.ndarray) -> np.ndarray:
        ka, ke, clearance = np.exp(logs)
        blood = solve_ivp(lambda _, x: [-ka * x[0], ka * x[0] - ke * x[1]], (0, 24), [4, 0], t_eval=HOURS, rtol=1e-6).y[
            1
        ]
        return blood * ke / clearance - conc

    for conc in runs:
        least_squares(residuals, np.log([1, 0.1, 0.05]), args=(conc,))


def loads() -> None:
    load_libraries()
    fit_study(study(10, 0))  # a given model's first fit compiles its screen
    heading("fit", "time", "beside", "its time", "ratio")
    few, many = study(100, 0), study(1000, 0)
    pairs = {
        ("a plate of 96 wells", "12 wells"): (lambda: plate(96), lambda: plate(12)),
        ("60 states of 100 rows", "24 states"): (lambda: wide(60), lambda: wide(24)),
        ("5,000 rows that nothing explains", "as many that a model does"): (
            lambda: driven(False),
            lambda: driven(True),
        ),
        ("1,000 subjects", "100 subjects"): (lambda: fit_study(many), lambda: fit_study(few)),
        ("100 subjects", "SciPy, each subject alone"): (lambda: fit_study(few), lambda: each_alone(few)),
    }
    for (name, beside), works in pairs.items():
        first, second = (timed(work)[0] for work in works)
        row(name, duration(first), beside, duration(second), times(first / second))
