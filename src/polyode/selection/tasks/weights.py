"""The tasks that train a π-net by Gauss-Newton: on all its weights, and then on its coefficients."""

from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from polyode.inference.estimation import estimate
from polyode.inference.problem import Problem
from polyode.inference.settling import polish, settle
from polyode.selection.starts import given_start
from polyode.selection.state import FitState, Task

ITERATIONS = 60  # in weight space, whose valleys are curved; what is left is quick in coefficient space
WORK = 5e6  # entries of d coefficients / d weights over all iterations, so that a large network takes fewer
TRIALS = 12  # of ever more damping, in one iteration
STALLED = 1e-3  # a relative gain below this ends the work on the weights


def train_weights(problem: Problem, state: FitState, task: Task) -> FitState:
    """One Levenberg-Marquardt step. The Jacobian is that in coefficient space, times d coefficients / d weights."""
    assert state.weights is not None
    weights, iteration = state.weights, task.number
    point = state.linearised(problem) if state.current else given_start(problem, _expansion(problem, weights))
    point = estimate(point).restepped() if point.cost < np.inf and iteration % 5 == 4 else point.restepped()
    if point.cost == np.inf:
        return state
    with torch.inference_mode(False):
        slopes = _expansion(problem, weights.clone(), jacobian=True)
    triangle = point.reduction.triangle
    left, singular, right = np.linalg.svd(
        triangle[:, :-1] @ problem.library.nearest(slopes, False), full_matrices=False
    )
    pull, damping, gain = left.T @ -triangle[:, -1], state.damping, 0.0
    for _ in range(TRIALS):
        step = right.T @ (singular * pull / (singular**2 + damping * singular[0] ** 2 + 1e-300))
        moved = weights + weights.new_tensor(step)
        trial = point.moved(problem.library.nearest(_expansion(problem, moved)) - point.fit.theta)
        if trial.cost < point.cost:
            gain, weights, point, damping = 1 - trial.cost / point.cost, moved, trial, damping / 10
            break
        damping *= 8
    going = gain > 0 and (gain > STALLED or damping > 1e-6) and iteration + 1 < min(ITERATIONS, WORK / slopes.size)
    agenda = (*[Task(task.kind, iteration + 1)] * going, *state.agenda)
    return replace(state, current=point.result, kept=point, weights=weights, damping=damping, agenda=agenda)


def train_coefficients(problem: Problem, state: FitState, task: Task) -> FitState:
    """Gauss-Newton on every coefficient of the expansion, from where the weights or another optimizer left them."""
    if state.weights is not None:
        state = replace(state, unpruned=problem.samples.tensor(_expansion(problem, state.weights)))
    start = None if state.unpruned is None else state.unpruned.cpu().numpy()
    point = state.linearised(problem) if state.current else given_start(problem, start)
    point = settle(point)
    if point.cost == np.inf:
        return replace(state, current=None)
    return state.moved_to(polish(point), Task("search", task.number))


def _expansion(problem: Problem, weights: Tensor, jacobian: bool = False) -> Float[np.ndarray, "state monomial ..."]:
    """The network's coefficients on the library's monomials, or their derivatives by each weight."""
    network = problem.network
    assert network is not None
    own = (torch.func.jacrev(network.expand) if jacobian else network.expand)(weights).detach().cpu().numpy()
    return problem.family.placed(own, network.exponents)
