"""Equations as people read them."""

from typing import Any

import numpy as np
import sympy
from jaxtyping import Float
from scipy.special import stdtrit

from polyode.results import tex
from polyode.results.equations import Equations
from polyode.results.notation import LATEX, PLAIN, Plain, Value, digits
from polyode.results.written import events, written_sides

LEVEL = 0.95
UNBOUNDED, RATE_BOUNDS = (-np.inf, np.inf), (0.0, np.inf)  # the second are those of a reaction's constant
LATEX_WIDTH = 62  # characters that fit a line of the article class


def half_width(equations: Equations, std: np.ndarray | float) -> np.ndarray:
    """Of the 95% interval, by Student's t."""
    return stdtrit(np.clip(equations.freedom, 1, 1e9), (1 + LEVEL) / 2) * np.asarray(std)


def interval(equations: Equations, value: Any, std: Any, bounds: Any) -> tuple[Any, Any]:
    """The ends of the 95% interval, within the least and the most that the prior allows."""
    half = half_width(equations, std)
    return np.maximum(value - half, bounds[0]), np.minimum(value + half, bounds[1])


def monomials(equations: Equations) -> list[str]:
    """The name of each column of the coefficients."""
    variables = equations.variables
    return [PLAIN.monomial(variables, exponents) or "1" for exponents in equations.exponents.tolist()]


def right_sides(equations: Equations, precision: int | None = None, notation: Plain = PLAIN) -> list[str]:
    """One for each state."""
    return ["".join(terms.values()) or "0" for terms in _signed_terms(equations, precision, notation)]


def sides(equations: Equations, precision: int | None = None, notation: Plain = PLAIN) -> list[tuple[str, str]]:
    """Left and right of each equation that is shown."""
    return [(left, "".join(terms)) for left, terms in signed_sides(equations, precision, notation)]


def run_estimates(equations: Equations) -> dict[str, Float[np.ndarray, "4 trajectory"]]:
    """For each constant that differs, then each state's start: its values, their stds, and their intervals' ends."""
    found = {}
    parts = (
        (equations.differing, equations.own, equations.own_stds),
        (equations.states, equations.starts, equations.start_stds),
    )
    for names, values, stds in (part for part in parts if part[1] is not None):
        assert values is not None
        for name, value, std in zip(names, values.T, (values * np.nan if stds is None else stds).T):
            half = np.outer([-1, 1], half_width(equations, std))
            with np.errstate(all="ignore"):
                ends = value * np.exp(half / value) if name in equations.factors else value + half
            found[name] = np.array([value, std, *ends])
    return found


def lines(equations: Equations, precision: int | None = None) -> list[str]:
    """The equations, then the reactions or the named constants with their intervals, and the fitted starts."""
    text = [f"{left} = {right}" for left, right in sides(equations, precision)] + events(equations)
    width = max(map(len, equations.reactions), default=0)
    for reaction, (rate, std) in equations.reactions.items():
        text.append(f"{reaction:{width}}   k = {_estimate(equations, rate, std, RATE_BOUNDS, precision)}")
    stds, limits = equations.stds(), equations.limits()
    for k, (name, value) in enumerate(equations.constants.items(), equations.size):
        holders = [PLAIN.expression(feature) for feature in equations.features if feature.has(sympy.Symbol(name))]
        where = f", in {' and '.join(holders)}" if holders and not equations.written else ""
        text.append(f"{PLAIN.name(name)} = {_estimate(equations, value, stds[k], limits[k], precision)}{where}")
        text[-1] += f", {variation(equations, name)}" * (name in equations.between)
    return text + _fitted_starts(equations, precision)


def latex(equations: Equations, precision: int | None = None) -> str:
    """An `aligned` environment, for math mode. A long equation breaks between its terms."""
    shown = signed_sides(equations, precision, LATEX)
    room = LATEX_WIDTH - max(tex.width(left) for left, _ in shown)
    rows = []
    for left, (first, *others) in shown:
        rows.append(f"{left} &= {first}")
        for term in others:
            if tex.width(rows[-1].rpartition("&=")[2] + term) > room:
                rows.append(r"&\quad {}")
            rows[-1] += term
    rows += [f"{LATEX.name(k)} &= {LATEX.number(digits(v, std, precision))}" for k, v, std in _by_name(equations)]
    return "\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}"


def expansion(full: Equations, keep: Equations, precision: int = 10) -> list[list[tuple[str, bool]]]:
    """Each equation of `full` as pieces of text, each with whether it is a term that `keep` does without."""
    kept, terms = keep.terms(), _signed_terms(full, precision, PLAIN)
    return [
        [(f"{left} = " + ("" if terms[i] else "0"), False)]
        + [(text, (full.states[i], exponents) not in kept) for exponents, text in terms[i].items()]
        for i, left in _left_sides(full, PLAIN).items()
    ]


def _by_name(equations: Equations) -> list[tuple[str, float, float]]:
    """The constants that appear by name in the printed equations."""
    named = {symbol.name for part in equations.observations.values() for symbol in part.free_symbols}
    stds = equations.stds()[equations.size :]
    return [
        (name, value, std)
        for (name, value), std in zip(equations.constants.items(), stds)
        if name in named or equations.written
    ]


def _with_values(equations: Equations, precision: int | None) -> list[sympy.Expr]:
    """The variables, with the digits of the constants inside them."""
    values = {
        sympy.Symbol(name): (-1 if value < 0 else 1) * Value(digits(abs(value), std, precision))
        for (name, value), std in zip(equations.constants.items(), equations.stds()[equations.size :])
    }
    return [variable.xreplace(values) for variable in equations.variables]


def _estimate(equations: Equations, value: float, std: float, bounds: Any, precision: int | None) -> str:
    low, high = (digits(float(end), std, precision) for end in interval(equations, value, std, bounds))
    notes = ["at its bound"] if value in bounds else []
    if std == np.inf or low != high:
        notes.append("not identified" if std == np.inf else f"95%: {low} to {high}")
    return digits(value, std, precision) + (f" ({'; '.join(notes)})" if notes else "")


def variation(equations: Equations, name: str) -> str:
    """How far a constant differs between runs; empty if it does not."""
    if name not in equations.between:
        return ""
    spread = digits(equations.between[name], precision=2)
    return f"sd {spread} {'of its log ' * (name in equations.factors)}between runs"


def _fitted_starts(equations: Equations, precision: int | None) -> list[str]:
    """Those that the first row does not show: of a given model, of a hidden state, or at an earlier time."""
    text, estimates, time = [], run_estimates(equations), equations.start_time
    for i, state in enumerate(equations.states if equations.starts is not None else ()):
        hidden = i >= equations.measured + len(equations.rate_of)
        if state in equations.known_starts or not (equations.written or hidden or time is not None):
            continue
        (values, stds, *_), name = estimates[state], PLAIN.name(state)
        if len(values) == 1:
            text.append(f"{name} starts at {_estimate(equations, values[0], stds[0], UNBOUNDED, precision)}")
        else:
            low, high = (digits(end, precision=precision or 3) for end in (values.min(), values.max()))
            text.append(f"{name} starts between {low} and {high} in the {len(values):,} runs")
    return text


def signed_sides(equations: Equations, precision: int | None, notation: Plain) -> list[tuple[str, list[str]]]:
    """Each equation's left side and signed terms: as the user wrote them, or as they were found."""
    if equations.written:
        return written_sides(equations, notation)
    terms = _signed_terms(equations, precision, notation)
    rows = [(left, list(terms[i].values()) or ["0"]) for i, left in _left_sides(equations, notation).items()]
    return rows + [(notation.name(name), [notation.expression(side)]) for name, side in equations.observations.items()]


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
    variables = _with_values(equations, precision)
    for ((state, exponents), value), std in zip(equations.terms().items(), equations.stds()):
        number, monomial = digits(abs(value), std, precision), notation.monomial(variables, exponents)
        factors = [monomial] if number == "1" and monomial else [notation.number(number), monomial]
        sign = f" {notation.minus if value < 0 else '+'} " if rows[state] else notation.minus * (value < 0)
        rows[state][exponents] = sign + notation.joined(list(filter(None, factors)))
    return list(rows.values())
