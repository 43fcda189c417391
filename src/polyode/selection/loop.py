"""The fit as a pure loop: `advance` does the first task on a state's agenda, and returns the next state."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache

import numpy as np
import torch
from jaxtyping import Float
from threadpoolctl import ThreadpoolController
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from polyode.inference.problem import Problem
from polyode.inference.work import Stopped
from polyode.selection.agenda import allowance, first_tasks
from polyode.selection.state import FitState, Task
from polyode.selection.tasks import search
from polyode.selection.tasks.constants import fit_constants, from_guess, screen, without_slip
from polyode.selection.tasks.finish import finish
from polyode.selection.tasks.shards import accumulate, combine
from polyode.selection.tasks.weights import train_coefficients, train_weights
from polyode.selection.variants.hidden import check_hidden
from polyode.selection.variants.queue import CLOSE, compare, weigh

TASKS: dict[str, Callable[[Problem, FitState, Task], FitState]] = {
    "weights": train_weights,
    "coefficients": train_coefficients,
    "sparse start": search.start,
    "dense start": search.start,
    "empty start": search.start,
    "first steps": search.first_steps,
    "noise": search.settle_start,
    "search": search.search,
    "widen": search.widen,
    "guess": from_guess,
    "screen": screen,
    "slip": without_slip,
    "constants": fit_constants,
    "weigh": weigh,
    "finish": finish,
    "compare": compare,
    "accumulate": accumulate,
    "combine": combine,
}


def begin(problem: Problem, coefficients: Float[Tensor, "state monomial"] | None = None) -> FitState:
    """`coefficients` are a trained network's, scaled: the search then begins by pruning them."""
    check_hidden(problem)
    agenda = (*first_tasks(problem), *CLOSE)
    if not problem.terms.searched:
        return FitState(agenda)
    dense = Task("coefficients", int(problem.terms.unknowns.degree.max()))
    if coefficients is not None:
        return FitState((dense, *agenda), unpruned=coefficients.detach())
    if problem.network is not None:
        weights = parameters_to_vector(problem.network.parameters()).detach()
        return FitState((Task("weights"), dense, *agenda), weights=weights)
    return FitState(agenda)


def advance(problem: Problem, state: FitState, stop: Callable[[], bool] | None = None) -> FitState:
    """Tasks that turn out to have nothing to do are passed over. Once `stop()` is true, a task is left undone."""
    problem.meter.work, problem.meter.stop = state.work, stop
    try:
        with computing():
            while state.agenda:
                task, rest = state.agenda[0], replace(state, agenda=state.agenda[1:], steps=state.steps + 1)
                own = problem.under(state.variant)
                with problem.meter.allowing(allowance(own, state, task)):
                    state = TASKS[task.kind](own, rest, task)
                if state is not rest:
                    break
    except Stopped:
        return state
    finally:
        problem.meter.stop = None
    return replace(state, work=problem.meter.work, kept=None if state.done else state.kept)


def run(problem: Problem) -> FitState:
    """The whole fit, in the steps that the command's `Trainer` takes one by one."""
    state = begin(problem)
    while not state.done:
        state = advance(problem, state)
    return state


@contextmanager
def computing() -> Iterator[None]:
    """No autograd, no warnings of the overflows that reject a step, and one thread.

    The work is many short operations. Threads gain little on them, and lose tenfold when a core is busy.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.inference_mode(), np.errstate(all="ignore"), _thread_pools().limit(limits=1, user_api="blas"):
            yield
    finally:
        torch.set_num_threads(threads)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
