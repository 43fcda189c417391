"""How numbers, names and monomials are written as plain text, LaTeX and HTML."""

import html
import math
import re
from collections.abc import Iterable, Sequence

import sympy
from sympy.printing.latex import LatexPrinter
from sympy.printing.precedence import PRECEDENCE
from sympy.printing.str import StrPrinter

from polyode.errors import InputError
from polyode.results.tex import GREEK, escaped

MAX_DIGITS = 6  # more only clutters a printed equation; summary() and the exports have them all


def digits(value: float, std: float = math.nan, precision: int | None = None) -> str:
    """`value` to `precision` significant digits or, by default, as far as the first digit of its `std`."""
    if precision is not None and precision not in range(1, 18):
        raise InputError("precision is a number of significant digits, from 1 to 17.")
    count, exact = precision or MAX_DIGITS, True
    if not precision and value and math.isfinite(value) and std > 0:
        known = math.floor(math.log10(abs(value) + std)) - math.floor(math.log10(std)) + 1 if math.isfinite(std) else 0
        count, exact = min(max(known, 2), MAX_DIGITS), known > MAX_DIGITS
    if not math.isfinite(value):
        return str(value)
    mantissa, _, power = f"{value:.{count - 1}e}".partition("e")
    if -4 <= int(power) < max(count, 4):
        mantissa, power = f"{float(f'{mantissa}e{power}'):.{max(count - 1 - int(power), 0)}f}", ""
    if exact and "." in mantissa:
        mantissa = mantissa.rstrip("0").rstrip(".")
    return f"{mantissa}e{int(power)}" if power else mantissa


class Plain:
    """`dx/dt = 1.5 x - x y^2`. A name that could be misread as part of the formula stands in brackets."""

    minus = "-"
    times = " "

    def name(self, name: str) -> str:
        return name if name.rstrip("'").isidentifier() else f"[{name}]"

    def number(self, text: str) -> str:
        return text

    def power(self, base: str, power: object) -> str:
        return f"{base}^{power}"

    def group(self, text: str) -> str:
        return f"({text})"

    def verbatim(self, text: str) -> str:
        """A user's own formula, on one line."""
        return " ".join(text.split())

    def derivative(self, state: str, time: str) -> str:
        return f"d{self.name(state)}/d{self.name(time)}"

    def expression(self, expression: sympy.Expr) -> str:
        names = {symbol: sympy.Symbol(Plain().name(symbol.name)) for symbol in expression.free_symbols}
        return _FeaturePrinter().doprint(expression.xreplace(names))

    def monomial(self, variables: Sequence[sympy.Expr], exponents: Sequence[int]) -> str:
        """Empty for the constant."""
        factors = []
        for variable, power in zip(variables, exponents):
            if power:
                text = self.name(variable.name) if variable.is_Symbol else self.expression(variable)
                text = text if variable.is_Symbol or (variable.is_Function and power == 1) else self.group(text)
                factors.append(self.power(text, power) if power > 1 else text)
        return self.product(factors)

    def product(self, factors: Sequence[str]) -> str:
        return self.times.join(factors)


class _FeaturePrinter(StrPrinter):
    def _print_Float(self, number: sympy.Float) -> str:
        return digits(float(number))

    def _print_Max(self, extreme: sympy.Expr) -> str:
        return f"{type(extreme).__name__.lower()}({self.stringify(extreme.args, ', ')})"

    _print_Min = _print_Max

    def _print_Abs(self, size: sympy.Expr) -> str:
        return f"abs({self._print(size.args[0])})"

    def _print_Pow(self, power: sympy.Pow, rational: bool = False) -> str:
        if power.exp in (-1, sympy.S.Half, -sympy.S.Half):
            return super()._print_Pow(power)
        return "^".join(self.parenthesize(part, PRECEDENCE["Pow"]) for part in power.args)


class Html(Plain):
    minus = "−"

    def name(self, name: str) -> str:
        return f"<i>{html.escape(super().name(name))}</i>"

    def number(self, text: str) -> str:
        mantissa, _, power = text.replace("-", self.minus).partition("e")
        return f"{mantissa}×{self.power('10', power)}" if power else mantissa

    def power(self, base: str, power: object) -> str:
        return f"{base}<sup>{power}</sup>"

    def verbatim(self, text: str) -> str:
        return html.escape(super().verbatim(text))

    def expression(self, expression: sympy.Expr) -> str:
        return html.escape(super().expression(expression))


class Latex(Plain):
    times = r"\,"

    def name(self, name: str) -> str:
        stem = name.rstrip("'") or name
        primes = name[len(stem) :]
        if indexed := re.fullmatch(r"([A-Za-z])(?:_?([0-9]+))?", stem):
            text = f"{indexed[1]}_{{{indexed[2]}}}" if indexed[2] else indexed[1]
        elif stem in GREEK or stem in GREEK.values():
            text = "\\" + GREEK.get(stem, stem) + " "
        else:
            text = rf"\text{{{escaped(stem)}}}"
        return f"{{{text}{primes}}}" if primes else text

    def product(self, factors: Sequence[str]) -> str:
        return self._between(factors).join(factors)

    def _between(self, factors: Iterable[str]) -> str:
        """Names that are words need a dot between them, or they would read as one."""
        return r" \cdot " if any(r"\text" in factor for factor in factors) else self.times

    def number(self, text: str) -> str:
        mantissa, _, power = text.partition("e")
        return rf"{mantissa} \times 10^{{{power}}}" if power else mantissa

    def power(self, base: str, power: object) -> str:
        return f"{base}^{{{power}}}"

    def group(self, text: str) -> str:
        return rf"\left({text}\right)"

    def derivative(self, state: str, time: str) -> str:
        return rf"\frac{{\mathrm{{d}}{self.name(state)}}}{{\mathrm{{d}}{self.name(time)}}}"

    def expression(self, expression: sympy.Expr) -> str:
        names = {symbol: self.name(symbol.name) for symbol in expression.free_symbols}
        short = {number: sympy.Float(number, MAX_DIGITS) for number in expression.atoms(sympy.Float)}
        printer = LatexPrinter({"symbol_names": names, "mul_symbol": self._between(names.values())})
        return printer.doprint(expression.xreplace(short))


PLAIN, HTML, LATEX = Plain(), Html(), Latex()
