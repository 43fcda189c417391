"""How a model's right-hand side f carries the state from one time to the next."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from jaxtyping import Float

from polyode.data.signals import Signal
from polyode.errors import InputError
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


@dataclass(frozen=True)
class Map(Transition):
    """A discrete map, x(k+1) = f(x(k)). One step of it is Euler's step of unit length along f(x) - x."""

    kind: ClassVar[str] = "map"
    carry: ClassVar[float] = 1.0
    solver: ClassVar[str | None] = "euler"
    quadrature: ClassVar[tuple[float, ...]] = (1.0, 0.0, 0.0)
    step: float = 1.0  # the time from k to k + 1

    def __post_init__(self) -> None:
        if not self.step > 0:
            raise InputError("A map's step must be positive.")

    def fitted_to(self, steps: Float[np.ndarray, " step"]) -> Self:
        fitted = replace(self, step=float(np.median(steps[steps < 1.5 * steps.min()])))
        fitted.counted(steps)
        return fitted

    def time_units(self, steps: Float[np.ndarray, " step"]) -> tuple[float, float]:
        return self.step, 1.0

    def left_side(self, notation: Any, state: str, time: str) -> str:
        return f"{notation.name(state)}(k+1)"

    def counted(self, spans: np.ndarray) -> np.ndarray:
        """In whole steps. Months and years pass as even."""
        counts = np.round(spans / self.step)
        if (counts < 0).any() or (np.abs(spans / self.step - counts) > 0.1).any():
            raise InputError(f"A map moves forwards by whole steps of {self.step:g}. Give times that do so too.")
        return counts.astype(int)

    def solve(self, field: Field, x0: np.ndarray, t: np.ndarray, signal: Signal | None, effort: Effort) -> Solution:
        values, reached, x = np.full((len(x0), len(t), x0.shape[1]), np.nan), np.full(len(x0), np.inf), x0.T
        for row, count in enumerate(np.r_[0, self.counted(np.diff(t))]):
            effort.evaluations -= count
            effort.exhausted |= effort.evaluations < 0
            for now in t[row - 1] + self.step * np.arange(count * (not effort.exhausted)):
                with np.errstate(all="ignore"):
                    x = field(now, x, signal and signal(now).T)
            x = np.where((np.abs(x) < effort.bound).all(axis=0) & (not effort.exhausted), x, np.nan)
            values[:, row], reached = x.T, np.where(np.isnan(x[0]), np.minimum(reached, t[row]), reached)
        return values, reached

    def drawn_at(self, t: Float[np.ndarray, " time"]) -> Float[np.ndarray, " time"]:
        return t[0] + self.step * np.unique(np.round((t - t[0]) / self.step))
