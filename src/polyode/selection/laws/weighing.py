"""The place of a finished variant with laws among the other variants."""

from collections.abc import Sequence

import numpy as np
import sympy

from polyode.inference.problem import Problem
from polyode.models.laws import LAWS
from polyode.selection.laws.beam import law_penalty
from polyode.selection.state import FitState


def without_repeats(problem: Problem, finished: Sequence[FitState]) -> tuple[FitState, ...]:
    """The variants, the best first. One with laws may end at another's model, which is then no rival to itself."""
    kept: dict[tuple, FitState] = {}
    problems = [problem.under(state.variant) for state in finished]
    if not any(own.variant.laws for own in problems):
        return tuple(sorted(finished, key=lambda state: state.score))
    # Of equals, the one with fewer laws is kept.
    order = sorted(zip(problems, finished), key=lambda pair: pair[1].score + len(pair[0].variant.laws))
    for own, state in order:
        kept.setdefault(_form(own, state), state)
    return tuple(sorted(kept.values(), key=lambda state: state.score))


def score_with_laws(problem: Problem, state: FitState) -> float:
    """A law that no term holds is not paid for.

    Enough data make any curve that follows part of a flaw significant. So where a law leaves the model flawed, its gain
    over the best polynomial is discounted for the residuals' correlation, as that polynomial's own terms were.
    """
    if not (problem.variant.laws and state.best):
        return state.score
    penalty = problem.variant.penalty
    for number, arguments, constants in problem.variant.laws:
        if not _holds(problem, state, LAWS[number].feature(arguments, constants)):
            penalty -= law_penalty(problem, number)
    score = state.score - problem.variant.penalty + penalty
    others = [(problem.under(other.variant), other) for other in state.finished]
    plain, reference = next((pair for pair in others if not pair[0].variant.laws), (problem, state))
    if plain is not problem and reference.best and reference.best.flawed and state.best.flawed:
        criterion = reference.best.criterion
        dearer = criterion.penalty(problem, state.best.fit.active) + penalty
        dearer -= criterion.penalty(plain, reference.best.fit.active) + plain.variant.penalty
        score = reference.score + dearer + (score - reference.score - dearer) / criterion.inflation
    return score


def _terms(problem: Problem, state: FitState) -> np.ndarray:
    """(term, 2): the state and the monomial of each."""
    assert state.best is not None
    return np.argwhere(problem.terms.coefficients(state.best.fit.active, state.best.fit.theta))


def _form(problem: Problem, state: FitState) -> tuple:
    """What tells one model from another, which the names of its laws' constants do not."""
    model, variant = problem.model, problem.variant
    stems = {
        sympy.Symbol(name): sympy.Symbol(constant.name)
        for number, _, names in variant.laws
        for name, constant in zip(names, LAWS[number].constants)
    }
    terms = sorted((model.states[i], str(model.monomial(j).xreplace(stems))) for i, j in _terms(problem, state))
    return tuple(terms), model.differing, model.interpolation, repr(variant.method)


def _holds(problem: Problem, state: FitState, feature: sympy.Expr) -> bool:
    powers = problem.model.exponents[_terms(problem, state)[:, 1]]
    return any(used and variable == feature for used, variable in zip(powers.any(axis=0), problem.model.variables))
