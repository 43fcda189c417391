import numpy as np
import pytest
from cases import assert_recovers, fit, noisy, predation
from scipy.signal import lfilter

DATA = predation(points=300).sample(0)
T, X = DATA.times[0], DATA.values[0]
NORMAL = np.random.default_rng(3).standard_normal(X.shape)


def test_each_state_has_its_own_level():
    noise = fit(X + [0.2, 0.005] * NORMAL, T).equations_.noise
    assert noise.level == pytest.approx([0.2, 0.005], rel=0.15)
    assert not noise.growth.any() and not noise.process_noise.any() and not len(noise.outliers)


def test_noise_that_grows_with_the_value():
    model = fit(X * (1 + 0.05 * NORMAL), T)
    assert_recovers(model, predation(), 0.01)
    assert model.equations_.noise.growth == pytest.approx([0.05, 0.05], rel=0.2)


@pytest.mark.parametrize("rows", [[7, 40, 41, 90, 150, 222, 260], [0, 299], range(5, 300, 12)])
def test_outliers_are_found_and_lose_their_weight(rows):
    x, spoiled = noisy(X, 0.02), {(0, row, row % 2) for row in rows}
    for _, row, state in spoiled:
        x[row, state] += 3 * X[:, state].std() * (-1) ** (row // 3)
    model = fit(x, T)
    assert_recovers(model, predation(), 0.01)
    assert set(map(tuple, model.equations_.noise.outliers.tolist())) == spoiled


def test_process_noise_is_told_from_measurement_error():
    rng = np.random.default_rng(0)
    x = lfilter([1], [1, -np.exp(-0.1)], 0.3 * np.sqrt(0.1) * rng.standard_normal(4000))
    model = fit(x + 0.05 * rng.standard_normal(4000), 0.1)
    assert model.coefficients()[model.coefficients() != 0] == pytest.approx([-1], rel=0.2)
    assert model.equations_.noise.process_noise == pytest.approx([0.3], rel=0.15)
    assert model.equations_.noise.level == pytest.approx([0.05], rel=0.25)


def test_given_errors_set_the_intervals():
    narrow, wide = (fit(X + 0.05 * NORMAL, T, errors=level).summary()["std"] for level in (0.05, 0.1))
    assert (wide / narrow).to_numpy() == pytest.approx(2, rel=0.02)


def test_errors_per_value_weigh_each():
    errors = np.where(np.arange(len(X))[:, None] % 3, 1.0, 0.001) * np.ones_like(X)
    assert_recovers(fit(X + errors * NORMAL, T, errors=errors), predation(), 5e-4)


def test_an_exact_first_row_is_met():
    x = np.r_[X[:1], noisy(X, 0.1)[1:]]
    assert fit(x, T, exact_start=True).equations_.starts[0] == pytest.approx(X[0], abs=1e-5)


def test_one_level_for_all_states():
    first, second = fit(X + [0.1, 0.05] * NORMAL, T, errors="shared").equations_.noise.level
    assert first == pytest.approx(second) == pytest.approx(0.079, rel=0.15)
