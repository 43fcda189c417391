"""Expressions as users write them, to SymPy and back, and to functions of arrays. No text is ever evaluated."""

from polyode.expressions.evaluation import FUNCTIONS, Abs, evaluator, sign
from polyode.expressions.parser import parse, split
from polyode.expressions.printing import unparse
from polyode.expressions.sides import derivative, equation, first_order

__all__ = [
    "FUNCTIONS",
    "Abs",
    "derivative",
    "equation",
    "evaluator",
    "first_order",
    "parse",
    "sign",
    "split",
    "unparse",
]
