"""Expressions as users write them, to SymPy and back, and to functions of arrays. No text is ever evaluated."""

from polyode.symbolic.evaluation import FUNCTIONS, Abs, evaluator, sign
from polyode.symbolic.parser import parse, split, summands
from polyode.symbolic.printing import unparse
from polyode.symbolic.sides import definition, derivative, equation, first_order

__all__ = [
    "FUNCTIONS",
    "Abs",
    "definition",
    "derivative",
    "equation",
    "evaluator",
    "first_order",
    "parse",
    "sign",
    "split",
    "summands",
    "unparse",
]
