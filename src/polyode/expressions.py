"""Expressions as users write them, to SymPy and back, and to functions of arrays. No text is ever evaluated."""

import math
import operator
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import sympy
from sympy.printing.str import StrPrinter

from polyode.data.names import quote, unknown
from polyode.errors import InputError

MAX_LENGTH = 100_000  # characters; an equation of 2,000 terms fits
MAX_DEPTH = 30  # brackets and powers inside one another
MAX_CALLS = 5  # functions and exponents inside one another: SymPy's time is exponential in this
MAX_EXPONENT = 100  # of anything but a number
MAX_EXPANSION = 5000  # terms, once multiplied out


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


_SHARED = ("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "exp", "log")  # with NumPy and torch
FUNCTIONS = {name: getattr(sympy, name) for name in (*_SHARED, "cot", "sqrt")}
FUNCTIONS |= {"abs": Abs, "sign": sign, "ln": sympy.log, "log10": lambda x: sympy.log(x) / math.log(10)}

_RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_WORD = rf"[^\W\d{_RAISED}][^\W{_RAISED}]*"
_QUOTED = "`(?:[^`]|``)+`"
_TYPESET = str.maketrans(_RAISED + "⁻−·×′", "0123456789--**'")


class _Token(NamedTuple):
    kind: str  # "name", "word" (a bare name or a function), "number", "raised" or "mark"
    text: str
    start: int
    end: int


def parse(text: str, names: Iterable[str], free: bool = False) -> sympy.Expr:
    """The expression in `text`, in plain symbols. A name not among `names` is an error or, if `free`, a constant."""
    return _Parser(_checked(text), tuple(names), free).read()


def split(text: str, mark: str, names: Iterable[str]) -> tuple[str, str] | None:
    """The text on either side of the first `mark` that is no part of a name."""
    found = next((t for t in _tokens(_checked(text), tuple(names)) if t[:2] == ("mark", mark)), None)
    return found and (text[: found.start].strip(), text[found.end :].strip())


def derivative(text: str, names: Iterable[str]) -> tuple[str, int]:
    """The state and the order in `x'`, `x''`, `dx/dt` or `d^2x/dt^2`. A bare name has order 0."""
    text, names = text.strip().replace("′", "'"), tuple(names)
    if text[-1:] == "'" and text[:-1] in names:
        return text[:-1], 1
    ratio = None if text in names else re.fullmatch(r"d(\^?2|²|)(.+)/ ?d[^/]+?\1", text[:1000])
    name = ratio[2].strip() if ratio else text.rstrip("'")
    order = 1 + bool(ratio[1]) if ratio else len(text) - len(name)
    if name not in names:
        name = name[1:-1] if re.fullmatch(r"\(.+\)", name) else name
        if re.fullmatch(_QUOTED, name):
            name = name[1:-1].replace("``", "`")
        elif name not in names and not re.fullmatch(_WORD, name):
            raise InputError(f"{quote(text)} is not a rate. Write x' or dx/dt, with an unusual name in backticks.")
    return name, order


def equation(text: str, names: Iterable[str] = ()) -> tuple[str, int, str]:
    """The state, the order and the right side's text of `x' = ...`, `dx/dt = ...` or `x'' = ...`."""
    names = tuple(names)
    if sides := split(text, "=", names):
        name, order = derivative(sides[0], names)
        if order in (1, 2):
            return name, order, sides[1]
    raise InputError(f"""{quote(text)} is not an equation. Write "x' = ...", "dx/dt = ..." or "x'' = ...".""")


def first_order(equations: Iterable[str], names: Iterable[str] = ()) -> dict[str, str]:
    """Each state's rate, as text. A second-order equation in x adds the state x', after the others."""
    names = tuple(names)
    parts = [equation(text, names) for text in equations]
    rates = [(name, side if order == 1 else unparse(sympy.Symbol(name + "'"))) for name, order, side in parts]
    rates += [(name + "'", side) for name, order, side in parts if order == 2]
    for name, count in Counter(name for name, _ in rates).items():
        if count > 1:
            raise InputError(f"{quote(name)} has {count} equations. Give it one.")
    return dict(rates)


def _checked(text: object) -> str:
    if not isinstance(text, str | int | float):
        raise InputError(f"An expression must be text, not {quote(text)}.")
    if len(str(text)) > MAX_LENGTH:
        raise InputError(f"An expression is longer than the limit of {MAX_LENGTH:,} characters.")
    return str(text)


def _stands_bare(name: str, names: tuple[str, ...]) -> bool:
    """Whether an unusual name can go without backticks: `Volume (mL)` can, but `2`, or `x/y` beside x and y, cannot."""
    if re.fullmatch(_WORD, name) or not name.strip("+-*/^()=:`' "):
        return False
    try:
        parse(name, [other for other in names if other in name and re.fullmatch(_WORD, other)])
    except InputError:
        return True
    return False


def _tokens(text: str, names: tuple[str, ...]) -> Iterator[_Token]:
    odd = sorted((name for name in names if name in text and _stands_bare(name, names)), key=len, reverse=True)
    bare = "|".join(map(re.escape, odd)) or "(?!)"
    pattern = (
        rf"(?P<bare>(?:{bare})['′]*)(?=\s*(?:[-−+*·×/^)=:{_RAISED}]|$))|(?P<name>{_QUOTED}['′]*)"
        rf"|(?P<word>{_WORD}['′]*)|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
        rf"|(?P<raised>⁻?[{_RAISED}]+)|(?P<mark>\*\*|\S)"
    )
    for match in re.finditer(pattern, text):
        kind, piece = str(match.lastgroup), match[0]
        if kind in ("raised", "mark"):
            piece = piece.translate(_TYPESET).replace("**", "^")
        elif piece not in odd:
            stem = piece.rstrip("'′")
            piece = (stem[1:-1].replace("``", "`") if kind == "name" else stem) + "'" * (len(piece) - len(stem))
        yield _Token("name" if kind == "bare" else kind, piece, *match.span())


class _Parser:
    """Recursive descent: sum = product (± product)*; product = power (*/ power)*; power = atom [^ ±power]."""

    def __init__(self, text: str, names: tuple[str, ...], free: bool) -> None:
        self.text, self.names, self.free = text, names, free
        self.tokens = [_Token("end", "", len(text), len(text)), *reversed(list(_tokens(text, names)))]
        self.depth = self.calls = 0

    def read(self) -> sympy.Expr:
        result = self.sum()
        self.close("end", "")
        return result

    def error(self, cause: str) -> InputError:
        return InputError(f"In {quote(self.text)}: {cause}")

    def take(self, *marks: str) -> str:
        return self.tokens.pop().text if self.tokens[-1].kind == "mark" and self.tokens[-1].text in marks else ""

    def close(self, kind: str, text: str) -> None:
        token = self.tokens.pop()
        if token[:2] != (kind, text):
            if token.kind == "end":
                raise self.error("a bracket is not closed.")
            raise self.error(f"{quote(token.text)} is out of place. Write products with *, unusual names in backticks.")

    def sum(self) -> sympy.Expr:
        terms = [self.product()]
        while self.tokens[-1][:2] in (("mark", "+"), ("mark", "-")):
            terms.append(self.product())
        return self.bounded(sympy.Add(*terms)) if len(terms) > 1 else terms[0]

    def product(self) -> sympy.Expr:
        factors = [self.signs(), self.power()]
        while mark := self.take("*", "/"):
            factors += [self.signs(), self.power() if mark == "*" else self.raised(self.power(), sympy.S.NegativeOne)]
        return self.bounded(sympy.Mul(*factors))

    def signs(self) -> int:
        return (-1) ** list(iter(lambda: self.take("+", "-"), "")).count("-")

    def power(self) -> sympy.Expr:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise self.error(f"brackets and powers nest deeper than the limit of {MAX_DEPTH}.")
        result = self.atom()
        if self.tokens[-1].kind == "raised":
            result = self.raised(result, self.number(self.tokens.pop().text))
        elif self.take("^"):
            result = self.raised(result, self.signs() * self.nested(self.power))
        self.depth -= 1
        return result

    def nested(self, rule: Callable[[], sympy.Expr]) -> sympy.Expr:
        self.calls += 1
        if self.calls > MAX_CALLS:
            raise self.error(f"functions and exponents nest deeper than the limit of {MAX_CALLS}.")
        result = rule()
        self.calls -= 1
        return result

    def atom(self) -> sympy.Expr:
        if self.take("("):
            inner = self.sum()
            self.close("mark", ")")
            return inner
        kind, text = self.tokens.pop()[:2]
        if kind == "number":
            return self.number(text)
        if kind not in ("word", "name"):
            raise self.error(f"a number or a name is missing {f'before {quote(text)}' if text else 'at the end'}.")
        if kind == "word" and self.tokens[-1][:2] == ("mark", "(") and (text in FUNCTIONS or text not in self.names):
            if text not in FUNCTIONS:
                raise self.error(unknown("function", text, FUNCTIONS))
            inner = self.nested(self.atom)
            if inner.is_number:
                return sympy.Float(self.value(FUNCTIONS[text](sympy.Symbol("x")), x=self.value(inner)))
            return self.bounded(FUNCTIONS[text](inner))
        if kind == "word" and text in ("pi", "π") and text not in self.names:
            return sympy.pi
        if text in self.names or (self.free and text[-1] != "'"):
            return sympy.Symbol(text)
        raise self.error(unknown("name", text, self.names))

    def number(self, text: str) -> sympy.Expr:
        value = float(text)
        return sympy.Integer(int(value)) if text.lstrip("-").isdigit() and abs(value) < 2**53 else sympy.Float(value)

    def value(self, expr: sympy.Expr, **values: float) -> float:
        with np.errstate(all="ignore"):
            value = float(evaluator(expr, np)(values))
        if not math.isfinite(value):
            raise self.error("a number is undefined or too large.")
        return value

    def raised(self, base: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr:
        if exponent.is_number:
            power = self.value(exponent)
            exponent = sympy.Integer(int(power)) if power.is_integer() else exponent
            if base.is_number:
                value = self.value(sympy.Pow(*sympy.symbols("x y")), x=self.value(base), y=power)
                if abs(power) > MAX_EXPONENT or not exponent.is_Integer:
                    return sympy.Float(value)
        if abs(exponent.as_coeff_Add()[0]) > MAX_EXPONENT:
            raise self.error(f"an exponent is past the limit of {MAX_EXPONENT}.")
        return self.bounded(base**exponent)

    def bounded(self, expr: sympy.Expr) -> sympy.Expr:
        self.terms(expr)
        return expr

    def terms(self, expr: sympy.Expr) -> int:
        """At most how many terms `expr` multiplies out to. Refuses what SymPy would take minutes over."""
        if expr.is_Atom and not expr.is_Symbol:
            if expr.is_Rational and max(abs(expr.p), expr.q).bit_length() > 1023:
                raise self.error("a number is too large.")
            self.value(expr)
        sizes = [self.terms(arg) for arg in expr.args]
        size = sum(sizes) if expr.is_Add else math.prod(sizes) if expr.is_Mul else 1
        if expr.is_Pow:
            power = int(abs(expr.exp.as_coeff_Add()[0]))
            if power > MAX_EXPONENT:
                raise self.error(f"an exponent is past the limit of {MAX_EXPONENT}.")
            size = math.comb(sizes[0] + power - 1, power)
        if size > MAX_EXPANSION:
            raise self.error(f"it multiplies out to more than the limit of {MAX_EXPANSION:,} terms.")
        return size


class _Printer(StrPrinter):
    def _print_Symbol(self, expr: sympy.Symbol) -> str:
        return expr.name if re.fullmatch(f"{_WORD}'*", expr.name) else "`" + expr.name.replace("`", "``") + "`"

    def _print_Float(self, expr: sympy.Float) -> str:
        return repr(float(expr))

    def _print_Exp1(self, expr: sympy.Expr) -> str:
        return "exp(1)"

    def _print_Abs(self, expr: sympy.Expr) -> str:
        return f"abs({self._print(expr.args[0])})"


def unparse(expr: sympy.Expr) -> str:
    """Text that `parse` reads back, with every digit."""
    return re.sub(rf"({_QUOTED})|\*\*", lambda match: match[1] or "^", _Printer().doprint(expr))


def evaluator(expr: sympy.Expr, xp: Any) -> Callable[[Mapping[str, Any]], Any]:
    """`expr`, or any derivative of it, as a function of its symbols' values by name. `xp` is numpy or torch."""
    if not expr.args:
        if expr.is_Symbol:
            return operator.itemgetter(expr.name)
        number = float(expr) if expr.is_extended_real else math.nan
        return lambda values: number
    operation, parts = _operation(expr, xp)
    first, *others = (evaluator(part, xp) for part in parts)
    if not others:
        return lambda values: operation(first(values))
    return lambda values: reduce(operation, (other(values) for other in others), first(values))


def _operation(expr: sympy.Expr, xp: Any) -> tuple[Callable[..., Any], Iterable[sympy.Expr]]:
    """The outermost operation, and its operands."""
    if expr.is_Add:
        return operator.add, expr.args
    if expr.is_Pow:  # a Python float would raise, or turn complex, where NumPy gives NaN
        return lambda base, power: (np.float64(base) if isinstance(base, int | float) else base) ** power, expr.args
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


class _log_or_zero(sympy.Function):
    """log x, but 0 at x = 0."""
