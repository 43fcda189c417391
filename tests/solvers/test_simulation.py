import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from models import absorption, as_fitted, equations, lag, lorenz, predation, robertson
from scipy.integrate import solve_ivp

from polyode.errors import DoubtWarning, InputError
from polyode.models.field import NumpyField
from polyode.results.forecast import forecast
from polyode.solvers.adaptive.integration import Effort
from polyode.solvers.adaptive.piecewise import solve

T = np.linspace(0, 10, 201)
BATCHES = [3, 50]
SQUARE = equations("x", {("x", (2,)): 1})


def reference(rates, x0, t, method="DOP853", atol=1e-14):
    return solve_ivp(rates, (t[0], t[-1]), x0, method, t, rtol=1e-13, atol=atol).y.T


def prey_and_predator(_, s):
    return [1.5 * s[0] - s[0] * s[1], s[0] * s[1] - 3 * s[1]]


@pytest.mark.parametrize("count", [1, 3, 300])
def test_agrees_with_scipy(count):
    starts = np.random.default_rng(0).uniform(1, 3, (count, 2))
    values = predation().simulate(starts, T)
    assert values.shape == (count, len(T), 2)
    np.testing.assert_allclose(values[-1], reference(prey_and_predator, starts[-1], T), rtol=3e-9)


@pytest.mark.parametrize("size", [1e-6, 1e6])
@pytest.mark.parametrize("pace", [1e-6, 1e6])
def test_accuracy_does_not_depend_on_units(size, pace):
    spring = equations("xv", {("x", (0, 1)): 1 / size / pace, ("v", (1, 0)): -size / pace})
    values = spring.simulate([1, 0], T * pace) / [1, size]
    np.testing.assert_allclose(values, np.c_[np.cos(T), -np.sin(T)], atol=1e-9)


def test_times_far_from_zero_repeated_or_backwards():
    plain = predation().simulate([1, 1], T)
    np.testing.assert_allclose(predation().simulate([1, 1], 2000 + T), plain, rtol=1e-9)
    np.testing.assert_allclose(predation().simulate([1, 1], T.repeat(2)), plain.repeat(2, axis=0), rtol=1e-12)
    np.testing.assert_allclose(predation().simulate(plain[-1], T[::-1]), plain[::-1], rtol=1e-8)
    assert predation().simulate([1, 2], [5.0]).tolist() == [[1, 2]]


def test_a_population_returns_from_near_extinction():
    x, y = predation().simulate([45, 1], np.linspace(0, 40, 400)).T
    assert y.min() < 1e-10
    assert np.ptp(x - 3 * np.log(x) + y - 1.5 * np.log(y)) < 1e-7


@pytest.mark.parametrize("count", [1, 50])
def test_stiff_over_ten_decades(count):
    t, model = np.r_[0, np.geomspace(1e-5, 1e5, 30)], robertson()
    expected = reference(lambda _, x: model.rates(x), [1, 0, 0], t, "LSODA", 1e-20)
    error = model.simulate([[1, 0, 0]] * count, t)[-1] - expected
    assert (np.abs(error) / expected.max(axis=0)).max() < 3e-9


def test_blow_up_warns_with_its_time_and_prints_nothing(capfd):
    with pytest.warns(DoubtWarning, match=r"t = (2|1\.9999)"):
        x = SQUARE.simulate([0.5], T)[:, 0]
    np.testing.assert_allclose(x[T < 2], 1 / (2 - T[T < 2]), rtol=1e-8)
    assert np.isnan(x[T > 2]).all()
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("count", BATCHES)
def test_one_blow_up_leaves_the_others_whole(count):
    starts = np.r_[0.45, -np.arange(1, count)][:, None]
    with pytest.warns(DoubtWarning, match=f"1 of {count}"):
        x = SQUARE.simulate(starts, T)[..., 0]
    exact = 1 / (1 / starts - T)
    exact[0, T > 1 / 0.45] = np.nan
    np.testing.assert_allclose(x, exact, rtol=1e-8)


def test_steady_growth_is_no_blow_up():
    np.testing.assert_allclose(equations("x", {("x", (1,)): 20}).simulate([1], T)[:, 0], np.exp(20 * T), rtol=1e-8)


def test_leaving_the_domain_ends_in_nan():
    model = equations("xy", {("x", (0, 0, 0)): -1, ("y", (0, 0, 1)): 1}, ["asin(x)"])
    with pytest.warns(DoubtWarning, match="domain"):
        x = model.simulate([1, 0], T)[:, 0]
    np.testing.assert_allclose(x[T < 1.9], 1 - T[T < 1.9], atol=1e-8)
    assert np.isnan(x[-1])


@pytest.mark.parametrize("count", [1, *BATCHES])
def test_endless_work_is_cut_short(count):
    t = np.array([0, 0.1, 1e9])
    values, reached = solve(NumpyField(lorenz()), np.ones((count, 3)), t, None, Effort(evaluations=5000))
    assert np.isfinite(values[:, 1]).all() and np.isnan(values[:, 2]).all() and (reached < 1e3).all()


@pytest.mark.parametrize("count", [1, BATCHES[1]])
def test_a_hopeless_pace_is_given_up_early_and_a_fair_one_is_not(count, monkeypatch):
    monkeypatch.setattr("polyode.solvers.adaptive.integration.PATIENCE", 2000)
    with pytest.warns(DoubtWarning, match="too many steps"):
        hopeless = lorenz().simulate(np.ones((count, 3)), [0, 0.1, 100, 1e9])
    assert np.isfinite(hopeless[:, 1]).all() and np.isnan(hopeless[:, 2:]).all()
    assert np.isfinite(lorenz().simulate(np.ones((count, 3)), [0, 20])).all()


@pytest.mark.parametrize("count", [1, *BATCHES])
def test_held_inputs_are_exact(count):
    u, exact = np.random.default_rng(0).normal(size=len(T)), [0.0]
    for level, step in zip(u, np.diff(T)):
        exact.append(level + (exact[-1] - level) * np.exp(-0.3 * step))
    np.testing.assert_allclose(lag().simulate(np.zeros((count, 1)), T, u)[-1, :, 0], exact, atol=1e-10)


@pytest.mark.parametrize("count", [1, *BATCHES])
@pytest.mark.parametrize(("rule", "u"), [("linear", T), ("cubic", T), ("hold", lambda t: t)])
def test_a_ramp(count, rule, u):
    x = lag(rule).simulate(np.zeros((count, 1)), T, u)[-1, :, 0]
    np.testing.assert_allclose(x, T + np.expm1(-0.3 * T) / 0.3, atol=1e-9)


def test_a_pulse_between_two_outputs_is_not_missed():
    x = lag().simulate([0], [0, 50], lambda t: float(40 <= t < 40.5))
    assert x[-1, 0] == pytest.approx((1 - np.exp(-0.15)) * np.exp(-0.3 * 9.5), rel=1e-9)


def test_a_sawtooth_is_no_blow_up():
    exact = 0.0
    for _ in range(100):
        exact = 1 - 1 / 0.3 + (exact + 1 / 0.3) * np.exp(-0.3)
    assert lag().simulate([0], [0, 100], lambda t: t % 1)[-1, 0] == pytest.approx(exact, rel=1e-8)


@pytest.mark.parametrize("count", [1, *BATCHES])
def test_a_jump_in_the_field_is_crossed(count):
    """Dry friction takes twice its strength off each half swing."""
    terms = {("x", (0, 1, 0)): 1, ("v", (1, 0, 0)): -1, ("v", (0, 0, 1)): -0.01}
    x = equations("xv", terms, ["sign(v)"]).simulate([[1, 0]] * count, np.pi * np.arange(21))[-1, :, 0]
    np.testing.assert_allclose(np.abs(x), 1 - 0.02 * np.arange(21), rtol=1e-8)


def test_time_as_a_variable():
    forced = equations("x", {("x", (0, 1)): 1}, ["cos(t)"])
    np.testing.assert_allclose(forced.simulate([0], 7 + T)[:, 0], np.sin(7 + T) - np.sin(7), atol=1e-9)


def test_a_known_start_may_be_left_out():
    values = absorption().simulate([0], T, u=4.0)
    np.testing.assert_allclose(values[:, 1], 4 * np.exp(-1.5 * T), rtol=1e-8)
    np.testing.assert_array_equal(values, absorption().simulate([0, 4], T, u=4.0))


def test_a_start_is_matched_by_name():
    assert predation().simulate(pd.Series({"t": 0, "y": 2, "x": 1}), T)[0].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (predation(), ([1], T), 'each of "x", "y"'),
        (predation(), ([1, np.nan], T), "finite"),
        (predation(), ([1, 1], 10), "linspace"),
        (predation(), ([1, 1], [0, 2, 1]), "in order"),
        (predation(), ([1, 1], T, T), "no inputs"),
        (lag(), ([1], T), "needs u"),
    ],
)
def test_bad_arguments(model, arguments, message):
    with pytest.raises(InputError, match=message):
        model.simulate(*arguments)


def test_bands_match_the_propagated_uncertainty():
    decay = as_fitted(equations("x", {("x", (1,)): -0.1}), [np.e], T, std=0.002)
    result = forecast(decay, 10 + T)
    np.testing.assert_allclose(result.values[:, 0], np.exp(-0.1 * T), rtol=1e-8)
    spread = 0.002 * np.exp(-0.1 * T) * np.hypot(1, T)
    np.testing.assert_allclose((result.high - result.low)[:, 0], 2 * 1.96 * spread, rtol=0.2)
    np.testing.assert_array_equal(result.low, forecast(decay, 10 + T).low)


def test_an_unidentified_constant_leaves_the_band_finite():
    model = replace(absorption(), covariance=np.diag([1e-4] * 4 + [np.inf, 1e-4, 0]), ends=np.ones((1, 2)), span=(0, 0))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        result = forecast(model, T[1:], u=1.0)
    assert (result.low[:, 0] < result.values[:, 0]).all() and (result.values[:, 0] < result.high[:, 0]).all()
