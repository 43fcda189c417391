"""What a fit finds, in the user's names and units."""

from dataclasses import dataclass, field

import numpy as np
import sympy
from jaxtyping import Float, Int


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
    features: tuple[sympy.Expr, ...] = ()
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
