"""How parameters θ make a field, and how the field changes with each: the two kinds of model, scaled."""

from functools import cached_property, lru_cache

import numpy as np
import sympy
import torch
from jaxtyping import Float, Int
from torch import Tensor

from polyode.models.model import Formula, Library
from polyode.models.units import Units
from polyode.solvers.sensitivity import Sensitivity
from polyode.symbolic import evaluator
from polyode.terms.polynomial import Monomials, Polynomial
from polyode.terms.variables import PolynomialRates, VariableMap, filled

Columns = Int[np.ndarray, " column"]  # indices of candidates, or of a formula's constants
Theta = Float[np.ndarray, " column"]


class Family:
    """Fields on one list of monomials. Coefficients are scaled, and only the `active` parameters are not zero."""

    signs: Int[np.ndarray, " candidate"]

    def __init__(self, model: Library | Formula, units: Units, device: torch.device) -> None:
        self.exponents, self.signs, self.device = model.exponents, model.signs, device
        self.variables = VariableMap(model.variables, units)
        self.unit = units.coefficients(model.exponents)

    def coefficients(self, active: Columns, theta: Theta) -> Float[np.ndarray, "state monomial"]:
        raise NotImplementedError

    def slopes(
        self, active: Columns, theta: Theta, terms: Int[np.ndarray, "term 2"]
    ) -> Float[np.ndarray, "term column"]:
        """d coefficient / dθ, for terms given as (state, monomial)."""
        raise NotImplementedError

    def parameter_jacobian(self, field: PolynomialRates, path: Sensitivity, columns: Columns) -> Tensor:
        """d end / dθ, of shape (segment, state, column), for one column or more."""
        raise NotImplementedError

    def constants(self, theta: Theta) -> dict[str, float]:
        return {}

    def monomials(self, index: Int[np.ndarray, " monomial"]) -> Monomials:
        exponents = self.exponents[index].astype(np.int64)
        return _monomials(exponents.tobytes(), exponents.shape[1], self.device)

    def placed(self, values: np.ndarray, exponents: Int[np.ndarray, "other variable"]) -> np.ndarray:
        """Values of shape (state, other monomial, ...) on this family's monomials: zero where it alone has one."""
        place = {tuple(row): j for j, row in enumerate(exponents.tolist())}
        index = [place.get(tuple(row), -1) for row in self.exponents.tolist()]
        return np.concatenate([values, np.zeros_like(values[:, :1])], axis=1)[:, index]

    def field(self, active: Columns, theta: Theta) -> PolynomialRates:
        coefficients = self.coefficients(active, theta)
        used = np.flatnonzero(coefficients.any(axis=0))
        polynomial = Polynomial(self.monomials(used), torch.as_tensor(coefficients[:, used], device=self.device))
        return PolynomialRates(polynomial, self.variables, self.constants(theta))


@lru_cache(maxsize=64)
def _monomials(exponents: bytes, variables: int, device: torch.device) -> Monomials:
    return Monomials(np.frombuffer(exponents, dtype=np.int64).reshape(-1, variables), device)


class LibraryFamily(Family):
    """Coefficients c₀ + Bθ. Each column of B is a direction among the states, times one monomial."""

    def __init__(self, library: Library, units: Units, device: torch.device) -> None:
        super().__init__(library, units, device)
        self.library, self.monomial, self.offset = library, library.monomial, library.offset / self.unit
        columns = library.columns
        direction = np.zeros((columns.shape[1], len(self.unit)))
        candidate = np.repeat(np.arange(columns.shape[1]), np.diff(columns.indptr))
        direction[candidate, columns.indices // len(self.exponents)] = columns.data
        self.bulk = np.abs(direction).sum(axis=1)  # in the user's units: how many molecules a reaction moves
        direction /= self.unit.T[self.monomial]
        self.theta_unit = 1 / np.abs(direction).max(axis=1, initial=0)
        self.direction: Float[np.ndarray, "candidate state"] = direction * self.theta_unit[:, None]
        features = len(library.variables) - len(library.variables.features)
        self.featured = library.exponents[self.monomial, features:].sum(axis=1) > 0
        self.sharers = np.bincount(self.monomial)  # the candidates on each monomial
        self.peers = np.bincount(library.order[np.unique(self.monomial, return_index=True)[1]])  # monomials by degree

    def degree(self, active: Columns) -> int:
        return int(self.library.order[active].max(initial=0))

    def up_to(self, degree: int, plain: bool = False) -> Columns:
        """The candidates of at most this degree, without features if `plain`; and all that are required."""
        wanted = (self.library.order <= degree) & ~(plain & self.featured)
        for group in self.library.required:
            wanted[group] = True
        return np.flatnonzero(wanted)

    def coefficients(self, active: Columns, theta: Theta) -> Float[np.ndarray, "state monomial"]:
        coefficients = self.offset.copy()
        np.add.at(coefficients.T, self.monomial[active], self.direction[active] * theta[:, None])
        return coefficients

    def slopes(
        self, active: Columns, theta: Theta, terms: Int[np.ndarray, "term 2"]
    ) -> Float[np.ndarray, "term column"]:
        return self.direction[active].T[terms[:, 0]] * (terms[:, 1:] == self.monomial[active])

    def parameter_jacobian(self, field: PolynomialRates, path: Sensitivity, columns: Columns) -> Tensor:
        used, place = np.unique(self.monomial[columns], return_inverse=True)
        profiles = self.monomials(used)(self.variables(path.points, path.drive))
        direction, index = (torch.as_tensor(a, device=self.device) for a in (self.direction[columns], place))
        return path.parameter_jacobian(direction, profiles, index)

    def nearest(self, coefficients: Float[np.ndarray, "state monomial ..."], affine: bool = True) -> np.ndarray:
        """The θ, over all candidates, that comes closest to these coefficients or, if not `affine`, to this change."""
        change = coefficients - self.offset if affine else coefficients
        theta = np.zeros((len(self.monomial), *coefficients.shape[2:]))
        for monomial in np.flatnonzero(self.sharers):
            own = self.monomial == monomial
            theta[own] = np.linalg.lstsq(self.direction[own].T, change[:, monomial])[0]
        return np.where(theta * self.signs < 0, 0.0, theta) if affine else theta


class FormulaFamily(Family):
    """A given model. θ is all its constants, in the user's units, and they may enter in any way."""

    def __init__(self, formula: Formula, units: Units, device: torch.device) -> None:
        super().__init__(formula, units, device)
        self.formula, self.units = formula, units
        self.symbols = [sympy.Symbol(name) for name in formula.constants]
        self.terms = {
            (i, j): evaluator(coefficient, np)
            for i, row in enumerate(formula.coefficients)
            for j, coefficient in enumerate(row)
            if coefficient != 0
        }
        variables = formula.variables
        factors = [*map(sympy.Symbol, variables.states + variables.inputs), *variables.features]
        monomials = [sympy.Mul(*(f ** int(power) for f, power in zip(factors, row))) for row in formula.exponents]
        self.products = [[c * m for c, m in zip(row, monomials) if c != 0] for row in formula.coefficients]

    def constants(self, theta: Theta) -> dict[str, float]:
        return dict(zip(self.formula.constants, theta))

    def coefficients(self, active: Columns, theta: Theta) -> Float[np.ndarray, "state monomial"]:
        coefficients, named = np.zeros(self.unit.shape), self.constants(theta)
        for term, evaluate in self.terms.items():
            coefficients[term] = evaluate(named)
        return coefficients / self.unit

    def slopes(
        self, active: Columns, theta: Theta, terms: Int[np.ndarray, "term 2"]
    ) -> Float[np.ndarray, "term column"]:
        named, coefficients = self.constants(theta), self.formula.coefficients
        slopes = [[evaluator(coefficients[i][j].diff(s), np)(named) for s in self.symbols] for i, j in terms]
        return np.array(slopes, dtype=float).reshape(len(terms), len(theta)) / self.unit[tuple(terms.T)][:, None]

    @cached_property
    def _pushes(self) -> tuple[list, Tensor, Tensor]:
        """Each non-zero d rate / d constant: its evaluator, its state as a direction, and its constant likewise."""
        rates = [sympy.Add(*products) for products in self.products]
        pairs = [(i, j) for i, rate in enumerate(rates) for j, symbol in enumerate(self.symbols) if rate.has(symbol)]
        states, constants = np.array(pairs, dtype=int).reshape(-1, 2).T
        return (
            [evaluator(rates[i].diff(self.symbols[j]), torch) for i, j in pairs],
            torch.as_tensor(np.diag(self.units.time / self.units.states)[states], device=self.device),
            torch.as_tensor(np.eye(len(self.symbols))[constants], device=self.device),
        )

    def parameter_jacobian(self, field: PolynomialRates, path: Sensitivity, columns: Columns) -> Tensor:
        pushes, direction, constant = self._pushes
        named = self.variables.named(path.points, path.drive, field.constants)
        profiles = torch.stack([filled(push(named), path.points) for push in pushes])
        return (
            path.parameter_jacobian(direction, profiles, torch.arange(len(pushes), device=self.device))
            @ constant[:, columns]
        )
