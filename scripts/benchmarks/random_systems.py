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
    coefficients, clean = random_system(exponents, times, rng)
    sigma = noise * np.concatenate(clean).std(axis=0)
    values = [x + sigma * rng.standard_normal(x.shape) for x in clean]
    return Record(terms_of(exponents, coefficients), times, values, noise)


def awkward_record(seed: int) -> Record:
    """1 to 3 states; 1 to 3 runs of 8 to 40 rows, at 3 to 10 samples a period; noise of 0.5% to 5%.

    The period is 2π times a state's standard deviation over its typical rate, for the fastest state. In turn, the
    noise is white, is correlated by 0.5 to 0.9 from row to row, or has process noise as large in each step beside it.
    """
    rng = np.random.default_rng([seed, 1])
    states, degree = rng.choice([1, 2, 3], p=[0.1, 0.55, 0.35]), rng.choice([1, 2, 3], p=[0.15, 0.55, 0.3])
    runs, rows, per_period, noise = (
        rng.integers(1, 4),
        rng.integers(8, 41),
        rng.uniform(3, 10),
        0.005 * 10 ** rng.random(),
    )
    exponents, kind = monomial_exponents(states, degree), ("white", "correlated", "process")[seed % 3]
    while True:
        coefficients, dense = random_system(exponents, [np.linspace(0, 8, 100)] * runs, rng)
        x = np.concatenate(dense)
        rates = np.prod(x[:, None] ** exponents, axis=2) @ coefficients.T
        step = 2 * np.pi * (x.std(axis=0) / np.sqrt(np.mean(rates**2, axis=0))).min() / per_period
        kick = noise * x.std(axis=0) * (kind == "process")
        paths = _stepped(coefficients, exponents, np.array([run[0] for run in dense]), step, rows, kick, rng)
        if np.abs(paths).max() < BOUND and _is_telling(coefficients, exponents, np.concatenate(paths)):
            break
    errors, rho = rng.standard_normal(paths.shape), rng.uniform(0.5, 0.9) * (kind == "correlated")
    for row in range(1, rows):
        errors[:, row] = rho * errors[:, row - 1] + np.sqrt(1 - rho**2) * errors[:, row]
    values = list(paths + noise * paths.std(axis=(0, 1)) * errors)
    return Record(terms_of(exponents, coefficients), [step * np.arange(rows)] * runs, values, noise)


def terms_of(exponents: np.ndarray, coefficients: np.ndarray) -> Terms:
    return {(int(i), tuple(exponents[j].tolist())): coefficients[i, j] for i, j in np.argwhere(coefficients)}


def random_system(exponents: np.ndarray, times: list[np.ndarray], rng: np.random.Generator) -> tuple[np.ndarray, list]:
    """Its coefficients, and a run at each of the lists of times."""
    while True:
        coefficients = np.zeros((exponents.shape[1], len(exponents)))
        for row in coefficients:
            own = rng.choice(len(row), min(rng.integers(1, 4), len(row)), replace=False)
            row[own] = rng.choice([-1, 1], len(own)) * rng.uniform(0.3, 2, len(own))
        clean = _solutions(coefficients, exponents, times, rng)
        if clean and _is_telling(coefficients, exponents, np.concatenate(clean)):
            return coefficients, clean


def _stepped(
    coefficients: np.ndarray,
    exponents: np.ndarray,
    x: np.ndarray,
    step: float,
    rows: int,
    kick: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """(run, row, state), by the classical Runge-Kutta method with a Wiener increment after each substep."""

    def rates(x: np.ndarray) -> np.ndarray:
        return np.prod(x[:, None] ** exponents, axis=2) @ coefficients.T

    path, substeps = [x], int(step / 0.04) + 10
    h = step / substeps
    for _ in range(rows - 1):
        for _ in range(substeps if np.abs(x).max() < BOUND else 0):
            a = rates(x)
            b = rates(x + h / 2 * a)
            c = rates(x + h / 2 * b)
            x = x + h / 6 * (a + 2 * b + 2 * c + rates(x + h * c)) + kick * rng.standard_normal(x.shape) / substeps**0.5
            x = x.clip(-BOUND, BOUND)
        path.append(x)
    return np.stack(path, axis=1)


def escape(t: float, x: np.ndarray) -> float:
    """The event that ends a solution at the edge of the box."""
    return BOUND - np.abs(x).max()


escape.terminal = True


def _solutions(
    coefficients: np.ndarray, exponents: np.ndarray, times: list[np.ndarray], rng: np.random.Generator
) -> list[np.ndarray]:
    def rates(t: float, x: np.ndarray) -> np.ndarray:
        return coefficients @ np.prod(x**exponents, axis=1)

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
