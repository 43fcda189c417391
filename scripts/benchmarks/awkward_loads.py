"""Tables that are wide, have many runs or explain nothing, each beside a smaller or plainer one."""

import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

from benchmarks.calibration import HOURS
from benchmarks.scale import load_libraries, lorenz_96
from benchmarks.timing import duration, heading, python, row, timed, times
from polyode import PolyODE, Prior
from polyode.data.systems import System

DRIVEN = ["x' = -x + y*z + 2*sin(1.3*t)", "y' = -y - x*z + 2*cos(0.7*t)", "z' = -0.5*z + x"]
TYPICAL = {"ka": 1.5, "Vm": 1.0, "Km": 3.0}
GUESSES = {"ka": 1.0, "Vm": 2.0, "Km": 2.0}
DOSE = 10.0
SATURABLE = Prior(
    equations=["gut' = -ka*gut", "conc' = ka*gut - Vm*conc/(Km + conc)"],
    starts={"gut": DOSE, "conc": 0},
    start_time=0,
    positive=list(TYPICAL),
    varying=["ka", "Vm"],
    guesses=GUESSES,
)


def plate() -> pd.DataFrame:
    """Logistic growth in 96 wells at 100 times, whose rate varies by 15% between wells."""
    rng, t = np.random.default_rng(0), np.linspace(0, 24, 100)
    x = 1.2 / (1 + 40 * np.exp(-0.5 * (1 + 0.15 * rng.standard_normal(96)) * t[:, None]))
    wells = [f"{line}{place}" for line in "ABCDEFGH" for place in range(1, 13)]
    return pd.DataFrame(x + 0.01 * rng.standard_normal(x.shape), pd.Index(t, name="t"), wells)


def command(table: pd.DataFrame | None = None) -> None:
    """A whole job: on a plate, or else the default one."""
    with TemporaryDirectory() as folder:
        if table is not None:
            table.to_csv(Path(folder, "plate.csv"))
        python("-m", "polyode.cli", *["plate.csv", "data.layout=runs"] * (table is not None), folder=Path(folder))


def wide(states: int) -> None:
    data = lorenz_96(states, 5, 100).system.sample()
    PolyODE().fit(data.values[0], data.times[0])


def driven() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """5,000 rows of three states, with their times and two inputs."""
    data = System(DRIVEN, [[1, 0, 0]], 250, 5000, noise=0.02, tolerance=1e-8).sample()
    return data.values[0], (t := data.times[0]), np.c_[np.sin(1.3 * t), np.cos(0.7 * t)]


def wandering() -> np.ndarray:
    """As many rows of smoothed random walks."""
    rng = np.random.default_rng(0)
    return np.sin(rng.standard_normal((5000, 3)).cumsum(axis=0).cumsum(axis=0) / 300) + rng.normal(0, 0.02, (5000, 3))


def _concentrations(ka: float, most: float, half: float) -> np.ndarray:
    def rates(t: float, x: np.ndarray) -> list[float]:
        return [-ka * x[0], ka * x[0] - most * x[1] / (half + x[1])]

    return solve_ivp(rates, (0, HOURS[-1]), [DOSE, 0], t_eval=HOURS, rtol=1e-6).y[1]


def subjects(count: int) -> list[np.ndarray]:
    """An oral dose with saturable elimination, which has no closed form. Log ka and log Vm vary by 0.4 and 0.2."""
    rng = np.random.default_rng(0)
    own = list(TYPICAL.values()) * rng.lognormal(0, [0.4, 0.2, 0], (count, 3))
    return [_concentrations(*constants) + rng.normal(0, 0.2, len(HOURS)) for constants in own]


def all_together(runs: list[np.ndarray], device: str = "cpu") -> PolyODE:
    model = PolyODE(prior=SATURABLE, noise="additive", device=device)
    return model.fit([x[:, None] for x in runs], [HOURS] * len(runs), feature_names=["conc"])


def each_alone(runs: list[np.ndarray]) -> None:
    """SciPy's least squares around its solver, for one subject after another, from the same guesses."""
    for conc in runs:
        least_squares(lambda logs, conc=conc: _concentrations(*np.exp(logs)) - conc, np.log(list(GUESSES.values())))


def with_nlmixr2(runs: list[np.ndarray]) -> float:
    """The processor's seconds in FOCEi, without those in which it compiles the model."""
    table = pd.DataFrame({"ID": np.repeat(range(1, len(runs) + 1), len(HOURS)), "TIME": np.tile(HOURS, len(runs))})
    script, text = Path(__file__).with_name("nlmixr2_peer.R"), table.assign(DV=np.concatenate(runs)).to_csv(index=False)
    lines = subprocess.run(["Rscript", script], input=text, capture_output=True, text=True, check=True).stdout
    return float(lines.split()[-1])


def loads() -> None:
    load_libraries()
    many, (x, t, u) = subjects(1000), driven()
    all_together(many[:10])  # a given model's first fit compiles its screen
    heading("work", "time", "beside", "its time", "ratio")
    pairs = {
        ("the command on a plate of 96 wells", "the default job"): (lambda: command(plate()), command),
        ("60 states of 100 rows", "24 states"): (lambda: wide(60), lambda: wide(24)),
        ("5,000 rows that nothing explains", "as many that a model does"): (
            lambda: PolyODE().fit(wandering(), t, u),
            lambda: PolyODE().fit(x, t, u),
        ),
    }
    for (name, beside), works in pairs.items():
        first, second = (timed(work)[0] for work in works)
        row(name, duration(first), beside, duration(second), times(first / second))
    ours, peers = (
        timed(lambda: all_together(many))[0],
        {"SciPy, each subject alone": timed(lambda: each_alone(many))[0]},
    )
    if shutil.which("Rscript"):
        peers["nlmixr2's FOCEi"] = with_nlmixr2(many)
    for peer, seconds in peers.items():
        row("1,000 subjects", duration(ours), peer, duration(seconds), times(ours / seconds))
