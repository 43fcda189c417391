"""The laws that a search may use beside monomials. To add one, add a line to `LAWS`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import sympy
from jaxtyping import Float

from polyode.data.names import as_list, unknown
from polyode.errors import InputError
from polyode.symbolic import evaluator, parse

SLACK = 0.05  # a range that passes zero by less than this share of its size does so only through noise


@dataclass(frozen=True)
class Range:
    """Of a law's argument, over the data."""

    low: float
    high: float

    @property
    def width(self) -> float:
        return self.high - self.low

    @property
    def size(self) -> float:
        return max(-self.low, self.high)

    @property
    def unsigned(self) -> bool:
        return self.low > -SLACK * self.size

    @property
    def signed(self) -> bool:
        return min(-self.low, self.high) > SLACK * self.size

    @property
    def positive(self) -> bool:
        return self.low > 0

    @property
    def angular(self) -> bool:
        """Whether, in radians, it is wide enough to show a sine's curve, and not so wide that rows are turns apart."""
        return 0.5 < self.width < 200


@dataclass(frozen=True)
class Constant:
    """A constant inside a law. Its grid follows the argument's range, which makes a search independent of units."""

    name: str
    grid: Callable[[Range], Float[np.ndarray, " value"]]  # rising, and even in the value or in its logarithm
    logarithmic: bool = True
    either_sign: bool = False  # the grid is mirrored


LEVEL = Constant("K", lambda x: np.geomspace(max(x.size / 100, x.low / 10), 3 * x.size, 12))
KNEE = Constant(
    "K", lambda x: np.geomspace(max(x.size / 60, x.low / 3), 0.75 * x.size, 10)
)  # further out, x² mimics it
SCALE = Constant("K", lambda x: np.geomspace(1e-4, 1e4, 7) * x.size)
HILL = Constant("n", lambda x: np.geomspace(1.7, 7, 4))
ORDER = Constant("p", lambda x: np.linspace(-2.75, 3.75, 14), logarithmic=False)
RATE = Constant("a", lambda x: np.geomspace(0.8, 16, 7) / x.width, either_sign=True)
ENERGY = Constant("E", lambda x: np.geomspace(1, 16, 6) * x.low * x.high / x.width)
GAIN = Constant("a", lambda x: np.geomspace(1, 16, 6) / x.size)
STEEPNESS = Constant("a", lambda x: np.geomspace(3, 30, 4) / x.width, either_sign=True)
MIDPOINT = Constant("c", lambda x: np.linspace(x.low, x.high, 7), logarithmic=False)
FREQUENCY = Constant("w", lambda x: np.linspace(2, 20, 16) / x.size, logarithmic=False)


@dataclass(frozen=True)
class Law:
    family: str  # what a user asks for it by
    formula: str  # in x, which is a state or an input
    rarity: float  # minus twice the log of its prior odds against the commonest law
    domain: str = ""  # a property of `Range` that must hold
    constants: tuple[Constant, ...] = ()
    times_x: bool = False  # it is often a factor of x itself, as in x log x
    of_difference: bool = False  # x is the difference of two variables

    @cached_property
    def expression(self) -> sympy.Expr:
        return parse(self.formula, ["x"], free=True)

    @cached_property
    def _evaluate(self) -> Callable[[Mapping[str, Any]], Any]:
        return evaluator(self.expression, np)

    def __call__(self, x: Any, constants: Any = ()) -> Any:
        return self._evaluate({"x": x, **{each.name: value for each, value in zip(self.constants, constants)}})

    def applies_to(self, x: Range) -> bool:
        return bool(x.width > 0 and (not self.domain or getattr(x, self.domain)))

    def feature(self, arguments: Sequence[str], constants: Sequence[str]) -> sympy.Expr:
        """The law of these variables, with these names for its constants."""
        first, *others = map(sympy.Symbol, arguments)
        names = {sympy.Symbol(each.name): sympy.Symbol(name) for each, name in zip(self.constants, constants)}
        return self.expression.xreplace(names | {sympy.Symbol("x"): first - sum(others)})


LAWS = (
    Law("saturation", "x/(K + x)", 0, "unsigned", (LEVEL,)),
    Law("saturation", "1/(K + x)", 2, "unsigned", (LEVEL,)),
    Law("hill", "x^n/(K^n + x^n)", 1, "unsigned", (KNEE, HILL)),
    Law("hill", "1/(1 + (x/K)^n)", 2, "unsigned", (KNEE, HILL)),
    Law("ratio", "x^2/(K^2 + x^2)", 1, "", (KNEE,)),
    Law("ratio", "x/(K^2 + x^2)", 3, "", (KNEE,)),
    Law("ratio", "1/(K^2 + x^2)", 3, "", (KNEE,)),
    Law("power", "x^p", 2, "unsigned", (ORDER,)),
    Law("root", "sqrt(x)", 1, "unsigned", times_x=True),
    Law("reciprocal", "1/x", 3, "positive"),
    Law("reciprocal", "1/x^2", 5, "positive"),
    Law("exp", "exp(a*x)", 2, "", (RATE,), times_x=True),
    Law("log", "log(K/x)", 3, "unsigned", (SCALE,), times_x=True),
    Law("arrhenius", "exp(-E/x)", 4, "positive", (ENERGY,)),
    Law("sigmoid", "1/(1 + exp(a*(x - c)))", 2, "", (STEEPNESS, MIDPOINT)),
    Law("tanh", "tanh(a*x)", 3, "", (GAIN,)),
    Law("sine", "sin(x)", 2, "angular"),
    Law("sine", "cos(x)", 4, "angular"),
    Law("sine", "sin(x)", 4, "angular", of_difference=True),
    Law("sine", "sin(w*x)", 4, "", (FREQUENCY,)),
    Law("sine", "cos(w*x)", 6, "", (FREQUENCY,)),
    Law("abs", "abs(x)", 2, "signed", times_x=True),
    Law("sign", "sign(x)", 3, "signed"),
)
FAMILIES = tuple(dict.fromkeys(law.family for law in LAWS))


def checked_laws(laws: Any) -> str | tuple[str, ...]:
    """The argument `laws` of `PolyODE`, as "auto" or as names of families."""
    if isinstance(laws, str) and laws == "auto":
        return laws
    names = tuple(map(str, as_list(laws)))
    for name in names:
        if name not in FAMILIES:
            raise InputError(f'{unknown("law", name, FAMILIES)} For a law of your own, use features=["x/(K + x)"].')
    return names
