"""Default settings on the kinds of data that trip up sparse regression."""

import numpy as np
import pytest
from cases import LORENZ, PREDATION, SPIRAL, assert_recovers, doubts, fit, fit_system, noisy, predation, terms

from polyode import PolyODE
from polyode.data.systems import System

DECADES = np.r_[0, np.geomspace(1e-4, 5, 199)]
STIFF = ["a' = -500*a + 3.8*b^2 + 1.35*c", "b' = 0.82*a - 24*b + 7.5*c^2", "c' = -0.5*a^2 + 1.85*b - 6.5*c^2"]
EPIDEMIC = ["s' = -3e-7*s*i", "i' = 3e-7*s*i - 0.1*i", "r' = 0.1*i"]
UNEVEN = np.sort(np.random.default_rng(0).uniform(0, 10, 120))
CASES = {
    "clean": (predation(), 1e-10),
    "a cubic term that dies away": (System(["x' = -y", "y' = x - y + x^2*y"], [[1, 2]], 15, 1500), 1e-8),
    "ten rows": (System(["x' = 2*x"], [[10]], 0.9, 10, sigma=0.05), 0.01),
    "dense and noisy": (System(["x' = 2*x*y", "y' = 1"], [[1, 0]], 2, 20001, sigma=0.2), 0.02),
    "coarse chaos": (System(LORENZ, [[1, 0, 0]], 40, 401), 1e-8),
    "coarse noisy chaos": (System(LORENZ, [[1, 0, 0]], 60, 601, noise=0.1), 0.1),
    "chaos in heavy noise": (System(LORENZ, [[-8, 8, 27]], 10, 1001, noise=0.2), 0.3),
    "a loose solver": (predation(method="RK45", tolerance=1e-3), 0.01),
    "an ordinary solver": (System(SPIRAL, [[1, 1]], 25, 100, method="RK45", tolerance=1e-7), 1e-5),
    "a noisy spiral": (System(SPIRAL, [[1, 1]], 25, 100, noise=0.1), 0.4),
    "large numbers": (System(EPIDEMIC, [[1e6, 100, 0], [6e5, 5e4, 1e5]], 120, 150, noise=0.01), 0.01),
    "six samples a period": (predation(points=20, noise=0.02), 0.05),
    "uneven times": (predation(times=UNEVEN, noise=0.02), 0.02),
    "fifth degree": (System(["x' = 0.3*x + 0.1*x^3 - 0.02*x^5"], [[0.5], [4]], 10, 100), 1e-8),
    "stiff": (System(STIFF, [[15, 7, 10]], times=DECADES, method="Radau", tolerance=1e-12), 1e-6),
}


@pytest.mark.parametrize("name", CASES)
def test_exact_terms(name):
    system, rel = CASES[name]
    assert_recovers(fit_system(system), system, rel)


@pytest.mark.parametrize("noise", [0, 0.02])
def test_gaps(noise):
    data = predation(noise=noise).sample(0)
    x = np.where(np.random.default_rng(1).random((200, 2)) < 0.3, np.nan, data.values[0])
    assert_recovers(fit(x, data.times[0]), predation(), 0.02 if noise else 1e-8)


def test_runs_of_different_lengths_and_times():
    runs = [System(PREDATION, [start], end, rows).sample(0) for start, end, rows in [([1, 1], 4, 60), ([4, 2], 1, 3)]]
    assert_recovers(fit([run.values[0] for run in runs], [run.times[0] for run in runs]), predation(), 1e-8)


def test_replicates_narrow_the_intervals():
    data = predation(points=40).sample(0)
    t, x = np.repeat(data.times[0], 4), noisy(np.repeat(data.values[0], 4, axis=0), 0.05)
    together, single = fit(x, t, replicates=True), fit(x[::4], t[::4])
    assert_recovers(together, predation(), 0.05)
    assert (together.summary()["std"] / single.summary()["std"]).to_numpy() == pytest.approx(0.5, rel=0.3)


def test_more_candidates_than_measurements():
    system = System(["x' = -x", "y' = x - 0.5*y", "z' = 0.5*y - 0.2*z^2"], [[2, 0.5, 1]], 5, 14)
    assert_recovers(fit_system(system), system, 1e-6)


def test_ten_states():
    names = [f"x{i}" for i in range(10)]
    ring = [f"{x}' = ({names[(i + 1) % 10]} - {names[i - 2]})*{names[i - 1]} - {x} + 8" for i, x in enumerate(names)]
    system = System(ring, [(8 + np.random.default_rng(0).normal(size=10)).tolist()], 10, 501, noise=0.05)
    assert_recovers(fit_system(system, PolyODE(2)), system, 0.1)


@pytest.mark.parametrize("seed", range(6))
def test_pure_noise_gives_no_dynamics(seed):
    model = fit(np.random.default_rng(seed).normal(seed, size=(40 * (1 + seed), 1 + seed % 3)), 1.0)
    assert model.size == 0 and "no terms" in model.equations_.doubts[0].message


@pytest.mark.parametrize("solver", ["midpoint", "rk4", "fehlberg", "dopri5", "radau"])
def test_any_solver(solver):
    assert_recovers(fit_system(predation(noise=0.01), PolyODE(2, solver=solver)), predation(), 0.01)


@pytest.mark.parametrize("noise", [0, 0.05])
@pytest.mark.parametrize(("units", "clock"), [([1e6, 1], 1), ([1e-6, 1e6], 1e-6), ([1, 1e-6], 1e6)])
def test_units_and_column_order_do_not_matter(noise, units, clock):
    data = predation(noise=noise).sample(0)
    x, t = data.values[0], data.times[0]
    plain, other = fit(x, t), fit((x * units)[:, ::-1], t * clock)
    back = {
        (1 - i, powers[::-1]): value * clock * np.prod(np.array(units) ** powers[::-1]) / units[1 - i]
        for (i, powers), value in terms(other).items()
    }
    assert back == pytest.approx(terms(plain), rel=1e-7)
    assert doubts(other) == doubts(plain)


def test_the_same_data_give_the_same_numbers():
    assert terms(fit_system(predation(noise=0.1))) == terms(fit_system(predation(noise=0.1)))


@pytest.mark.parametrize("tolerance", [1e-3, 1e-6])
def test_a_solvers_error_adds_no_terms_to_chaos(tolerance):
    system = System(LORENZ, [[2, 8, 12], [10, 20, 30]], 6, 200, method="RK45", tolerance=tolerance)
    assert_recovers(fit_system(system), system, 30 * tolerance)
