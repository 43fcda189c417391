"""The task that brings the chosen model to full precision."""

from dataclasses import replace

import numpy as np

from polyode.errors import InputError
from polyode.inference.gauss_newton import Linearisation
from polyode.inference.likelihood import most_likely
from polyode.inference.noise import FLOOR
from polyode.inference.problem import Problem
from polyode.inference.settling import polish, without_process_noise
from polyode.selection.criterion import Criterion, inflation_of, redundancy, signal_to_noise
from polyode.selection.neighbourhood import Neighbourhood
from polyode.selection.state import FitState, Incumbent, Task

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
            return replace(state, best=replace(best, fit=most_likely(point).result))
        point, best = _pruned(rigid, replace(best, stochastic=noise))
    return replace(state, best=replace(best, fit=polish(point).result))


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
    while problem.terms.searched:
        criterion = replace(Criterion.of(problem, point.fit, inflation), floor=floor)
        candidates = problem.terms.up_to(problem.terms.degree(point.fit.active))
        near = Neighbourhood.of(point, candidates, criterion).no_dearer()
        refits = near.refit_rivals(ranked := near.ranked(), tried := tried | {point.fit.subset})
        ranked = near.corrected(ranked, refits)
        score, winner = near.winner(refits)
        if score >= near.score:
            break
        point, best = winner, replace(best, aliased=())
    return point, replace(best, fit=point.result, criterion=criterion, ranked=ranked)
