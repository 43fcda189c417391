import numpy as np
import pandas as pd
import pytest

from polyode.data.arrays import from_arrays
from polyode.errors import InputError, ReadingWarning

T = np.arange(6) / 2
X = np.column_stack([T**2, np.cos(T)])
FRAME = pd.DataFrame({"time": T, "a": X[:, 0], "b": X[:, 1]})


@pytest.mark.parametrize(
    ("x", "t"),
    [
        (X, T),
        (X.tolist(), 0.5),
        (list(X), T),
        ([X], [T]),
        (X[None], T),
        (X[::-1], T[::-1]),
        (FRAME, None),
        (FRAME, "time"),
        (FRAME, FRAME["time"]),
        (FRAME.assign(note="text").set_index("time"), None),
        (pd.DataFrame(X, index=T), None),
    ],
)
def test_every_form_gives_the_same_run(x, t):
    data = from_arrays(x, t)
    assert len(data) == 1 and np.array_equal(data.times[0], T) and np.array_equal(data.values[0], X)


def test_runs_of_different_lengths_and_column_orders():
    data = from_arrays([FRAME, FRAME[["b", "time", "a"]][:4]])
    assert data.names == ("a", "b") and np.array_equal(data.values[1], X[:4])
    data = from_arrays([X[:, 0], X[:4, 1]], [0.5, 2.0])
    assert data.names == ("x0",) and data.times[1][-1] == 6


def test_names_pick_or_rename():
    assert np.array_equal(from_arrays(FRAME, feature_names=["b", "a"]).values[0], X[:, ::-1])
    assert from_arrays(FRAME, feature_names=["p", "q"]).names == ("p", "q")
    assert from_arrays(X, T, feature_names=["t", "q"]).time_name == "time"


def test_dates():
    dates = pd.date_range("2024-01-01", periods=6, freq="12h", tz="UTC")
    for data in (from_arrays(pd.DataFrame(X, index=dates)), from_arrays(X, dates)):
        assert data.time_unit == "h" and np.array_equal(data.times[0], 24 * T)
    assert np.array_equal(from_arrays(X, dates, time_unit="days").times[0], T)


def test_inputs():
    assert from_arrays(X, T, u=np.sin).inputs[0](9.0).item() == np.sin(9.0)
    assert [u(1.2).item() for u in from_arrays([X, X], T, u=[3, 4]).inputs] == [3, 4]
    assert from_arrays([X, X], T, u=[[3, 4], [5, 6]]).inputs[1](0.0).tolist() == [[5, 6]]
    for u in ("b", FRAME["b"], FRAME[["b"]]):
        data = from_arrays(FRAME, u=u)
        assert (data.names, data.input_names) == (("a",), ("b",)) and np.allclose(data.inputs[0](T), X[:, 1:])
    assert from_arrays(FRAME, u=["time"]).time_is_input


def test_errors():
    assert (from_arrays(X, T, errors=0.1).errors[0] == 0.1).all()
    assert (from_arrays([X, X], T, errors=[0.1, 0.2]).errors[1] == [0.1, 0.2]).all()
    assert np.array_equal(from_arrays([X, X], T, errors=[X**2, X**4]).errors[1], X**4)
    assert np.array_equal(from_arrays(X[:, 0], T, errors=T).errors[0][:, 0], T)
    np.testing.assert_equal(from_arrays(FRAME, errors={"b": 2}, exact_start=True).errors[0][:2], [[0, 0], [np.nan, 2]])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"x": X}, "Give t"),
        ({"x": [], "t": 1}, "no rows"),
        ({"x": X.T, "t": T}, "2 rows"),
        ({"x": X, "t": -1}, "positive"),
        ({"x": X, "t": T.round()}, "repeats"),
        ({"x": X, "t": np.where(T == 1, np.nan, T)}, "needs its time"),
        ({"x": X[:3], "t": 1}, "Too few"),
        ({"x": X * [1, 0], "t": T}, '"x1" is constant'),
        ({"x": X * [1, np.inf], "t": T}, '"x1" is infinite'),
        ({"x": X * 1j, "t": T}, "real numbers"),
        ({"x": np.ones((2, 2000)), "t": 1}, "limit"),
        ({"x": [X, X[:, :1]], "t": T}, "differ in their columns"),
        ({"x": FRAME.assign(a=[1, 2, "oops", 4, 5, 6])}, '"oops" in row 2'),
        ({"x": FRAME, "t": "tim"}, 'mean "time"'),
        ({"x": FRAME[["a", "b"]]}, "plainly time"),
        ({"x": X, "t": T, "feature_names": ["a", "a"]}, "twice"),
        ({"x": X, "t": T, "feature_names": ["a"]}, "1 names"),
        ({"x": X, "t": T, "u": np.ones((4, 1))}, "shape"),
        ({"x": X, "t": T, "u": T[1:]}, "5 values"),
        ({"x": X, "t": T, "errors": -1}, "negative"),
        ({"x": X, "t": T, "errors": [1, 2, 3]}, "errors must be"),
    ],
)
def test_refusals(arguments, cause):
    with pytest.raises(InputError, match=cause):
        from_arrays(**arguments)


def test_replicates_and_records_that_are_only_scored():
    assert len(from_arrays(np.r_[X, X], np.r_[T, T], replicates=True).times[0]) == 12
    assert from_arrays(np.ones((2, 1)), 1, check=False).values[0].shape == (2, 1)


def test_derivatives_given_as_inputs_are_noticed():
    t = np.linspace(0, 10, 200)
    x = np.c_[np.sin(t), np.exp(-t / 5)] + 0.02 * np.random.default_rng(0).standard_normal((200, 2))
    with pytest.warns(ReadingWarning, match='"u0" is the derivative of "x0".*"u1" is the derivative of "x1"'):
        from_arrays(x, t, np.c_[np.cos(t), -np.exp(-t / 5) / 5])
    assert not from_arrays(x, t, np.c_[np.sin(t) + np.cos(t), 2 * np.cos(t)]).rates_among_inputs()
