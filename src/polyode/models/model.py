"""The two kinds of model that a fit takes: a library to search, and a formula to fit."""

from dataclasses import dataclass, field

import numpy as np
import sympy
from jaxtyping import Float, Int
from scipy.sparse import csc_array


@dataclass(frozen=True)
class Variables:
    """What a field depends on: states, then inputs, then features."""

    states: tuple[str, ...]  # the measured ones first, in the data's order
    inputs: tuple[str, ...]
    features: tuple[sympy.Expr, ...]  # in symbols named as the states, the inputs, time and a formula's constants
    time: str
    starts: Float[np.ndarray, "trajectory state"]  # known exactly, or NaN
    rate_of: tuple[int, ...] = ()  # at order 2, for each unmeasured state, the state whose rate it is
    known_starts: dict[str, float | str] = field(default_factory=dict)  # as given: a number, or an input's name

    def __len__(self) -> int:
        return len(self.states) + len(self.inputs) + len(self.features)

    @property
    def symbols(self) -> list[sympy.Expr]:
        return [*map(sympy.Symbol, self.states + self.inputs), *self.features]


@dataclass(frozen=True)
class Library:
    """Polynomial fields with coefficients c₀ + Bθ, in the user's units. A candidate is a column of B."""

    variables: Variables
    exponents: Int[np.ndarray, "monomial variable"]
    offset: Float[np.ndarray, "state monomial"]  # c₀
    columns: csc_array  # B: (state × monomial, candidate), rows in the order of `offset.ravel()`
    signs: Int[np.ndarray, " candidate"]  # +1 or -1 bounds θ by zero; 0 leaves it free
    required: tuple[Int[np.ndarray, " candidate"], ...]  # a model holds at least one candidate of each group
    monomial: Int[np.ndarray, " candidate"]  # the one monomial that each candidate multiplies
    order: Int[np.ndarray, " candidate"]  # its degree, less any factor that the structure imposes
    reactions: tuple[str, ...] = ()  # each candidate's reaction, if the candidates are reactions
    open_degree: bool = False  # the degree is for the evidence to pick


@dataclass(frozen=True)
class Formula:
    """A whole model with unknown constants: rate i is the sum over monomials j of coefficients[i][j] × monomial j."""

    variables: Variables
    exponents: Int[np.ndarray, "monomial variable"]
    coefficients: tuple[tuple[sympy.Expr, ...], ...]  # (state, monomial), in the constants alone
    constants: tuple[str, ...]
    guesses: Float[np.ndarray, " constant"]  # NaN where none was given
    signs: Int[np.ndarray, " constant"]
