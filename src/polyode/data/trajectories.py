"""Measured trajectories, checked once."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from polyode.data.signals import Signal


@dataclass(frozen=True)
class Trajectories:
    """One or more runs of a system, in the user's units.

    Times never decrease within a run; rows that share a time are replicates. NaN is a value not measured.
    `errors` holds each value's standard deviation: NaN where it is to be estimated, 0 where the value is exact.
    """

    times: tuple[Float[np.ndarray, " time"], ...]
    values: tuple[Float[np.ndarray, "time state"], ...]
    names: tuple[str, ...]
    time_name: str = "t"
    time_unit: str = ""
    labels: tuple[str, ...] = ()
    input_names: tuple[str, ...] = ()
    inputs: tuple[Signal, ...] = ()
    errors: tuple[Float[np.ndarray, "time state"], ...] | None = None

    def __len__(self) -> int:
        return len(self.times)
