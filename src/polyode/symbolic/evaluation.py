"""The functions that an expression may call, and expressions as functions of arrays."""

import math
import operator
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import Any

import numpy as np
import sympy

from polyode.data.names import quote
from polyode.errors import InputError


class Abs(sympy.Abs):
    """|x| for real x. SymPy's own takes a plain symbol as complex, and its derivative is 0/0 at zero."""

    @classmethod
    def eval(cls, arg: sympy.Expr) -> sympy.Expr | None:
        return abs(arg) if arg.is_Number else None

    def _eval_derivative(self, x: sympy.Symbol) -> sympy.Expr:
        return sign(self.args[0]) * self.args[0].diff(x)


class sign(sympy.sign):
    """The sign of a real x."""

    def _eval_derivative(self, x: sympy.Symbol) -> sympy.Expr:
        return sympy.S.Zero


class Max(sympy.Function):
    """The larger of two reals. SymPy's own tries to order its arguments, which can take minutes."""

    nargs, side = 2, 1

    @classmethod
    def eval(cls, a: sympy.Expr, b: sympy.Expr) -> sympy.Expr | None:
        return (a if cls.side * (a - b) > 0 else b) if a.is_Number and b.is_Number else None

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return _step(self.side * (self.args[argindex - 1] - self.args[2 - argindex]))


class Min(sympy.Function):
    """The smaller of two reals."""

    nargs, side, eval, fdiff = 2, -1, Max.__dict__["eval"], Max.fdiff


class _step(sympy.Function):
    """1 where x > 0. Elsewhere it makes a whole product 0, as the slope of √max(x, 0) is."""


_SHARED = ("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "exp", "log")  # with NumPy and torch
FUNCTIONS = {name: getattr(sympy, name) for name in (*_SHARED, "cot", "sqrt")}
FUNCTIONS |= {"abs": Abs, "sign": sign, "ln": sympy.log, "log10": lambda x: sympy.log(x) / math.log(10)}
EXTREMES = {"min": Min, "max": Max}  # of two or more arguments


def with_sympy_extremes(expr: sympy.Expr) -> sympy.Expr:
    """With SymPy's own Min and Max, which other programs know."""
    if not expr.has(Min, Max):
        return expr
    kind = {Min: sympy.Min, Max: sympy.Max}.get(expr.func, expr.func)
    return kind(*map(with_sympy_extremes, expr.args), evaluate=False)


def evaluator(expr: sympy.Expr, xp: Any, clamped: bool = False) -> Callable[[Mapping[str, Any]], Any]:
    """`expr`, or any derivative of it, as a function of its symbols' values by name. `xp` is numpy or torch.

    If `clamped`, a fractional power of a negative value is that of zero, so that an empty tank stays empty.
    """
    if not expr.args:
        if expr.is_Symbol:
            return operator.itemgetter(expr.name)
        number = float(expr) if expr.is_extended_real else math.nan
        return lambda values: number
    operation, parts = _operation(expr, xp)
    first, *others = (evaluator(part, xp, clamped) for part in parts)
    if clamped and expr.is_Pow and not (expr.exp.is_number and float(expr.exp).is_integer()):
        return lambda values: operation(((base := first(values)) + abs(base)) / 2, others[0](values))
    if not others:
        return lambda values: operation(first(values))
    return lambda values: reduce(operation, (other(values) for other in others), first(values))


def _operation(expr: sympy.Expr, xp: Any) -> tuple[Callable[..., Any], Iterable[sympy.Expr]]:
    """The outermost operation, and its operands."""
    if expr.is_Add:
        return operator.add, expr.args
    if expr.is_Pow:  # a Python float would raise, or turn complex, where NumPy gives NaN
        return lambda base, power: (np.float64(base) if isinstance(base, int | float) else base) ** power, expr.args
    if step := next((factor for factor in sympy.Mul.make_args(expr) if isinstance(factor, _step)), None):
        rest = sympy.Mul(*(factor for factor in sympy.Mul.make_args(expr) if factor != step))
        return lambda x, value: _chosen(xp, x > 0, value, 0 * x), (step.args[0], rest)
    if isinstance(expr, Min | Max):
        return lambda a, b: _chosen(xp, expr.side * (a - b) < 0, b, a + 0 * b), expr.args
    if expr.is_Mul:
        # The derivatives of xⁿ come as n xⁿ/x and xⁿ log x, which must not be 0/0 and 0 × ∞ at x = 0.
        factors = list(expr.args)
        for base in {factor.base for factor in factors if factor.is_Pow and not factor.exp.is_number}:
            powers = [factor for factor in factors if factor.as_base_exp()[0] == base]
            factors = [factor for factor in factors if factor not in powers]
            factors = [factor.xreplace({sympy.log(base): _log_or_zero(base)}) for factor in factors]
            factors.append(sympy.Pow(base, sum(factor.as_base_exp()[1] for factor in powers), evaluate=False))
        return operator.mul, [*factors, sympy.S.One][: max(2, len(factors))]
    name = type(expr).__name__.lower()
    if name not in (*_SHARED, "abs", "sign", "cot", "_log_or_zero"):
        raise InputError(f"{quote(name)} is not a function that polyode can evaluate.")

    def function(x: Any) -> Any:
        library = np if isinstance(x, int | float) else xp
        if name == "_log_or_zero":
            return library.log(x + (x == 0))
        return 1 / library.tan(x) if name == "cot" else getattr(library, name)(x)

    return function, expr.args


def _chosen(xp: Any, condition: Any, then: Any, otherwise: Any) -> Any:
    return (then if condition else otherwise) if np.isscalar(condition) else xp.where(condition, then, otherwise)


class _log_or_zero(sympy.Function):
    """log x, but 0 at x = 0."""
