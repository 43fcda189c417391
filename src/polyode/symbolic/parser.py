"""Text to SymPy, within limits that keep SymPy quick."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np
import sympy

from polyode.data.names import quote, unknown
from polyode.errors import InputError
from polyode.symbolic.evaluation import EXTREMES, FUNCTIONS, evaluator

MAX_LENGTH = 100_000  # characters; an equation of 2,000 terms fits
MAX_DEPTH = 30  # brackets and powers inside one another
MAX_CALLS = 5  # functions and exponents inside one another: SymPy's time is exponential in this
MAX_EXPONENT = 100  # of anything but a number
MAX_EXPANSION = 5000  # terms, once multiplied out
MAX_OPERAND = 300  # terms in the real and imaginary parts of a function's argument, which SymPy may multiply out

_RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹"
WORD = rf"[^\W\d{_RAISED}][^\W{_RAISED}]*"
QUOTED = "`(?:[^`]|``)+`"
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


def summands(text: str, names: Iterable[str]) -> list[tuple[bool, str]]:
    """The text of each term of a sum, in order, and whether it is subtracted."""
    terms, depth, begin, minus, operand = [], 0, 0, False, False
    for token in _tokens(_checked(text), tuple(names)):
        mark = token.text if token.kind == "mark" else ""
        depth += (mark == "(") - (mark == ")")
        if mark in ("+", "-") and not depth and (operand or not text[begin : token.start].strip()):
            terms += [(minus, text[begin : token.start])] * operand
            begin, minus = token.end, (mark == "-") != (minus and not operand)
        operand = mark in ("", ")")
    return [*terms, (minus, text[begin:])]


def _checked(text: object) -> str:
    if not isinstance(text, str | int | float):
        raise InputError(f"An expression must be text, not {quote(text)}.")
    if len(str(text)) > MAX_LENGTH:
        raise InputError(f"An expression is longer than the limit of {MAX_LENGTH:,} characters.")
    return str(text)


def _stands_bare(name: str, names: tuple[str, ...]) -> bool:
    """Whether an unusual name can go without backticks: `Volume (mL)` can, but `2`, or `x/y` beside x and y, cannot."""
    if re.fullmatch(WORD, name) or not name.strip("+-*/^()=:`' "):
        return False
    try:
        parse(name, [other for other in names if other in name and re.fullmatch(WORD, other)])
    except InputError:
        return True
    return False


def _tokens(text: str, names: tuple[str, ...]) -> Iterator[_Token]:
    odd = sorted((name for name in names if name in text and _stands_bare(name, names)), key=len, reverse=True)
    bare = "|".join(map(re.escape, odd)) or "(?!)"
    pattern = (
        rf"(?P<bare>(?:{bare})['′]*)(?=\s*(?:[-−+*·×/^)=:,{_RAISED}]|$))|(?P<name>{QUOTED}['′]*)"
        rf"|(?P<word>{WORD}['′]*)|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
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
        if kind == "word" and text in EXTREMES and self.take("("):
            arguments = [self.nested(self.sum)]
            while self.take(",") and len(arguments) < MAX_DEPTH:
                arguments.append(self.nested(self.sum))
            self.close("mark", ")")
            if len(arguments) < 2:
                raise self.error(f"{text} needs two or more values, as in {text}(x, 0).")
            return reduce(
                EXTREMES[text], (each.evalf() if each.is_number and not each.is_Number else each for each in arguments)
            )
        if kind == "word" and self.tokens[-1][:2] == ("mark", "(") and (text in FUNCTIONS or text not in self.names):
            if text not in FUNCTIONS:
                raise self.error(unknown("function", text, [*FUNCTIONS, *EXTREMES]))
            inner = self.nested(self.atom)
            if inner.is_number:
                return sympy.Float(self.value(FUNCTIONS[text](sympy.Symbol("x")), x=self.value(inner)))
            if text == "exp":  # which SymPy turns into a power, if it holds a logarithm
                for term in sympy.Add.make_args(inner):
                    self.exponent(term.as_coeff_Mul()[0] if term.has(sympy.log) else sympy.S.One)
            return self.bounded(FUNCTIONS[text](self.operand(inner)))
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
        self.exponent(exponent)
        return self.bounded(base**exponent if exponent.is_Integer else self.operand(base) ** self.operand(exponent))

    def exponent(self, exponent: sympy.Expr) -> int:
        if (power := abs(exponent.as_coeff_Add()[0])) > MAX_EXPONENT:
            raise self.error(f"an exponent is past the limit of {MAX_EXPONENT}.")
        return int(power)

    def operand(self, expr: sympy.Expr) -> sympy.Expr:
        if _complex_terms(expr) > MAX_OPERAND:
            raise self.error("what a function or a root is taken of is too intricate. Write it more simply.")
        return expr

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
            power = self.exponent(expr.exp)
            size = math.comb(sizes[0] + power - 1, power)
        if size > MAX_EXPANSION:
            raise self.error(f"it multiplies out to more than the limit of {MAX_EXPANSION:,} terms.")
        return size


def _complex_terms(expr: sympy.Expr) -> int:
    """Roughly how many terms `expr` has once each symbol is split into a real and an imaginary part."""
    if expr.is_Atom:
        return 1 + expr.is_Symbol
    sizes = [_complex_terms(arg) for arg in expr.args]
    if expr.is_Pow and expr.exp.is_Integer:
        power = abs(int(expr.exp))
        return math.comb(sizes[0] + power - 1, power)
    if expr.is_Add or expr.is_Mul:
        return sum(sizes) if expr.is_Add else math.prod(sizes)
    return sum(sizes) * (20 if expr.func in (sympy.sinh, sympy.cosh, sympy.tanh) else 2)
