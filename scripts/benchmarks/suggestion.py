"""Whether a run from the suggested start finds the true model more often than one from a random start."""

from itertools import count

import numpy as np
from scipy.integrate import solve_ivp

from benchmarks.random_systems import escape, random_system, terms_of
from benchmarks.timing import heading, row
from polyode import PolyODE
from polyode.models.monomials import monomial_exponents

TIMES, NOISE = np.linspace(0, 8, 25), 0.05


def suggestion(cases: int) -> None:
    """Random quadratic systems of two states, whose first run leaves a doubt about rivals."""
    outcomes = []
    for seed in count():
        if outcome := _case(np.random.default_rng([seed, 2])):
            outcomes.append(outcome)
        if len(outcomes) == cases:
            break
    heading("exact, of", "one run", "a second from the suggested start", "from the data's range", "from anywhere")
    row(cases, *np.sum(outcomes, axis=0))


def _case(rng: np.random.Generator) -> list[bool]:
    """Whether the terms are exact after one run, and after each second one; nothing if there are no rivals."""
    exponents = monomial_exponents(2, 2)
    coefficients, (clean,) = random_system(exponents, [TIMES], rng)
    first, second = NOISE * clean.std(axis=0) * rng.standard_normal((2, *clean.shape))

    def rates(t: float, x: np.ndarray) -> np.ndarray:
        return coefficients @ np.prod(x**exponents, axis=1)

    def run(start: np.ndarray) -> np.ndarray:
        """It ends early if it leaves the box."""
        path = solve_ivp(rates, TIMES[[0, -1]], start, t_eval=TIMES, events=escape, rtol=1e-9).y.T
        return path + second[: len(path)]

    def fitted(*more: np.ndarray) -> PolyODE:
        runs = [clean + first, *(x for x in more if len(x) > 2)]
        return PolyODE(laws=(), hidden=0).fit(runs, [TIMES[: len(x)] for x in runs])

    model = fitted()
    if not any(doubt.kind == "rivals" for doubt in model.equations_.doubts):
        return []
    anywhere, within = rng.uniform(-2, 2, 2), rng.uniform(clean.min(axis=0), clean.max(axis=0))
    models = [model, *(fitted(run(start)) for start in (model.suggest(), within, anywhere))]
    return [each.equations_.numbered_terms().keys() == terms_of(exponents, coefficients).keys() for each in models]
