"""Damped Gauss-Newton on a model's parameters and the latent states."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Float
from torch import Tensor

from polyode.inference.elimination import Reduction, eliminate
from polyode.inference.noise import NoiseModel, Weights, misfit, weigh
from polyode.inference.problem import Problem
from polyode.inference.stepping import Stepping, choose_stepping
from polyode.solvers.least_squares import least_squares
from polyode.solvers.sensitivity import Sensitivity, sensitivity
from polyode.terms.parametrisation import Columns, Theta
from polyode.terms.variables import PolynomialRates

# Ever more cautious steps: Marquardt's damping of θ, on columns of unit length, and the share of the step taken.
CAUTION = ((0.0, 1.0), (1e-8, 0.5), (1e-4, 0.3), (1e-2, 0.1), (1.0, 0.02))
WORK, FEWEST_TRIALS = 4000, 3  # a field that needs very many stages is nearly exact already, or else far astray


@dataclass(frozen=True)
class Fit:
    """A model with its latent states, under one noise model."""

    active: Columns
    theta: Theta
    x: Float[Tensor, "node state"]
    noise: NoiseModel
    stepping: Stepping
    ridge: float = 0.0  # precision of a Gaussian prior on θ
    deviance: float = np.inf  # minus twice the log likelihood, with the states integrated out

    @property
    def subset(self) -> tuple[int, ...]:
        return tuple(self.active.tolist())


@dataclass(frozen=True)
class Linearisation:
    """A fit, linearised."""

    problem: Problem
    fit: Fit
    weights: Weights
    field: PolynomialRates
    path: Sensitivity
    parameter_jacobian: Float[Tensor, "segment state column"]
    probed: bool = False  # its reduction also fits the problem's probes

    @classmethod
    def at(
        cls, problem: Problem, fit: Fit, weights: Weights | None = None, field: PolynomialRates | None = None
    ) -> "Linearisation":
        field, stepping = field or problem.family.field(fit.active, fit.theta), fit.stepping
        path = sensitivity(field, fit.x[:-1], problem.samples.segments, stepping.tableau, stepping.substeps)
        parameter_jacobian = _parameter_jacobian(problem, field, path, fit.active)
        return cls(problem, fit, weights or weigh(problem, fit.noise), field, path, parameter_jacobian)

    @classmethod
    def fresh(
        cls, problem: Problem, active: Columns, theta: Theta, x: Tensor, noise: NoiseModel, ridge: float = 0
    ) -> "Linearisation":
        weights, field = weigh(problem, noise), problem.family.field(active, theta)
        stepping = choose_stepping(problem, field, x, weights.tolerance)
        return cls.at(problem, Fit(active, theta, x, noise, stepping, ridge), weights, field)

    def held(self) -> "Linearisation":
        """The same field with no parameters. A fit of it moves only the states, which is far less work."""
        fit = replace(self.fit, active=self.fit.active[:0], theta=self.fit.theta[:0])
        return replace(self, fit=fit, parameter_jacobian=self.parameter_jacobian[:, :, :0])

    def under(self, noise: NoiseModel, probed: bool = False) -> "Linearisation":
        return replace(self, fit=replace(self.fit, noise=noise), weights=weigh(self.problem, noise), probed=probed)

    def restepped(self, strictness: float = 1.0) -> "Linearisation":
        """With steps that suit the noise; itself, if they already do."""
        tolerance = self.weights.tolerance / strictness
        stepping = choose_stepping(self.problem, self.field, self.fit.x, tolerance, self.fit.stepping)
        same = stepping is self.fit.stepping
        return (
            self
            if same
            else Linearisation.at(self.problem, replace(self.fit, stepping=stepping), self.weights, self.field)
        )

    def reduced(self, columns: Columns | None = None) -> Reduction:
        parameter_jacobian = (
            self.parameter_jacobian
            if columns is None
            else _parameter_jacobian(self.problem, self.field, self.path, columns)
        )
        probes = self.problem.probes if self.probed else None
        return eliminate(self.problem.samples, self.weights, self.fit.x, self.path, parameter_jacobian, probes)

    @cached_property
    def reduction(self) -> Reduction:
        return self.reduced()

    @cached_property
    def cost(self) -> float:
        """The weighted sum of squares; infinite if anything blew up."""
        samples, x = self.problem.samples, self.fit.x
        off = (samples.at_rows(x) - samples.y) * self.weights.observation
        jumps = (x[1:] - self.path.end) * self.weights.continuity
        total = float(off.square().sum() + jumps.square().sum()) + self._prior(self.fit.theta)
        return total if np.isfinite(total) and np.isfinite(self.reduction.logdet) else np.inf

    def step(self, damping: float = 0.0) -> Theta:
        """The δθ that minimises the linearised cost."""
        design, target, theta = self.reduction.triangle[:, :-1], -self.reduction.triangle[:, -1], self.fit.theta
        if self.fit.ridge:
            root = np.sqrt(self.fit.ridge)
            design, target = np.r_[design, root * np.eye(len(theta))], np.r_[target, -root * theta]
        return least_squares(design, target, damping, self.problem.family.signs[self.fit.active], -theta)

    @cached_property
    def full_step(self) -> Theta:
        return self.step()

    def predicted(self, step: Theta) -> float:
        """The linearised cost after a step, with the best states."""
        rest = self.reduction.triangle[:, :-1] @ step + self.reduction.triangle[:, -1]
        return rest @ rest + self._prior(self.fit.theta + step)

    def deviance(self, cost: float) -> float:
        return float(misfit(self.problem, self.weights, cost)) + self.weights.constant + self.reduction.logdet

    @cached_property
    def goal(self) -> float:
        """The deviance that a full step is predicted to reach."""
        return self.deviance(self.predicted(self.full_step)) if np.isfinite(self.reduction.logdet) else np.inf

    @cached_property
    def result(self) -> Fit:
        return replace(self.fit, deviance=self.deviance(self.cost) if self.cost < np.inf else np.inf)

    def moved(self, step: Theta, length: float = 1.0) -> "Linearisation":
        x = self.fit.x + self.reduction.shifts @ self.problem.samples.tensor(length * np.append(step, 1.0))
        fit = replace(self.fit, theta=self.fit.theta + length * step, x=x)
        return Linearisation.at(self.problem, fit, self.weights, None if len(step) else self.field)

    def _prior(self, theta: Theta) -> float:
        return self.fit.ridge * float(theta @ theta) if self.fit.ridge else 0.0


def _parameter_jacobian(problem: Problem, field: PolynomialRates, path: Sensitivity, columns: Columns) -> Tensor:
    return (
        problem.family.parameter_jacobian(field, path, columns)
        if len(columns)
        else path.end.new_zeros(*path.end.shape, 0)
    )


def descend(point: Linearisation, trials: int = 20, tolerance: float = 0.3, hopeless: float = np.inf) -> Linearisation:
    """Steps until the deviance would fall by less than `tolerance`, or could not get under `hopeless`.

    A good step along tight links leaves small jumps that cost much and that the next step mends for nothing. So a
    step also counts as progress if it lowers the cost with the best states.
    """
    if point.fit.ridge or not point.fit.noise.deterministic:  # only a way-station, until it is polished
        tolerance *= 1 + 0.01 * point.problem.count
    trials = min(trials, FEWEST_TRIALS + WORK // point.fit.stepping.work)
    first, best, caution, still = point, point, 0, np.zeros_like(point.fit.theta)
    for _ in range(trials if point.cost < np.inf else 0):
        if point.result.deviance - point.goal < tolerance or (point is not first and point.goal > hopeless):
            break
        damping, length = CAUTION[caution]
        trial = point.moved(point.step(damping) if damping else point.full_step, length)
        mended = trial.predicted(still) if trial.cost < np.inf else np.inf
        if trial.cost < point.cost or mended < point.predicted(still):
            stalled = caution > 1 and abs(point.result.deviance - trial.result.deviance) < tolerance
            point, caution = trial, max(caution - 1, 0)
            best = point if point.cost < best.cost else best
            if stalled:
                break
        elif (caution := caution + 1) == len(CAUTION):
            break
    return best
