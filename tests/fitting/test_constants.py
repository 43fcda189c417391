"""The global search for a given model's constants."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import sympy
from cases import doubts, fit, noisy, solve
from scipy.integrate import solve_ivp

from polyode import PolyODE, Prior, load
from polyode.data.arrays import from_arrays
from polyode.errors import InputError
from polyode.inference.gauss_newton import Linearisation
from polyode.inference.problem import Problem
from polyode.models.build import build_model
from polyode.selection.conclusion import conclude
from polyode.selection.state import FitState
from polyode.solvers.shooting.system import ShootingSystem
from polyode.symbolic import evaluator, parse

T = np.linspace(0, 12, 25)
DECAY = noisy(2 * np.exp(-0.5 * T), 0.02)
ABSORPTION = ["gut' = -ka*gut", "x' = ka*gut - ke*x"]
BLOOD = noisy(5 * 2 / 1.7 * (np.exp(-0.3 * T) - np.exp(-2 * T)), 0.01)


def solution(rates, start, t):
    return solve_ivp(lambda t, x: rates(t, *x), t[[0, -1]], start, "LSODA", t, rtol=1e-10, atol=1e-13).y.T


def given(x, t, equations, how=None, options=None, **prior):
    names = {} if isinstance(x[0], pd.DataFrame) else {"feature_names": ["x", "y"][: np.size(x[0])]}
    return fit(x, t, PolyODE(prior=Prior(equations=equations, **prior), **(options or {})), **names, **(how or {}))


def found(model):
    return model.equations_.constants


def shooting(rates, starts, outputs, t, names="ab"):
    states, read = sympy.symbols("x y")[: len(rates)], lambda texts: [parse(text, (), True) for text in texts]
    parameters = {sympy.Symbol(name): np.array([k]) for k, name in enumerate(names)}
    parts = read(starts), read(rates), read(outputs), states, parameters
    system = ShootingSystem(states, sympy.Symbol("t"), *parts, t, np.array([0]), np.ones(len(rates)))
    return lambda *theta: system.solve(np.array([theta], dtype=float), 1e-8, lambda *work: None)[0]


@pytest.mark.parametrize("fast", [3.0, 1e6])
def test_the_screen_solves_stiff_equations_with_their_derivatives(fast):
    def exact(a, b):
        return np.c_[b * np.exp(-b * T), a * b / (a - b) * (np.exp(-b * T) - np.exp(-a * T))]

    outputs = shooting(["-b*x", "a*(x - y)"], ["b", "0"], ["x", "y"], T)(fast, 0.4)
    slopes = [exact(fast + 1e-20j, 0.4).imag / 1e-20, exact(fast, 0.4 + 1e-20j).imag / 1e-20]
    assert outputs == pytest.approx(np.stack([exact(fast, 0.4), *slopes], axis=2), abs=1e-6)


def test_the_screen_knows_every_function_and_its_slope():
    functions = ["sin", "cos", "tan", "cot", "asin", "acos", "atan", "sinh", "cosh", "tanh", "exp", "log", "sqrt"]
    texts = [f"{name}(a*b)" for name in functions] + ["abs(a - b)", "sign(a - b)", "a^b", "a^3/b^2", "min(a, b)"]
    values = [evaluator(parse(text, "ab"), np) for text in [*texts, "max(a, b)"]]
    outputs = shooting(["0"], ["0"], [*texts, "max(a, b)"], T[:1])(0.3, 0.8)[0]

    def at(a, b):
        return np.array([value({"a": a, "b": b}) for value in values])

    slopes = (at(0.3 + 1e-6, 0.8) - at(0.3 - 1e-6, 0.8)) / 2e-6, (at(0.3, 0.8 + 1e-6) - at(0.3, 0.8 - 1e-6)) / 2e-6
    assert outputs == pytest.approx(np.c_[at(0.3, 0.8), *slopes], rel=1e-6, abs=1e-8)


def test_a_solution_that_blows_up_is_not_a_number():
    assert np.isnan(shooting(["a*x^2"], ["b"], ["x"], T)(1, 1)).all()


@pytest.mark.parametrize("solver", ["auto", "radau"])
def test_an_arrhenius_factor_is_found_from_one_reading_at_each_temperature(solver):
    kelvin = np.linspace(330, 480, 9)
    left = 1 / (1 + 4e10 * np.exp(-11000 / kelvin) * 5) + np.random.default_rng(1).normal(0, 0.003, 9)
    runs = [pd.DataFrame({"t": [0, 5], "c": [1, c], "T": each}) for c, each in zip(left, kelvin)]
    model = given(runs, "t", ["c' = -A*exp(-E/T)*c^2"], {"u": ["T"], "exact_start": True}, {"solver": solver})
    assert found(model)["E"] == pytest.approx(11000, rel=0.03) and abs(np.log(found(model)["A"] / 4e10)) < 1
    assert model.equations_.starts == pytest.approx(1, abs=1e-6) and "unfinished" not in doubts(model)


def test_a_frequency_needs_no_guess():
    t = np.linspace(0, 20, 120)
    x = noisy(solution(lambda t, x: [-0.5 * x + 2 * np.sin(3.1 * t)], [1], t), 0.03)
    model = given(x, t, ["x' = -k*x + a*sin(w*t)"])
    assert found(model) == pytest.approx({"k": 0.5, "a": 2, "w": 3.1}, rel=0.05)


def test_a_hidden_state_may_grow_by_many_decades():
    t = np.linspace(0, 30, 31)
    x = solution(lambda t, x, q: [0.9 * q / (1 + q) * x * (1 - x / 8), 0.9 * q], [0.2, 1e-3], t)[:, 0]
    model = given(noisy(x, 0.005), t, ["x' = mu*q/(1 + q)*x*(1 - x/K)", "q' = mu*q"])
    assert found(model) == pytest.approx({"mu": 0.9, "K": 8}, rel=0.03)
    assert model.equations_.starts[0, 1] == pytest.approx(1e-3, rel=0.4)


def test_a_hidden_start_is_found_far_from_the_scale_of_the_data():
    t = np.linspace(0, 40, 30)
    x = solution(lambda t, x, s: [2e-8 * s * x - 0.2 * x, -2e-8 * s * x], [1e4, 4e7], t)[:, 0] / 1e6
    model = given(noisy(x, 0.01), t, ["x' = b*s*x - g*x", "s' = -b*s*x*1e6"])
    assert found(model) == pytest.approx({"b": 2e-8, "g": 0.2}, rel=0.05)
    assert model.equations_.starts[0, 1] == pytest.approx(4e7, rel=0.05)


def test_exact_data_of_a_stiff_model_with_hidden_states_give_its_constants():
    def rates(t, x, s, c):
        binding = 300 * (0.1 - c) * s - 200 * c
        return [4 * c, -binding, binding - 4 * c]

    equations = ["x' = kcat*c", "s' = -v", "c' = v - kcat*c", "v = 300*(0.1 - c)*s - koff*c"]
    model = given(solution(rates, [0, 2, 0], T)[:, 0], T, equations, starts={"s": 2, "c": 0})
    assert found(model) == pytest.approx({"kcat": 4, "koff": 200}, rel=1e-4) and not doubts(model)


@pytest.mark.parametrize("guesses, ka", [({"gut": 5}, 2), ({"gut": 35}, 0.3), ({"ka": 0.2, "ke": 3}, 0.3)])
def test_guesses_choose_between_solutions_that_fit_equally_well(guesses, ka):
    model = given(BLOOD, T, ABSORPTION, starts={"x": 0}, guesses=guesses)
    assert found(model)["ka"] == pytest.approx(ka, rel=0.05) and "rivals" in doubts(model)


def test_bounds_rule_out_the_other_solution():
    model = given(BLOOD, T, ABSORPTION, starts={"x": 0}, bounds={"ka": (None, 1)})
    assert found(model) == pytest.approx({"ka": 0.3, "ke": 2}, rel=0.05) and "rivals" not in doubts(model)


@pytest.mark.parametrize("more", ["", " + ?"])
def test_an_estimate_and_its_interval_keep_to_the_bounds(more, tmp_path, capsys):
    given(DECAY, T, [f"x' = -k*x{more}"], bounds={"k": (0.1, 0.499)}, guesses={"k": 0.2}).save(tmp_path / "a.json")
    row = (model := load(tmp_path / "a.json")).constants().iloc[0]
    assert 0.48 < row.low < row.value <= row.high == 0.499
    given(DECAY, T, ["x' = -k*x"], bounds={"k": (0.1, 0.45)}).print()
    assert "k = 0.45" in (text := capsys.readouterr().out) and "at its bound" in text
    assert model.get_params()["prior"].bounds == {"k": (0.1, 0.499)}


def test_intervals_keep_signs():
    free, signed = (given(DECAY, T, ["x' = s - k*x"], positive=signs).constants().low for signs in ([], ["s"]))
    assert free.min() < 0 == signed.min()


def test_a_constant_may_be_against_the_sign_that_it_was_written_with():
    x = noisy(solution(lambda t, x, h: [h - 0.2 * x, -0.8 * x], [1, 0], T)[:, 0], 0.01)
    model = given(x, T, ["x' = h + a*x", "h' = b*x"], starts={"h": 0})
    assert found(model) == pytest.approx({"a": -0.2, "b": -0.8}, rel=0.02)


def test_a_slipped_decimal_in_a_short_table_is_set_aside():
    t = np.arange(10.0)
    x = noisy(10 / (1 + 49 * np.exp(-0.8 * t)), 0.02) * np.where(t == 8, 0.1, 1)
    model = given(x, t, ["x' = r*x*(1 - x/K)"])
    assert found(model) == pytest.approx({"r": 0.8, "K": 10}, rel=0.05)
    assert model.equations_.noise.outliers.tolist() == [[0, 8, 0]]


def test_a_start_that_the_data_contradict_is_doubted():
    right, wrong = (given(DECAY[:7], T[:7], ["x' = -k*x"], starts={"x": start}) for start in (2, 2.4))
    assert not doubts(right) and "contradict the given start" in wrong.equations_.doubts[0].message


def test_a_fit_that_stopped_short_is_doubted_and_a_resumed_one_is_the_same():
    data = from_arrays(BLOOD[:, None], T)
    equations = [text.replace("x", data.names[0]) for text in ABSORPTION]
    problem = Problem.build(data, build_model(data, prior=Prior(equations=equations, starts={"gut": 5})))
    state = solve(problem)
    resumed = solve(problem, lambda state: FitState.from_plain(state.to_plain()))
    assert resumed.best.fit.theta.tolist() == state.best.fit.theta.tolist() and not conclude(problem, state).doubts
    point = Linearisation.at(problem, state.best.fit)
    short = point.moved(0.05 * point.fit.theta).moved(0 * point.fit.theta).result
    assert "unfinished" in [
        d.kind for d in conclude(problem, replace(state, best=replace(state.best, fit=short))).doubts
    ]


@pytest.mark.parametrize(
    "prior, cause",
    [
        ({"bounds": {"ka": (2, 1)}}, "lower first"),
        ({"bounds": {"ka": 2}}, "two numbers"),
        ({"bounds": {"kaa": (0, 1)}}, 'mean "ka"'),
        ({"bounds": {"gut": (0, 1)}}, "prior.starts"),
        ({"bounds": {"ka": (-2, -1)}, "positive": ["ka"]}, "contradict its sign"),
        ({"bounds": {"ka": (0, 1)}, "guesses": {"ka": 2}}, "outside its bounds"),
        ({"guesses": {"x": 1}}, "takes no guess"),
    ],
)
def test_bad_bounds_and_guesses(prior, cause):
    with pytest.raises(InputError, match=cause):
        given(BLOOD, T, ABSORPTION, **prior)
