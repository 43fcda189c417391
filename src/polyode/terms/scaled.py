"""How parameters θ make a model's scaled field, and how the field changes with each."""

from collections.abc import Mapping
from functools import cached_property, lru_cache

import numpy as np
import sympy
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from polyode.models.model import Model
from polyode.models.units import Units
from polyode.solvers.least_squares import sign_limits
from polyode.solvers.sensitivity import Sensitivity
from polyode.symbolic import evaluator
from polyode.terms.polynomial import Monomials, Polynomial
from polyode.terms.variables import PolynomialRates, VariableMap

Columns = Int[np.ndarray, " column"]  # candidates, by their numbers
Theta = Float[np.ndarray, " parameter"]  # the scaled values of the active candidates, then all the constants


class ScaledTerms:
    """The coefficients c₀ + C(constants) + Bθ in scaled units. Only the `active` candidates are not zero."""

    def __init__(self, model: Model, units: Units, device: torch.device) -> None:
        assert model.unknowns is not None
        self.model, self.unknowns, self.units, self.device = model, model.unknowns, units, device
        self.variables, self.unit = VariableMap(model, units), units.coefficients(model.exponents)
        self.monomial, self.offset = self.unknowns.monomial, model.coefficients / self.unit
        direction = self.unknowns.direction / self.unit.T[self.monomial]
        self.theta_unit = 1 / np.abs(direction).max(axis=1, initial=0)
        self.direction: Float[np.ndarray, "candidate state"] = direction * self.theta_unit[:, None]
        self.featured = model.exponents[self.monomial, len(model.states + model.inputs) :].sum(axis=1) > 0
        self.sharers = np.bincount(self.monomial)  # the candidates on each monomial
        self.peers = np.bincount(self.unknowns.degree[np.unique(self.monomial, return_index=True)[1]])  # by degree

        formulas = {place: formula / float(self.unit[place]) for place, formula in self.unknowns.formulas.items()}
        self.formulas = {place: evaluator(formula, np) for place, formula in formulas.items()}
        self.formula_slopes = {
            (*place, k): evaluator(formula.diff(symbol), np)
            for place, formula in formulas.items()
            for k, symbol in enumerate(map(sympy.Symbol, model.constants))
            if formula.has(symbol)
        }

    @property
    def searched(self) -> bool:
        """Whether any term is optional."""
        return bool(len(self.monomial))

    @cached_property
    def users_of_constants(self) -> dict[str, Bool[np.ndarray, " candidate"]]:
        """For each constant that only a candidate can bring into the model, the candidates that hold it."""
        known = [self.model.monomial(j) for j in {j for _, j in [*np.argwhere(self.offset).tolist(), *self.formulas]}]
        held, users = sympy.Tuple(*known, *self.unknowns.formulas.values()).free_symbols, {}
        for symbol in (symbol for symbol in map(sympy.Symbol, self.model.constants) if symbol not in held):
            holds = [variable.has(symbol) for variable in self.model.variables]
            users[symbol.name] = self.model.exponents[self.monomial][:, holds].any(axis=1)
        return {name: each for name, each in users.items() if each.any()}

    def degree(self, active: Columns) -> int:
        return int(self.unknowns.degree[active].max(initial=0))

    def up_to(self, degree: int, plain: bool = False) -> Columns:
        """The candidates of at most this degree, without features if `plain`; and all that are required."""
        wanted = (self.unknowns.degree <= degree) & ~(plain & self.featured)
        for group in self.unknowns.required:
            wanted[group] = True
        return np.flatnonzero(wanted)

    def signs(self, active: Columns) -> Int[np.ndarray, " parameter"]:
        return np.concatenate([self.unknowns.signs[active], self.unknowns.constant_signs])

    def limits(self, active: Columns) -> Float[np.ndarray, "2 parameter"]:
        """The least and the most that the prior's signs and bounds allow."""
        limits, bounds = sign_limits(self.signs(active)), self.unknowns.request.prior.bounds
        for k, name in enumerate(self.model.constants if bounds else (), len(active)):
            if name in bounds:
                limits[:, k] = np.clip(self.unknowns.request.prior.interval(name), *limits[:, k])
        return limits

    def places(self, active: Columns, columns: Columns) -> Int[np.ndarray, " parameter"]:
        """Of one model's parameters, among those of a model with more candidates."""
        return np.concatenate([np.searchsorted(columns, active), len(columns) + np.arange(len(self.model.constants))])

    def constants(self, theta: Theta) -> dict[str, float]:
        return dict(zip(self.model.constants, theta[len(theta) - len(self.model.constants) :]))

    def coefficients(self, active: Columns, theta: Theta) -> Float[np.ndarray, "state monomial"]:
        coefficients, constants = self.offset.copy(), self.constants(theta)
        np.add.at(coefficients.T, self.monomial[active], self.direction[active] * theta[: len(active), None])
        for place, formula in self.formulas.items():
            coefficients[place] += formula(constants)
        return coefficients

    def slopes(self, active: Columns, theta: Theta, terms: Int[np.ndarray, "term 2"]) -> np.ndarray:
        """d coefficient / dθ, of shape (term, parameter), for terms given as (state, monomial)."""
        linear = self.direction[active].T[terms[:, 0]] * (terms[:, 1:] == self.monomial[active])
        return np.c_[linear, self._by_constants(self.constants(theta))[tuple(terms.T)]]

    def field(self, active: Columns, theta: Theta) -> PolynomialRates:
        """The change in the state in one unit of scaled time."""
        coefficients = self.coefficients(active, theta)
        used = np.flatnonzero(coefficients.any(axis=0))
        polynomial = Polynomial(self.monomials(used), torch.as_tensor(coefficients[:, used], device=self.device))
        return PolynomialRates(polynomial, self.variables, self.constants(theta), self.model.transition.carry)

    def parameter_jacobian(
        self, field: PolynomialRates, path: Sensitivity, columns: Columns
    ) -> Float[Tensor, "segment state parameter"]:
        """d end / dθ, for these candidates and then the constants."""
        z, parts = self.variables(path.points, path.drive, field.constants), []
        if len(columns):
            used, place = np.unique(self.monomial[columns], return_inverse=True)
            direction, index = (torch.as_tensor(a, device=self.device) for a in (self.direction[columns], place))
            parts.append(path.parameter_jacobian(direction, self.monomials(used)(z), index))
        if field.constants:
            slopes = self._by_constants(field.constants).swapaxes(0, 1)
            used = np.flatnonzero(slopes.any(axis=(1, 2)))
            pushes = torch.tensordot(self.monomials(used)(z).T, torch.as_tensor(slopes[used], device=self.device), 1)
            if inner := self.variables.constant_slopes:
                field.add_features(pushes, inner, field.polynomial.gradient(z), path.points, path.drive)
            parts.append(path.through(pushes))
        return parts[0] if len(parts) == 1 else torch.cat([path.none, *parts], dim=2)

    def _by_constants(self, constants: Mapping[str, float]) -> Float[np.ndarray, "state monomial constant"]:
        slopes = np.zeros((*self.unit.shape, len(constants)))
        for place, slope in self.formula_slopes.items():
            slopes[place] = slope(constants)
        return slopes

    def monomials(self, index: Int[np.ndarray, " monomial"]) -> Monomials:
        exponents = self.model.exponents[index].astype(np.int64)
        return _monomials(exponents.tobytes(), exponents.shape[1], self.device)

    def placed(self, values: np.ndarray, exponents: Int[np.ndarray, "other variable"]) -> np.ndarray:
        """Values of shape (state, other monomial, ...) on this model's monomials: zero where it alone has one."""
        place = {tuple(row): j for j, row in enumerate(exponents.tolist())}
        index = [place.get(tuple(row), -1) for row in self.model.exponents.tolist()]
        return np.concatenate([values, np.zeros_like(values[:, :1])], axis=1)[:, index]

    def nearest(self, coefficients: Float[np.ndarray, "state monomial ..."], affine: bool = True) -> np.ndarray:
        """The values of all candidates that come closest to these coefficients or, if not `affine`, to this change."""
        change = coefficients - self.offset if affine else coefficients
        theta = np.zeros((len(self.monomial), *coefficients.shape[2:]))
        for monomial in np.flatnonzero(self.sharers):
            own = self.monomial == monomial
            theta[own] = np.linalg.lstsq(self.direction[own].T, change[:, monomial])[0]
        return np.where(theta * self.unknowns.signs < 0, 0.0, theta) if affine else theta


@lru_cache(maxsize=64)
def _monomials(exponents: bytes, variables: int, device: torch.device) -> Monomials:
    return Monomials(np.frombuffer(exponents, dtype=np.int64).reshape(-1, variables), device)
