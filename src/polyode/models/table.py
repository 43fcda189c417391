"""What the prior says about each coefficient."""

from dataclasses import dataclass

import numpy as np
import sympy
from jaxtyping import Bool, Float, Int

from polyode.data.names import quote, unknown
from polyode.errors import InputError
from polyode.models.model import Variables
from polyode.models.prior import Prior
from polyode.models.variables import names_in, read
from polyode.symbolic import derivative, parse, split, unparse
from polyode.symbolic.expansion import Monomial, expand, exponents_of

CONTRADICTIONS = (("required", "forbidden"), ("positive", "negative"))


@dataclass(frozen=True)
class Terms:
    """A table of the monomials in the equations."""

    variables: Variables
    exponents: Int[np.ndarray, "monomial variable"]
    free: Bool[np.ndarray, "state monomial"]  # for the fit to find
    fixed: Float[np.ndarray, "state monomial"]  # the value of those that are not
    signs: Int[np.ndarray, "state monomial"]
    required: Bool[np.ndarray, "state monomial"]

    def name(self, state: int, monomial: int) -> str:
        term = sympy.Mul(*(v ** int(k) for v, k in zip(self.variables.symbols, self.exponents[monomial])))
        return quote(f"{self.variables.states[state]}': {unparse(term)}")


def read_terms(prior: Prior, variables: Variables, exponents: np.ndarray, populations: bool) -> Terms:
    """A term that is required or fixed joins `exponents`, whatever its degree."""
    said = []
    for kind in ("required", "forbidden", "positive", "negative", "fixed"):
        for text in getattr(prior, kind):
            term, value = _fixed(text, variables) if kind == "fixed" else (text, 0.0)
            states, monomial = _term(term, variables)
            powers = exponents_of([monomial], len(variables))
            if (kind == "required" or value) and not (exponents == powers).all(axis=1).any():
                exponents = np.vstack([exponents, powers])
            said.append((kind, text, value, states, powers))

    shape = len(variables.states), len(exponents)
    marks = {kind: np.zeros(shape, dtype=bool) for kind in ("required", "forbidden", "positive", "negative", "fixed")}
    fixed = np.zeros(shape)
    for kind, text, value, states, powers in said:
        where = np.ix_(states, (exponents == powers).all(axis=1))
        if kind == "fixed":
            if (marks[kind][where] & (fixed[where] != value)).any():
                raise InputError(f"The prior fixes a term at two values: see {quote(text)}.")
            fixed[where] = value
        marks[kind][where] = True

    possible = exponents[:, : shape[0]].T > 0 if populations else np.ones(shape, dtype=bool)
    possible[list(variables.rate_of)] = False
    free = possible & ~marks["forbidden"] & ~marks["fixed"]
    terms = Terms(variables, exponents, free, fixed, marks["positive"] * 1 - marks["negative"], marks["required"])
    if said:
        clashes = {f"both {a} and {b}": marks[a] & marks[b] for a, b in CONTRADICTIONS} | {
            "both forbidden and fixed": marks["forbidden"] & (fixed != 0),
            "both required and fixed at zero": marks["required"] & marks["fixed"] & (fixed == 0),
            "fixed against its sign": fixed * terms.signs < 0,
            "a term, but a population's rate is a multiple of its state": ~possible & (terms.required | (fixed != 0)),
        }
        for clash, found in clashes.items():
            for state, monomial in np.argwhere(found):
                raise InputError(f"The prior makes {terms.name(state, monomial)} {clash}.")
    return terms


def _fixed(text: str, variables: Variables) -> tuple[str, float]:
    sides = split(text, "=", names_in(variables))
    if not sides:
        raise InputError(f"""The fixed term {quote(text)} has no value. Write it as "x': x*y = 1.5".""")
    return sides[0], float(parse(sides[1], ()))


def _term(text: str, variables: Variables) -> tuple[list[int], Monomial]:
    """The equations that a term is said of, and its monomial."""
    states = [i for i in range(len(variables.states)) if i not in variables.rate_of]
    term = text
    if sides := split(text, ":", names_in(variables)):
        (name, order), term = derivative(sides[0], variables.states), sides[1]
        if variables.rate_of and order != 1 and name + "'" in variables.states:
            name, order = name + "'", 1
        if name not in variables.states:
            raise InputError(f"In {quote(text)}: " + unknown("state", name, variables.states))
        if order > 1 or variables.states.index(name) not in states:
            raise InputError(f"In {quote(text)}: write x' at order 1, and x'' at order 2.")
        states = [variables.states.index(name)]
    symbols = variables.symbols
    polynomial = expand(read(term, variables), symbols, set(map(sympy.Symbol, names_in(variables))))
    if len(symbols) > len(variables):
        raise InputError(f"In {quote(text)}: {quote(unparse(symbols[-1]))} is not a feature. Add it to the features.")
    if list(polynomial.values()) != [1]:
        raise InputError(f"""{quote(text)} is not one term. Write it with no sign or coefficient, as in "x': x*y".""")
    return states, next(iter(polynomial))
