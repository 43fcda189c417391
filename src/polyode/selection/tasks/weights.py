"""The tasks that train a π-net by Gauss-Newton: on all its weights, and then on its coefficients."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float
from torch import Tensor

from polyode.inference.estimation import estimate
from polyode.inference.gauss_newton import Linearisation
from polyode.inference.problem import Problem
from polyode.inference.settling import polish, settle
from polyode.selection.starts import given_start
from polyode.selection.state import FitState, Task
from polyode.solvers.levenberg_marquardt import levenberg_marquardt

ROUNDS, TRIALS = 8, 25  # in weight space, whose valleys are curved; what is left is quick in coefficient space
WORK = 1e7  # entries of d coefficients / d weights over all trials, so that a large network takes fewer
DAMPINGS = np.logspace(-26, 6, 129)  # relative to the largest curvature; the least that fits the region is used
STALLED = 1e-3  # a relative gain below this ends the work on the weights


@dataclass(frozen=True)
class _InWeights:
    """The Jacobian is that in coefficient space, times d coefficients / d weights."""

    point: Linearisation
    weights: Tensor

    @property
    def cost(self) -> float:
        return self.point.cost

    @cached_property
    def linear(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """d θ / d weights; each damping's step, along the singular directions; and those directions."""
        problem, triangle = self.point.problem, self.point.reduction.triangle
        slopes = problem.terms.nearest(_expansion(problem, self.weights, jacobian=True), False)
        left, singular, directions = np.linalg.svd(triangle[:, :-1] @ slopes, full_matrices=False)
        steps = -singular * (triangle[:, -1] @ left) / (singular**2 + singular[0] ** 2 * DAMPINGS[:, None] + 1e-300)
        return slopes, steps, directions

    @property
    def remaining(self) -> float:
        return self.point.remaining

    def trial(self, share: float) -> tuple["_InWeights", float]:
        """The trust region is a ball in the weights, no larger than they are.

        Scaling each weight by its effect, as `least_squares` does, sends those of a nearly idle unit far astray.
        """
        (slopes, steps, directions), point = self.linear, self.point
        lengths = np.linalg.norm(steps, axis=1)
        radius = share * min(lengths[0], max(1.0, float(self.weights.norm())))
        step = steps[np.argmax(lengths <= radius)] @ directions
        weights = self.weights + self.weights.new_tensor(step)
        moved = point.moved(point.problem.terms.nearest(_expansion(point.problem, weights)) - point.fit.theta)
        return _InWeights(moved, weights), point.gain_ratio(moved, slopes @ step)


def train_weights(problem: Problem, state: FitState, task: Task) -> FitState:
    """Some steps of Levenberg-Marquardt, and then a new estimate of the noise."""
    assert state.weights is not None
    point = state.linearised(problem) if state.current else given_start(problem, _expansion(problem, state.weights))
    if point.cost == np.inf:
        return state
    start = _InWeights((estimate(point) if task.number else point).restepped(), state.weights)
    end = levenberg_marquardt(start, 0.1, TRIALS)
    rounds = min(ROUNDS, WORK / TRIALS / len(state.weights) / len(point.fit.theta))
    going = end.cost < (1 - STALLED) * start.cost and task.number + 1 < rounds
    agenda = (*[Task(task.kind, task.number + 1)] * going, *state.agenda)
    return replace(state, current=end.point.result, kept=end.point, weights=end.weights, agenda=agenda)


def train_coefficients(problem: Problem, state: FitState, task: Task) -> FitState:
    """Gauss-Newton on every coefficient of the expansion, from where the weights or another optimizer left them.

    The coefficients are linear in the last layer. So where the units span the monomials, this is Gauss-Newton on that
    layer, which is solved for and written back. A narrower network keeps the weights that it has.
    """
    start = None if state.unpruned is None else state.unpruned.cpu().numpy()
    start = start if state.weights is None else _expansion(problem, state.weights)
    point = state.linearised(problem) if state.current else given_start(problem, start)
    point = settle(point)
    if point.cost == np.inf:
        return replace(state, current=None)
    point = polish(point)
    if state.weights is not None:
        field: Any = problem.network
        own = problem.terms.placed(np.eye(len(field.exponents)), field.exponents)
        wanted = problem.terms.coefficients(point.fit.active, point.fit.theta) @ own.T
        if (weights := field.network.solved_for(wanted, state.weights)) is not None:
            state = replace(state, weights=weights)
    return state.moved_to(point, Task("search", task.number))


def _expansion(problem: Problem, weights: Tensor, jacobian: bool = False) -> Float[np.ndarray, "state monomial ..."]:
    """The network's coefficients on the library's monomials, or their derivatives by each weight."""
    field: Any = problem.network
    own = (field.network.jacobian if jacobian else field.network.expand)(weights).detach().cpu().numpy()
    return problem.terms.placed(own, field.exponents)
