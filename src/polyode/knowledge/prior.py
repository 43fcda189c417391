"""Prior knowledge, as the user writes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Prior:
    """What is known about the equations. A term is `"x': x*y"` in one equation, or `"x*y"` in all of them."""

    required: Sequence[str] = ()
    forbidden: Sequence[str] = ()
    fixed: Sequence[str] = ()  # "x': y = 1"
    positive: Sequence[str] = ()  # terms, or constants of `equations`
    negative: Sequence[str] = ()
    conserved: Sequence[str] = ()  # "s + i + r"
    equations: Sequence[str] = ()  # a whole model with unknown constants: "x' = a*x - b*x*y"
    guesses: Mapping[str, float] = field(default_factory=dict)  # where the fit of a constant starts
    starts: Mapping[str, float | str] = field(default_factory=dict)  # a state's known start: a number or an input
