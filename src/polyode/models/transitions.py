"""How a model's right-hand side f carries the state from one time to the next."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from jaxtyping import Float

from polyode.data.signals import Signal
from polyode.solvers.adaptive.inputs import Field
from polyode.solvers.adaptive.integration import Effort, Solution
from polyode.solvers.adaptive.piecewise import solve


@dataclass(frozen=True)
class Transition:
    """An ODE's flow, dx/dt = f(x). Another kind of transition overrides these members, and nothing else changes."""

    kind: ClassVar[str] = "flow"  # in a saved file
    carry: ClassVar[float] = 0.0  # the state changes by f(x) - carry · x
    solver: ClassVar[str | None] = None  # a tableau that is exact with one substep for each unit of scaled time
    quadrature: ClassVar[tuple[float, ...]] = (1 / 6, 4 / 6, 1 / 6)  # f's weights at a segment's start, middle and end

    def fitted_to(self, steps: Float[np.ndarray, " step"]) -> Self:
        """For data with these steps in time."""
        return self

    def time_units(self, steps: Float[np.ndarray, " step"]) -> tuple[float, float]:
        """The unit of scaled time, and what f is multiplied by to give the change in that time."""
        return (float(np.median(steps)),) * 2

    def left_side(self, notation: Any, state: str, time: str) -> str:
        return notation.derivative(state, time)

    def solve(
        self, field: Field, x0: Float[np.ndarray, "start state"], t: np.ndarray, signal: Signal | None, effort: Effort
    ) -> Solution:
        """The states at the times `t`, and the time at which each start failed, or infinity."""
        return solve(field, x0, t, signal, effort)

    def drawn_at(self, t: Float[np.ndarray, " time"]) -> Float[np.ndarray, " time"]:
        """The times nearest to these at which the state is defined."""
        return t
