"""What the prior says about each coefficient."""

from dataclasses import dataclass, replace

import numpy as np
import sympy
from jaxtyping import Bool, Float, Int

from polyode.data.names import quote, unknown
from polyode.errors import InputError
from polyode.models.model import Model
from polyode.models.prior import Prior
from polyode.models.variables import names_in, read
from polyode.symbolic import derivative, parse, split, unparse
from polyode.symbolic.expansion import Monomial, expand, exponents_of

CONTRADICTIONS = (("required", "forbidden"), ("positive", "negative"))


@dataclass(frozen=True)
class TermTable:
    """A table of the monomials in the equations."""

    model: Model  # on all the monomials
    free: Bool[np.ndarray, "state monomial"]  # for the fit to find
    fixed: Float[np.ndarray, "state monomial"]  # the value of those that are not
    signs: Int[np.ndarray, "state monomial"]
    required: Bool[np.ndarray, "state monomial"]

    def name(self, state: int, monomial: int) -> str:
        return quote(f"{self.model.states[state]}': {unparse(self.model.monomial(monomial))}")


def read_terms(
    prior: Prior, model: Model, exponents: np.ndarray, incomplete: Bool[np.ndarray, " state"], populations: bool
) -> TermTable:
    """The `incomplete` equations may have the monomials of `exponents`, and any that are required or fixed."""
    said = []
    for kind in ("required", "forbidden", "positive", "negative", "fixed"):
        for text in (text for text in getattr(prior, kind) if text not in model.constants):
            term, value = _fixed(text, model) if kind == "fixed" else (text, 0.0)
            states, monomial = _term(term, model)
            powers = exponents_of([monomial], len(model.variables))
            if (kind == "required" or value) and not (exponents == powers).all(axis=1).any():
                exponents = np.vstack([exponents, powers])
            said.append((kind, text, value, states, powers))

    searched, model = len(exponents), _on_monomials(model, exponents)
    assert model.unknowns is not None
    exponents, shape, known = model.exponents, model.coefficients.shape, model.coefficients != 0
    for place in model.unknowns.formulas:
        known[place] = True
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
    free = (
        possible
        & incomplete[:, None]
        & (np.arange(shape[1]) < searched)
        & ~(known | marks["forbidden"] | marks["fixed"])
    )
    terms = TermTable(model, free, fixed, marks["positive"] * 1 - marks["negative"], marks["required"])
    if said:
        clashes = {f"both {a} and {b}": marks[a] & marks[b] for a, b in CONTRADICTIONS} | {
            "both forbidden and fixed": marks["forbidden"] & (fixed != 0),
            "both required and fixed at zero": marks["required"] & marks["fixed"] & (fixed == 0),
            "fixed, but its equation has it already, or has no ?": (fixed != 0) & (known | ~incomplete[:, None]),
            "fixed against its sign": fixed * terms.signs < 0,
            "a term, but a population's rate is a multiple of its state": ~possible & (terms.required | (fixed != 0)),
        }
        for clash, found in clashes.items():
            for state, monomial in np.argwhere(found):
                raise InputError(f"The prior makes {terms.name(state, monomial)} {clash}.")
    return terms


def _on_monomials(model: Model, exponents: Int[np.ndarray, "monomial variable"]) -> Model:
    """The same model on these monomials, followed by those of its own that they lack."""
    assert model.unknowns is not None
    places = {tuple(row): j for j, row in enumerate(exponents.tolist())}
    own = [places.setdefault(tuple(row), len(places)) for row in model.exponents.tolist()]
    coefficients = np.zeros((len(model.states), len(places)))
    coefficients[:, own] = model.coefficients
    unknowns = replace(model.unknowns, formulas={(i, own[j]): c for (i, j), c in model.unknowns.formulas.items()})
    return replace(model, exponents=np.array(list(places)), coefficients=coefficients, unknowns=unknowns)


def _fixed(text: str, model: Model) -> tuple[str, float]:
    sides = split(text, "=", names_in(model))
    if not sides:
        raise InputError(f"""The fixed term {quote(text)} has no value. Write it as "x': x*y = 1.5".""")
    return sides[0], float(parse(sides[1], ()))


def _term(text: str, model: Model) -> tuple[list[int], Monomial]:
    """The equations that a term is said of, and its monomial."""
    states = [i for i in range(len(model.states)) if i not in model.rate_of]
    term = text
    if sides := split(text, ":", names_in(model)):
        (name, order), term = derivative(sides[0], model.states), sides[1]
        if model.rate_of and order != 1 and name + "'" in model.states:
            name, order = name + "'", 1
        if name not in model.states:
            raise InputError(f"In {quote(text)}: " + unknown("state", name, model.states))
        if order > 1 or model.states.index(name) not in states:
            raise InputError(f"In {quote(text)}: write x' at order 1, and x'' at order 2.")
        states = [model.states.index(name)]
    symbols = list(model.variables)
    polynomial = expand(read(term, model), symbols, set(map(sympy.Symbol, names_in(model))))
    if len(symbols) > len(model.variables):
        raise InputError(f"In {quote(text)}: {quote(unparse(symbols[-1]))} is not a feature. Add it to the features.")
    if list(polynomial.values()) != [1]:
        raise InputError(f"""{quote(text)} is not one term. Write it with no sign or coefficient, as in "x': x*y".""")
    return states, next(iter(polynomial))
