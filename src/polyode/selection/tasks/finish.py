"""The task that brings the chosen model to full precision."""

from dataclasses import replace

import numpy as np

from polyode.errors import InputError
from polyode.inference.estimation import estimate
from polyode.inference.gauss_newton import Linearisation
from polyode.inference.noise import FLOOR
from polyode.inference.problem import Problem
from polyode.inference.settling import polish, without_process_noise
from polyode.selection.criterion import Criterion, inflation_of, redundancy, signal_to_noise
from polyode.selection.neighbourhood import Neighbourhood
from polyode.selection.state import FitState, Incumbent, Task
from polyode.solvers.least_squares import least_squares
from polyode.terms.parametrisation import LibraryFamily

LIKELIHOOD_STEPS = 8
COMPUTED = 100.0  # data this sharp, with errors under 1e-4 of their spread, come from a solver and not an instrument
WIDEST_FLOOR = 30.0  # times the residuals' size


def finish(problem: Problem, state: FitState, task: Task) -> FitState:
    if state.best is None:
        raise InputError(
            "The model blows up, or is undefined, on the data from every start. "
            "Check the equations and the fixed terms, or give prior.guesses for the constants."
        )
    best = state.best
    point = state.linearised(problem, best.fit)
    noise, latent = best.fit.noise, problem.method.objective == "latent"
    if (
        noise.deterministic
        and signal_to_noise(problem, noise) > COMPUTED
        and noise.total.max() > 10 * FLOOR
        and not problem.absolute
    ):
        point, best = _pruned(point.under(replace(noise, no_process_noise=True)), best)
    elif latent and not noise.deterministic:
        if not (rigid := without_process_noise(point)):
            return replace(state, best=replace(best, fit=_most_likely(point).result))
        point, best = _pruned(rigid, replace(best, stochastic=noise))
    return replace(state, best=replace(best, fit=polish(point).result))


def _most_likely(point: Linearisation) -> Linearisation:
    """With process noise, the states take up more noise under some θ than others, and least squares is biased towards those.

    So these steps also follow the slope of the log-determinant, which is taken by differences.
    """
    problem = point.problem
    for _ in range(LIKELIHOOD_STEPS if len(point.fit.theta) else 0):
        point = estimate(point)
        if point.cost == np.inf:
            break
        fit, design, target = point.fit, point.reduction.triangle[:, :-1], -point.reduction.triangle[:, -1]
        nudges = 1e-3 / (np.linalg.norm(design, axis=0) + 1e-30)
        nudged = (
            Linearisation.at(problem, replace(fit, theta=fit.theta + nudge), point.weights) for nudge in np.diag(nudges)
        )
        slope = (np.array([other.reduced(fit.active[:0]).logdet for other in nudged]) - point.reduction.logdet) / nudges
        if not np.isfinite(slope).all():
            break
        tilted = target - np.linalg.lstsq(design.T * nudges[:, None], slope * nudges / 2, rcond=1e-6)[0]
        step = least_squares(design, tilted, signs=problem.family.signs[fit.active], bound=-fit.theta)
        trials = (point.moved(step, length) for length in (1.0, 0.3))
        better = next((trial for trial in trials if trial.result.deviance < point.result.deviance - 0.02), None)
        if better is None:
            break
        point = better
    return point


def _pruned(point: Linearisation, best: Incumbent) -> tuple[Linearisation, Incumbent]:
    """The fewest terms that matter beside the error that the model makes anyway.

    Where no model is exact, enough data make any small term significant. A solver's error in computed data is the
    plainest case: so nothing counts below a floor, midway in decades between that error and a real term's effect.
    No term is added, since a random walk passes for many.
    """
    problem, fit = point.problem, point.result
    inflation = (
        max(inflation_of(problem, point.reduction), redundancy(problem, fit, best.fit)) if best.stochastic else 1.0
    )
    criterion, ranked, tried = Criterion.of(problem, fit, inflation), best.ranked, {fit.subset}
    room = 0.0 if problem.absolute else min(signal_to_noise(problem, fit.noise), WIDEST_FLOOR**2) - 1
    floor = fit.deviance + problem.count * np.log(room) if room > 0 else -np.inf
    while isinstance(problem.family, LibraryFamily):
        criterion = replace(Criterion.of(problem, point.fit, inflation), floor=floor)
        candidates = problem.library.up_to(problem.library.degree(point.fit.active))
        near = Neighbourhood.of(point, candidates, criterion).no_dearer()
        refits = near.refit_rivals(ranked := near.ranked(), tried := tried | {point.fit.subset})
        ranked = near.corrected(ranked, refits)
        score, winner = near.winner(refits)
        if score >= near.score:
            break
        point, best = winner, replace(best, aliased=())
    return point, replace(best, fit=point.result, criterion=criterion, ranked=ranked)
