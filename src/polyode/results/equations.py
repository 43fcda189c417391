"""What a fit finds, in the user's names and units."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import sympy
from jaxtyping import Float, Int
from sympy import Expr

from polyode.data.names import listing
from polyode.data.signals import as_floats
from polyode.errors import InputError
from polyode.models.field import NumpyField
from polyode.models.simulation import simulate


@dataclass(frozen=True)
class Noise:
    """Each measured state's scatter. A value x has variance level² + (growth · x)²."""

    level: Float[np.ndarray, " state"]
    growth: Float[np.ndarray, " state"]
    drift: Float[np.ndarray, " state"]  # the model's own error: a random walk's spread after one unit of time
    outliers: Int[np.ndarray, "outlier 3"]  # trajectory, row, state


@dataclass(frozen=True)
class Doubt:
    """Something that the data do not settle, in plain words."""

    kind: str  # "rivals", "unexplained", "unidentified" or "blow-up"
    message: str


@dataclass(frozen=True)
class Equations:
    """d(states)/dt = coefficients @ monomials(states, inputs, features)."""

    states: tuple[str, ...]  # the measured ones first
    exponents: Int[np.ndarray, "monomial variable"]
    coefficients: Float[np.ndarray, "state monomial"]
    inputs: tuple[str, ...] = ()
    interpolation: tuple[str, ...] = ()  # how each input's samples were joined
    features: tuple[Expr, ...] = ()
    time: str = "t"
    time_unit: str = ""
    hidden: int = 0  # how many of the states, counted from the end, were never measured
    rate_of: tuple[int, ...] = ()  # at order 2, for each hidden state, the state whose rate it is
    known_starts: dict[str, float | str] = field(default_factory=dict)  # a hidden state's start: a number or an input
    static: bool = False  # no ODE: the right-hand sides are the values of `states`, as functions of the inputs
    constants: dict[str, float] = field(default_factory=dict)  # of a given model; features may hold their symbols
    reactions: dict[str, tuple[float, float]] = field(default_factory=dict)  # "a + b -> c": rate constant and its std
    # Of the non-zero coefficients in row-major order, then the constants, then the first trajectory's last state.
    covariance: Float[np.ndarray, "estimate estimate"] | None = None
    freedom: float = np.inf  # degrees of freedom of Student's t, for the intervals
    probability: Float[np.ndarray, "state monomial"] | None = None  # that each term belongs
    starts: Float[np.ndarray, "trajectory state"] | None = None  # the fitted state at each trajectory's first time
    ends: Float[np.ndarray, "trajectory state"] | None = None  # and at its last
    noise: Noise | None = None
    evidence: float = 0.0  # natural log of the odds against the chosen model: 0 for it, negative for the others
    doubts: tuple[Doubt, ...] = ()
    span: tuple[float, float] | None = None  # the first trajectory's first and last time
    simulation_error: float | None = None  # on the training data
    alternatives: tuple[Equations, ...] = ()  # the ladder, by size, this model included

    def __post_init__(self) -> None:
        states, names = len(self.states), (*self.states, *self.inputs, *self.constants)
        estimates = self.size + len(self.constants) + states
        rules = {
            "every state, input and constant needs its own name": states > 0 and len(set(names)) == len(names),
            "each monomial needs an exponent for each variable": self.exponents.shape[1:] == (len(self.variables),),
            "each state needs a coefficient for each monomial": self.coefficients.shape
            == (states, len(self.exponents)),
            "at least one state is measured": 0 <= self.hidden < states,
            "each hidden state is the rate of a measured one, or none is": len(self.rate_of) in (0, self.hidden)
            and all(0 <= state < self.measured for state in self.rate_of),
            "each input has one interpolation": len(self.interpolation) in (0, len(self.inputs)),
            "the covariance covers the terms, the constants and the last state": self.covariance is None
            or self.covariance.shape in [(estimates,) * 2, (estimates - states,) * 2],
            "each term has a probability": self.probability is None
            or self.probability.shape == self.coefficients.shape,
            "a known start is a state's": set(self.known_starts) <= set(self.states),
            "starts and ends hold every state": all(
                rows is None or (rows.shape[1:] == (states,) and len(rows)) for rows in (self.starts, self.ends)
            ),
        }
        for rule, holds in rules.items():
            if not holds:
                raise InputError(f"These equations are inconsistent: {rule}.")

    @property
    def measured(self) -> int:
        return len(self.states) - self.hidden

    @property
    def size(self) -> int:
        """The number of terms."""
        return int(np.count_nonzero(self.coefficients))

    @property
    def variables(self) -> tuple[Expr, ...]:
        """States, inputs, then features: what the exponents refer to."""
        return (*map(sympy.Symbol, self.states + self.inputs), *self.features)

    def terms(self) -> dict[tuple[str, tuple[int, ...]], float]:
        """{(state, exponents): coefficient}, in row-major order."""
        return {
            (self.states[i], tuple(self.exponents[j].tolist())): float(self.coefficients[i, j])
            for i, j in np.argwhere(self.coefficients)
        }

    def numbered_terms(self, variables: int | None = None) -> dict[tuple[int, tuple[int, ...]], float]:
        """As `System.terms`, in the first so many `variables`. A term with another keeps all its exponents."""
        cut = len(self.variables) if variables is None else variables
        return {
            (self.states.index(state), powers if any(powers[cut:]) else powers[:cut]): value
            for (state, powers), value in self.terms().items()
        }

    def stds(self) -> Float[np.ndarray, " estimate"]:
        """Of the terms, then the constants. Infinite where the data cannot identify one; NaN where unknown."""
        count = self.size + len(self.constants)
        return (
            np.full(count, np.nan) if self.covariance is None else np.sqrt(np.abs(self.covariance.diagonal()[:count]))
        )

    def sympy(self) -> dict[str, Expr]:
        """Each state's right-hand side, with the constants' values put in."""
        values = {sympy.Symbol(name): sympy.Float(value) for name, value in self.constants.items()}
        variables = [variable.xreplace(values) for variable in self.variables]
        sums: dict[str, list[Expr]] = {state: [] for state in self.states}
        for (state, exponents), value in self.terms().items():
            factors = [variable**power for variable, power in zip(variables, exponents) if power]
            sums[state].append(sympy.Mul(int(value) if abs(value) == 1 else sympy.Float(value), *factors))
        return {state: sympy.Add(*terms) for state, terms in sums.items()}

    def rates(self, x: Any, u: Any = None, t: Any = 0.0) -> Float[np.ndarray, "*point state"]:
        """The right-hand sides at states (..., state), inputs (..., input) and times (...)."""
        x, inputs = _columns(x, self.states, "x"), _columns(() if u is None else u, self.inputs, "u")
        points = x.reshape(-1, len(self.states))
        try:
            inputs = np.broadcast_to(inputs, (*x.shape[:-1], len(self.inputs)))
            times = np.broadcast_to(t, x.shape[:-1]).ravel()
        except ValueError:
            raise InputError("u and t each need one row, or one for each row of x.") from None
        return NumpyField(self)(times, points.T, inputs.reshape(len(points), len(self.inputs)).T).T.reshape(x.shape)

    def simulate(self, x0: Any, t: Any, u: Any = None) -> Float[np.ndarray, "*start time state"]:
        return simulate(self, x0, t, u)


def _columns(values: Any, names: tuple[str, ...], what: str) -> np.ndarray:
    array = np.atleast_1d(as_floats(values, what))
    array = array[:, None] if len(names) == 1 and array.shape[1:] == () and len(array) > 1 else array
    if array.shape[-1] != len(names):
        raise InputError(f"{what} needs a column for each of {listing(names)}." if names else f"Omit {what}.")
    return array
