"""From the state of a fit to equations in the user's units, with their uncertainty."""

from dataclasses import replace

import numpy as np
import sympy
from jaxtyping import Float
from scipy.linalg import block_diag
from torch import Tensor

from polyode.inference.between_runs import of_first_run, of_population
from polyode.inference.gauss_newton import Fit, Linearisation
from polyode.inference.log_likelihood import log_likelihood, log_units
from polyode.inference.noise import NoiseModel
from polyode.inference.posterior import Gaussian, covariance_root, outlier_rows, run_limits
from polyode.inference.problem import Problem
from polyode.results.equations import Equations, Noise
from polyode.results.findings import noise_findings
from polyode.selection.averaging import posterior
from polyode.selection.criterion import Criterion, evidence_score
from polyode.selection.doubts import doubts_of, explained_shares
from polyode.selection.hidden.scale import in_final_scale, with_shared_errors
from polyode.selection.ladder import rungs
from polyode.selection.loop import computing
from polyode.selection.mixture import band_shares, mixed_probabilities, over_variants
from polyode.selection.neighbourhood import Neighbourhood
from polyode.selection.runs import first_doses, with_runs
from polyode.selection.state import FitState, Incumbent, Totals
from polyode.solvers.least_squares import sign_limits

INVOLVED = 0.02  # an estimate is lost along a flat direction that moves it by this share of what it moves the most
NO_OUTLIERS = np.zeros((0, 2), dtype=int)


def in_user_units(problem: Problem, coefficients: Float[Tensor, "state monomial"] | np.ndarray) -> Equations:
    """Bare equations from scaled coefficients."""
    scaled = coefficients.detach().cpu().numpy() if isinstance(coefficients, Tensor) else coefficients
    # Known terms keep the user's very numbers.
    terms, model = problem.shown, problem.shown.model
    values = np.where(scaled == terms.offset, model.coefficients, scaled * terms.unit)
    formulas = {
        (model.states[i], tuple(model.exponents[j].tolist())): f for (i, j), f in terms.unknowns.formulas.items()
    }
    return Equations.of(model, coefficients=values, formulas=formulas)


def current(problem: Problem, state: FitState) -> Equations | None:
    """The leading model so far, without its uncertainty."""
    state = state.finished[0] if state.finished and state.finished[0].score <= state.score else state
    if state.leader is None:
        return None
    problem = in_final_scale(problem.under(state.variant), state.leader)
    return _presented(problem, _bare(problem, state.leader), state.leader, state.totals)


def conclude(problem: Problem, state: FitState) -> Equations:
    """The chosen model, with intervals, the probability of each term, the noise and the doubts."""
    assert state.best is not None
    problem, best, totals = in_final_scale(problem.under(state.variant), state.best.fit), state.best, state.totals
    with computing():
        point = Linearisation.at(problem, best.fit)
        found = posterior(point, best, _of_all_shards(problem, best, totals) if totals else None)
        chosen = [(weight, of_population(point, gaussian)) for weight, gaussian in found.chosen]
        equations = _averaged(problem, best.fit, chosen, found.widening)
        equations = with_shared_errors(problem, _presented(problem, equations, best.fit, totals))
        equations = with_runs(equations if totals else _scored(equations, point), point, found.chosen[0][1])
        mixture = over_variants(point, state, found)
        probability, explained = mixed_probabilities(mixture), explained_shares(problem, best).max()
        if explained < problem.tuning.explained and problem.terms.searched:  # no term is surer than its model
            probability = np.minimum(probability, explained)
        outliers = totals.outliers if totals else outlier_rows(problem, best.fit)
        noise = _noise(problem, best.memory or best.fit.noise, outliers)
        # Memory that a flawed model was refitted without is no finding. Nor is that of the objective "segments".
        real = not best.memory and problem.method.objective == "latent"
        found_noise = noise if real else Noise(noise.level, noise.growth, np.zeros(0), noise.outliers)
        equations = replace(
            equations,
            probability=probability,
            noise=noise,
            findings=(
                *filter(None, problem.variant.findings),
                *noise_findings(found_noise, problem.model.states, problem.data),
            ),
            ensemble=tuple(
                _member(own.problem, share * weight, of_first_run(own, gaussian))
                for share, (_, own, part) in zip(band_shares(mixture), mixture)
                for weight, gaussian in part.members
            ),
        )
        return replace(equations, doubts=doubts_of(problem, state, equations, found))


def ladder(problem: Problem, state: FitState) -> list[Equations]:
    """The best model of each size near the chosen one's, its close rivals, and the best of each other variant."""
    assert state.best is not None
    problem = problem.under(state.variant)
    with computing():
        near = rungs(problem, state.best) if problem.terms.searched else []
        found = [_rung(point, state.best.criterion, evidence) for point, evidence in near]
        for other in state.finished:
            assert other.best is not None
            point = Linearisation.at(problem.under(other.variant), other.best.fit)
            found.append(_rung(point, other.best.criterion, (state.score - other.score) / 2))
    return found


def _rung(point: Linearisation, criterion: Criterion, evidence: float) -> Equations:
    problem, fit = in_final_scale(point.problem, point.fit), point.fit
    gaussian = Neighbourhood.of(point, fit.active, criterion).gaussian(fit.subset, criterion.inflation)
    equations = _presented(problem, _averaged(problem, fit, [(1.0, of_population(point, gaussian))]), fit, None)
    equations = with_shared_errors(problem, equations)
    return replace(with_runs(equations, point, gaussian) if equations.differing else equations, evidence=evidence)


def _scored(equations: Equations, point: Linearisation) -> Equations:
    """With its likelihood and its evidence, in the user's units."""
    problem = point.problem
    if problem.method.objective != "latent":
        return equations
    score = evidence_score(problem, point.result) + problem.variant.penalty + problem.count * np.log(2 * np.pi)
    return replace(equations, log_likelihood=log_likelihood(point), log_evidence=float(-score / 2 - log_units(problem)))


def _of_all_shards(problem: Problem, best: Incumbent, totals: Totals) -> Gaussian:
    fit, inflation = best.fit, best.criterion.inflation
    design = totals.triangle[:, problem.terms.places(fit.active, totals.columns)]
    last = totals.limits[1, 0], np.zeros((len(totals.last_covariance), len(fit.theta))), totals.last_covariance
    freedom = max(totals.count / inflation - len(fit.theta), 1)
    return Gaussian(fit.active, fit.theta, *covariance_root(design, fit.theta, inflation), *last, fit.noise, freedom)


def _bare(problem: Problem, fit: Fit | Gaussian) -> Equations:
    constants = {name: float(value) for name, value in problem.shown.constants(fit.theta).items()}
    return replace(in_user_units(problem, problem.shown.coefficients(fit.active, fit.theta)), constants=constants)


def _slopes(problem: Problem, fit: Fit | Gaussian, equations: Equations) -> Float[np.ndarray, "estimate parameter"]:
    """Of the terms and the constants, in θ."""
    places = np.argwhere(equations.coefficients)
    slopes = problem.shown.slopes(fit.active, fit.theta, places) * problem.shown.unit[tuple(places.T)][:, None]
    return np.r_[slopes, np.eye(len(fit.theta))[len(fit.active) :]]


def _covariance(problem: Problem, slopes: np.ndarray, gaussian: Gaussian) -> Float[np.ndarray, "estimate estimate"]:
    """Of the terms, the constants and the last state."""
    units = problem.shown.units.states
    spread = np.r_[slopes, gaussian.last_slope * units[:, None]] @ gaussian.root
    return spread @ spread.T + block_diag(
        np.zeros((len(slopes),) * 2), gaussian.last_covariance * np.outer(units, units)
    )


def _averaged(
    problem: Problem, fit: Fit, gaussians: list[tuple[float, Gaussian]], widening: np.ndarray | float = 1.0
) -> Equations:
    """The fit's equations, with the second moments about them of a mixture for the same terms."""
    equations, own, terms = _bare(problem, fit), gaussians[0][1], problem.shown
    slopes, weights = _slopes(problem, fit, equations), [weight for weight, _ in gaussians]
    moments, wide = [], slopes * widening
    for _, gaussian in gaussians:
        shift = np.r_[wide @ (gaussian.theta - own.theta), (gaussian.last - own.last) * problem.shown.units.states]
        moments.append(_covariance(problem, wide, gaussian) + np.outer(shift, shift))
    covariance = np.average(moments, axis=0, weights=weights)
    values = np.abs(np.r_[list(equations.terms().values()), list(equations.constants.values())])
    moved = np.abs(slopes @ own.flat) / np.where(values > 0, values, 1)[:, None]
    most = (np.abs(own.flat) / np.where(fit.theta != 0, np.abs(fit.theta), 1)[:, None]).max(axis=0, initial=0)
    lost = np.flatnonzero((moved > INVOLVED * most).any(axis=1))
    covariance[lost, lost] = np.inf

    reactions = {}
    if terms.unknowns.reactions:
        variances = [np.square(g.root).sum(axis=1) + (g.theta - own.theta) ** 2 for _, g in gaussians]
        rates = np.c_[fit.theta, widening * np.sqrt(np.average(variances, axis=0, weights=weights))][: len(fit.active)]
        rates = (rates * terms.theta_unit[fit.active, None]).tolist()
        reactions = {terms.unknowns.reactions[c]: (k, std) for c, (k, std) in zip(fit.active, rates) if k}
    freedom = np.inf if problem.absolute else own.freedom
    bounds = _bounds(problem, fit, equations)
    return replace(equations, covariance=covariance, freedom=freedom, reactions=reactions, bounds=bounds)


def _bounds(problem: Problem, fit: Fit | Gaussian, equations: Equations) -> Float[np.ndarray, "estimate 2"] | None:
    """The constants have their own. A term keeps its sign if it only grows with parameters that keep theirs."""
    signs, limits = problem.shown.signs(fit.active), problem.shown.limits(fit.active)
    if np.isinf(limits).all():
        return None
    slopes = _slopes(problem, fit, equations)
    values = np.r_[list(equations.terms().values()), list(equations.constants.values())]
    side = np.where(values == 0, np.sign(slopes @ signs), np.sign(values))
    signed = ((slopes * signs * side[:, None] > 0) | (slopes == 0)).all(axis=1) & slopes.any(axis=1)
    return np.c_[sign_limits((signed * side)[: equations.size]), limits[:, len(fit.active) :]].T


def _member(problem: Problem, weight: float, gaussian: Gaussian) -> Equations:
    """One Gaussian of the posterior, on the monomials that it uses."""
    equations = _bare(problem, gaussian)
    used = equations.coefficients.any(axis=0)
    return replace(
        equations,
        exponents=equations.exponents[used],
        coefficients=equations.coefficients[:, used],
        covariance=_covariance(problem, _slopes(problem, gaussian, equations), gaussian),
        bounds=_bounds(problem, gaussian, equations),
        freedom=np.inf if problem.absolute else gaussian.freedom,
        ends=gaussian.last[None] * problem.shown.units.states,
        noise=_noise(problem, gaussian.noise, NO_OUTLIERS) if problem.method.objective == "latent" else None,
        evidence=float(np.log(weight)),
    )


def _presented(problem: Problem, equations: Equations, fit: Fit, totals: Totals | None) -> Equations:
    """With each run's first and last state, and without the constants of features that the model does not use."""
    limits = totals.limits if totals else run_limits(problem, fit)
    limits = limits[:, :, : problem.own.start] * problem.shown.units.states
    if problem.model.doses:  # a start comes before its dose
        limits[0] -= first_doses(problem, fit)
    starts, ends = (side if np.isfinite(side).all() else None for side in limits)
    idle = [name for name, users in problem.shown.users_of_constants.items() if not users[fit.active].any()]
    if not idle:
        return replace(equations, starts=starts, ends=ends)
    values = {sympy.Symbol(name): sympy.Float(equations.constants[name]) for name in idle}
    gone = [equations.size + list(equations.constants).index(name) for name in idle]
    covariance, bounds = equations.covariance, equations.bounds
    return replace(
        equations,
        features=tuple(feature.xreplace(values) for feature in equations.features),
        constants={name: value for name, value in equations.constants.items() if name not in idle},
        covariance=None if covariance is None else np.delete(np.delete(covariance, gone, 0), gone, 1),
        bounds=None if bounds is None else np.delete(bounds, gone, 0),
        starts=starts,
        ends=ends,
    )


def _noise(problem: Problem, noise: NoiseModel, outliers: np.ndarray) -> Noise:
    units, own = problem.units, problem.measured
    opens = np.cumsum([0, *(len(t) for t in problem.data.times)])
    trajectory = np.searchsorted(opens, outliers[:, 0], side="right") - 1
    places = np.c_[trajectory, outliers[:, 0] - opens[trajectory], outliers[:, 1]]
    states = slice(problem.own.start)
    ratio = noise.process_noise[states] / noise.scatter[states] / np.sqrt(units.time)
    steady, growing = ratio * noise.level[states] * units.states[states], ratio * noise.growth[states]
    persistence = None if noise.correlation is None else (units.time / -np.log(noise.correlation))[own]
    counted = np.zeros_like(own) if noise.counted is None else noise.counted
    forms = [problem.errors.logged, counted, noise.growth == 0, noise.level < 0.02 * noise.growth]
    kinds = tuple(np.select(forms, ["log", "counts", "additive", "proportional"], "mixed")[own].tolist())
    level, growth = (
        noise.level * units.columns * ~problem.errors.logged,
        noise.growth * np.sqrt(units.columns) ** counted,
    )
    return Noise(level[own], growth[own], steady, places, persistence, units.time, growing, kinds)
