"""The tasks of the search for terms: starts, rounds of selection, and the choice between their winners."""

from dataclasses import replace

import numpy as np

from polyode.inference.gauss_newton import descend
from polyode.inference.problem import Problem
from polyode.inference.settling import settle
from polyode.selection.agenda import is_white, reach, worth_starting
from polyode.selection.aliases import aliased_model
from polyode.selection.neighbourhood import MARGIN, Neighbourhood
from polyode.selection.starts import dense_start, empty_start, sparse_start
from polyode.selection.state import FitState, Incumbent, Task
from polyode.solvers.subsets.moves import Subset

CATCH_UP = 0.1  # the share of its lag that a trailing search must expect to make up in one round
FAR_BEHIND = 60.0  # in score; on short records a better noise model alone can make up less than this
# Bounds on the work, for data that every further term fits a little better.
MAX_VISITS = 60  # models stood on
MAX_REFITS = 50  # after which no further start is made


def start(problem: Problem, state: FitState, task: Task) -> FitState:
    (kind, degree, plain, interpolating), best = task, state.best
    if best and (kind == "empty start" or len(state.tried) > MAX_REFITS or not worth_starting(problem, best, task)):
        return state
    if kind == "empty start":
        point = empty_start(problem)
    else:
        columns, curve = problem.terms.up_to(degree, plain), problem.interpolant if interpolating else problem.smooth
        point = (sparse_start if kind == "sparse start" else dense_start)(problem, columns, curve)
    return state if point.cost == np.inf else state.moved_to(point, task._replace(kind="first steps"))


def first_steps(problem: Problem, state: FitState, task: Task) -> FitState:
    """Gauss-Newton from a start, under the noise that the smoother suggests."""
    return state.moved_to(descend(state.linearised(problem), tolerance=3.0), task._replace(kind="noise"))


def settle_start(problem: Problem, state: FitState, task: Task) -> FitState:
    """Estimates a start's noise, and sends the search off from it unless an earlier one has been there."""
    point = settle(state.linearised(problem))
    if state.best and not point.fit.ridge and point.fit.subset in state.visited:
        return _confirmed(replace(state, current=None), point.fit.subset)
    return state.moved_to(point, task._replace(kind="search"))


def widen(problem: Problem, state: FitState, task: Task) -> FitState:
    """Searches on from the best model, if higher degrees than it has seen are within reach."""
    if not state.best or (degree := min(task.number, reach(problem, state.best.fit))) <= state.best.degree:
        return state
    return replace(state, current=state.best.fit, agenda=(Task("search", degree), task, *state.agenda))


def search(problem: Problem, state: FitState, task: Task) -> FitState:
    """One round. It moves to a better model, or ends the search and sets its winner against the best so far."""
    columns, degree = problem.terms.up_to(task.number, task.plain), 0 if task.plain else task.number
    near = Neighbourhood.of(state.linearised(problem), columns)
    fit, ranked, criterion = near.point.result, near.ranked(), near.criterion
    if not fit.ridge:
        state = replace(state, visited=(*state.visited, fit.subset), tried=state.tried | {fit.subset: fit.deviance})
    if (state.best and not ranked) or _is_trailing(state, near, ranked):
        return _dropped(state, near, degree)

    # What lost before needs no second refit, and what has been stood on leads nowhere new. But a term that the
    # present model can do without is dropped in any case: the model without it may have had a poorer noise.
    spare = {subset for subset, value in ranked.items() if value < near.score - 1 and set(subset) < set(fit.subset)}
    known = {
        subset: criterion.penalty(problem, np.array(subset, dtype=int)) + criterion.discounted(problem, deviance)
        for subset in ranked.keys() - spare
        if (deviance := state.tried.get(subset)) is not None
    }
    lost = {subset: score for subset, score in known.items() if score >= near.score}
    leader = next(iter(ranked), fit.subset)
    if state.best and leader in state.visited and leader in known and leader not in lost:
        return _confirmed(_dropped(state, near, degree), leader)
    refits = near.refit_rivals(ranked, {*lost, *state.visited} - spare)
    state = replace(state, tried=state.tried | {subset: refit.result.deviance for subset, (_, refit) in refits.items()})
    score, winner = near.winner(refits)
    if score < near.score and (len(state.visited) < MAX_VISITS or fit.ridge):
        return state.moved_to(winner, task)
    if near.score == np.inf:
        return _dropped(state, near, degree)

    # Terms that only mimic the right ones have close rivals.
    rivalled = any(value < near.score + MARGIN and not set(fit.subset) <= set(s) for s, value in ranked.items())
    incumbent = Incumbent(
        fit, criterion, near.corrected(ranked, refits, lost), degree, rivalled, aliased=aliased_model(near)
    )
    return replace(state, current=None, best=_better(problem, state.best, incumbent))


def _is_trailing(state: FitState, near: Neighbourhood, ranked: dict[Subset, float]) -> bool:
    """Whether the search is far behind a model that leaves white noise, with no promise of catching up."""
    problem, fit = near.point.problem, near.point.result
    if not state.best or not is_white(state.best.fit):
        return False
    if fit.ridge:
        return fit.deviance > state.best.fit.deviance + FAR_BEHIND + problem.count / 2
    lag = near.score - near.criterion.score(problem, state.best.fit)
    return lag > FAR_BEHIND + problem.count / 10 and near.score - min(ranked.values()) < CATCH_UP * lag


def _dropped(state: FitState, near: Neighbourhood, degree: int) -> FitState:
    """The state once a search has ended with no winner of its own."""
    best = state.best
    if best and best.fit.subset == near.point.fit.subset:
        best = replace(best, degree=max(best.degree, degree))
    return replace(state, current=None, best=best)


def _confirmed(state: FitState, subset: Subset) -> FitState:
    """The state once a search has run into a model that an earlier one stood on."""
    assert state.best is not None
    count = state.best.confirmations + (subset == state.best.fit.subset)
    return replace(state, best=replace(state.best, confirmations=count))


def _better(problem: Problem, old: Incumbent | None, new: Incumbent) -> Incumbent:
    """The closer fit's criterion judges, since its residuals say more about the noise."""
    if old is None:
        return new
    if old.fit.subset == new.fit.subset:
        better = new.degree >= old.degree or new.fit.deviance < old.fit.deviance - 1
        return replace(new, confirmations=old.confirmations) if better else old
    criterion = min(old, new, key=lambda incumbent: incumbent.fit.deviance).criterion
    best, other = sorted([old, new], key=lambda incumbent: criterion.score(problem, incumbent.fit))
    lead = criterion.score(problem, other.fit) - criterion.score(problem, best.fit)
    best = replace(best, ranked=best.ranked | {other.fit.subset: best.ranked[best.fit.subset] + lead})
    if not is_white(best.fit) and abs(old.fit.deviance - new.fit.deviance) < problem.count:
        best = replace(best, confirmations=old.confirmations + 1)  # no two searches end alike where none is exact
    return replace(best, degree=max(old.degree, new.degree)) if best.fit is old.fit else best
