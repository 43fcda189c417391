import pickle

import numpy as np
import pytest

from polyode.data.signals import as_signal
from polyode.errors import InputError

T = np.linspace(0, 10, 101)


def test_each_input_gets_the_rule_that_suits_it():
    noise = np.random.default_rng(0).normal(size=len(T))
    u = np.column_stack([np.sin(T), T, T > 3, noise, noise.cumsum(), np.ones_like(T)])
    assert as_signal(u, T).interpolation == ("cubic", "cubic", "hold", "hold", "hold", "hold")
    assert np.allclose(as_signal(u, T)(T[:-1] + 0.05)[:, 0], np.sin(T[:-1] + 0.05), atol=1e-5)


def test_a_held_sample_lasts_until_the_next_and_the_ends_hold():
    signal = as_signal([[1, 1], [np.nan, np.nan], [3, 3], [3, 4]], [0, 1, 2, 3], ("hold", "linear"))
    assert signal([-1, 1.5, 2, 9]).tolist() == [[1, 1], [1, 2.5], [3, 3], [3, 4]]
    assert pickle.loads(pickle.dumps(signal))([1.5]).tolist() == [[1, 2.5]]
    assert as_signal([1, np.nan, 3, 3], [0, 1, 2, 3], "hold").knots.tolist() == [2]


def test_the_number_of_rules_tells_constants_from_samples():
    assert as_signal([1, 2], [0, 1], ("hold", "hold"))(5).tolist() == [[1, 2]]
    assert as_signal([1, 2], [0, 1], ("hold",))(5).tolist() == [[2]]


@pytest.mark.parametrize(
    ("u", "rule"), [(T, "spline"), (T * np.nan, "auto"), (np.inf, "auto"), (lambda t: "on", "auto")]
)
def test_refusals(u, rule):
    with pytest.raises(InputError):
        as_signal(u, T, rule)
