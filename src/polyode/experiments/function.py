"""Plain regression of a function on its inputs, as a transition that forgets the state."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from polyode.data.signals import Signal
from polyode.data.systems import System
from polyode.data.trajectories import Trajectories
from polyode.datasets import Dataset
from polyode.errors import InputError
from polyode.models.model import Model
from polyode.models.transitions import Map
from polyode.solvers.adaptive.inputs import Field
from polyode.solvers.adaptive.integration import Effort, Solution


@dataclass(frozen=True)
class Function(Map):
    """y = f(inputs). It is fitted as one step of a map from y = 0."""

    kind: ClassVar[str] = "function"

    def left_side(self, notation: Any, state: str, time: str) -> str:
        return notation.name(state)

    def solve(self, field: Field, x0: np.ndarray, t: np.ndarray, signal: Signal | None, effort: Effort) -> Solution:
        values = field(t, np.zeros((x0.shape[1], len(t))), signal and signal(t).T).T
        return np.tile(values, (len(x0), 1, 1)), np.full(len(x0), np.inf)


class FunctionValues(Dataset):
    """`train` is one run, in which the state f is a function of the input x."""

    def holding_out(self, share: float = 0.0, count: int = 0) -> Self:
        if share or count:
            raise InputError("These data are no time series, so data.validation does not apply.")
        return self

    def runs(self) -> tuple[Trajectories, None]:
        """Each value as the end of one step from an exact zero."""
        curve, t = self.train, np.array([0.0, 1.0])
        values = tuple(np.stack([np.zeros_like(f), f]) for f in curve.values[0])
        inputs = tuple(Signal(t, np.stack([x, x]), ("hold",)) for x in curve.inputs[0].values)
        errors = (np.array([[0], [np.nan]]),) * len(values)
        return replace(curve, times=(t,) * len(values), values=values, inputs=inputs, errors=errors), None

    def adapted(self, model: Model) -> Model:
        """Without the candidates that hold the state."""
        unknowns = model.unknowns
        assert unknowns is not None
        if model.hidden or unknowns.formulas or any(feature.has(model.variables[0]) for feature in model.features):
            raise InputError("Plain regression takes no equations or order, and its features cannot mention f.")
        kept = np.flatnonzero(model.exponents[unknowns.monomial, 0] == 0)
        if len(unknowns.monomial) and not len(kept):
            raise InputError("These data are no time series, so structure does not apply.")
        parts = {name: getattr(unknowns, name)[kept] for name in ("direction", "monomial", "degree", "signs")}
        required = tuple(np.flatnonzero(np.isin(kept, group)) for group in unknowns.required)
        return replace(model, unknowns=replace(unknowns, required=required, **parts), transition=Function())

    def variables(self, count: int) -> Sequence[int]:
        return range(1, count)


def values(
    function: str, interval: Sequence[float], points: int, noise: float = 0.0, sigma: float = 0.0, seed: int = 0
) -> FunctionValues:
    """Of an expression in x, at even steps. `noise` is a share of their spread, and `sigma` is in their own units."""
    if not (len(interval) == 2 and -np.inf < interval[0] < interval[1] < np.inf and 2 <= points <= 10**7):
        raise InputError("data.function needs data.interval=[low,high], and from 2 to 10,000,000 data.points.")
    system = System([f"f' = {function}", "x' = 0"], [[0, 0]])  # whose first rate is the function
    x = np.linspace(interval[0], interval[1], points)
    with np.errstate(all="ignore"):
        f = system.field(np.stack([np.zeros_like(x), x], axis=1))[:, :1]
    if not (np.isfinite(f).all() and np.ptp(f) > 0):
        raise InputError("data.function must be a finite function of x on data.interval, and not a constant.")
    f = f + np.hypot(noise * f.std(), sigma) * np.random.default_rng(seed).standard_normal(f.shape)
    rows = np.arange(len(x), dtype=float)
    inputs = (Signal(rows, x[:, None], ("hold",)),)
    train = Trajectories((rows,), (f,), ("f",), "row", input_names=("x",), inputs=inputs)
    return FunctionValues(train, [f"Took {len(x)} values of f = {function} on [{x[0]:g}, {x[-1]:g}]."], system=system)
