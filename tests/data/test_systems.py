import numpy as np
import pytest

from polyode.data import systems
from polyode.data.systems import METHODS, System
from polyode.errors import InputError


def test_samples_follow_the_solution_and_the_seed():
    clean = System(["x'' = -4*x"], [[1, 0], [0, 2]], points=500).sample()
    t = clean.times[0]
    assert clean.names == ("x", "x'") and np.abs(clean.values[1][:, 0] - np.sin(2 * t)).max() < 1e-11
    noisy = System(["x'' = -4*x"], [[1, 0], [0, 2]], points=500, noise=0.1)
    assert np.allclose((noisy.sample(1).values[0] - clean.values[0]).std(axis=0), [0.0707, 0.1414], rtol=0.1)
    assert np.array_equal(noisy.sample(0).values, noisy.sample(0).values)


def test_terms_and_field():
    system = System(["dx/dt = x*(1.5 - y)", "y' = 2"], [[1, 1]])
    assert system.terms() == {(0, (1, 0)): 1.5, (0, (1, 1)): -1, (1, (0, 0)): 2}
    assert system.field([[2, 1], [0, 0]]).tolist() == [[1, 2], [0, 2]]
    assert System(["x' = sin(x)"], [[1]]).terms() is System(["x' = t"], [[1]]).terms() is None


def test_euler_takes_one_step_a_sample():
    assert System(["x' = -x"], [[1]], times=[0, 0.5, 1], method="euler").sample().values[0].ravel().tolist() == [
        1,
        0.5,
        0.25,
    ]


@pytest.mark.parametrize("method", METHODS)
def test_blow_up_is_an_error(method):
    with pytest.raises(InputError, match="blows up"):
        System(["x' = x^2"], [[1]], method=method, tolerance=1e-4).sample()


def test_stiffness_names_its_cure(monkeypatch):
    monkeypatch.setattr(systems, "BUDGET", 1000)
    stiff = {"equations": ["x' = -1e9*(x - cos(t))"], "starts": [[1]], "points": 10, "tolerance": 1e-6}
    with pytest.raises(InputError, match="Radau"):
        System(**stiff).sample()
    assert System(**stiff, method="Radau").sample().values[0][-1] == pytest.approx(np.cos(10), abs=1e-5)


@pytest.mark.parametrize(
    "change",
    [
        {"equations": []},
        {"equations": ["x' = y"]},
        {"starts": [[1, 2]]},
        {"points": 10**10},
        {"t_end": 0},
        {"noise": -1},
        {"method": "rk"},
    ],
)
def test_refusals(change):
    with pytest.raises(InputError):
        System(**{"equations": ["x' = -x"], "starts": [[1]]} | change)
