"""The one model type, from the user's knowledge to the fitted result."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import sympy
from jaxtyping import Float, Int
from sympy import Expr

from polyode.data.names import listing
from polyode.data.signals import as_floats
from polyode.errors import InputError
from polyode.models.field import NumpyField
from polyode.models.request import Request
from polyode.models.simulation import simulate_field
from polyode.models.transitions import Transition
from polyode.symbolic import parse


@dataclass(frozen=True)
class Unknowns:
    """What a fit chooses: the coefficients are c₀ + C(constants) + Bθ, where c₀ are the model's known ones.

    A candidate is an optional term, and a column of B: one monomial, times a direction among the states.
    """

    formulas: dict[tuple[int, int], Expr]  # C, by (state, monomial)
    constant_signs: Int[np.ndarray, " constant"]  # +1 or -1 bounds a value by zero; 0 leaves it free
    direction: Float[np.ndarray, "candidate state"]
    monomial: Int[np.ndarray, " candidate"]
    degree: Int[np.ndarray, " candidate"]  # of the monomial, less any factor that the structure imposes
    signs: Int[np.ndarray, " candidate"]
    required: tuple[Int[np.ndarray, " candidate"], ...] = ()  # a model holds at least one candidate of each group
    reactions: tuple[str, ...] = ()  # each candidate's reaction, if the candidates are reactions
    open_degree: bool = False  # the degree is for the evidence to pick
    request: Request = field(default_factory=Request)  # that the model was built from


@dataclass(frozen=True)
class Model:
    """A transition along f = coefficients @ monomials(states, inputs, features), in the user's names and units.

    Before a fit it holds the known terms and has `unknowns`. A given model is one with no candidates among them.
    """

    states: tuple[str, ...]  # the measured ones first
    exponents: Int[np.ndarray, "monomial variable"]
    coefficients: Float[np.ndarray, "state monomial"]
    inputs: tuple[str, ...] = ()
    interpolation: tuple[str, ...] = ()  # how each input's samples are joined
    features: tuple[Expr, ...] = ()  # expressions in the states, the inputs, time and the constants
    time: str = "t"
    time_unit: str = ""
    hidden: int = 0  # how many of the states, counted from the end, are not measured
    rate_of: tuple[int, ...] = ()  # at order 2, for each hidden state, the state whose rate it is
    known_starts: dict[str, float | str] = field(default_factory=dict)  # a number, an input's name or an expression
    constants: dict[str, float] = field(default_factory=dict)  # before a fit: the user's guess, or NaN
    transition: Transition = Transition()
    observations: dict[str, Expr] = field(default_factory=dict)  # the measured columns that are not states
    start_time: float | None = None  # at which every run starts; by default, at its first row
    doses: dict[str, Expr] = field(default_factory=dict)  # by state: its jump, in the inputs and the constants
    varying: tuple[str, ...] = ()  # the constants that each run draws from a population
    separate: tuple[str, ...] = ()  # and those of which each run has its own
    written: tuple[str, ...] = ()  # the equations as the user wrote them, if they are the whole model
    unknowns: Unknowns | None = None

    def __post_init__(self) -> None:
        for rule, holds in self._rules().items():
            if not holds:
                raise InputError(f"These equations are inconsistent: {rule}.")

    def _rules(self) -> dict[str, bool]:
        states, names = len(self.states), (*self.outputs, *self.inputs, *self.constants)
        return {
            "every state, input and constant needs its own name": states > 0 and len(set(names)) == len(names),
            "each monomial needs an exponent for each variable": self.exponents.shape[1:] == (len(self.variables),),
            "each state needs a coefficient for each monomial": self.coefficients.shape
            == (states, len(self.exponents)),
            "something is measured": 0 <= self.hidden < states + bool(self.observations),
            "at order 2, a hidden state is the rate of a measured one": len(self.rate_of)
            in (0, self.hidden, self.hidden - len(self.differing))
            and all(0 <= state < self.measured for state in self.rate_of),
            "each input has one interpolation": len(self.interpolation) in (0, len(self.inputs)),
            "a known start or a dose is a state's": {*self.known_starts, *self.doses} <= set(self.states),
            "what differs between runs is a constant": set(self.differing) <= set(self.constants),
        }

    @property
    def measured(self) -> int:
        return len(self.states) - self.hidden

    @property
    def outputs(self) -> tuple[str, ...]:
        """The columns of a simulation: the states, then the observations."""
        return (*self.states, *self.observations)

    @property
    def columns(self) -> tuple[str, ...]:
        """The outputs that are measured."""
        return (*self.states[: self.measured], *self.observations)

    @property
    def differing(self) -> tuple[str, ...]:
        return self.varying + self.separate

    @cached_property
    def start_formulas(self) -> dict[str, Expr]:
        """The known starts, in the inputs and the constants."""
        names = (*self.states, *self.inputs, *self.constants, self.time)
        return {
            state: sympy.Symbol(start)
            if start in names
            else parse(start, names)
            if isinstance(start, str)
            else sympy.Float(start)
            for state, start in self.known_starts.items()
        }

    @property
    def size(self) -> int:
        """The number of terms."""
        return int(np.count_nonzero(self.coefficients))

    @cached_property
    def variables(self) -> tuple[Expr, ...]:
        """States, inputs, then features: what the exponents refer to."""
        return (*map(sympy.Symbol, self.states + self.inputs), *self.features)

    def monomial(self, index: int) -> Expr:
        return sympy.Mul(*(variable ** int(k) for variable, k in zip(self.variables, self.exponents[index]) if k))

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

    def sympy(self) -> dict[str, Expr]:
        """Each state's right-hand side, with the constants' values put in."""
        values = {sympy.Symbol(name): sympy.Float(value) for name, value in self.constants.items()}
        sums: list[list[Expr]] = [[] for _ in self.states]
        for (i, j), value in zip(np.argwhere(self.coefficients), self.terms().values()):
            factors = sympy.Mul.make_args(self.monomial(j).xreplace(values))
            sums[i].append(sympy.Mul(int(value) if abs(value) == 1 else sympy.Float(value), *factors))
        return {state: sympy.Add(*terms) for state, terms in zip(self.states, sums)}

    def rates(self, x: Any, u: Any = None, t: Any = 0.0) -> Float[np.ndarray, "*point state"]:
        """The right-hand sides at states (..., state), inputs (..., input) and times (...)."""
        x, inputs, times = self.as_points(x, u, t)
        points = x.reshape(-1, len(self.states))
        rates = NumpyField(self)(times.ravel(), points.T, inputs.reshape(len(points), len(self.inputs)).T)
        return rates.T.reshape(x.shape)

    def support(self) -> frozenset:
        """Its terms, whatever other variables it lists."""
        return frozenset((self.states[i], self.monomial(j)) for i, j in np.argwhere(self.coefficients))

    def as_points(self, x: Any, u: Any, t: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A user's arguments of `rates`, checked and broadcast to one shape."""
        x, u = _columns(x, self.states, "x"), _columns(() if u is None else u, self.inputs, "u")
        try:
            return x, np.broadcast_to(u, (*x.shape[:-1], len(self.inputs))), np.broadcast_to(t, x.shape[:-1])
        except ValueError:
            raise InputError("u and t each need one row, or one for each row of x.") from None

    def simulate(self, x0: Any, t: Any, u: Any = None) -> Float[np.ndarray, "*start time output"]:
        """The `outputs` at times `t`, from `x0`, under inputs `u`. After a blow-up, which warns, NaN."""
        return simulate_field(NumpyField(self), self, x0, t, u)


def _columns(values: Any, names: tuple[str, ...], what: str) -> np.ndarray:
    array = np.atleast_1d(as_floats(values, what))
    array = array[:, None] if len(names) == 1 and array.shape[1:] == () and len(array) > 1 else array
    if array.shape[-1] != len(names):
        raise InputError(f"{what} needs a column for each of {listing(names)}." if names else f"Omit {what}.")
    return array
