"""From the state of a fit to equations in the user's units, with their uncertainty."""

from dataclasses import replace

import numpy as np
import sympy
from jaxtyping import Float
from scipy.linalg import block_diag
from torch import Tensor

from polyode.inference.gauss_newton import Fit, Linearisation
from polyode.inference.noise import NoiseModel
from polyode.inference.posterior import covariance_root, last_state, outlier_rows, run_limits, unanchored_root
from polyode.inference.problem import Problem
from polyode.results import equations as result
from polyode.results.equations import Equations
from polyode.selection.doubts import doubts_of, probabilities
from polyode.selection.ladder import rungs
from polyode.selection.loop import computing
from polyode.selection.state import FitState, Totals

INVOLVED = 0.02  # an estimate is lost along a flat direction that moves it by this share of what it moves the most


def in_user_units(problem: Problem, coefficients: Float[Tensor, "state monomial"] | np.ndarray) -> Equations:
    """Bare equations from scaled coefficients."""
    scaled = coefficients.detach().cpu().numpy() if isinstance(coefficients, Tensor) else coefficients
    # Known terms keep the user's very numbers.
    values = np.where(scaled == problem.terms.offset, problem.model.coefficients, scaled * problem.terms.unit)
    return Equations.of(problem.model, coefficients=values)


def current(problem: Problem, state: FitState) -> Equations | None:
    """The leading model so far, without its uncertainty."""
    return None if state.leader is None else _bare(problem, state.leader, state.totals)


def conclude(problem: Problem, state: FitState) -> Equations:
    """The chosen model, with intervals, the probability of each term, the noise and the doubts."""
    assert state.best is not None
    with computing():
        point = Linearisation.at(problem, state.best.fit)
        equations = _with_uncertainty(point, state.best.criterion.inflation, state.totals)
        noise = _noise(
            problem,
            state.best.stochastic or point.fit.noise,
            state.totals.outliers if state.totals else outlier_rows(problem, point.fit),
        )
        equations = replace(equations, probability=probabilities(problem, state.best), noise=noise)
        return replace(equations, doubts=doubts_of(problem, state.best, equations))


def ladder(problem: Problem, state: FitState) -> list[Equations]:
    """The best model of each size near the chosen one's, and its close rivals."""
    assert state.best is not None
    if not problem.terms.searched:
        return []
    with computing():
        probability = probabilities(problem, state.best)
        return [
            replace(
                _with_uncertainty(point, state.best.criterion.inflation), evidence=evidence, probability=probability
            )
            for point, evidence in rungs(problem, state.best)
        ]


def _bare(problem: Problem, fit: Fit, totals: Totals | None) -> Equations:
    terms, units = problem.terms, problem.units
    limits = totals.limits if totals else run_limits(problem, fit)
    starts, ends = (side * units.states if np.isfinite(side).all() else None for side in limits)
    equations = in_user_units(problem, terms.coefficients(fit.active, fit.theta))
    # A constant is dropped, or rather put into its feature, if no term of this model holds it.
    used = [
        equations.monomial(int(j)) for j in np.flatnonzero(equations.coefficients.any(axis=0)) if equations.constants
    ]
    held = {symbol.name for symbol in sympy.Tuple(*used, *terms.unknowns.formulas.values()).free_symbols}
    values = {name: float(value) for name, value in terms.constants(fit.theta).items()}
    idle = {sympy.Symbol(name): sympy.Float(value) for name, value in values.items() if name not in held}
    features = tuple(feature.xreplace(idle) for feature in equations.features)
    constants = {name: value for name, value in values.items() if name in held}
    return replace(equations, features=features, constants=constants, starts=starts, ends=ends)


def _with_uncertainty(point: Linearisation, inflation: float, totals: Totals | None = None) -> Equations:
    problem, fit = point.problem, point.fit
    terms, units, equations = problem.terms, problem.units, _bare(problem, fit, totals)
    freedom = max((totals.count if totals else problem.count) / inflation - len(fit.theta), 1)
    if totals:
        triangle, variance = totals.triangle[:, terms.places(fit.active, totals.columns)], inflation
        slope, last = np.zeros((len(units.states), len(fit.theta))), totals.last_covariance
    else:
        squares = point.predicted()
        scale = 1.0 if problem.absolute else squares / max(problem.count - len(fit.theta), 1)
        triangle, variance = point.reduction.triangle[:, :-1], inflation * scale
        slope, last = last_state(point)
        last = last * scale
    anchored = problem.samples.unobserved_start is not None and not totals and not problem.model.rate_of
    root, flat = unanchored_root(point, variance) if anchored else covariance_root(triangle, fit.theta, variance)

    # Every estimate's slope in θ: the terms, the constants, the last state.
    places = np.argwhere(equations.coefficients)
    slopes = terms.slopes(fit.active, fit.theta, places) * terms.unit[tuple(places.T)][:, None]
    kept = [k for k, name in enumerate(problem.model.constants, len(fit.active)) if name in equations.constants]
    slopes = np.r_[slopes, np.eye(len(fit.theta))[kept]]
    spread = np.r_[slopes, slope * units.states[:, None]] @ root
    covariance = spread @ spread.T + block_diag(
        np.zeros((len(slopes),) * 2), last * np.outer(units.states, units.states)
    )
    values = np.abs(np.r_[equations.coefficients[tuple(places.T)], list(equations.constants.values())])
    moved = np.abs(slopes @ flat) / np.where(values > 0, values, 1)[:, None]
    most = (np.abs(flat) / np.where(fit.theta != 0, np.abs(fit.theta), 1)[:, None]).max(axis=0, initial=0)
    lost = np.flatnonzero((moved > INVOLVED * most).any(axis=1))
    covariance[lost, lost] = np.inf

    reactions = {}
    if terms.unknowns.reactions:
        rates = np.c_[fit.theta, np.linalg.norm(root, axis=1)][: len(fit.active)] * terms.theta_unit[fit.active, None]
        reactions = {terms.unknowns.reactions[c]: (k, std) for c, (k, std) in zip(fit.active, rates.tolist()) if k}
    freedom = np.inf if problem.absolute else freedom
    return replace(equations, covariance=covariance, freedom=freedom, reactions=reactions)


def _noise(problem: Problem, noise: NoiseModel, outliers: np.ndarray) -> result.Noise:
    units, own = problem.units, problem.measured
    opens = np.cumsum([0, *(len(t) for t in problem.data.times)])
    trajectory = np.searchsorted(opens, outliers[:, 0], side="right") - 1
    process_noise = noise.process_noise * units.states / np.sqrt(units.time)
    places = np.c_[trajectory, outliers[:, 0] - opens[trajectory], outliers[:, 1]]
    return result.Noise((noise.level * units.states)[own], noise.growth[own], process_noise[own], places)
