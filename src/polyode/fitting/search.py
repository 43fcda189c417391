"""The tasks of the search for terms: starts, rounds of selection, and the choice between their winners."""

from dataclasses import replace

import numpy as np

from polyode.fitting.evidence import Yardstick
from polyode.fitting.gauss_newton import Fit, Point
from polyode.fitting.noise import FLOOR
from polyode.fitting.problem import Problem
from polyode.fitting.selection import WORKING_SET, Neighbourhood
from polyode.fitting.settling import tighten
from polyode.fitting.starts import dense_start, empty_start, sparse_start
from polyode.fitting.state import Contender, FitState, Task
from polyode.fitting.subsets import Subset

FIRST_DEGREE = 3  # most known models are at most cubic
REACH = 2  # degrees searched above the highest in use, since odd or even powers may be missing
CLEAR = 0.07  # with noise above this share of the spread, a wrong model can also leave white residuals
MAX_VISITS = 60


def search_agenda(problem: Problem) -> tuple[Task, ...]:
    """Starts in order of promise. Those after the first are skipped once a model leaves only faint noise."""
    family = problem.library
    top = int(family.library.order.max(initial=0))
    first = min(top, FIRST_DEGREE)
    while first > 2 and len(family.up_to(first)) > WORKING_SET:
        first -= 1
    agenda: list[Task] = []
    for degree in [*range(first, min(first, 1) - 1, -1), *range(first + 1, top + 1)]:
        agenda += [("sparse start", degree)]
        if len(family.up_to(degree)) <= min(WORKING_SET // 2, problem.count):
            agenda += [("dense start", degree)]
        agenda += [("widen", top)]
    return (*agenda, ("empty start", first), ("widen", top))


def start(problem: Problem, state: FitState, task: Task) -> FitState:
    kind, degree = task
    best = state.best
    if best and (is_explained(problem, best.fit) or degree > _reach(problem, best.fit)):
        return state
    if kind == "empty start":
        if best:
            return state
        point = empty_start(problem)
    else:
        point = sparse_start(problem, degree, 60) if kind == "sparse start" else dense_start(problem, degree)
    if point.cost == np.inf or _is_stale(state, point.result):
        return state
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
    near, own = Neighbourhood.of(point, degree), _subset(point.fit)
    ranked, yardstick = near.ranked(), near.yardstick
    visited = state.visited if point.fit.ridge else (*state.visited, own)
    score = np.inf if point.fit.ridge else yardstick.score(problem, point.result)
    refits = near.challenge(ranked, _passed_over(problem, state, visited, near, ranked, score))
    if not point.fit.noise.tight and not point.fit.ridge and problem.method.objective == "latent":
        if all(yardstick.score(problem, refit.result) >= score for refit in refits):
            refits += _without_drift(near, degree, {*state.tried, *visited})
    tried = state.tried | {_subset(refit.fit): refit.result.deviance for refit in refits}
    scores = {_subset(refit.fit): yardstick.score(problem, refit.result) for refit in refits}
    state = replace(state, tried=tried, visited=visited)
    if scores and min(scores.values()) < score and len(visited) < MAX_VISITS:
        winner = min(refits, key=lambda refit: scores[_subset(refit.fit)]).result
        return replace(state, current=winner, agenda=(task, *state.agenda))
    if point.fit.ridge:
        return replace(state, current=None)
    contender = Contender(point.result, yardstick, ranked | scores | {own: score}, degree)
    return replace(
        state, current=None, best=_better(problem, state.best, contender), tried=tried | {own: point.result.deviance}
    )


def is_explained(problem: Problem, fit: Fit) -> bool:
    """Whether all that is left is faint white noise, or rounding error."""
    faint = (fit.noise.total < CLEAR * problem.spread)[problem.measured].all()
    return bool(faint and (fit.noise.tight or fit.noise.total.max() < 100 * FLOOR))


def _passed_over(problem, state, visited, near, ranked, score) -> set[Subset]:
    """Models not worth refitting: those already stood on, and those that lost when they were tried."""
    fit = replace(near.point.fit)
    lost = {
        subset
        for subset in list(ranked)[:20]
        if subset in state.tried
        and near.yardstick.score(
            problem, replace(fit, active=np.array(subset, dtype=int), deviance=state.tried[subset])
        )
        >= score
    }
    return lost | (set() if near.point.fit.ridge else set(visited))


def _without_drift(near: Neighbourhood, degree: int, tried: set[Subset]) -> list[Point]:
    """Drift can stand in for a weak term, and so hide it. The best proposals with none get a full refit too."""
    tight, deviance, _ = tighten(near.point)
    if deviance == np.inf:
        return []
    rigid = replace(Neighbourhood.of(tight, degree, tempered=True), point=tight)
    proposals = [subset for subset in list(rigid.ranked(patience=1))[:2] if subset not in tried]
    return [replace(rigid, point=near.point).refit(subset) for subset in proposals]


def _better(problem: Problem, old: Contender | None, new: Contender) -> Contender:
    """Judged by the yardstick of the closer fit, whose residuals say more about the noise."""
    if old is None:
        return new
    if _subset(old.fit) == _subset(new.fit) and new.fit.deviance < old.fit.deviance + 1:
        return new if new.degree >= old.degree else old
    yardstick: Yardstick = min(old, new, key=lambda contender: contender.fit.deviance).yardstick
    winner = min(old, new, key=lambda contender: yardstick.score(problem, contender.fit))
    return replace(winner, degree=max(old.degree, new.degree)) if winner is old else winner


def _reach(problem: Problem, fit: Fit) -> int:
    library = problem.library.library
    if not library.open_degree:
        return int(library.order.max(initial=0))
    return max(int(library.order[fit.active].max(initial=0)) + REACH, FIRST_DEGREE)


def _is_stale(state: FitState, fit: Fit) -> bool:
    return not fit.ridge and _subset(fit) in state.visited


def _subset(fit: Fit) -> Subset:
    return tuple(fit.active.tolist())
