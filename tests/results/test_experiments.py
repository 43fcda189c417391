"""Observations, declared starts, doses and runs that differ, in all that comes after a fit."""

from dataclasses import replace

import numpy as np
import pytest
import sympy
from models import dosed, dosed_runs, equations, predation, sampled

from polyode import PolyODE, compare
from polyode.data.signals import as_signal
from polyode.data.trajectories import Trajectories
from polyode.datasets import Dataset
from polyode.errors import InputError
from polyode.figures.overview import overview
from polyode.results import tables, text
from polyode.results.equations import Noise
from polyode.results.forecast import forecast
from polyode.results.review import review
from polyode.results.scoring import score

T = np.arange(9.0)
DOSES = {0: 10.0, 3: 5.0, 8: 2.0}
U = np.c_[[DOSES.get(t, np.nan) for t in T], np.ones(len(T))]
NO_OUTLIERS = np.zeros((0, 3), dtype=int)


def amount(t, k=0.5, doses=DOSES):
    return 3 * np.exp(-k * (t + 1)) + sum(0.8 * d * np.exp(-k * (t - s)) * (t >= s) for s, d in doses.items())


def two_runs():
    values = tuple(amount(T, k)[:, None] / 2 for k in (0.25, 1.0))
    inputs = (as_signal(U, T, "hold"),) * 2
    return Trajectories((T, T), values, ("c",), labels=("A", "B"), input_names=("amt", "Wt"), inputs=inputs)


def test_a_simulation_starts_early_jumps_and_is_observed():
    np.testing.assert_allclose(dosed().simulate(None, T, U), np.c_[amount(T), amount(T) / 2], rtol=1e-9)
    np.testing.assert_allclose(dosed().simulate([[1], [200]], T, U)[:, 0], [[9, 4.5], [208, 50]])
    blank = dosed().simulate(None, T, {"amt": np.nan, "Wt": 1})
    np.testing.assert_allclose(blank[:, 0], amount(T, doses={}), rtol=1e-9)


@pytest.mark.parametrize(
    ("x0", "t", "u", "message"),
    [(None, T - 2, U, "starts are at -1"), ([1], T[::-1], U, "backwards"), (None, T, [4, 1], "at every time")],
)
def test_a_simulation_refuses_what_is_ambiguous(x0, t, u, message):
    with pytest.raises(InputError, match=message):
        dosed().simulate(x0, t, u)


def test_training_runs_have_their_own_constants_and_new_ones_do_not():
    fitted = score(dosed_runs(), two_runs())
    assert fitted.error < 1e-8 and fitted.window_error < 1e-6 and fitted.one_step_error is None
    assert score(dosed_runs(), two_runs(), new=True).error > 0.3


def test_columns_may_come_in_any_order():
    assert score(predation(), sampled(predation(), [[1, 1]], T / 2).in_order(("y", "x"))).error < 1e-6


@pytest.mark.parametrize("rows", [9, 8], ids=["ends in a dose", "does not"])
def test_a_forecast_gives_each_dose_once(rows):
    data, end = two_runs().within((0, rows - 1)), rows - 1.0
    model = review(replace(dosed_runs(), ends=np.full((2, 1), amount(end, 0.25))), data)
    t, u = end + np.arange(4), [[2, 1], [np.nan, 1], [7, 1], [np.nan, 1]]
    doses = {0: 10.0, 3: 5.0, end: 2.0, end + 2: 7.0}
    result = forecast(model, t, u)
    np.testing.assert_allclose(result.values, amount(t, 0.25, doses)[:, None] / [1, 2], rtol=1e-8)
    assert (result.low < result.values).all() and (result.values < result.high).all()
    np.testing.assert_allclose(result.low, result.high, rtol=0.03)


def test_a_given_model_prints_as_it_was_written():
    lines = text.lines(dosed_runs())
    assert lines[:4] == ["a' = -k*a", "c = min(a/(V*Wt), 50)", "At t = -1: a = A0*Wt", "At each dose: a gains F*amt"]
    assert lines[4].startswith("k = 0.500 (95%") and lines[4].endswith("sd 0.7 of its log between runs")
    assert text.lines(dosed(written=()))[:2] == ["da/dt = -0.5 a", "c = min(a/(V*Wt), 50)"]
    rows = text.latex(dosed(written=("da/dt = V*1e-3 - -k*(F - a) - 2*(a + F)",))).splitlines()
    assert rows[1].replace(r"\,", "").replace(" ", "").endswith(r"&=0.001V+k\left(F-a\right)-\left(2F+2a\right)\\")


def test_tables_of_runs_and_of_odds():
    runs = tables.runs(dosed_runs())
    assert list(runs) == ["run", "k", "k_low", "k_high", "a_start", "a_start_low", "a_start_high"]
    np.testing.assert_allclose(runs.k_low * runs.k_high, runs.k**2)
    assert tables.constants(dosed_runs()).between.tolist() == [0.7, 0, 0, 0]
    models = {name: PolyODE()._holding(replace(dosed_runs(), log_evidence=e)) for name, e in [("a", -9), ("b", -8)]}
    odds = compare(models)
    assert odds.index.tolist() == ["b", "a"] and odds.odds["a"] == pytest.approx(1 / np.e)
    with pytest.raises(InputError, match="different values"):
        compare(models | {"c": PolyODE()._holding(review(replace(dosed_runs(), digest=""), two_runs()))})


@pytest.mark.parametrize(
    "prior", [{"equations": ["a' = -a + ?", "c = 2*a"]}, {"equations": ["c' = -c + ?"], "starts": {"c": "c0"}}]
)
def test_a_network_refuses_observations_and_fitted_starts(prior):
    with pytest.raises(InputError, match="optimizer=gauss_newton"):
        Dataset(two_runs()).given(prior=prior)


def test_sympy_has_its_own_extremes():
    rate = PolyODE()._holding(equations("x", {("x", (0, 1)): -2}, ["max(x - 1, 0)"])).sympy()["x"]
    assert rate.has(sympy.Max) and sympy.lambdify("x", rate)(np.array([0, 3])).tolist() == [0, -4]


def test_figures_show_observations_limits_and_relative_errors():
    noise = Noise(np.zeros(1), np.full(1, 0.1), np.zeros(1), NO_OUTLIERS, kinds=("log",))
    model, data = replace(dosed_runs(), noise=noise), two_runs()
    limits = tuple(np.where(x < 0.1, 0.1, np.nan) for x in data.values)
    data = replace(data, limits=limits, values=tuple(np.where(x < 0.1, np.nan, x) for x in data.values))
    figures = overview(review(model, data), data, score(model, data))
    assert [(axes.get_ylabel(), axes.get_yscale()) for axes in figures["fit"].axes] == [("c", "log"), ("a", "linear")]
    assert "under this limit" in [entry.get_text() for entry in figures["fit"].legends[0].get_texts()]
    assert np.nanmax(np.abs(figures["residuals"].axes[0].lines[1].get_ydata())) < 1e-6


def test_one_step_ahead_reaches_the_kalman_filters_error():
    rng, decay, gained, measured = np.random.default_rng(0), np.exp(-0.1), 0.3, 0.2
    x, variance = np.zeros(600), 1.0
    for k in range(1, len(x)):
        x[k] = decay * x[k - 1] + gained * rng.normal()
        variance = decay**2 * variance * measured**2 / (variance + measured**2) + gained**2
    y = x + measured * rng.normal(size=len(x))
    noise = Noise(np.array([measured]), np.zeros(1), np.array([gained]), NO_OUTLIERS, step=1.0)
    result = score(
        equations("x", {("x", (1,)): -0.1}, noise=noise), Trajectories((np.arange(600.0),), (y[:, None],), ("x",))
    )
    assert result.one_step_error * y.std() == pytest.approx(np.sqrt(variance + measured**2), rel=0.06)
    assert result.error > 0.9
