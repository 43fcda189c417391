"""Observations, starts, doses, error models and constants that differ, against closed forms."""

import numpy as np
import pandas as pd
import pytest
from cases import doubts, fit, named, noisy
from scipy import stats
from scipy.optimize import minimize

from polyode import PolyODE, Prior
from polyode.errors import InputError

T = np.linspace(0.5, 10, 20)


def given(x, t=T, noise="auto", options=None, **prior):
    names = {} if isinstance(x, pd.DataFrame) else {"feature_names": ["c"]}
    return fit(x, t, PolyODE(prior=Prior(**prior), noise=noise), **names, **options or {}).equations_


def test_an_observation_through_named_quantities_from_a_start_before_the_first_row():
    c = 5 / 2 * 1.2 / (1.2 - 0.3) * (np.exp(-0.3 * T) - np.exp(-1.2 * T))
    equations = ["gut' = -ka*gut", "blood' = ka*gut - ke*blood", "c = blood/V", "ke = CL/V"]
    found = given(
        c, equations=equations, starts={"gut": 5, "blood": 0}, start_time=0, guesses={"ka": 1, "V": 2, "CL": 1}
    )
    assert found.constants == pytest.approx({"ka": 1.2, "V": 2, "CL": 0.6}, rel=1e-5)
    assert found.outputs == ("gut", "blood", "c") and found.starts[0] == pytest.approx([5, 0], abs=1e-6)


def test_columns_may_come_in_any_order():
    table = pd.DataFrame({"t": T, "total": 3 * np.exp(-0.4 * T) + 1, "x": noisy(np.exp(-0.4 * T), 0.01)})
    found = given(table.assign(total=noisy(table["total"], 0.01, 1)), "t", equations=["x' = -k*x", "total = a*x + 1"])
    assert found.constants == pytest.approx({"k": 0.4, "a": 3}, rel=0.02) and found.columns == ("x", "total")
    assert found.noise.level[1] / found.noise.level[0] == pytest.approx(3, rel=0.5)


def test_starts_that_share_a_constant():
    a = 7 * np.exp(-0.5 * T)
    found = given(10 - a, equations=["a' = -k*a", "c' = k*a"], starts={"a": "a0", "c": "10 - a0"}, start_time=0)
    assert found.constants == pytest.approx({"k": 0.5, "a0": 7}, rel=1e-5)


def test_a_sensor_that_saturates():
    found = given(noisy(np.minimum(9 * np.exp(-0.3 * T), 4), 0.005), equations=["x' = -k*x", "c = min(x, 4)"])
    assert found.constants["k"] == pytest.approx(0.3, rel=0.01)


def dosed():
    """Doses at 0, at 3 on a row with no measurement, and at 6 on a row with one."""
    table = pd.DataFrame({"t": np.r_[0, np.arange(0.5, 12, 0.5)], "amt": np.nan})
    table.loc[table["t"].isin([0, 3, 6]), "amt"] = [4.0, 2, 3]
    c = sum(amt / 2 * np.exp(0.4 * (at - table["t"])) * (table["t"] >= at) for at, amt in table.dropna().to_numpy())
    return table.assign(c=noisy(c, 0.01).where(~table["t"].isin([0, 3])))


def test_doses_in_a_given_model():
    found = given(dosed(), "t", options={"u": ["amt"]}, equations=["a' = -k*a", "c = a/V"], doses={"a": "amt"})
    assert found.constants == pytest.approx({"k": 0.4, "V": 2}, rel=0.01) and not found.doubts
    assert found.starts[0] == pytest.approx([0], abs=1e-4)


def test_doses_in_a_search():
    model = fit(dosed(), "t", PolyODE(prior=Prior(doses={"c": "amt/V"})), u=["amt"])
    assert named(model) == pytest.approx({"c: c": -0.4}, rel=0.02)
    assert model.equations_.constants == pytest.approx({"V": 2}, rel=0.02)


def test_the_likelihood_of_additive_errors_is_that_of_least_squares():
    c = noisy(5 * np.exp(-0.4 * T), 0.03)
    best = minimize(lambda p: np.square(p[0] * np.exp(-p[1] * T) - c).sum(), [5, 0.4], tol=1e-12)
    found = given(c, noise="additive", equations=["c' = -k*c"])
    assert found.log_likelihood == pytest.approx(-10 * (np.log(2 * np.pi * best.fun / 20) + 1), abs=0.02)


@pytest.mark.parametrize("noise", ["log", "auto"])
def test_log_errors_are_a_regression_on_the_logs(noise):
    t = np.linspace(0, 10, 36)
    c = 50 * np.exp(-0.8 * t + 0.45 * np.random.default_rng(0).standard_normal(36))
    slope, intercept = np.polyfit(t, np.log(c), 1)
    exact = stats.lognorm.logpdf(c, np.std(np.log(c) - slope * t), scale=np.exp(intercept + slope * t)).sum()
    found = given(c, t, noise, equations=["c' = -k*c"])
    assert found.noise.kinds == ("log",) and found.constants["k"] == pytest.approx(-slope, rel=2e-3)
    assert found.log_likelihood == pytest.approx(exact, abs=0.05)


@pytest.mark.parametrize("noise", ["counts", "auto"])
def test_counts_are_a_poisson_regression(noise):
    t = np.linspace(0, 10, 120)
    c = np.random.default_rng(3).poisson(400 * np.exp(-0.6 * t))
    best = minimize(lambda p: -stats.poisson.logpmf(c, np.exp(p[0] - p[1] * t)).sum(), [6, 0.6])
    found = given(c, t, noise, equations=["c' = -k*c"])
    assert found.noise.kinds == ("counts",) and found.constants["k"] == pytest.approx(best.x[1], rel=3e-3)
    assert found.log_likelihood == pytest.approx(-best.fun, abs=0.7)


def test_values_under_a_detection_limit_still_count():
    c = 5 * np.exp(-0.4 * T) + 0.3 * np.random.default_rng(0).standard_normal(20)
    seen = c > 1

    def misfit(p):
        mean = p[0] * np.exp(-p[1] * T)
        return -np.where(seen, stats.norm.logpdf(c, mean, p[2]), stats.norm.logcdf(1, mean, p[2])).sum()

    best = minimize(misfit, [5, 0.4, 0.3], method="Nelder-Mead")
    found = given(
        pd.DataFrame({"t": T, "c": np.where(seen, c.astype(str), "<1")}), "t", "additive", equations=["c' = -k*c"]
    )
    assert found.constants["k"] == pytest.approx(best.x[1], rel=0.01)
    assert found.log_likelihood == pytest.approx(-best.fun, abs=0.1)


def test_mixed_effects_are_exact_where_they_are_linear():
    rng, t = np.random.default_rng(0), np.arange(1.0, 7)
    runs = (2 + 0.5 * rng.standard_normal((10, 1))) * t + 0.8 * rng.standard_normal((10, 6))

    def misfit(p):
        return -stats.multivariate_normal.logpdf(
            runs, p[0] * t, p[1] ** 2 * np.outer(t, t) + p[2] ** 2 * np.eye(6)
        ).sum()

    best = minimize(misfit, [2, 0.5, 0.8])
    found = given(
        list(runs[:, :, None]), [t] * 10, "additive", equations=["c' = k"], starts={"c": 0}, start_time=0, varying=["k"]
    )
    assert [found.constants["k"], found.between["k"], *found.noise.level] == pytest.approx(np.abs(best.x), rel=0.01)
    assert found.log_likelihood == pytest.approx(-best.fun, abs=0.05)
    assert found.stds()[-1] == pytest.approx(np.sqrt((best.x[1] ** 2 + best.x[2] ** 2 / (t @ t)) / 10), rel=0.03)


def decays(rates):
    return [noisy(8 * np.exp(-k * T[:, None]), 0.02, seed) for seed, k in enumerate(rates)]


def test_separate_constants_are_each_runs_own():
    rates = np.array([0.2, 0.5, 0.9])
    found = given(decays(rates), [T] * 3, "additive", equations=["c' = -k*c"], separate=["k"])
    alone = [given(x, noise="additive", equations=["c' = -k*c"]).constants["k"] for x in decays(rates)]
    assert found.own[:, 0] == pytest.approx(alone, rel=2e-3) and (found.own_stds[:, 0] < 0.03 * rates).all()
    assert found.constants["k"] == pytest.approx(np.mean(alone), rel=5e-3) and found.stds()[-1] < 0.01
    assert found.of_run(2).coefficients.sum() == pytest.approx(-alone[2], rel=2e-3)


def test_a_varying_constant_in_a_start():
    volumes = np.exp(0.3 * np.random.default_rng(1).standard_normal(8))
    runs = [x / volume for x, volume in zip(decays([0.4] * 8), volumes)]
    found = given(
        runs, [T] * 8, equations=["c' = -k*c"], starts={"c": "8/V"}, start_time=0, varying=["V"], positive=["V"]
    )
    assert found.own[:, 0] == pytest.approx(volumes, rel=0.02) and found.factors == ("V",)
    assert found.between["V"] == pytest.approx(np.log(volumes).std(), rel=0.05)


def test_the_search_finds_variation_only_where_there_is_some():
    rates = 0.5 + 0.1 * np.random.default_rng(0).standard_normal(6)
    model = fit(decays(rates), [T] * 6, feature_names=["c"])
    assert named(model) == pytest.approx({"c: c": -rates.mean()}, rel=0.02) and not doubts(model)
    assert "The runs differ" in model.equations_.findings[0]
    assert not fit(decays([0.5] * 6), [T] * 6).equations_.differing


def test_runs_may_differ_in_their_pace():
    rng, t = np.random.default_rng(0), np.linspace(0, 20, 40)
    rates = rng.lognormal(np.log(0.5), 0.25, 8)
    model = fit([1.2 / (1 + 30 * np.exp(-r * t[:, None])) + rng.normal(0, 0.01, (40, 1)) for r in rates], [t] * 8)
    assert "with the rest in proportion" in model.equations_.findings[0] and len(model.equations_.differing) == 1
    assert model.runs()["k1"].to_numpy() == pytest.approx(rates, rel=0.05)


@pytest.mark.parametrize(
    "prior, message",
    [
        ({"equations": ["c = -k*c"]}, "no rate"),
        ({"equations": ["x' = -a", "c = x", "a = b", "b = a"]}, "circle"),
        ({"equations": ["x' = -x", "c = k"]}, "depends on no state"),
        ({"equations": ["c' = -k*c"], "doses": {"c": "amt"}}, "must name an input"),
        ({"equations": ["c' = -k*c"], "starts": {"c": "2*c"}}, "not on states"),
        ({"equations": ["c' = -k*c"], "start_time": 3}, "after a first row"),
        ({"equations": ["c' = -k*c"], "varying": ["k"]}, "several runs"),
        ({"equations": ["c' = -min(c)"]}, "two or more"),
    ],
)
def test_mistakes_are_named(prior, message):
    with pytest.raises(InputError, match=message):
        given(np.exp(-T), **prior)


@pytest.mark.parametrize("noise, message", [("log", "not above 0"), ("counts", "not counts"), ({"x": "log"}, "column")])
def test_noise_that_cannot_be_is_refused(noise, message):
    with pytest.raises(InputError, match=message):
        given(np.cos(T), noise=noise, equations=["c' = -k*c"])


def test_a_given_start_beside_an_observation():
    x = noisy(np.exp(-0.5 * (T - T[0]))[:, None] * [1, 2], 0.01)
    prior = Prior(equations=["a' = -k*a", "c = 2*a"], starts={"a": 1})
    model = fit(x, T, PolyODE(prior=prior), feature_names=["a", "c"])
    assert model.equations_.constants == pytest.approx({"k": 0.5}, rel=0.03)
