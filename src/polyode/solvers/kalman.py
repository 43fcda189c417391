"""The Kalman filter's update."""

import numpy as np
from jaxtyping import Float


def kalman_update(
    mean: Float[np.ndarray, " state"],
    covariance: Float[np.ndarray, "state state"],
    slope: Float[np.ndarray, " state"],
    value: float,
) -> tuple[np.ndarray, np.ndarray, float]:
    """The mean and the covariance once `value` = slope · x has been measured with unit variance.

    Also the innovation: the value less its prediction, in standard deviations.
    """
    spread = covariance @ slope
    variance, surprise = slope @ spread + 1, value - slope @ mean
    gain = spread / variance
    return mean + gain * surprise, covariance - np.outer(gain, spread), surprise / np.sqrt(abs(variance))
