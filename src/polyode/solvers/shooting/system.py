"""Equations over some runs, ready to be solved for a batch of parameters."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int
from sympy import Expr

from polyode.solvers.shooting.tape import Tape, record

MOST_STEPS = 300  # of a run, at a tolerance of 1e-4. A solution that needs more is blowing up, or races past the data


@dataclass(frozen=True)
class ShootingSystem:
    """In the user's units. At each node the `outputs` are taken, and then the states become `onward`."""

    states: Sequence[Expr]
    time: Expr
    starts: Sequence[Expr]
    rates: Sequence[Expr]
    outputs: Sequence[Expr]
    onward: Sequence[Expr]
    # Each constant in each run: a parameter's number, or where that is negative, the value in `fixed`.
    parameters: Mapping[Expr, Int[np.ndarray, " run"]]
    t: Float[np.ndarray, " node"]
    opens: Int[np.ndarray, " run"]  # each run's first node
    sizes: Float[np.ndarray, " state"]  # typical ones, far under which a state's error is of no account
    fixed: Mapping[Expr, Float[np.ndarray, " run"]] = field(default_factory=dict)
    inputs: Mapping[Expr, Float[np.ndarray, "node power"]] = field(default_factory=dict)  # on to the next node
    known: Mapping[Expr, Float[np.ndarray, " node"]] = field(default_factory=dict)  # not for the rates
    step: float = 0.0  # of a map

    def solve(
        self, theta: Float[np.ndarray, "batch parameter"], tolerance: float, count: Callable[[float, float], None]
    ) -> Float[np.ndarray, "batch node output 1+parameter"]:
        """The outputs with their derivatives: NaN where a solution fails. `count` is told the work."""
        from polyode.solvers.shooting.kernel import shoot

        outputs = np.zeros((len(theta), len(self.t), len(self.outputs), 1 + theta.shape[1]))
        most = int(MOST_STEPS * (1e-4 / tolerance) ** 0.25)
        for each, y in zip(np.ascontiguousarray(theta), outputs):
            work = shoot(self.tape, *self._arrays, float(self.step), tolerance, most, each, y)
            if work < 0:
                y[:] = np.nan
            count(2, abs(work) / 3 + y.size)
        return outputs

    @cached_property
    def tape(self) -> Tape:
        changing = [*self.states, self.time, *self.inputs, *self.known]
        groups = self.starts, self.rates, [*self.onward, *self.outputs]
        return record(groups, changing, list(self.parameters))

    @cached_property
    def _arrays(self) -> tuple[np.ndarray, ...]:
        runs, nodes = len(self.opens), len(self.t)
        source = np.reshape(list(self.parameters.values()), (-1, runs)).T
        fixed = np.reshape([self.fixed.get(name, np.zeros(runs)) for name in self.parameters], (-1, runs)).T
        source = np.where(source >= 0, source, -1 - np.arange(source.size).reshape(source.shape))
        drive = np.stack(list(self.inputs.values()), axis=2) if self.inputs else np.zeros((nodes, 1, 0))
        known = np.reshape(list(self.known.values()), (-1, nodes)).T
        source, opens = (np.array(each, np.int64, order="C") for each in (source, np.r_[self.opens, nodes]))
        values = (np.array(each, float, order="C") for each in (self.t, drive, known, 1e-6 * self.sizes))
        return source, fixed.astype(float).ravel(), opens, *values
