"""The tasks that weigh a finished variant, and begin the next."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from polyode.inference.problem import Problem
from polyode.selection.agenda import whole_budget
from polyode.selection.criterion import evidence_score
from polyode.selection.laws.weighing import score_with_laws, without_repeats
from polyode.selection.state import CLOSING, FitState, Task
from polyode.selection.variants.errors import log_errors
from polyode.selection.variants.hidden import eligible, hidden_states, missing_states, unidentified_penalty
from polyode.selection.variants.inputs import other_joins
from polyode.selection.variants.laws import enlarged_with_laws, with_laws
from polyode.selection.variants.runs import varying_terms

# Each is given the leading variant's problem and its finished state. It returns the states that begin other variants,
# the most promising first, or none where the residuals give no reason to. A new leader is put to all of them again.
PROPOSERS: dict[str, Callable[[Problem, FitState], Sequence[FitState]]] = {
    "inputs": other_joins,
    "missing": missing_states,
    "runs": varying_terms,
    "laws": with_laws,
    "enlarged laws": enlarged_with_laws,
    "errors": log_errors,
    "hidden": hidden_states,
}
Waiting = tuple[FitState | str, ...]
CLOSE = tuple(Task(kind, priority=CLOSING) for kind in ("weigh", "finish", "compare"))


def weigh(problem: Problem, state: FitState, task: Task) -> FitState:
    """Comes before a flawed model is pruned, so that every variant is judged by its best description of the data."""
    # Where the noise is to be white, process noise is left only by a variant whose solutions could not follow the data.
    if state.best is not None and not (state.finished and problem.memoryless and not state.best.fit.noise.white):
        penalty = problem.variant.penalty + unidentified_penalty(problem, state)
        return replace(state, score=evidence_score(problem, state.best.fit) + penalty)
    return replace(state, agenda=CLOSE[-1:], best=None) if state.finished else state


def compare(problem: Problem, state: FitState, task: Task) -> FitState:
    """Files the finished variant, and goes on to the next proposal. After the last, the leader's state is the fit's."""
    finished, waiting, spent = state.finished, state.waiting, state.spent + problem.meter.work
    if state.best:
        own = replace(state, agenda=(), finished=(), waiting=(), kept=None, score=score_with_laws(problem, state))
        finished = without_repeats(problem, eligible(problem, [*finished, own]))
        late = spent > whole_budget(problem.under(None)) / 2
        waiting = _reordered(waiting, finished, own, late)
        if finished[0] is own and state.best.is_white:  # what is left to explain could not pay for much more
            most = problem.variant.penalty + 3 * problem.tuning.margin
            waiting = tuple(w for w in waiting if isinstance(w, str) or problem.under(w.variant).variant.penalty < most)
    leader, problem.meter.work = finished[0], 0.0
    problem = problem.under(leader.variant)
    owed = problem.method.hidden != "auto" and leader.inferred < int(problem.method.hidden)
    while waiting and (owed or spent < whole_budget(problem)):
        first, *rest = waiting
        if not isinstance(first, str):
            begun = replace(first, agenda=(*first.agenda, *CLOSE), finished=finished, waiting=tuple(rest))
            return replace(begun, steps=state.steps, spent=spent)
        waiting = (*PROPOSERS[first](problem, replace(leader, finished=finished[1:])), *rest)
        spent, problem.meter.work = spent + problem.meter.work, 0.0
    # Beside white noise, a proposer that was not asked would have had little to offer.
    assert leader.best is not None
    untried = any(not (isinstance(each, str) and leader.best.is_white) for each in waiting)
    leader = replace(leader, cut_short=leader.cut_short or (untried and problem.tuning.variants > 0))
    return replace(leader, agenda=_over_shards(problem), finished=finished[1:], steps=state.steps, spent=spent)


def _reordered(waiting: Waiting, finished: Sequence[FitState], own: FitState, late: bool) -> Waiting:
    """With the proposers that a variant's finish calls for. If it is `late`, those that are still unasked go first."""
    due = set(PROPOSERS) - {"laws"} if finished[0] is own else set()
    if next((each for each in finished if not each.is_enlarged), None) is own:
        due.add("laws")
    unasked = [each for each in waiting if isinstance(each, str)]
    first = [each for each in waiting if late or not isinstance(each, str)]
    return (*first, *(name for name in PROPOSERS if name in {*due, *unasked} and not (late and name in unasked)))


def _over_shards(problem: Problem) -> tuple[Task, ...]:
    """Large data choose a model on their first shard. All of them then fix its parameters."""
    if len(problem.shards) == 1:
        return ()
    return (
        *(Task("accumulate", k, priority=CLOSING) for k in range(len(problem.shards))),
        Task("combine", priority=CLOSING),
    )
