"""Inputs, priors, hidden states and features, through the one fitting path."""

import numpy as np
import pytest
from cases import assert_recovers, doubts, fit, fit_system, named, noisy, predation
from scipy.signal import lfilter

from polyode import PolyODE, Prior, load
from polyode.data.systems import System

SIR = System(["s' = -0.5*s*i", "i' = 0.5*s*i - 0.2*i", "r' = 0.2*i"], [[0.99, 0.01, 0], [0.6, 0.1, 0]], 50, noise=0.02)


def constants(model):
    return model.equations_.constants


def test_a_held_input():
    t = np.arange(0, 100, 0.05)
    u, kept = (t % 33 > 13).astype(float), np.exp(-0.3 * 0.05)
    model = fit(lfilter([0, 1 - kept], [1, -kept], u), t, u=u, feature_names=["x"], input_names=["u"])
    assert named(model) == pytest.approx({"x: x": -0.3, "x: u": 0.3}, rel=1e-8)


@pytest.mark.parametrize(("sampled", "rel"), [(True, 1e-4), (False, 1e-8)])
def test_a_smooth_input(sampled, rel):
    data = System(["x' = -x^3 + 2*sin(1.3*t)"], [[0.5]], 15, 200).sample(0)
    t = data.times[0]
    u = np.sin(1.3 * t) if sampled else lambda t: np.sin(1.3 * t)
    model = fit(data.values[0], t, u=u, feature_names=["x"], input_names=["u"])
    assert named(model) == pytest.approx({"x: x^3": -1, "x: u": 2}, rel=rel)


def test_a_family_of_experiments():
    mus = [0.3, 0.8, 1.5, 2.5, 4.0]
    runs = [System(["x' = y", f"y' = {mu}*(1 - x^2)*y - x"], [[2, 0]], 15, 150).sample(0) for mu in mus]
    options = {"u": [[[mu]] for mu in mus], "feature_names": ["x", "y"], "input_names": ["mu"]}
    model = fit([run.values[0] for run in runs], [run.times[0] for run in runs], **options)
    assert named(model) == pytest.approx({"x: y": 1, "y: x": -1, "y: y mu": 1, "y: x^2 y mu": -1}, rel=1e-7)


def test_time_and_functions_as_features():
    model = fit_system(System(["x' = 0.3*t - 2*sin(x)"], [[0], [2]], 12), PolyODE(features=["t", "sin(x)"]))
    assert named(model) == pytest.approx({"x: t": 0.3, "x: sin(x)": -2}, rel=1e-8)


@pytest.mark.parametrize("noise", [0, 0.05])
def test_second_order_from_positions(noise):
    data = System(["x' = v", "v' = -x - 0.2*v - 0.5*x^3"], [[2, 0]], 20, 400).sample(0)
    model = fit(noisy(data.values[0][:, :1], noise), data.times[0], PolyODE(order=2), feature_names=["x"])
    expected = {"x: x'": 1, "x': x": -1, "x': x'": -0.2, "x': x^3": -0.5}
    assert named(model) == pytest.approx(expected, rel=0.05 if noise else 1e-7)


def test_required_forbidden_and_fixed_terms():
    prior = Prior(required=["x': 1"], forbidden=["y': y^2"], fixed=["x': x = 1.5"])
    found = named(fit_system(predation(noise=0.02), PolyODE(prior=prior)))
    assert found.keys() == {"x: 1", "x: x", "x: x y", "y: y", "y: x y"}
    assert found["x: x"] == 1.5


def test_a_forbidden_true_term_stays_out():
    model = fit_system(predation(noise=0.02), PolyODE(2, prior=Prior(forbidden=["x': x*y"])))
    assert "x: x y" not in named(model)
    assert "unexplained" in doubts(model)


def test_a_sign_holds_against_the_data():
    found = named(fit_system(predation(noise=0.02), PolyODE(2, prior=Prior(positive=["y': y"], required=["y': y"]))))
    assert found.get("y: y", 0) >= 0


def test_a_total_is_conserved_exactly():
    model = fit_system(SIR, PolyODE(prior=Prior(conserved=["s + i + r"])))
    assert_recovers(model, SIR, 0.02)
    assert np.abs(model.coefficients().sum(axis=0)).max() < 1e-14


def test_populations():
    assert_recovers(fit_system(predation(noise=0.1), PolyODE(structure="populations")), predation(), 0.1)


def test_robertson_as_reactions():
    rates = ["a' = -0.04*a + 1e4*b*c", "b' = 0.04*a - 1e4*b*c - 3e7*b^2", "c' = 3e7*b^2"]
    system = System(rates, [[1, 0, 0]], times=np.r_[0, np.geomspace(1e-5, 1e5, 99)], method="Radau", tolerance=1e-11)
    model = fit_system(system, PolyODE(structure="reactions"))
    assert_recovers(model, system, 1e-5)
    assert model.equations_.reactions.keys() == {"a -> b", "2 b -> b + c", "b + c -> a + c"}


def test_shared_constants():
    prior = Prior(equations=["x' = a*x - b*x*y", "y' = -c*y + b*x*y"])
    model = fit_system(predation(noise=0.02), PolyODE(prior=prior))
    assert constants(model) == pytest.approx({"a": 1.5, "b": 1, "c": 3}, rel=0.01)


@pytest.mark.parametrize("unit", [1, 1e-6, 1e6])
def test_nonlinear_constants_need_no_guess(unit):
    system = System([f"x' = -{2 * unit}*x/({3 * unit} + x)"], [[10 * unit], [4 * unit]], 12, 40, noise=0.002)
    model = fit_system(system, PolyODE(prior=Prior(equations=["x' = -v*x/(K + x)"])))
    assert constants(model) == pytest.approx({"v": 2 * unit, "K": 3 * unit}, rel=0.02)


def test_a_product_of_constants_is_not_identified():
    model = fit_system(predation(noise=0.02), PolyODE(prior=Prior(equations=["x' = a*b*x - x*y", "y' = -c*y + x*y"])))
    assert "unidentified" in doubts(model)
    assert np.isinf(model.equations_.stds()).tolist() == [False] * 4 + [True, True, False]
    assert named(model)["x: x"] == pytest.approx(1.5, rel=0.01)


@pytest.mark.parametrize("starts", [{"y": 1.0}, {}])
def test_a_state_that_was_never_measured(starts, tmp_path):
    data = predation(noise=0.01).sample(0)
    prior = Prior(equations=["x' = a*x - x*y", "y' = -c*y + d*x*y"], starts=starts)
    model = fit(data.values[0][:, 0], data.times[0], PolyODE(prior=prior), feature_names=["x"])
    assert constants(model) == pytest.approx({"a": 1.5, "c": 3, "d": 1}, rel=0.05)
    model.save(tmp_path / "model.json")
    assert load(tmp_path / "model.json").score(data.values[0][:, 0], data.times[0]) > 0.999


def test_the_scale_of_a_hidden_state_is_not_identified():
    data = predation(noise=0.01).sample(0)
    prior = Prior(equations=["x' = a*x - b*x*y", "y' = -c*y + d*x*y"])
    model = fit(data.values[0][:, 0], data.times[0], PolyODE(prior=prior), feature_names=["x"])
    assert np.isinf(model.equations_.stds()[-4:]).tolist() == [False, True, False, False]


def test_a_model_that_is_undefined_on_the_data():
    with pytest.raises(ValueError, match="undefined"):
        fit(np.linspace(-3, -1, 20), 0.1, PolyODE(prior=Prior(equations=["x' = a*sqrt(x)"])), feature_names=["x"])


def test_two_rates_in_series_can_be_swapped():
    data = System(["gut' = -1.5*gut", "blood' = 3*gut - 0.1*blood"], [[4, 0]], 20, noise=0.01).sample(0)
    prior = Prior(equations=["gut' = -ka*gut", "blood' = k*gut - ke*blood"], starts={"gut": 4})
    blood = np.r_[0, data.values[0][1:, 1]]
    model = fit(blood, data.times[0], PolyODE(prior=prior), feature_names=["blood"], exact_start=True)
    assert sorted([constants(model)["ka"], constants(model)["ke"]]) == pytest.approx([0.1, 1.5], rel=0.02)
    assert "Another solution" in model.equations_.doubts[0].message


@pytest.mark.parametrize("guesses", [{"ka": 1, "ke": 0.2}, {"ka": 0.2, "ke": 1}])
def test_guesses_choose_between_swapped_rates(guesses):
    data = System(["gut' = -1.5*gut", "blood' = 3*gut - 0.1*blood"], [[4, 0]], 20, noise=0.01).sample(0)
    equations = ["gut' = -ka*gut", "blood' = k*gut - ke*blood"]
    prior = Prior(equations=equations, starts={"gut": 4, "blood": 0}, start_time=0, guesses=guesses)
    model = fit(data.values[0][5:, 1], data.times[0][5:], PolyODE(prior=prior), feature_names=["blood"])
    assert constants(model)["ka"] == pytest.approx(1.5 if guesses["ka"] == 1 else 0.1, rel=0.05)


def test_a_hill_function_of_a_state_that_noise_takes_below_zero():
    system = System(["a' = -0.8*a", "b' = 2*a^2.5/(1 + a^2.5) - 0.4*b"], [[3, 0]], 12, 100, noise=0.02)
    assert system.sample().values[0][:, 0].min() < 0
    model = fit_system(system, PolyODE(prior=Prior(equations=["a' = -d*a", "b' = v*a^n/(1 + a^n) - e*b"])))
    assert constants(model) == pytest.approx({"d": 0.8, "v": 2, "n": 2.5, "e": 0.4}, rel=0.05)
    assert "abs(a)^2." in model.equations()[1] and model.score() > 0.99


def test_known_terms_with_constants_and_searched_terms_mix():
    prior = Prior(equations=["x' = a*x + ?"])
    model = fit_system(predation(noise=0.02), PolyODE(prior=prior))
    assert_recovers(model, predation(), 0.02)
    assert constants(model) == pytest.approx({"a": 1.5}, rel=0.02)


def test_a_searched_feature_has_its_constant_fitted_or_dropped():
    system = System(["x' = 0.5 - 2*x/(3 + x)"], [[20], [0]], 25, 60, noise=0.002)
    model = fit_system(system, PolyODE(1, features=["x/(K + x)", "sin(w*x)"]))
    assert constants(model) == pytest.approx({"K": 3}, rel=0.03)
    assert sorted(named(model).values()) == pytest.approx([-2, 0.5], rel=0.03)
