"""Where the fit of a model's constants and hidden starts begins: at the user's guesses, or else at natural sizes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import sympy
from jaxtyping import Bool, Float

from polyode.models.units import root_mean_square, time_scale
from polyode.terms.scaled import Theta

if TYPE_CHECKING:
    from polyode.inference.problem import Problem

TRUST, WEAK = 1e3, 0.03  # the weights of a user's guess and of a hidden state's unit, against the rules of size
SCATTERS = (0.5, 1.0, 2.0)  # decades by which the draws stray from the guesses, in turn
EXPONENT_SCATTER = 0.2  # the share of that for a constant in an exponent
OTHER_SIGN = 0.1  # the chance that a constant of open sign is drawn against the way that the equations were written


@dataclass(frozen=True)
class Guesses:
    """Of the constants and then the hidden states' starts, in the user's units."""

    values: Float[np.ndarray, " unknown"]
    sizes: Float[np.ndarray, " unknown"]  # never zero
    pace: Float[np.ndarray, " unknown"]  # the power of a factor on all the rates, by which each size grows
    given: Bool[np.ndarray, " unknown"]  # by the user
    exponent: Bool[np.ndarray, " unknown"]
    limits: Float[np.ndarray, "2 unknown"]

    @classmethod
    def of(cls, problem: Problem) -> Guesses:
        model, unknowns = problem.shown.model, problem.shown.unknowns
        hidden = model.states[model.measured :]
        symbols = list(map(sympy.Symbol, [*model.constants, *hidden]))
        given = np.array([*model.constants.values(), *(unknowns.request.prior.guesses.get(h, np.nan) for h in hidden)])
        limits = np.c_[problem.terms.limits(np.arange(0)), np.outer([-1, 1], [np.inf] * len(hidden))]
        written = sympy.Tuple(*model.features, *unknowns.formulas.values(), *model.observations.values())
        powers = {symbol for power in written.atoms(sympy.Pow) for symbol in power.exp.free_symbols}
        logs, pace = _natural_logs(problem, symbols, given)
        sizes = np.exp(logs.clip(-300, 300))
        values = np.where(np.isnan(given), np.where(limits[1] > 0, sizes, -sizes), given).clip(*limits)
        sizes = np.where(values == 0, sizes, np.abs(values))
        return cls(
            values,
            sizes,
            pace,
            ~np.isnan(given),
            np.array([symbol in powers for symbol in symbols], dtype=bool),
            limits,
        )

    def draw(self, number: int, rng: np.random.Generator) -> Float[np.ndarray, " unknown"]:
        """The guesses themselves, and then random changes to them. What falls out of bounds is drawn within them."""
        if not number:
            return self.values
        count, (low, high) = len(self.values), self.limits
        scatter = SCATTERS[number % len(SCATTERS)] * np.where(self.exponent, EXPONENT_SCATTER, 1)
        signs = np.where(self.values < 0, -1, 1) * np.where((rng.random(count) < OTHER_SIGN) & (low * high < 0), -1, 1)
        faster = SCATTERS[-1] * rng.standard_normal() * rng.integers(2)  # the data may show only the slow part
        drawn = signs * self.sizes * 10 ** (scatter * rng.standard_normal(count) + self.pace * faster)
        ends = np.arcsinh(np.where(np.isfinite(self.limits), self.limits, self.values) / self.sizes)
        inside = self.sizes * np.sinh(ends[0] + (ends[1] - ends[0]) * rng.random(count))
        return np.where((low <= drawn) & (drawn <= high), drawn, inside)


def guess(problem: Problem) -> Theta:
    """Of the constants."""
    return problem.guesses.values[: len(problem.model.constants)] if problem.model.constants else np.zeros(0)


def _natural_logs(problem: Problem, symbols: list[sympy.Symbol], given: np.ndarray) -> Float[np.ndarray, "2 unknown"]:
    """Logs of the sizes at which each term is as large as its state's rate, the parts of each sum are alike, and
    each function's argument is near 1. These are linear conditions on the logs, and hold in any units.

    The second row has their slopes in the log of a factor on all the rates.
    """
    units, model, samples = problem.units, problem.shown.model, problem.samples
    turn = units.time * np.median(time_scale(problem.smooth.values[:, problem.measured], samples.run))
    scales = dict(
        zip([*model.states, *model.inputs, model.time], [*units.states[: len(model.states)], *units.inputs, turn])
    )
    basis = np.eye(len(symbols) + 2)  # a size's product with (logs, log factor, 1) is the log of a magnitude
    conditions = [np.zeros(len(basis))]

    def size(expr: sympy.Expr) -> np.ndarray:
        if expr in symbols:
            return basis[symbols.index(expr)]
        if expr.is_Symbol or expr.is_number:
            return basis[-1] * np.log(scales[expr.name] if expr.is_Symbol else abs(float(expr)) or 1.0)
        if expr in model.features and not expr.has(*symbols):  # exp(-9000/T) may be far from 1
            return basis[-1] * np.log(units.features[model.features.index(expr)])
        parts = [size(part) for part in expr.args]
        if expr.is_Mul or isinstance(expr, sympy.Abs):
            return np.sum(parts, axis=0)
        if expr.is_Add or type(expr).__name__ in ("Min", "Max"):
            conditions.extend(part - np.mean(parts, axis=0) for part in parts)
            return np.mean(parts, axis=0)
        if expr.is_Pow and expr.exp.is_number:
            return float(expr.exp) * parts[0]
        conditions.append(parts[-1])
        return parts[0] * (-1 if expr.exp.could_extract_minus_sign() else 1) if expr.is_Pow else 0 * basis[0]

    known = {(i, j): sympy.Float(model.coefficients[i, j]) for i, j in np.argwhere(model.coefficients).tolist()}
    paces = np.log(problem.spread / turn * units.time / units.span)
    for (i, j), coefficient in (known | problem.shown.unknowns.formulas).items():
        term = size(coefficient) + sum(k * size(model.variables[v]) for v, k in enumerate(model.exponents[j]) if k)
        conditions.append(
            term
            - size(sympy.Symbol(model.states[i]))
            - basis[-1] * paces[i]
            - basis[-2] * bool(coefficient.free_symbols)
        )
    for feature in model.features if problem.terms.searched else ():
        size(feature)
    for name, amount in [*model.start_formulas.items(), *model.doses.items()]:
        if not amount.is_number:
            conditions.append(size(amount) - size(sympy.Symbol(name)))
    for side, unit in zip(model.observations.values(), units.observations):
        conditions.append(size(side) - basis[-1] * np.log(unit))
    starts = root_mean_square(samples.rows.start, 0.0)
    for i in range(model.measured, len(model.states)):
        weight = TRUST if starts[i] or model.rate_of else WEAK
        conditions.append(weight * (size(sympy.Symbol(model.states[i])) - basis[-1] * np.log(units.states[i])))
    for row, value in zip(basis, np.abs(given)):
        if value > 0:
            conditions.append(TRUST * (row - basis[-1] * np.log(value)))
    system = np.array(conditions)
    return np.linalg.lstsq(system[:, :-2], -system[:, [-1, -2]])[0].T
