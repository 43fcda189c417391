"""Expressions as polynomials of a model's variables, and the monomials that its features make redundant."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np
import sympy
from jaxtyping import Bool, Int

from polyode.symbolic import Abs

Monomial = tuple[int, ...]  # the variables that it multiplies, sorted: x²z is (0, 0, 2)
Polynomial = dict[Monomial, sympy.Expr]


def expand(expr: sympy.Expr, variables: list[sympy.Expr], varying: set[sympy.Symbol]) -> Polynomial:
    """Each monomial's coefficient, which is free of the `varying` symbols.

    Whatever is not a polynomial of `variables` is appended to them.
    """
    if not expr.free_symbols & varying:
        return {(): expr} if not expr.is_zero else {}
    if expr in variables:
        return {(variables.index(expr),): sympy.S.One}
    if expr.is_Add:
        return _collect(term for arg in expr.args for term in expand(arg, variables, varying).items())
    if expr.is_Mul:
        whole = next((v for v in variables if v.is_Mul and set(v.args) < set(expr.args)), None)
        factors = expr.args if whole is None else [whole, *(arg for arg in expr.args if arg not in whole.args)]
        return reduce(_multiply, (expand(factor, variables, varying) for factor in factors))
    base, power = expr.as_base_exp()
    if power.is_Integer and power > 1:
        return reduce(_multiply, [expand(base, variables, varying)] * int(power))
    for index, (other, step) in enumerate(variable.as_base_exp() for variable in variables):
        if other == base and (count := power / step).is_Integer and 0 < count < 100:  # exp(2x) is exp(x)²
            return {(index,) * int(count): sympy.S.One}
    variables.append(expr)
    return {(len(variables) - 1,): sympy.S.One}


def _multiply(left: Polynomial, right: Polynomial) -> Polynomial:
    return _collect((tuple(sorted(m + n)), a * b) for m, a in left.items() for n, b in right.items())


def _collect(terms: Iterable[tuple[Monomial, sympy.Expr]]) -> Polynomial:
    parts = defaultdict(list)
    for monomial, coefficient in terms:
        parts[monomial].append(coefficient)
    return {monomial: total for monomial, part in parts.items() if (total := sympy.Add(*part)) != 0}


def exponents_of(monomials: Sequence[Monomial], variables: int) -> Int[np.ndarray, "monomial variable"]:
    rows = [np.bincount(np.array(monomial, dtype=int), minlength=variables) for monomial in monomials]
    return np.array(rows, dtype=int).reshape(-1, variables)


def distinct(
    exponents: Int[np.ndarray, "monomial variable"], variables: list[sympy.Expr]
) -> Bool[np.ndarray, " monomial"]:
    """False for a product that repeats an earlier one (√x √x), and for squares that others sum to (cos² = 1 - sin²)."""
    powers: dict[tuple[sympy.Expr, sympy.Expr], np.ndarray] = defaultdict(lambda: np.zeros(len(variables)))
    for index, variable in enumerate(variables):
        for factor in sympy.Mul.make_args(variable.as_coeff_Mul()[1]):
            base, power = factor.as_base_exp()
            share, rest = power.as_coeff_Mul()
            powers[base, rest][index] += float(share)
    products = (exponents @ np.array(list(powers.values())).T).round(9) + 0.0
    keep = np.zeros(len(exponents), dtype=bool)
    keep[np.unique(products, axis=0, return_index=True)[1]] = True
    partners = {sympy.cos: sympy.sin, sympy.cosh: sympy.sinh, Abs: lambda x: x}
    for index, variable in enumerate(variables):
        if variable.func in partners and partners[variable.func](variable.args[0]) in variables:
            keep &= exponents[:, index] < 2
    return keep
