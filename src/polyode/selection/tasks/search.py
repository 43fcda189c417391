"""The tasks of the search for terms: starts, and rounds of selection."""

from dataclasses import replace

import numpy as np

from polyode.inference.gauss_newton import descend
from polyode.inference.problem import Problem
from polyode.inference.settling import settle
from polyode.selection.agenda import budget, is_white, reach, worth_starting
from polyode.selection.aliases import aliased_model
from polyode.selection.neighbourhood import Neighbourhood
from polyode.selection.starts import dense_start, empty_start, sparse_start, with_hidden
from polyode.selection.state import NOW, SLOW, FitState, Incumbent, Task
from polyode.solvers.subsets.moves import Subset
from polyode.solvers.subsets.search import NEAR


def start(problem: Problem, state: FitState, task: Task) -> FitState:
    if state.best and (task.kind == "empty start" or not worth_starting(problem, state.best, task)):
        return state
    if state.best and state.work > budget(problem):
        return replace(state, cut_short=True)
    if task.kind == "empty start":
        point = empty_start(problem)
    else:
        columns = problem.terms.up_to(task.number, task.plain)
        curve = with_hidden(problem, problem.interpolant if task.interpolating else problem.smooth)
        point = (sparse_start if task.kind == "sparse start" else dense_start)(problem, columns, curve)
    return state if point.cost == np.inf else state.moved_to(point, replace(task, kind="first steps", priority=NOW))


def first_steps(problem: Problem, state: FitState, task: Task) -> FitState:
    """Gauss-Newton from a start, under the noise that the smoother suggests."""
    return state.moved_to(descend(state.linearised(problem), tolerance=3.0), replace(task, kind="noise"))


def settle_start(problem: Problem, state: FitState, task: Task) -> FitState:
    """Estimates a start's noise, and searches on from it unless an earlier search has done so."""
    point = settle(state.linearised(problem))
    known = point.result.deviance > state.tried.get(point.fit.subset, np.inf) - problem.tuning.margin
    if not point.fit.ridge and known and point.fit.subset in state.visited:
        return _confirmed(state, point.fit.subset)
    return state.moved_to(point, replace(task, kind="search"))


def widen(problem: Problem, state: FitState, task: Task) -> FitState:
    """Searches on from the best model, if higher degrees than it has seen are within reach."""
    if not state.best or (degree := min(task.number, reach(problem, state.best.fit))) <= state.best.degree:
        return state
    if state.work > budget(problem):
        return replace(state, cut_short=True)
    return state.queued(task).queued(Task("search", degree, fit=state.best.fit))


def search(problem: Problem, state: FitState, task: Task) -> FitState:
    """One round: scores a model's neighbours, refits the most promising, and queues a round from any that wins."""
    near = Neighbourhood.of(state.linearised(problem, task.fit), problem.terms.up_to(task.number, task.plain))
    fit, ranked, spent = near.point.result, near.ranked(), bool(state.best) and state.work > budget(problem)
    if not fit.ridge:
        state = replace(
            state, visited=(*state.visited, fit.subset), tried=_lowest(state.tried, {fit.subset: fit.deviance})
        )

    # Skip subsets that were already refitted or visited. But always drop a term that the model can do without: the
    # earlier fit of the smaller model may have had a poorer estimate of the noise.
    smaller = {subset for subset, value in ranked.items() if value < near.score - 1 and set(subset) < set(fit.subset)}
    known = {
        s: near.criterion.score_of(problem, s, state.tried[s]) for s in ranked.keys() - smaller if s in state.tried
    }
    lost = {subset: score for subset, score in known.items() if score >= near.score}
    leader = next(iter(ranked), fit.subset)
    merges = leader in state.visited and leader in known and leader not in lost
    ends = merges or _is_trailing(state, near, ranked) or (spent and len(leader) >= len(fit.subset))
    refits = {} if ends and state.best else near.refit_rivals(ranked, {*lost, *state.visited} - smaller)
    tried = _lowest(state.tried, {subset: refit.result.deviance for subset, (_, refit) in refits.items()})
    score, winner = near.winner(refits)

    best = state.best
    if near.score < np.inf:
        # Terms that only mimic the right ones have close rivals.
        close = (s for s, value in ranked.items() if value < near.score + problem.tuning.margin)
        rivalled = any(not set(fit.subset) <= set(subset) for subset in close)
        found = Incumbent(
            fit, near.criterion, near.corrected(ranked, refits, lost), 0 if task.plain else task.number, rivalled
        )
        best = _better(problem, best, found, last=score >= near.score)
        if best.fit is fit and score >= near.score:
            best = replace(best, aliased=aliased_model(near))
    state = replace(state, best=best, tried=tried, cut_short=state.cut_short or spent)
    if score >= near.score:
        return _confirmed(state, leader) if merges else state
    quick = (
        is_white(winner.fit)
        or (near.score - score) * near.criterion.inflation > problem.tuning.catch_up * problem.count
    )
    noise = float(np.mean(winner.fit.noise.total / problem.spread))
    return state.moved_to(winner, replace(task, priority=NOW if quick else SLOW + min(noise, 1)))


def _lowest(old: dict[Subset, float], new: dict[Subset, float]) -> dict[Subset, float]:
    return old | {subset: min(deviance, old.get(subset, np.inf)) for subset, deviance in new.items()}


def _is_trailing(state: FitState, near: Neighbourhood, ranked: dict[Subset, float]) -> bool:
    """Whether the search is far behind a model that leaves white noise, with no promise of catching up."""
    problem, fit, tuning = near.point.problem, near.point.result, near.point.problem.tuning
    if not state.best or not is_white(state.best.fit):
        return False
    if fit.ridge:
        return fit.deviance > state.best.fit.deviance + tuning.far + problem.count / 2
    lag, gain = (
        near.score - near.criterion.score(problem, state.best.fit),
        near.score - min(ranked.values(), default=np.inf),
    )
    return lag > tuning.far + problem.count / 10 and gain < tuning.catch_up * lag


def _confirmed(state: FitState, subset: Subset) -> FitState:
    """The state once a search has run into a model that an earlier one visited."""
    best = state.best
    return replace(state, best=best and replace(best, confirmations=best.confirmations + (subset == best.fit.subset)))


def _better(problem: Problem, old: Incumbent | None, new: Incumbent, last: bool) -> Incumbent:
    """The closer fit's criterion judges, since its residuals say more about the noise. `last` ends its search."""
    if old is None:
        return new
    if old.fit.subset == new.fit.subset:
        gain = old.fit.deviance - new.fit.deviance
        if gain > 1 or (new.degree >= old.degree and gain > -1):
            return replace(new, ranked=_with_rivals(new, old), confirmations=old.confirmations)
        return replace(old, degree=max(old.degree, new.degree))
    criterion = min(old, new, key=lambda incumbent: incumbent.fit.deviance).criterion
    best, other = sorted([old, new], key=lambda incumbent: criterion.score(problem, incumbent.fit))
    best = replace(
        best, ranked=_with_rivals(best, other, criterion.score(problem, other.fit) - criterion.score(problem, best.fit))
    )
    if last and best.fit is old.fit and not is_white(old.fit) and new.fit.deviance - old.fit.deviance < problem.count:
        best = replace(best, confirmations=old.confirmations + 1)  # no two searches end alike where none is exact
    return replace(best, degree=max(old.degree, new.degree)) if best.fit is old.fit else best


def _with_rivals(best: Incumbent, other: Incumbent, lead: float = 0.0) -> dict[Subset, float]:
    """The scores around the best fit, and those around one that it leads by so much."""
    shift = best.ranked[best.fit.subset] + lead - other.ranked[other.fit.subset]
    own = other.ranked[other.fit.subset]
    theirs = {s: max(score, own) + shift for s, score in other.ranked.items() if lead < 3 * NEAR}
    return theirs | best.ranked | {other.fit.subset: own + shift}
