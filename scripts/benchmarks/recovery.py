"""How often the terms are exactly right: on the polynomial systems of ODEBench and of dysts, and on Lorenz's."""

import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.odebench import Case, read_cases, with_noise
from benchmarks.random_systems import Terms, terms_of
from polyode import PolyODE
from polyode.data.systems import System

LORENZ = ["x' = 10*(y - x)", "y' = x*(28 - z) - y", "z' = x*y - 8*z/3"]


def found(model: PolyODE) -> Terms:
    return model.equations_.numbered_terms()


def recovery(path: Path, noises: list[float], seeds: int, peers: bool, rows: int | None = None) -> None:
    """With the degree given, at seed 0 and beside PySINDy; then with no degree, as a mean over seeds."""
    cases = read_cases(path, polynomial=True)
    cases = [replace(case, system=replace(case.system, points=rows)) for case in cases] if rows else cases
    print(f"| noise | PySINDy, defaults | PySINDy, best of 200 | polyode | median fit | no degree, {seeds} seeds |")
    print("|---|---|---|---|---|---|")
    for noise in noises:
        given, seconds = zip(*(_recovers(case, noise, 0, case.degree) for case in cases))
        drawn = range(seeds if noise else min(seeds, 1))
        free = np.mean([sum(_recovers(case, noise, seed, "auto")[0] for case in cases) for seed in drawn] or np.nan)
        default, best = _sindy_counts(cases, noise) if peers else ("", "")
        print(
            f"| {noise:.0%} | {default} | {best} | {sum(given)} | {np.median(seconds):.3f} s | {free:.1f} |", flush=True
        )


def _recovers(case: Case, noise: float, seed: int, degree: int | str) -> tuple[bool, float]:
    runs, start = with_noise(case.clean, noise, seed), time.perf_counter()
    model = PolyODE(degree).fit(runs, [case.t] * len(runs))
    return found(model).keys() == case.terms.keys(), time.perf_counter() - start


def _sindy_counts(cases: list[Case], noise: float) -> tuple[int, int]:
    from benchmarks import sindy

    default, wins = 0, Counter()
    for case in cases:
        runs = with_noise(case.clean, noise, 0)
        model = sindy.default_fit(case.t, runs, case.degree)
        default += terms_of(model.feature_library.powers_, model.coefficients()).keys() == case.terms.keys()
        for setting, *model in sindy.fits(case.t, runs, lambda x: x, case.degree):
            wins[setting] += terms_of(*model).keys() == case.terms.keys()
    return default, max(wins.values())


def lorenz(noises: list[float], seeds: int) -> None:
    system = System(LORENZ, [[-8, 8, 27]], t_end=10, points=1001)
    data = system.sample(0)
    for noise in noises:
        models = [PolyODE().fit(with_noise(data.values, noise, seed), list(data.times)) for seed in range(seeds)]
        print(f"{noise:.0%} noise: exact in {sum(found(m).keys() == system.terms().keys() for m in models)} of {seeds}")
