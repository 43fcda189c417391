"""All of ODEBench as its authors run it: train on the first start, with relative noise, and simulate the second."""

from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.integrate import odeint

from benchmarks.odebench import Case, read_cases
from polyode import PolyODE

GOOD = 0.9  # R², weighted by each state's variance
# PySINDy's libraries: a degree, and whether sin and cos enter products or only stand alone beside the polynomial.
LIBRARIES = ((2, True), (3, True), (3, False))


def generalisation(path: Path, noises: list[float], peers: bool) -> None:
    cases = read_cases(path)
    print("| noise | PySINDy, best of 600 | polyode |\n|---|---|---|")
    for noise in noises:
        ours = sum(generalises(case, fitted(case, noise)) for case in cases)
        theirs = f"{(best := _sindy_best(cases, noise))} ({best / len(cases):.0%})" if peers else ""
        print(f"| {noise:.0%} | {theirs} | {ours} ({ours / len(cases):.0%}) |", flush=True)


def measured(case: Case, noise: float, seed: int = 0) -> np.ndarray:
    return case.clean[0] * (1 + noise * np.random.default_rng(seed).standard_normal(case.clean[0].shape))


def fitted(case: Case, noise: float, seed: int = 0) -> PolyODE:
    return PolyODE().fit(measured(case, noise, seed), case.t, feature_names=case.system.names)


def generalises(case: Case, model: PolyODE) -> bool:
    return _is_good(case.clean[1], model.simulate(case.clean[1][0], case.t)[:, : len(case.system.names)])


def _is_good(truth: np.ndarray, simulated: np.ndarray) -> bool:
    return bool(1 - ((simulated - truth) ** 2).sum() / ((truth - truth.mean(axis=0)) ** 2).sum() > GOOD)


def _variables(x: np.ndarray) -> np.ndarray:
    return np.concatenate([x, np.sin(x), np.cos(x)], axis=-1)


def _sindy_best(cases: list[Case], noise: float) -> int:
    from benchmarks import sindy

    wins = Counter()
    for case in cases:
        runs, states, known = [measured(case, noise)], len(case.system.names), {}
        for degree, products in LIBRARIES:

            def columns(powers: np.ndarray, products: bool = products, states: int = states) -> np.ndarray:
                return products | (powers[:, states:].sum(axis=1) == 0) | (powers.sum(axis=1) == 1)

            for setting, exponents, coefficients in sindy.fits(case.t, runs, _variables, degree, columns):
                key = degree, products, coefficients.round(10).tobytes()
                if key not in known:
                    known[key] = _sindy_generalises(case, exponents, coefficients)
                wins[degree, products, setting] += known[key]
    return max(wins.values())


def _sindy_generalises(case: Case, exponents: np.ndarray, coefficients: np.ndarray) -> bool:
    """By LSODA, as in PySINDy's `simulate`, which is too slow for so many models. Most are soon out of the running."""
    used, truth = coefficients.any(axis=0), case.clean[1]
    exponents, coefficients, x = exponents[used], coefficients[:, used], truth.copy()

    def rates(x: np.ndarray, t: float) -> np.ndarray:
        return coefficients @ (_variables(x) ** exponents).prod(axis=1)

    for first, last in pairwise([0, 2, 6, 15, 35, 75, len(x) - 1]):
        rows = slice(first, last + 1)
        x[rows], report = odeint(rates, x[first], case.t[rows], rtol=1e-6, atol=1e-9, full_output=True)
        if not (report["message"].startswith("Integration successful") and _is_good(truth, x)):
            return False
    return True
