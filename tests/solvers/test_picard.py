import numpy as np
import pytest
from models import equations

from polyode.data.signals import as_signal
from polyode.errors import DoubtWarning
from polyode.models.field import NumpyField
from polyode.solvers.adaptive import picard
from polyode.solvers.adaptive.integration import Effort
from polyode.solvers.adaptive.piecewise import solve

T = np.linspace(0, 20, 301)
U = np.random.default_rng(0).normal(size=len(T))
STARTS = np.array([[1.0, 0], [0, 0], [-2, 1]])


def duffing(damping):
    terms = {("x", (0, 1, 0)): 1, ("v", (0, 1, 0)): -damping, ("v", (3, 0, 0)): -1, ("v", (0, 0, 1)): 1}
    return NumpyField(equations("xv", terms, inputs=("u",)))


@pytest.mark.parametrize("rule", ["hold", "linear", "cubic"])
@pytest.mark.parametrize("t", [T, np.linspace(0.01, 21, 1000), T[::-50]], ids=["samples", "between", "backwards"])
def test_windows_give_what_stepping_does_with_less_work(rule, t, monkeypatch):
    signal, quick, slow = as_signal(U, T, rule), Effort(), Effort()
    values, reached = solve(duffing(0.1), STARTS, t, signal, quick)
    monkeypatch.setattr(picard, "MOST_VALUES", 0)
    np.testing.assert_allclose(values, solve(duffing(0.1), STARTS, t, signal, slow)[0], atol=1e-6)
    assert np.isinf(reached).all()
    assert Effort.evaluations - quick.evaluations < (Effort.evaluations - slow.evaluations) / 3


def test_a_stiff_field_is_left_to_the_stepping_solver(monkeypatch):
    signal, mixed, plain = as_signal(U, T, "hold"), Effort(), Effort()
    values, _ = solve(duffing(1e4), STARTS[:1], T, signal, mixed)
    monkeypatch.setattr(picard, "MOST_VALUES", 0)
    np.testing.assert_array_equal(values, solve(duffing(1e4), STARTS[:1], T, signal, plain)[0])
    assert Effort.evaluations - mixed.evaluations < 1.1 * (Effort.evaluations - plain.evaluations)


def test_a_blow_up_inside_a_window_has_its_time():
    """x' = u x² with u = t, so 1/x falls by t²/2."""
    model = equations("x", {("x", (2, 1)): 1}, inputs=("u",), interpolation=("linear",))
    with pytest.warns(DoubtWarning, match=r"1 of 2 .* t = 10\.0099"):
        x = model.simulate([[1 / 50.1], [-1]], T, T)[..., 0]
    exact = 1 / (np.array([[50.1], [-1]]) - T**2 / 2)
    exact[0, T > 10.01] = np.nan
    np.testing.assert_allclose(x, exact, rtol=1e-8)
