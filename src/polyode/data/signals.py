"""Inputs as functions of time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

INTERPOLATIONS = ("hold", "linear", "cubic")


@dataclass(frozen=True)
class Signal:
    """The inputs of one trajectory: samples joined by each input's rule, or the function they were taken from."""

    times: Float[np.ndarray, " time"]
    values: Float[np.ndarray, "time input"]
    interpolation: tuple[str, ...]
    function: Callable[[float], object] | None = None

    def __call__(self, t: Float[np.ndarray, " point"]) -> Float[np.ndarray, "point input"]:
        """The inputs at any times. Outside the samples, the nearest one holds."""
        raise NotImplementedError
