"""Prior knowledge, as the user writes it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from math import inf, isfinite
from numbers import Real
from typing import Any

from polyode.data.names import as_list, quote, unknown
from polyode.errors import InputError

OF_TERMS = ("required", "forbidden", "fixed", "conserved")  # these guide a search, so a whole model has no use for them


@dataclass(frozen=True)
class Prior:
    """What is known about the equations. A term is `"x': x*y"` in one equation, or `"x*y"` in all of them.

    Parameters
    ----------
    required, forbidden : list of str
        Terms that the model has, or does not have.
    fixed : list of str
        Terms with their coefficients: `"x': y = 1"`.
    positive, negative : list of str
        Terms or named constants that have this sign, or are zero.
    conserved : list of str
        Weighted sums of states that do not change: `"s + i + r"`.
    equations : list of str
        Known equations, in which a name that is not a column is a constant to fit: `"x' = a*x - b*x*y"`.
        Terms are searched where an equation ends in `+ ?`, and for a column that has no equation.
        `"conc = blood/V"` is an observation if `conc` is a column, and otherwise names a quantity.
    guesses : dict
        The value from which the fit of a constant, or of a hidden state's start, begins.
    bounds : dict
        The least and the most that a constant can be: `{"ka": (0.1, 10)}`. None leaves a side open.
    starts : dict
        Each state's known start: a number, or an expression in inputs and constants.
    start_time : float
        The time of those starts, if it is before the first row.
    doses : dict
        For a state, an expression in inputs and constants. The state jumps by it at each row where those inputs are
        not blank, and a measurement on that row comes after the jump.
    varying : list of str
        Constants that each run draws from a population: a log-normal one if the sign is known, and otherwise normal.
    separate : list of str
        Constants of which each run has its own.
    """

    required: Sequence[str] = ()
    forbidden: Sequence[str] = ()
    fixed: Sequence[str] = ()
    positive: Sequence[str] = ()
    negative: Sequence[str] = ()
    conserved: Sequence[str] = ()
    equations: Sequence[str] = ()
    guesses: Mapping[str, float] = field(default_factory=dict)
    starts: Mapping[str, float | str] = field(default_factory=dict)
    start_time: float | None = None
    doses: Mapping[str, str] = field(default_factory=dict)
    varying: Sequence[str] = ()
    separate: Sequence[str] = ()
    bounds: Mapping[str, Sequence[float | None]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "bounds", _checked_bounds(self.bounds or {}))
        for name in (*OF_TERMS, "positive", "negative", "equations", "varying", "separate"):
            given = getattr(self, name)
            if isinstance(given, Mapping) or not all(isinstance(item, str | Real) for item in as_list(given)):
                raise InputError(f"""The prior's {name} must be a list of text. Quote each item, as in "x': x*y".""")
            object.__setattr__(self, name, tuple(map(str, as_list(given))))
        if not (self.start_time is None or isinstance(self.start_time, Real) and isfinite(self.start_time)):
            raise InputError(f"The prior's start_time must be a number, not {quote(self.start_time)}.")
        kinds = {"guesses": "a finite number", "starts": "a finite number or an expression", "doses": "an expression"}
        for name, kind in kinds.items():
            given = getattr(self, name) or {}
            if not isinstance(given, Mapping):
                raise InputError(f"The prior's {name} must map each name to {kind}.")
            for key, value in given.items():
                if not (isfinite(value) if isinstance(value, Real) else name != "guesses" and isinstance(value, str)):
                    raise InputError(f"In the prior's {name}, {quote(key)} must be {kind}, not {quote(value)}.")
            object.__setattr__(self, name, {k: v if isinstance(v, str) else float(v) for k, v in given.items()})

    @property
    def dose_inputs(self) -> set[str]:
        """The names that the doses may mean as inputs."""
        names = set(map(str, self.doses.values()))
        for text in list(names):
            from polyode.symbolic import parse  # with SymPy, which reading a file can do without

            with suppress(InputError):  # it is reported once the columns are known
                names |= {symbol.name for symbol in parse(text, (), free=True).free_symbols}
        return names

    def interval(self, name: str) -> tuple[float, float]:
        """A constant's bounds, with infinity for an open side."""
        low, high = self.bounds.get(name, (None, None))
        return -inf if low is None else low, inf if high is None else high

    @classmethod
    def of(cls, given: "Prior | Mapping[str, Any] | None") -> "Prior":
        if isinstance(given, Prior):
            return given
        if not isinstance(given, Mapping | None):
            raise InputError("A prior must be a Prior, or a dict of its fields.")
        known = [field.name for field in fields(cls)]
        for name in given or ():
            if name not in known:
                raise InputError(unknown("kind of prior knowledge", name, known))
        return cls(**(given or {}))


def _checked_bounds(given: Any) -> dict[str, tuple[float | None, ...]]:
    if not isinstance(given, Mapping):
        raise InputError("The prior's bounds must map each name to two numbers, as in {k: [0.1, 10]}.")
    bounds = {}
    for name, pair in given.items():
        ends = [edge if end is None else end for end, edge in zip(as_list(pair), (-inf, inf))]
        if len(as_list(pair)) != 2 or not all(isinstance(end, Real) for end in ends) or not ends[0] < ends[1]:
            raise InputError(f"In the prior's bounds, {quote(name)} needs two numbers with the lower first.")
        bounds[name] = tuple(float(end) if isfinite(end) else None for end in ends)
    return bounds
