"""Prior knowledge, as the user writes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from math import isfinite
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
    guesses : dict
        The value from which each constant's fit starts.
    starts : dict
        Each state's known start: a number, or an input's name.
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

    def __post_init__(self) -> None:
        for name in (*OF_TERMS, "positive", "negative", "equations"):
            given = getattr(self, name)
            if isinstance(given, Mapping) or not all(isinstance(item, str | Real) for item in as_list(given)):
                raise InputError(f"""The prior's {name} must be a list of text. Quote each item, as in "x': x*y".""")
            object.__setattr__(self, name, tuple(map(str, as_list(given))))
        for name, kind in (("guesses", "a finite number"), ("starts", "a finite number or an input's name")):
            given = getattr(self, name) or {}
            if not isinstance(given, Mapping):
                raise InputError(f"The prior's {name} must map each name to {kind}.")
            for key, value in given.items():
                if not (isfinite(value) if isinstance(value, Real) else name == "starts" and isinstance(value, str)):
                    raise InputError(f"In the prior's {name}, {quote(key)} must be {kind}, not {quote(value)}.")
            object.__setattr__(self, name, {k: v if isinstance(v, str) else float(v) for k, v in given.items()})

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
