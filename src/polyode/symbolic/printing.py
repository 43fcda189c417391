"""SymPy to the text that the parser reads."""

import re

import sympy
from sympy.printing.str import StrPrinter

from polyode.symbolic.parser import QUOTED, WORD


class _Printer(StrPrinter):
    def _print_Symbol(self, expr: sympy.Symbol) -> str:
        return expr.name if re.fullmatch(f"{WORD}'*", expr.name) else "`" + expr.name.replace("`", "``") + "`"

    def _print_Float(self, expr: sympy.Float) -> str:
        return repr(float(expr))

    def _print_Exp1(self, expr: sympy.Expr) -> str:
        return "exp(1)"

    def _print_Max(self, expr: sympy.Expr) -> str:
        return f"{type(expr).__name__.lower()}({self.stringify(expr.args, ', ')})"

    _print_Min = _print_Max

    def _print_Abs(self, expr: sympy.Expr) -> str:
        return f"abs({self._print(expr.args[0])})"


def unparse(expr: sympy.Expr) -> str:
    """Text that `parse` reads back, with every digit."""
    return re.sub(rf"({QUOTED})|\*\*", lambda match: match[1] or "^", _Printer().doprint(expr))
