"""The scale of an inferred state, which the data leave open.

If its entry also appears in its own equation, that is a flow between two states, and gets one coefficient at both ends.
Otherwise the entry's coefficient is 1, with the sign that makes the state positive on average.
"""

from copy import copy
from dataclasses import replace

import numpy as np

from polyode.inference.gauss_newton import Fit
from polyode.inference.problem import Problem
from polyode.results.equations import Equations
from polyode.terms.scaled import ScaledTerms


def factors(problem: Problem, fit: Fit) -> np.ndarray:
    """What each state, in the problem's units, is to be multiplied by."""
    exponents, states = problem.model.exponents, len(problem.model.states)
    table, found = problem.terms.coefficients(fit.active, fit.theta) * problem.terms.unit, np.ones(states)
    for state, (i, j) in problem.entries.items():
        entry, others = table[i, j] * found[i], np.prod(found ** exponents[j, :states])
        if table[state, j]:
            found[state] = -entry / table[state, j]
        else:
            found[state] = abs(entry / others) * (-1 if fit.x[:, state].mean() < 0 else 1)
    return found


def rescaled(problem: Problem, scales: np.ndarray) -> np.ndarray:
    """The known coefficients, once the states are multiplied by these."""
    powers = problem.model.exponents[:, : len(scales)]
    return problem.model.coefficients * scales[:, None] / np.prod(scales**powers, axis=1)


def _is_arbitrary(problem: Problem) -> bool:
    return bool(problem.variant.inferred) and not problem.model.rate_of


def in_final_scale(problem: Problem, fit: Fit) -> Problem:
    """The same scaled problem, in units for the inferred states that suit this fit."""
    model, terms = problem.model, problem.terms
    hidden = model.variables[model.measured : len(model.states)]
    if not _is_arbitrary(problem) or terms.formulas or any(feature.has(*hidden) for feature in model.features):
        return problem  # constants are fitted in the present units
    scales, samples = np.abs(factors(problem, fit)), copy(problem.samples)
    model = replace(model, coefficients=rescaled(problem, scales))
    samples.units = replace(problem.units, states=problem.units.states * scales)
    terms = ScaledTerms(model, samples.units, samples.device)
    return replace(problem, model=model, samples=samples, terms=terms, shown=terms)


def with_shared_errors(problem: Problem, equations: Equations) -> Equations:
    """A flow's coefficient sets the state's scale, so its error passes to every term that holds the state."""
    covariance, places = equations.covariance, np.argwhere(equations.coefficients)
    if not _is_arbitrary(problem) or covariance is None or equations.ends is None:
        return equations
    values = np.r_[list(equations.terms().values()), list(equations.constants.values()), equations.ends[0]]
    for state, (i, j) in problem.entries.items():
        entry, partner = equations.coefficients[[i, state], j]
        if np.isclose(entry, -partner, rtol=1e-9, atol=0) and np.isfinite(covariance).all():
            powers = (places[:, 0] == state) - equations.exponents[places[:, 1], state]
            powers = np.r_[powers, np.zeros(len(equations.constants)), np.arange(len(equations.states)) == state]
            slopes = np.eye(len(values))
            for sign, end in ((1, i), (-1, state)):  # the scale is the ratio of the two
                slopes[:, places.tolist().index([end, j])] += sign * values * powers / equations.coefficients[end, j]
            covariance = slopes @ covariance @ slopes.T
    return replace(equations, covariance=covariance)
