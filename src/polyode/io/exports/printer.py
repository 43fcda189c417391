"""Formulas in other languages. A user's name reaches the code only if it is a harmless identifier."""

import keyword
import re

import sympy
from sympy.printing.precedence import PRECEDENCE
from sympy.printing.str import StrPrinter

from polyode.results.equations import Equations
from polyode.symbolic import FUNCTIONS

RESERVED = {
    word.lower()
    for words in (
        keyword.kwlist,
        FUNCTIONS,
        ["t", "state", "inputs", "rates", "rhs", "np", "torch", "self", "args", "zero", "callable", "isa", "nothing"],
        ["case", "catch", "classdef", "elseif", "end", "function", "otherwise", "parfor", "persistent", "spmd"],
        ["switch", "do", "until", "endif", "endfor", "endwhile", "endswitch", "endfunction", "unwind_protect"],
        ["baremodule", "begin", "const", "export", "let", "local", "macro", "module", "quote", "struct", "using"],
        ["time", "pi", "exponentiale", "avogadro", "inf", "infinity", "nan", "notanumber", "piecewise", "vessel"],
        ["dimensionless", "polyode", "rate", "start_time", "float", "max", "min", "ccall", "cglobal", "where"],
        ["end_try_catch", "end_unwind_protect", "unwind_protect_cleanup", "endparfor", "endspmd", "endarguments"],
        ["endclassdef", "endenumeration", "endevents", "endmethods", "endproperties", "varargin", "varargout"],
        ["observed", "initial", "jumps", "isnan", "ifelse", "nargout"],
    )
    for word in words
}


def identifiers(equations: Equations) -> dict[str, str]:
    """For each state, input and observation, one that is valid in every language here."""
    names = (*equations.states, *equations.inputs, *equations.observations)
    safe = {name for name in names if re.fullmatch("[A-Za-z][A-Za-z0-9_]{0,39}", name) and name.lower() not in RESERVED}
    chosen: dict[str, str] = {}
    for k, name in enumerate(names, 1):
        stem = re.sub("[^A-Za-z0-9]+", "_", name.replace("'", "_dot")).strip("_")[:32]
        word = name if name in safe else stem if stem[:1].isalpha() else f"x{k}"
        while name not in safe and (word in safe or word in chosen.values() or word.lower() in RESERVED):
            word += "_"
        chosen[name] = word
    return chosen


class Printer(StrPrinter):
    """Every digit, `power` as the operator, and `prefix` before each function.

    `extreme` is the format of max(a, b) and min(a, b).
    """

    def __init__(
        self, equations: Equations, power: str = "^", prefix: str = "", time: str = "t", extreme: str = "{}({}, {})"
    ) -> None:
        super().__init__()
        self.equations, self.power, self.prefix, self.extreme = equations, power, prefix, extreme
        self.identifiers = identifiers(equations)
        self.symbols = {equations.time: time, **self.identifiers}

    def rates(self) -> list[str]:
        return [self.doprint(rate) for rate in self.equations.sympy().values()]

    def formula(self, expr: sympy.Expr) -> str:
        """With the constants' values put in."""
        values = {sympy.Symbol(name): sympy.Float(value) for name, value in self.equations.constants.items()}
        return self.doprint(expr.xreplace(values))

    def _print_Max(self, call: sympy.Function) -> str:
        return self.extreme.format(type(call).__name__.lower(), *map(self._print, call.args))

    _print_Min = _print_Max

    def _print_Symbol(self, symbol: sympy.Symbol) -> str:
        return self.symbols[symbol.name]

    def _print_Float(self, number: sympy.Expr) -> str:
        return repr(float(number))

    def _print_Pi(self, number: sympy.Expr) -> str:
        return self._print_Float(number)

    _print_Exp1 = _print_Pi

    def _print_Pow(self, power: sympy.Pow, rational: bool = False) -> str:
        base, exponent = (self.parenthesize(part, PRECEDENCE["Pow"]) for part in power.args)
        if power.exp.is_number and float(power.exp) % 1 and not power.base.is_number:
            # A solver may step just below zero, where such a power is an error, complex or NaN.
            base = self.extreme.format("max", self._print(power.base), self._print(sympy.S.Zero))
        return base + self.power + exponent

    def _print_Function(self, call: sympy.Function) -> str:
        name, argument = type(call).__name__.lower(), self._print(call.args[0])
        return f"(1/{self.prefix}tan({argument}))" if name == "cot" else f"{self.prefix}{name}({argument})"
