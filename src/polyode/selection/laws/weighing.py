"""The score of a finished variant with laws, among the other variants."""

import numpy as np
import sympy

from polyode.inference.problem import Problem
from polyode.models.laws import LAWS
from polyode.selection.laws.beam import law_penalty
from polyode.selection.state import FitState


def score_with_laws(problem: Problem, state: FitState) -> float:
    """Infinite if the variant only repeats another's model. A law that no term holds is not paid for.

    Enough data make any curve that follows part of a flaw significant. So where a law leaves the model flawed, its gain
    over the best polynomial is discounted for the residuals' correlation, as that polynomial's own terms were.
    """
    if not (problem.variant.laws and state.best):
        return state.score
    form, penalty = _form(problem, state), problem.variant.penalty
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
    for theirs, other in others:
        alike = theirs.method == problem.method and theirs.model.interpolation == problem.model.interpolation
        if alike and score > other.score - problem.tuning.margin and _form(theirs, other) == form:
            return np.inf
    return score


def _terms(problem: Problem, state: FitState) -> np.ndarray:
    """(term, 2): the state and the monomial of each."""
    assert state.best is not None
    return np.argwhere(problem.terms.coefficients(state.best.fit.active, state.best.fit.theta))


def _form(problem: Problem, state: FitState) -> tuple:
    model = problem.model
    return model.differing, {(model.states[i], model.monomial(j)) for i, j in _terms(problem, state)}


def _holds(problem: Problem, state: FitState, feature: sympy.Expr) -> bool:
    powers = problem.model.exponents[_terms(problem, state)[:, 1]]
    return any(used and variable == feature for used, variable in zip(powers.any(axis=0), problem.model.variables))
