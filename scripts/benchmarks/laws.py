"""Systems with laws, all of whose states are measured, beside Operon's symbolic regression on spline derivatives."""

import time
from collections.abc import Callable
from statistics import median

import numpy as np
import sympy
from scipy.interpolate import make_smoothing_spline
from scipy.optimize import least_squares

from benchmarks.odebench import with_noise
from benchmarks.timing import duration, heading, row
from polyode import PolyODE
from polyode.data.systems import System
from polyode.symbolic import evaluator, parse

ROWS = 120
SYSTEMS = {  # right-hand sides in x and y, starts, and the last time
    "an infusion with saturable clearance": (["1.2 - 3*x/(2 + x)"], [[15], [0]], 14),
    "Gompertz growth": (["0.8*x*log(50/x)"], [[0.5], [90]], 7),
    "a tank with an inflow": (["0.6 - 0.9*sqrt(x)"], [[6], [0.02]], 8),
    "cooling by convection": (["-0.3*x^1.25"], [[60], [10]], 8),
    "a self-repressing gene": (["5/(1 + (x/2)^3) - 0.4*x"], [[0], [12]], 7),
    "a reaction that heats itself": (["40*exp(-6/x) - 0.2*x"], [[1.6], [30]], 1.5),
    "a chemostat": (["0.9*x*y/(3 + y) - 0.3*x", "3 - 0.3*y - 1.8*x*y/(3 + y)"], [[0.2, 12], [6, 1]], 20),
    "a pendulum under a torque": (["y", "0.8 - 4*sin(x) - 0.25*y"], [[-2.2, 0], [1.5, 1]], 12),
    "a spring in air": (["y", "-5*x - 0.3*y*abs(y)"], [[2, 0], [0, 2]], 10),
    "a brake": (["y", "-2*x - 0.15*sign(y)"], [[2.5, 0], [0, 3]], 15),
    "an amplifier with feedback": (["y", "-x - y + 2*tanh(1.2*y)"], [[0.2, 0], [5, 0]], 18),
    "two coupled phases": (["1 - 0.6*sin(x - y)", "2.6 + 0.4*sin(x - y)"], [[0, 0], [2, 0]], 12),
}
Fronts = list[list[sympy.Expr]]  # the expressions that a method offers for each equation


def laws(noises: list[float], peers: bool) -> None:
    methods = {"polyode": _polyode} | ({"Operon, anywhere on its front": _operon} if peers else {})
    heading("noise", *(cell for name in methods for cell in (name, "median time")))
    PolyODE().fit(0.9 ** np.arange(20), 1.0)  # loads torch
    for noise in noises:
        row(f"{noise:.0%}", *(cell for method in methods.values() for cell in _measured(method, noise)))


def _measured(method: Callable[..., Fronts], noise: float) -> tuple[str, str]:
    found, seconds = 0, []
    for sides, starts, end in SYSTEMS.values():
        names = list("xy"[: len(sides)])
        data = System([f"{n}' = {side}" for n, side in zip(names, sides)], starts, end, ROWS, tolerance=1e-11).sample()
        runs, begun = with_noise(list(data.values), noise, 0), time.process_time()
        fronts = method(runs, data.times[0], names)
        seconds.append(time.process_time() - begun)
        clean = np.concatenate(data.values)
        points = dict(zip(names, np.random.default_rng(0).uniform(clean.min(0), clean.max(0), (200, len(names))).T))
        found += len(fronts) == len(sides) and all(
            any(_has_form(offer, parse(side, names), points) for offer in front) for front, side in zip(fronts, sides)
        )
    return f"{found} of {len(SYSTEMS)}", duration(median(seconds))


def _has_form(offer: sympy.Expr, true: sympy.Expr, points: dict[str, np.ndarray]) -> bool:
    """Whether some values of its numbers make it the true rate, all over the box around the data."""
    numbers = {number: sympy.Symbol(f"c{k}") for k, number in enumerate(sorted(offer.atoms(sympy.Float)))}
    rate, target = evaluator(offer.xreplace(numbers), np), evaluator(true, np)(points)

    def errors(factors: np.ndarray) -> np.ndarray:
        values = {symbol.name: float(number) * factor for (number, symbol), factor in zip(numbers.items(), factors)}
        return np.nan_to_num((rate(points | values) - target) / target.std(), nan=9, posinf=9, neginf=9)

    with np.errstate(all="ignore"):
        best = least_squares(errors, np.ones(len(numbers) + 1), xtol=1e-13, ftol=1e-13, gtol=1e-13, max_nfev=60)
    return bool(np.abs(best.fun).max() < 1e-6)


def _polyode(runs: list[np.ndarray], t: np.ndarray, names: list[str]) -> Fronts:
    return [[side] for side in PolyODE().fit(runs, [t] * len(runs), feature_names=names).sympy().values()]


def _operon(runs: list[np.ndarray], t: np.ndarray, names: list[str]) -> Fronts:
    from pyoperon.sklearn import SymbolicRegressor

    splines = [[make_smoothing_spline(t, column) for column in run.T] for run in runs]
    x, rates = (np.concatenate([np.array([s(t, nu) for s in run]).T for run in splines]) for nu in (0, 1))
    fronts = []
    for rate in rates.T:
        model = SymbolicRegressor(
            allowed_symbols="add,sub,mul,div,constant,variable,exp,log,sqrt,pow,sin,tanh,abs",
            objectives=["r2", "length"],
            optimizer_iterations=10,
            max_length=20,
            max_evaluations=1_000_000,
            n_threads=1,
            random_state=0,
        ).fit(np.asfortranarray(x), rate.copy())
        texts = (model.get_model_string(entry["tree"], 12, names) for entry in model.pareto_front_)
        fronts.append([side for text in texts if (side := _parsed(text, names)) is not None])
    return fronts


def _parsed(text: str, names: list[str]) -> sympy.Expr | None:
    try:
        return parse(text, names)
    except ValueError:  # nested past the parser's limits, which no true form is
        return None
