"""How numbers, names and monomials are written as plain text, LaTeX and HTML."""

import html
import math
import re
from collections.abc import Iterable, Sequence

import sympy
from sympy.printing.latex import LatexPrinter
from sympy.printing.precedence import PRECEDENCE
from sympy.printing.printer import Printer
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
        values = expression.atoms(Value)
        names = {symbol: sympy.Symbol(Plain().name(symbol.name)) for symbol in expression.free_symbols - values}
        text = _FeaturePrinter().doprint(expression.xreplace(names))
        return re.sub(r"(\[.*?\])|\*", lambda match: match[1] or " ", text) if values else text

    def monomial(self, variables: Sequence[sympy.Expr], exponents: Sequence[int]) -> str:
        """Empty for the constant."""
        factors = []
        for variable, power in zip(variables, exponents):
            if power:
                text = self.name(variable.name) if variable.is_Symbol else self.expression(variable)
                bare = variable.is_Symbol or (power == 1 and not (variable.is_Add or text.startswith("-")))
                text = text if bare else self.group(text)
                factors.append(self.power(text, power) if power > 1 else text)
        # A quotient goes last, so that nothing seems to be under its line.
        return self.product(sorted(factors, key=lambda text: "/" in text.replace("</", "")))

    def product(self, factors: Sequence[str]) -> str:
        return self.joined(factors)

    def joined(self, factors: Sequence[str]) -> str:
        """With x/(1 + y) for x times 1/(1 + y)."""
        return "".join(f[1:] if k and f.startswith("1/") else self.times * bool(k) + f for k, f in enumerate(factors))


class Value(sympy.Symbol):
    """A constant's digits, which stand in its place in a formula and are never multiplied out."""

    def sort_key(self, order: str | None = None) -> tuple:
        """First in a product, as a number is."""
        return sympy.S.One.sort_key(order)


class _SumsInOrder(Printer):
    def _as_ordered_terms(self, expr: sympy.Expr, order: str | None = None) -> list[sympy.Expr]:
        """1 + exp(x - c), as people write it."""
        terms = super()._as_ordered_terms(expr, order)
        return sorted(
            terms, key=lambda term: (term.could_extract_minus_sign(), not (term.is_number or isinstance(term, Value)))
        )


class _LatexPrinter(_SumsInOrder, LatexPrinter):
    pass


class _FeaturePrinter(_SumsInOrder, StrPrinter):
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
        if power.exp.is_Integer and power.exp < 0:
            return "1/" + self._print(1 / power)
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
        values = {value: self.number(value.name) for value in expression.atoms(Value)}
        between = self._between(text for symbol, text in names.items() if symbol not in values)
        names |= {value: self.group(text) if " " in text else text for value, text in values.items()}
        short = {number: sympy.Float(number, MAX_DIGITS) for number in expression.atoms(sympy.Float)}
        printer = _LatexPrinter({"symbol_names": names, "mul_symbol": between})
        return printer.doprint(expression.xreplace(short))


PLAIN, HTML, LATEX = Plain(), Html(), Latex()
