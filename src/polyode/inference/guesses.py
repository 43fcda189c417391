"""Where the fit of a given model's constants starts, when the user gives no values."""

import numpy as np
import sympy
from jaxtyping import Float

from polyode.inference.problem import Problem
from polyode.models.units import time_scale
from polyode.terms.scaled import Theta

SCATTER = 0.7  # decades by which later attempts stray from the natural sizes
KEEP_SIGNS = 6  # attempts that take the signs as the equations were written
TRUST = 1e3  # the weight of a user's guess against the rules of size


def guess(problem: Problem, attempt: int) -> Theta:
    """The natural sizes at first, and then ever wider random changes to them."""
    model, bounds, rng = problem.model, problem.terms.unknowns.constant_signs, np.random.default_rng(attempt)
    if not model.constants:
        return np.zeros(0)
    given, symbols = np.array(list(model.constants.values())), list(map(sympy.Symbol, model.constants))
    written = sympy.Tuple(*model.features, *problem.terms.unknowns.formulas.values())
    powers = {symbol for power in written.atoms(sympy.Pow) for symbol in power.exp.free_symbols}
    reach = np.array([0.2 if symbol in powers else SCATTER for symbol in symbols]) * min(attempt / 2, 1)
    theta = np.exp(_natural_logs(problem, symbols)) * 10 ** (reach * rng.standard_normal(len(given)))
    signs = rng.choice([-1, 1], len(given), p=[0.3, 0.7]) if attempt >= KEEP_SIGNS else 1
    theta *= np.where(bounds, bounds, np.where(given < 0, -1, np.where(given > 0, 1, signs)))
    return np.where(np.isnan(given), theta, given) if attempt == 0 else theta


def _natural_logs(problem: Problem, symbols: list[sympy.Symbol]) -> Float[np.ndarray, " constant"]:
    """Logs of the sizes at which each term is as large as the observed rate, the parts of each sum are alike, and
    each function's argument is near 1. These are linear conditions on the logs, and hold in any units.
    """
    units, model, samples = problem.units, problem.model, problem.samples
    turn = units.time * np.median(time_scale(problem.smooth.values[:, problem.measured], samples.run))
    scales = dict(zip([*model.states, *model.inputs, model.time], [*units.states, *units.inputs, turn]))
    basis = np.eye(len(symbols) + 1)  # a size is a vector: its product with (logs, 1) is the log of a magnitude
    conditions = [np.zeros(len(basis))]

    def size(expr: sympy.Expr) -> np.ndarray:
        if expr in symbols:
            return basis[symbols.index(expr)]
        if expr.is_Symbol or expr.is_number:
            return basis[-1] * np.log(scales[expr.name] if expr.is_Symbol else abs(float(expr)) or 1.0)
        parts = [size(part) for part in expr.args]
        if expr.is_Mul or isinstance(expr, sympy.Abs):
            return np.sum(parts, axis=0)
        if expr.is_Add:
            conditions.extend(part - np.mean(parts, axis=0) for part in parts)
            return np.mean(parts, axis=0)
        if expr.is_Pow and expr.exp.is_number:
            return float(expr.exp) * parts[0]
        conditions.append(parts[-1])
        return parts[0] * (-1 if expr.exp.could_extract_minus_sign() else 1) if expr.is_Pow else 0 * basis[0]

    known = {(i, j): sympy.Float(model.coefficients[i, j]) for i, j in np.argwhere(model.coefficients).tolist()}
    rates = units.states * problem.spread[: len(units.states)] / turn * units.time / units.span
    for (i, j), coefficient in (known | problem.terms.unknowns.formulas).items():
        conditions.append(size(coefficient * model.monomial(j)) - basis[-1] * np.log(rates[i]))
    for feature in model.features if problem.terms.searched else ():
        size(feature)
    for row, value in zip(basis, np.abs(list(model.constants.values()))):
        if value > 0:
            conditions.append(TRUST * (row - basis[-1] * np.log(value)))
    system = np.array(conditions)
    return np.linalg.lstsq(system[:, :-1], -system[:, -1])[0]
