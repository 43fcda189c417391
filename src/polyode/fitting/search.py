"""The tasks of the search for terms: starts, rounds of selection, and the choice between their winners."""

from dataclasses import replace

import numpy as np

from polyode.fitting.gauss_newton import Fit, Point
from polyode.fitting.moves import Subset
from polyode.fitting.noise import FLOOR
from polyode.fitting.problem import Problem
from polyode.fitting.selection import MARGIN, WORKING_SET, Neighbourhood
from polyode.fitting.settling import ASTRAY, follows, tighten
from polyode.fitting.starts import dense_start, empty_start, sparse_start
from polyode.fitting.state import Contender, FitState, Task

FIRST_DEGREE = 3  # most known models are at most cubic
LAST_START = 5  # above this degree, a search is only widened
REACH = 2  # degrees searched above the highest in use, since odd or even powers may be missing
CLEAR = 0.07  # with noise above this share of the spread, a wrong model can also leave white residuals
DENSE_COLUMNS = 110  # a dense fit of more costs more than it finds
CATCH_UP = 0.1  # the share of its lag that a trailing search must expect to make up in one round
CONFIRMATIONS = 2  # further starts that must lead to the same model before the rest are spared
MAX_VISITS = 60


def search_agenda(problem: Problem) -> tuple[Task, ...]:
    """Starts in order of promise. Those after the first are skipped once a model leaves only faint noise."""
    family = problem.library
    top = int(family.library.order.max(initial=0))
    first = min(top, FIRST_DEGREE)
    while first > 2 and len(family.up_to(first)) > WORKING_SET:
        first -= 1
    lower = range(max(first - 1, 1), first + 1) if first else [0]
    agenda: list[Task] = []
    for degrees in [lower, *([k] for k in range(1, min(top, LAST_START) + 1) if k not in lower)]:
        dense = [k for k in degrees if len(family.up_to(k)) <= min(DENSE_COLUMNS, problem.count)]
        for task in [*(("sparse start", k) for k in reversed(degrees)), *(("dense start", k) for k in dense)]:
            agenda += [task, ("widen", top)]
    return (*agenda, ("empty start", first), ("widen", top))


def start(problem: Problem, state: FitState, task: Task) -> FitState:
    (kind, degree), best = task, state.best
    if best and (kind == "empty start" or not _worth_starting(problem, best, degree)):
        return state
    if kind == "empty start":
        point = empty_start(problem)
    else:
        point = (sparse_start if kind == "sparse start" else dense_start)(problem, degree)
    if point.cost == np.inf:
        return state
    if best and not point.fit.ridge and point.fit.subset in state.visited:
        return _confirmed(state, point.fit.subset)
    return replace(state, current=point.result, agenda=(("search", degree), *state.agenda))


def widen(problem: Problem, state: FitState, task: Task) -> FitState:
    """Searches on from the best model, if higher degrees than it has seen are within reach."""
    if not state.best or (degree := min(task[1], _reach(problem, state.best.fit))) <= state.best.degree:
        return state
    return replace(state, current=state.best.fit, agenda=(("search", degree), task, *state.agenda))


def search(problem: Problem, state: FitState, task: Task) -> FitState:
    """One round. It moves to a better model, or ends the search and sets its winner against the best so far."""
    assert state.current is not None
    point, degree = Point.at(problem, state.current), task[1]
    near, fit = Neighbourhood.of(point, degree), point.result
    if not fit.ridge:
        state = replace(state, visited=(*state.visited, fit.subset), tried=state.tried | {fit.subset: fit.deviance})
    ranked, yardstick = near.ranked(), near.yardstick
    # What lost before needs no second refit, and what has been stood on leads nowhere new.
    lost = {
        s: yardstick.price(problem, np.array(s, dtype=int)) + state.tried[s] / yardstick.inflation
        for s in ranked.keys() & state.tried
    }
    lost = {subset: score for subset, score in lost.items() if score >= near.score}
    if (leader := next(iter(ranked), None)) != fit.subset and leader in state.visited and leader not in lost:
        if state.best:
            return _confirmed(state, leader)
    if state.best and is_white(state.best.fit) and fit.subset != state.best.fit.subset:
        # A search far behind a model that leaves white noise goes on only while it promises to catch up.
        gap = near.score - yardstick.score(problem, state.best.fit) if not fit.ridge else 0.0
        if gap > problem.count / 10 and near.score - min(ranked.values(), default=np.inf) < CATCH_UP * gap:
            return replace(state, current=None)
        if fit.ridge and fit.deviance > state.best.fit.deviance + problem.count / 2:
            return replace(state, current=None)
    refits = near.challenge(ranked, {*lost, *state.visited})
    if not any(score < near.score for score, _ in refits.values()):
        refits |= _without_drift(near, degree, {*state.tried, *refits})
    state = replace(state, tried=state.tried | {subset: refit.result.deviance for subset, (_, refit) in refits.items()})
    score, winner = min(refits.values(), key=lambda entry: entry[0], default=(np.inf, point))
    if score < near.score and len(state.visited) < MAX_VISITS:
        return replace(state, current=winner.result, agenda=(task, *state.agenda))
    return _ended(
        problem, state, near, ranked | lost | {subset: score for subset, (score, _) in refits.items()}, degree
    )


def is_explained(problem: Problem, fit: Fit) -> bool:
    """Whether all that is left is faint white noise, or rounding error."""
    faint = (fit.noise.total < CLEAR * problem.spread)[problem.measured].all()
    return bool(faint and is_white(fit))


def is_white(fit: Fit) -> bool:
    return fit.noise.tight or fit.noise.total.max() < 100 * FLOOR


def _worth_starting(problem: Problem, best: Contender, degree: int) -> bool:
    if not is_white(best.fit) or (best.fit.noise.total > ASTRAY * problem.spread)[problem.measured].any():
        return degree <= _reach(problem, best.fit)
    used = problem.library.library.order[best.fit.active].max(initial=0)
    # Terms that only mimic the right ones have close rivals.
    own, lead = set(best.fit.subset), best.ranked[best.fit.subset] + MARGIN
    rivalled = any(score < lead and not own <= set(subset) for subset, score in best.ranked.items())
    settled = (is_explained(problem, best.fit) and not rivalled) or best.confirmations >= CONFIRMATIONS
    return not settled and min(used, 2) <= degree <= max(used, FIRST_DEGREE)


def _confirmed(state: FitState, subset: Subset) -> FitState:
    """The state once a search has run into a model that an earlier one stood on."""
    assert state.best is not None
    count = state.best.confirmations + (subset == state.best.fit.subset)
    return replace(state, current=None, best=replace(state.best, confirmations=count))


def _without_drift(near: Neighbourhood, degree: int, tried: set[Subset]) -> dict[Subset, tuple[float, Point]]:
    """Drift can stand in for a weak term, and so hide it. The best proposals with none get a full refit too."""
    problem, fit = near.point.problem, near.point.fit
    if fit.noise.tight or fit.ridge or problem.method.objective != "latent":
        return {}
    tight, deviance, _ = tighten(near.point)
    if deviance == np.inf or not follows(tight):
        return {}
    rigid = Neighbourhood.of(tight, degree, tempered=True)
    refits = {s: replace(rigid, point=near.point).refit(s) for s in list(rigid.ranked())[:2] if s not in tried}
    return {subset: (near.yardstick.score(problem, refit.result), refit) for subset, refit in refits.items()}


def _ended(
    problem: Problem, state: FitState, near: Neighbourhood, ranked: dict[Subset, float], degree: int
) -> FitState:
    """The state once a search has ended on this point. The closer fit's yardstick judges, as it knows the noise."""
    old, fit = state.best, near.point.result
    if fit.ridge or fit.deviance == np.inf:
        return replace(state, current=None, best=old and replace(old, degree=max(old.degree, degree)))
    best = Contender(fit, near.yardstick, ranked | {fit.subset: near.score}, degree)
    if old and old.fit.subset == fit.subset:
        best = replace(best, confirmations=old.confirmations) if degree >= old.degree else old
    elif old:
        yardstick = min(old, best, key=lambda contender: contender.fit.deviance).yardstick
        best, other = sorted([old, best], key=lambda contender: yardstick.score(problem, contender.fit))
        gap = yardstick.score(problem, other.fit) - yardstick.score(problem, best.fit)
        best = replace(best, ranked=best.ranked | {other.fit.subset: best.ranked[best.fit.subset] + gap})
    return replace(state, current=None, best=best)


def _reach(problem: Problem, fit: Fit) -> int:
    library = problem.library.library
    if not library.open_degree:
        return int(library.order.max(initial=0))
    return max(int(library.order[fit.active].max(initial=0)) + REACH, FIRST_DEGREE)
