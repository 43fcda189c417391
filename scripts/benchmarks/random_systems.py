"""Random sparse polynomial systems, measured in random ways."""

from dataclasses import dataclass

import numpy as np
from scipy.integrate import solve_ivp

from polyode.models.monomials import monomial_exponents

Terms = dict[tuple[int, tuple[int, ...]], float]  # (equation, exponents): coefficient
BOUND = 8.0  # a system whose solution leaves this box is drawn again
FAINT = 0.05  # so is one with a term that is under this share of its equation's rate all along the data


@dataclass(frozen=True)
class Record:
    terms: Terms
    times: list[np.ndarray]
    values: list[np.ndarray]
    noise: float


def random_record(seed: int) -> Record:
    """1 to 4 states of degree 1 to 3; 1 to 4 runs of 40 to 400 samples, even or not; noise of 0.2% to 10%."""
    rng = np.random.default_rng(seed)
    states, degree = rng.choice([1, 2, 3, 4], p=[0.1, 0.45, 0.35, 0.1]), rng.choice([1, 2, 3], p=[0.1, 0.5, 0.4])
    runs, samples = rng.integers(1, 5), int(40 * 10 ** rng.random())
    noise, uneven = 0.002 * 50 ** rng.random(), rng.random() < 0.3
    exponents = monomial_exponents(states, degree)
    times = [np.sort(rng.uniform(0, 8, samples)) if uneven else np.linspace(0, 8, samples) for _ in range(runs)]
    while True:
        coefficients = np.zeros((states, len(exponents)))
        for row in coefficients:
            own = rng.choice(len(row), min(rng.integers(1, 4), len(row)), replace=False)
            row[own] = rng.choice([-1, 1], len(own)) * rng.uniform(0.3, 2, len(own))
        clean = _solutions(coefficients, exponents, times, rng)
        if clean and _is_telling(coefficients, exponents, np.concatenate(clean)):
            break
    sigma = noise * np.concatenate(clean).std(axis=0)
    terms = {(int(i), tuple(exponents[j].tolist())): coefficients[i, j] for i, j in np.argwhere(coefficients)}
    return Record(terms, times, [x + sigma * rng.standard_normal(x.shape) for x in clean], noise)


def _solutions(
    coefficients: np.ndarray, exponents: np.ndarray, times: list[np.ndarray], rng: np.random.Generator
) -> list[np.ndarray]:
    def rates(t: float, x: np.ndarray) -> np.ndarray:
        return coefficients @ np.prod(x**exponents, axis=1)

    def escape(t: float, x: np.ndarray) -> float:
        return BOUND - np.abs(x).max()

    escape.terminal = True
    starts = rng.uniform(-2, 2, (len(times), len(coefficients)))
    if any(solve_ivp(rates, t[[0, -1]], start, events=escape).status for t, start in zip(times, starts)):
        return []
    paths = [
        solve_ivp(rates, t[[0, -1]], x, "DOP853", t, events=escape, rtol=1e-9, atol=1e-11)
        for t, x in zip(times, starts)
    ]
    return [] if any(path.status for path in paths) else [path.y.T for path in paths]


def _is_telling(coefficients: np.ndarray, exponents: np.ndarray, x: np.ndarray) -> bool:
    """Whether every state moves, and every term does something."""
    sizes = np.abs(coefficients) * np.sqrt(np.mean(np.prod(x[:, None] ** exponents, axis=2) ** 2, axis=0))
    shares = sizes / sizes.sum(axis=1, keepdims=True)
    return bool(x.std(axis=0).min() > 0.25 and shares[coefficients != 0].min() > FAINT)
