"""Which starts a search makes, in what order, which it can spare, and how much work it may do."""

from dataclasses import replace
from math import inf

from polyode.inference.estimation import follows
from polyode.inference.gauss_newton import Fit
from polyode.inference.noise import FLOOR
from polyode.inference.problem import Problem
from polyode.inference.work import elimination_values, nominal_seconds
from polyode.selection.criterion import effect_to_noise
from polyode.selection.state import CLOSING, STARTS, FitState, Incumbent, Task

LAST_START = 5  # above this degree, a search is only widened


def first_tasks(problem: Problem) -> tuple[Task, ...]:
    """Starts in order of promise, each followed by a look at higher degrees."""
    if not problem.terms.searched:
        guessed = ["guess"] * (not problem.has_given_hidden)
        return tuple(Task(kind, priority=STARTS) for kind in (*guessed, "screen", "slip"))
    terms, top = problem.terms, int(problem.terms.unknowns.degree.max())
    starts, low = _starts(problem, top, plain=False), min(top, problem.tuning.first_degree)
    if top > low and not terms.unknowns.open_degree:  # the user expects that degree
        starts.insert(1, Task("sparse start", top))
    if terms.featured.any() and not terms.featured.all():
        # Features mimic powers closely, and among so many a polynomial model is easily missed.
        starts[1:1] = _starts(problem, low, plain=True)[:4]
    if (problem.smooth.level > problem.tuning.faint * problem.spread).any():
        # The smoother takes coarsely sampled dynamics for noise, and no search leads back from there.
        starts[2:2] = [replace(start, interpolating=True) for start in _starts(problem, low, plain=False)[:4]]
    starts.append(Task("empty start", starts[0].number))
    return tuple(replace(task, priority=STARTS) for start in starts for task in (start, Task("widen", top)))


def _starts(problem: Problem, top: int, plain: bool) -> list[Task]:
    tuning, sizes = problem.tuning, [len(problem.terms.up_to(k, plain)) for k in range(min(top, LAST_START) + 1)]
    first = min(len(sizes) - 1, tuning.first_degree)
    while first > 2 and sizes[first] > tuning.working_set:
        first -= 1
    usual, starts = list(range(max(first - 1, 1), first + 1)) or [0], []
    for degrees in [usual, *([k] for k in range(1, len(sizes)) if k not in usual)]:
        starts += [Task("sparse start", k, plain) for k in reversed(degrees)]
        starts += [
            Task("dense start", k, plain) for k in degrees if sizes[k] <= min(tuning.dense_columns, problem.count)
        ]
    return starts


def budget(problem: Problem) -> float:
    """The work that a search may do: a fixed amount, and that of some passes over the table with all candidates."""
    columns = min(len(problem.terms.monomial), problem.tuning.working_set) + len(problem.model.constants)
    values, states = len(problem.samples.t) * len(problem.model.states), len(problem.model.states)
    return problem.tuning.budget * (1 + 3 * nominal_seconds(0, elimination_values(values, states, columns)))


def whole_budget(problem: Problem) -> float:
    """For all the variants together. Only half as many of them are afforded on a large table."""
    return problem.tuning.variants * (problem.tuning.budget + budget(problem)) / 2


def allowance(problem: Problem, state: FitState, task: Task) -> float:
    """The work for one task. A fit that is behind the best may converge slowly, and is not waited for."""
    tuning = problem.tuning
    behind = state.best and task.fit and task.fit.deviance > state.best.fit.deviance + tuning.margin
    share = tuning.trailing if behind else 1.0 if state.finished and task.priority < CLOSING else inf
    return share * budget(problem) if problem.terms.searched else inf


def worth_starting(problem: Problem, best: Incumbent, start: Task) -> bool:
    """Whether this start might still beat the best model so far."""
    tuning, fit, degree = problem.tuning, best.fit, start.number
    if is_exact(problem, fit) and not best.rivalled:
        return False
    confirmed = best.confirmations >= tuning.confirmations
    if start.interpolating and not is_faint(problem, fit):
        return True  # whatever the other starts agree on: they all took the same variation for noise
    if not (is_white(fit) and follows(problem, fit.noise)):
        # Sparse starts can agree on one mistake, so a small dense one is always made.
        spared = start.kind != "dense start" or degree >= tuning.first_degree
        return not (spared and confirmed and is_faint(problem, fit)) and degree <= reach(problem, fit)
    used = problem.terms.degree(fit.active)
    settled = confirmed or (is_explained(problem, fit) and not best.rivalled)
    return not settled and min(used, 2) <= degree <= max(used, tuning.first_degree)


def reach(problem: Problem, fit: Fit) -> int:
    """The highest degree worth searching from this fit."""
    if not problem.terms.unknowns.open_degree:
        return int(problem.terms.unknowns.degree.max())
    return int(max(problem.terms.degree(fit.active) + problem.tuning.reach, problem.tuning.first_degree))


def is_white(fit: Fit) -> bool:
    """Whether the residuals are white noise, or rounding error."""
    return fit.noise.white or fit.noise.total.max() < 30 * FLOOR


def is_explained(problem: Problem, fit: Fit) -> bool:
    return is_white(fit) and is_faint(problem, fit)


def is_exact(problem: Problem, fit: Fit) -> bool:
    """Whether a model is short, and leaves no more than a solver's error."""
    tuning = problem.tuning
    short = len(fit.active) <= tuning.long * len(problem.model.states)
    return short and effect_to_noise(problem, fit.noise) > tuning.precise


def is_faint(problem: Problem, fit: Fit) -> bool:
    return bool((fit.noise.total < problem.tuning.faint * problem.spread)[problem.measured].all())
