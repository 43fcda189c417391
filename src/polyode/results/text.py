"""Equations as people read them."""

import numpy as np
from scipy.special import stdtrit

from polyode.results import tex
from polyode.results.equations import Equations
from polyode.results.notation import LATEX, PLAIN, Plain, digits

LEVEL = 0.95
LATEX_WIDTH = 62  # characters that fit a line of the article class


def half_width(equations: Equations, std: np.ndarray | float) -> np.ndarray:
    """Of the 95% interval, by Student's t."""
    return stdtrit(np.clip(equations.freedom, 1, 1e9), (1 + LEVEL) / 2) * np.asarray(std)


def monomials(equations: Equations) -> list[str]:
    """The name of each column of the coefficients."""
    variables = equations.variables
    return [PLAIN.monomial(variables, exponents) or "1" for exponents in equations.exponents.tolist()]


def right_sides(equations: Equations, precision: int | None = None, notation: Plain = PLAIN) -> list[str]:
    """One for each state."""
    return ["".join(terms.values()) or "0" for terms in _signed_terms(equations, precision, notation)]


def sides(equations: Equations, precision: int | None = None, notation: Plain = PLAIN) -> list[tuple[str, str]]:
    """Left and right of each equation that is shown."""
    right = right_sides(equations, precision, notation)
    return [(left, right[state]) for state, left in _left_sides(equations, notation).items()]


def lines(equations: Equations, precision: int | None = None) -> list[str]:
    """The equations, then the reactions or the named constants with their intervals."""
    text = [f"{left} = {right}" for left, right in sides(equations, precision)]
    width = max(map(len, equations.reactions), default=0)
    for reaction, (rate, std) in equations.reactions.items():
        text.append(f"{reaction:{width}}   k = {_estimate(equations, rate, std, precision)}")
    for (name, value), std in zip(equations.constants.items(), equations.stds()[equations.size :]):
        text.append(f"{PLAIN.name(name)} = {_estimate(equations, value, std, precision)}")
    return text


def latex(equations: Equations, precision: int | None = None) -> str:
    """An `aligned` environment, for math mode. A long equation breaks between its terms."""
    terms, lefts = _signed_terms(equations, precision, LATEX), _left_sides(equations, LATEX)
    room = LATEX_WIDTH - max(map(tex.width, lefts.values()))
    rows = []
    for state, left in lefts.items():
        first, *others = list(terms[state].values()) or ["0"]
        rows.append(f"{left} &= {first}")
        for term in others:
            if tex.width(rows[-1].rpartition("&=")[2] + term) > room:
                rows.append(r"&\quad {}")
            rows[-1] += term
    rows += [f"{LATEX.name(k)} &= {LATEX.number(digits(v, std, precision))}" for k, v, std in _in_features(equations)]
    return "\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}"


def expansion(full: Equations, keep: Equations, precision: int = 10) -> list[list[tuple[str, bool]]]:
    """Each equation of `full` as pieces of text, each with whether it is a term that `keep` does without."""
    kept, terms = keep.terms(), _signed_terms(full, precision, PLAIN)
    return [
        [(f"{left} = " + ("" if terms[i] else "0"), False)]
        + [(text, (full.states[i], exponents) not in kept) for exponents, text in terms[i].items()]
        for i, left in _left_sides(full, PLAIN).items()
    ]


def _in_features(equations: Equations) -> list[tuple[str, float, float]]:
    """The constants that appear by name in the printed equations."""
    named = {symbol.name for feature in equations.features for symbol in feature.free_symbols}
    stds = equations.stds()[equations.size :]
    return [(name, value, std) for (name, value), std in zip(equations.constants.items(), stds) if name in named]


def _estimate(equations: Equations, value: float, std: float, precision: int | None) -> str:
    text = digits(value, std, precision)
    if std == np.inf:
        return f"{text} (not identified)"
    low, high = (digits(value + sign * float(half_width(equations, std)), std, precision) for sign in (-1, 1))
    return f"{text} (95%: {low} to {high})" if low != high else text


def _left_sides(equations: Equations, notation: Plain) -> dict[int, str]:
    """By state. At order 2, x'' stands for the rate of x', and the equation that defines x' goes unsaid."""
    left = {
        i: equations.transition.left_side(notation, state, equations.time) for i, state in enumerate(equations.states)
    }
    for velocity, position in enumerate(equations.rate_of, equations.measured):
        left.pop(position, None)
        left[velocity] = notation.name(equations.states[position]) + "''"
    return left


def _signed_terms(equations: Equations, precision: int | None, notation: Plain) -> list[dict[tuple[int, ...], str]]:
    """For each state, {exponents: the term with the sign that joins it to those before}."""
    rows: dict[str, dict[tuple[int, ...], str]] = {state: {} for state in equations.states}
    variables = equations.variables
    for ((state, exponents), value), std in zip(equations.terms().items(), equations.stds()):
        number, monomial = digits(abs(value), std, precision), notation.monomial(variables, exponents)
        factors = [monomial] if number == "1" and monomial else [notation.number(number), monomial]
        sign = f" {notation.minus if value < 0 else '+'} " if rows[state] else notation.minus * (value < 0)
        rows[state][exponents] = sign + notation.times.join(filter(None, factors))
    return list(rows.values())
