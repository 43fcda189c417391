import numpy as np
import pytest
from benchmarks.random_systems import random_record
from cases import doubts, fit, fit_system, predation, terms

from polyode import DoubtWarning, PolyODE
from polyode.data.systems import System
from polyode.inference.posterior import Gaussian
from polyode.selection.averaging import _widening


def test_a_clear_case_raises_none():
    model = fit_system(predation(noise=0.02))
    assert not doubts(model)
    assert (model.summary()["probability"] > 0.99).all()


def test_one_orbit_on_a_circle():
    data = System(["x' = y^2 - x^2 - 256", "y' = -2*x*y"], [[0, 17.6]], 1, 200).sample(0)
    with pytest.warns(DoubtWarning, match="Several models fit equally well"):
        PolyODE().fit(data.values[0], data.times[0])


def test_a_missing_state():
    t = np.arange(0, 10, 0.01)
    with pytest.warns(DoubtWarning, match="state or an input may be missing"):
        PolyODE(hidden=0).fit(np.cos(t), t)


def test_a_degree_too_low():
    assert "unexplained" in doubts(fit_system(System(["x' = y", "y' = y - x^2*y - x"], [[2, 0]], 20), PolyODE(2)))


def test_a_series_is_not_taken_for_the_truth():
    pendulum = System(["x' = y", "y' = -sin(x)"], [[2.5, 0], [1, 0]], 20)
    assert "unexplained" in doubts(fit_system(pendulum, PolyODE(laws=())))


def test_a_state_too_fast_for_the_sampling():
    t = np.linspace(0, 5, 80)
    model = fit(np.c_[np.exp(-t), np.sin(400 * t**2)] + 0.01 * np.random.default_rng(0).standard_normal((80, 2)), t)
    assert "sample more often" in model.equations_.doubts[0].message


def test_too_little_data_to_choose():
    t = np.linspace(0, 1, 12)
    model = fit(1 + 0.3 * t + 0.02 * np.random.default_rng(0).standard_normal(12), t)
    assert "rivals" in doubts(model)
    assert model.summary()["probability"].min() < 0.9


def test_an_interval_takes_in_a_rival_that_moves_the_coefficient():
    def gaussian(active, theta):
        return Gaussian(np.array(active), np.array(theta), 0.1 * np.eye(len(active)), *[None] * 6)

    own = gaussian([0], [1.0])
    assert _widening([(1.0, own)], [(0.9, own), (0.1, gaussian([0, 1], [1.0, 2.0]))]) == pytest.approx(1, rel=0.03)
    # Half of the rival's tenth must lie inside, so the interval reaches its mean.
    widened = _widening([(1.0, own)], [(0.9, own), (0.1, gaussian([0, 1], [2.0, 2.0]))])
    assert 0.196 * widened == pytest.approx(1, rel=0.03)


def test_the_ladder_has_the_best_of_each_size():
    ladder = fit_system(predation(noise=0.05)).alternatives()
    evidence = {rung.size: rung.evidence for rung in sorted(ladder, key=lambda rung: rung.evidence)}
    assert {3, 4, 5} <= evidence.keys()
    assert evidence[3] < -100 and -10 < evidence[5] < evidence[4] == 0


def test_calibration_on_random_systems():
    covered, undoubted = [], []
    for seed in range(30):
        record = random_record(seed)
        model = fit(record.values, record.times)
        right = terms(model).keys() == record.terms.keys()
        undoubted += [right] * (not doubts(model) - {"blow-up"})
        if right:
            table, truth = model.summary(), [record.terms[term] for term in terms(model)]
            covered += list((table["low"] <= truth) & (truth <= table["high"]))
    assert len(undoubted) >= 24 and np.mean(undoubted) >= 0.95
    assert 0.88 < np.mean(covered) < 0.995
