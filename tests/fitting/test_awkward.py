"""Short, coarse and awkward tables: one test for each way in which a fit can be wrong in silence."""

import numpy as np
import pytest
from cases import assert_recovers, doubts, fit, fit_system, named, noisy, predation, solve
from scipy.signal import lfilter

from polyode import PolyODE
from polyode.data.arrays import from_arrays
from polyode.data.systems import System
from polyode.inference.problem import Problem
from polyode.models.build import build_model
from polyode.selection.loop import advance, begin

T = np.linspace(0, 8, 12)
DECAY = 6 * np.exp(-0.4 * T)


def findings(model):
    return " ".join(model.equations_.findings)


def test_five_samples_a_period_are_not_noise():
    system = System(["x' = y", "y' = -2.5*x - 0.1*y"], [[1, 0]], 24, 30, noise=0.02)
    assert_recovers(fit_system(system), system, 0.1)


def test_seven_rows_are_enough():
    system = System(["x' = 0.8*x - 0.2*x^2"], [[0.3]], 9, 7, noise=0.01)
    assert_recovers(fit_system(system), system, 0.1)


def test_a_model_that_explains_little_is_doubted_and_no_term_is_sure():
    t = np.linspace(0, 10, 200)
    model = fit(np.exp(-0.2 * t) + 0.5 * np.random.default_rng(0).standard_normal(200), t)
    assert "unexplained" in doubts(model) and (model.summary()["probability"] < 0.6).all()


def test_a_slipped_decimal_is_named_and_set_aside():
    x = noisy(DECAY, 0.01) * np.where(np.arange(12) == 5, 10, 1)
    model = fit(x, T, feature_names=["x"])
    assert named(model) == pytest.approx({"x: x": -0.4}, rel=0.03) and not doubts(model)
    assert "outliers: x at t = 3.636" in findings(model)
    assert not len(fit(x, T, PolyODE(2, outliers=False)).equations_.noise.outliers)


def test_a_value_with_a_given_error_is_never_set_aside():
    x = noisy(DECAY, 0.01) + 4 * (np.arange(12) == 5)
    assert not len(fit(x, T, errors=0.02).equations_.noise.outliers)


def test_an_odd_first_row_is_not_dropped_in_silence():
    t = np.linspace(0, 8, 40)
    assert doubts(fit(noisy(6 * np.exp(-0.4 * t), 0.01) + 5 * (t == 0), t))


def test_the_band_allows_for_a_term_that_cannot_show_yet():
    t, truth = np.linspace(0, 1.5, 25), 5 / (1 + 249 * np.exp(-6))
    models = [fit(noisy(5 / (1 + 249 * np.exp(-t)), 0.03, seed), t) for seed in range(5)]
    assert sum(model.size == 1 and model.forecast([6.0]).low[0, 0] < truth for model in models) >= 3


def test_correlated_sensor_noise_is_a_finding_and_widens_the_intervals():
    data, rng = predation(points=600, t_end=30).sample(), np.random.default_rng(0)
    errors = 0.03 * lfilter([np.sqrt(1 - 0.8**2)], [1, -0.8], rng.standard_normal((600, 2)), axis=0)
    model, white = (fit(data.values[0] + e, data.times[0]) for e in (errors, rng.permutation(errors)))
    assert model.size == 4 and not doubts(model) and "Correlated sensor noise" in findings(model)
    assert model.equations_.noise.correlation_time == pytest.approx([-0.05 / np.log(0.8)] * 2, rel=0.35)
    assert (model.summary()["std"] > 1.8 * white.summary()["std"]).all()


def test_process_noise_is_a_finding_and_is_in_the_band():
    rng, t = np.random.default_rng(1), 0.1 * np.arange(500)
    x = lfilter([1], [1, -np.exp(-0.05)], np.r_[8, 0.05 * rng.standard_normal(499)])
    model = fit(x + 0.01 * rng.standard_normal(500), t, feature_names=["x"])
    assert named(model) == pytest.approx({"x: x": -0.5}, rel=0.1) and "Process noise" in findings(model)
    band = model.forecast([70.0])
    assert band.high[0, 0] - band.low[0, 0] == pytest.approx(2 * 1.96 * 0.05 / np.sqrt(1 - np.exp(-0.1)), rel=0.35)


def test_precise_data_keep_a_faint_term():
    system = System(["x' = y", "y' = -3*x - 0.00002*y"], [[1, 0]], 20, 300, noise=1e-5)
    assert_recovers(fit_system(system), system, 0.05)


def test_cooling_in_kelvin_is_linear_and_no_alternative_is_better():
    t = np.linspace(0, 30, 25)
    model = fit(noisy(293 + 40 * np.exp(-0.1 * t), 0.02), t, feature_names=["T"])
    assert named(model).keys() == {"T: 1", "T: T"}
    assert max(rung.evidence for rung in model.alternatives()) < 0.5


def test_a_fast_smooth_input_is_not_held():
    rng, t = np.random.default_rng(0), np.arange(400.0)
    omega, phase = rng.uniform(0.9, 1.5, 12), rng.uniform(0, 7, 12)
    waves = np.exp(1j * (omega * t[:, None] + phase))
    model = fit(noisy((waves / (0.5 + 1j * omega)).sum(axis=1).real, 0.02), t, PolyODE(2), u=waves.sum(axis=1).real)
    assert model.equations_.interpolation == ("cubic",) and "smooth curve" in findings(model)
    assert list(named(model).values()) == pytest.approx([-0.5, 1], rel=0.03)


def test_a_search_that_uses_up_its_budget_says_so():
    data = System(["x' = y", "y' = -tanh(8*x) - 0.1*y"], [[2, 0]], 20, 100, noise=0.001).sample()
    assert "unfinished" in doubts(fit(data.values[0], data.times[0], PolyODE(5, tuning={"budget": 0.02})))


def test_a_stop_leaves_the_task_to_be_done_again():
    data = from_arrays(noisy(DECAY, 0.01), T)
    problem = Problem.build(data, build_model(data))
    state = begin(problem)
    assert advance(problem, state, stop=lambda: True).agenda == state.agenda
    stopped = solve(problem, lambda state: advance(problem, state, stop=lambda: True))
    assert stopped.best.fit.theta == pytest.approx(solve(problem).best.fit.theta)


@pytest.mark.parametrize("size", [1e-170, 1e90])
def test_the_size_of_the_values_does_not_matter(size):
    assert list(named(fit(size * noisy(DECAY, 0.01), T)).values()) == pytest.approx([-0.4], rel=0.03)
