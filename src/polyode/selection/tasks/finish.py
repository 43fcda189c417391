"""The task that checks the chosen model, and brings it to full precision."""

from dataclasses import replace

import numpy as np

from polyode.errors import InputError
from polyode.inference.gauss_newton import Linearisation
from polyode.inference.innovations import strongest_pattern
from polyode.inference.likelihood import most_likely
from polyode.inference.noise import FLOOR
from polyode.inference.problem import Problem
from polyode.inference.settling import converged, polish, without_memory
from polyode.selection.agenda import is_faint
from polyode.selection.criterion import Criterion, effect_to_noise, evidence_score, inflation_of, redundancy
from polyode.selection.neighbourhood import Neighbourhood
from polyode.selection.state import FitState, Incumbent, Task


def finish(problem: Problem, state: FitState, task: Task) -> FitState:
    if state.best is None:
        raise InputError(
            "The model blows up, or is undefined, on the data from every start. "
            "Check the equations and the fixed terms, or give prior.guesses for the constants."
        )
    best = state.best
    point, noise = state.linearised(problem, best.fit), best.fit.noise
    if problem.method.objective != "latent" or noise.total.max() < 10 * FLOOR:
        return replace(state, best=replace(best, fit=polish(point).result))
    flaw = pattern if (pattern := strongest_pattern(point)).gain > problem.tuning.structure else None
    # A true term leaves white residuals. An artefact of the solver that computed the data does not.
    computed = effect_to_noise(problem, noise) > problem.tuning.computed and not problem.absolute
    best = replace(best, flaw=flaw)
    if noise.white:
        if computed and pattern.gain > 2 * problem.tuning.structure:  # a term must not be lost to a chance pattern
            point, best = _pruned(point.under(replace(noise, keep_white=True)), best)
    elif (plain := (flaw and not state.cut_short and _pruned_stepwise(point, best)) or without_memory(point)) and (
        computed or flaw
    ):
        point, best = _pruned(plain, replace(best, memory=noise))
    elif plain and is_faint(problem, plain.fit):
        # The memory is slight beside the dynamics, so a term that only shows in it may be a flaw of the apparatus.
        smaller, pruned = _pruned(plain, replace(best, memory=noise))
        if smaller.fit.subset != point.fit.subset:
            point, best = smaller, pruned
    if point.fit.noise.white and (problem.model.differing or problem.errors.named.any()):
        point = converged(point)
    fitted = polish(point) if point.fit.noise.deterministic else most_likely(point)
    # A given model has no terms that memory could hide, so its variants are compared as they are shown.
    score = state.score if problem.terms.searched else evidence_score(problem, fitted.result) + problem.variant.penalty
    return replace(state, best=replace(best, fit=fitted.result), score=score)


def _pruned_stepwise(point: Linearisation, best: Incumbent) -> Linearisation | None:
    """Small systematic errors add up along a run, and a term can follow their sum. No single step shows it.

    So precise data are pruned step by step, if one solution of what remains still keeps close to them.
    """
    if point.fit.noise.deterministic or effect_to_noise(point.problem, point.fit.noise) < 2:
        return None
    plain = without_memory(_pruned(point, best)[0])
    return plain if plain and is_faint(point.problem, plain.fit) else None


def _pruned(point: Linearisation, best: Incumbent) -> tuple[Linearisation, Incumbent]:
    """The fewest terms that matter beside the error that a flawed model makes anyway.

    Where no model is exact, enough data make any small term significant. So the evidence is discounted for the
    residuals' correlation, and nothing counts below a floor, midway in decades between the error and a real term's
    effect. No term is added, since a smooth error passes for many.
    """
    problem, fit = point.problem, point.result
    inflation = max(inflation_of(problem, point.reduction), redundancy(problem, fit, best.fit)) if best.memory else 1.0
    criterion, ranked, tried = Criterion.of(problem, fit, inflation), best.ranked, {fit.subset}
    highest = fit.deviance + problem.count * np.log(max(problem.tuning.artefact, 1) ** 2)
    worst = np.maximum(2 * fit.noise.total, problem.tuning.faint * problem.spread)  # no state is to be given up
    while problem.terms.searched:
        room = 0.0 if problem.absolute else effect_to_noise(problem, point.fit.noise) - 1
        floor = min(point.result.deviance + problem.count * np.log(room), highest) if room > 0 else -np.inf
        criterion = replace(Criterion.of(problem, point.fit, inflation), floor=floor)
        candidates = problem.terms.up_to(problem.terms.degree(point.fit.active))
        near = Neighbourhood.of(point, candidates, criterion).no_dearer()
        refits = near.refit_rivals(ranked := near.ranked(), tried := tried | {point.fit.subset})
        ranked = near.corrected(ranked, refits)
        score, winner = near.winner(refits)
        if score >= near.score or (winner.fit.noise.total > worst)[problem.measured].any():
            break
        point, best = winner, replace(best, aliased=())
    return point, replace(best, fit=point.result, criterion=criterion, ranked=ranked)
