import numpy as np
import pytest

from polyode.data.arrays import from_arrays
from polyode.data.trajectories import Trajectories
from polyode.errors import InputError

T = np.arange(10.0)


def test_runs_are_selected_and_split_with_their_inputs_and_errors():
    data = from_arrays([T**2, T**3], [T, T], u=[1, 2], errors=0.5)
    head, tail = data.select([1]).split_tail(0.3)
    assert np.array_equal(np.r_[head.values[0], tail.values[0]][:, 0], T**3)
    assert tail.times[0].tolist() == [7, 8, 9] and tail.errors[0].shape == (3, 1) and tail.inputs[0](8).item() == 2
    with pytest.raises(InputError, match="too few rows"):
        data.split_tail(0.95)


@pytest.mark.parametrize(("t", "x"), [(T[::-1], T[:, None]), (T, T[1:, None]), (T, T)])
def test_invalid_trajectories_cannot_exist(t, x):
    with pytest.raises(InputError):
        Trajectories((t,), (x,), ("x",))


def test_detection_limits_follow_their_rows():
    x, limits = np.where(T < 8, T, np.nan)[:, None], np.where(T < 8, np.nan, 0.5)[:, None]
    data = Trajectories((T, T), (T[:, None], x), ("x",), limits=(np.full_like(x, np.nan), limits))
    np.testing.assert_equal(data.select([1]).split_tail(0.3)[1].limits[0].ravel(), [np.nan, 0.5, 0.5])
    with pytest.raises(InputError, match="detection limit"):
        Trajectories((T,), (T[:, None],), ("x",), limits=(limits,))
