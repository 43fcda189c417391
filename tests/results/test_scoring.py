from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from models import absorption, as_fitted, equations, lag, lorenz, pendulum, predation, sampled

from polyode.data.signals import as_signal
from polyode.data.trajectories import Trajectories
from polyode.models import transitions
from polyode.models.field import NumpyField
from polyode.results.review import review, with_ladder
from polyode.results.scoring import MAX_TRAJECTORIES, score

T = np.linspace(0, 10, 200)


def test_the_right_model_is_left_with_the_noise():
    result = score(predation(), sampled(predation(), [[1, 1], [2, 1]], T, noise=0.1))
    assert result.error == pytest.approx(0.1, rel=0.06)
    assert result.r2 == pytest.approx(0.99, abs=0.002)
    assert result.window_error == pytest.approx(0.1, rel=0.15)


def test_any_simulator_will_do():
    data, model = sampled(predation(), [[1, 1]], T, noise=0.1), predation()
    of_network = {"numpy_field": NumpyField(model), "scoring_tolerance": 1e-6}
    network = SimpleNamespace(states=model.states, hidden=0, inputs=(), transition=model.transition, **of_network)
    assert score(network, data).error == pytest.approx(score(model, data).error, rel=1e-3)


def test_gaps_and_replicates():
    data = sampled(predation(), [[1, 1]], T.repeat(2))
    data.values[0][np.random.default_rng(0).random((400, 2)) < 0.4] = np.nan
    data.values[0][:6, 0] = np.nan
    assert score(predation(), data).error < 1e-6


def test_units_do_not_matter():
    data = sampled(predation(), [[1, 1]], T, noise=0.1)
    model = replace(predation(), coefficients=np.array([[1.5, 0, -1e6], [0, -3, 1e-6]]) * 1e6)
    scaled = Trajectories((T * 1e-6,), (data.values[0] * [1e6, 1e-6],), data.names)
    assert score(model, scaled).error == pytest.approx(score(predation(), data).error, rel=1e-4)


def test_a_hidden_start_is_fitted():
    result = score(pendulum(), sampled(pendulum(), [[0.5, 2]], T))
    np.testing.assert_allclose(result.runs[0].simulated[0], [0.5, 2], rtol=1e-6)
    assert result.window_error < 1e-6


def test_known_starts_are_respected():
    values = absorption().simulate([0.1, 5], T, 4.0)[:, :1]
    errors = np.where(T == 0, 0, np.nan)[:, None]
    data = Trajectories((T,), (values,), ("c",), input_names=("dose",), inputs=(as_signal(4.0, T),), errors=(errors,))
    assert score(absorption(), data).runs[0].simulated[0].tolist() == [0.1, 4]


def test_chaos_leaves_the_data_but_not_the_windows():
    result = score(lorenz(), sampled(lorenz(), [[-8, 8, 27]], np.linspace(0, 40, 2001), noise=0.05))
    assert result.window_error < 0.06 and 0.3 < result.error < 1.5


def test_many_trajectories_are_sampled():
    many = np.random.default_rng(0).uniform(1, 3, (500, 2))
    result = score(predation(), sampled(predation(), many, T[:10]))
    assert len(result.runs) == MAX_TRAJECTORIES and result.runs[-1].index == 499 and result.error < 1e-7


def test_a_blow_up_scores_infinity():
    data = Trajectories((T,), (1 + T[:, None],), ("x",))
    assert score(equations("x", {("x", (2,)): 1, ("x", (0,)): 1}), data).r2 == -np.inf


def test_a_growing_model_starts_low_enough():
    data = Trajectories((T,), (2 + np.sin(T)[:, None],), ("x",))
    shape, x = np.exp(1.5 * T), data.values[0][:, 0]
    best = np.sqrt(np.mean((x - shape * (shape @ x) / (shape @ shape)) ** 2)) / x.std()
    assert score(equations("x", {("x", (1,)): 1.5}), data).error == pytest.approx(best, rel=1e-3)


@pytest.mark.parametrize(("rate", "most"), [(-0.3, 1), (0.3, 5)], ids=["forgets its start", "blows up"])
def test_a_long_record_is_simulated_only_a_few_times(rate, most, monkeypatch):
    t, u = np.arange(3000) / 10, np.random.default_rng(0).normal(size=3000)
    values = lag().simulate([1], t, u)
    data = Trajectories((t,), (values,), ("x",), input_names=("u",), inputs=(as_signal(u, t),))
    model, rows, solve = replace(lag(), coefficients=np.array([[rate, 0.3]])), [], transitions.solve
    monkeypatch.setattr(
        transitions, "solve", lambda field, x0, t, *rest: rows.append(len(t)) or solve(field, x0, t, *rest)
    )
    assert (score(model, data).error < 1e-8) == (rate < 0)
    assert 1 <= rows.count(len(t)) <= most


def test_the_blow_up_doubt():
    square, growth = equations("x", {("x", (2,)): 1}), equations("x", {("x", (1,)): 2})
    (doubt,) = review(as_fitted(square, [1 / 12], T), sampled(square, [[1 / 12]], T)).doubts
    assert doubt.kind == "blow-up" and "t = 12" in doubt.message
    spiral = equations("xy", {("x", (3, 0)): 0.1, ("x", (0, 3)): -2, ("y", (3, 0)): 2, ("y", (0, 3)): 0.1})
    assert review(as_fitted(spiral, [0.6, 0], T), sampled(spiral, [[0.6, 0]], T)).doubts
    assert not review(as_fitted(growth, [1], T), sampled(growth, [[1]], T)).doubts
    assert not review(as_fitted(lorenz(), [1, 1, 1], 5 * T), sampled(lorenz(), [[1, 1, 1]], 5 * T)).doubts


def test_the_ladder_holds_the_chosen_model_once():
    small = equations("xy", {("x", (0, 0)): 0.1}, evidence=-50)
    data = sampled(predation(), [[1, 1]], T)
    ladder = with_ladder(predation(), score(predation(), data), [predation(), small], data).alternatives
    assert [rung.size for rung in ladder] == [1, 4]
    assert ladder[0].simulation_error > 0.9 and ladder[1].simulation_error < 1e-7
