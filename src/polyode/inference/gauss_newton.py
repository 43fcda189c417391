"""Gauss-Newton steps on a model's parameters and its latent states."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from polyode.inference.elimination import Continuity, Measurements, Reduction, eliminate
from polyode.inference.noise import NoiseModel, Weights, misfit, weigh
from polyode.inference.problem import Problem
from polyode.inference.stepping import Stepping, choose_stepping
from polyode.solvers.least_squares import damping_for, least_squares
from polyode.solvers.levenberg_marquardt import levenberg_marquardt
from polyode.solvers.sensitivity import Sensitivity, sensitivity
from polyode.terms.scaled import Columns, Theta
from polyode.terms.variables import PolynomialRates

WORK, FEWEST_TRIALS = 4000, 3  # a field that needs very many stages is nearly exact already, or else far astray


@dataclass(frozen=True)
class Fit:
    """A model with its latent states, under one noise model."""

    active: Columns
    theta: Theta
    x: Float[Tensor, "node state"]
    noise: NoiseModel
    stepping: Stepping
    ridge: float = 0.0  # precision of a Gaussian prior on the candidates' values
    deviance: float = np.inf  # minus twice the log likelihood, with the states integrated out

    @property
    def subset(self) -> tuple[int, ...]:
        return tuple(self.active.tolist())


@dataclass(frozen=True)
class Linearisation:
    """A fit, with its residuals' Jacobians in the states and in θ."""

    problem: Problem
    fit: Fit
    weights: Weights
    field: PolynomialRates
    path: Sensitivity  # of the segment that arrives at each node
    parameter_jacobian: Float[Tensor, "node state parameter"]
    probed: bool = False  # its reduction also fits the problem's probes

    @classmethod
    def at(
        cls, problem: Problem, fit: Fit, weights: Weights | None = None, field: PolynomialRates | None = None
    ) -> "Linearisation":
        samples, stepping, field = problem.samples, fit.stepping, field or problem.terms.field(fit.active, fit.theta)
        path = sensitivity(field, fit.x[samples.previous], samples.arrivals, stepping.tableau, stepping.substeps)
        jacobian = problem.terms.parameter_jacobian(field, path, fit.active) if len(fit.theta) else path.none
        problem.meter.count(
            100 + 15 * stepping.work, 10 * path.response.numel() + path.points.numel() * 3 * len(fit.theta)
        )
        return cls(problem, fit, weights or weigh(problem, fit.noise), field, path, jacobian)

    @classmethod
    def fresh(
        cls, problem: Problem, active: Columns, theta: Theta, x: Tensor, noise: NoiseModel, ridge: float = 0
    ) -> "Linearisation":
        """With the solver's steps chosen anew."""
        weights, field = weigh(problem, noise), problem.terms.field(active, theta)
        stepping = choose_stepping(problem, field, x, weights.tolerance)
        return cls.at(problem, Fit(active, theta, x, noise, stepping, ridge), weights, field)

    def held(self) -> "Linearisation":
        """The same field with no parameters. A fit of it moves only the states, which is far less work."""
        fit = replace(self.fit, active=self.fit.active[:0], theta=self.fit.theta[:0])
        return replace(self, fit=fit, parameter_jacobian=self.path.none)

    def under(self, noise: NoiseModel, probed: bool = False) -> "Linearisation":
        return replace(self, fit=replace(self.fit, noise=noise), weights=weigh(self.problem, noise), probed=probed)

    def restepped(self, strictness: float = 1.0) -> "Linearisation":
        """With solver steps that suit the noise; itself, if they already do."""
        tolerance = self.weights.tolerance / strictness
        stepping = choose_stepping(self.problem, self.field, self.fit.x, tolerance, self.fit.stepping)
        if stepping is self.fit.stepping:
            return self
        return Linearisation.at(self.problem, replace(self.fit, stepping=stepping), self.weights, self.field)

    def reduced(self, columns: Columns | None = None) -> Reduction:
        """The linear problem in the parameters of a model with these candidates; by default, in the fit's own."""
        problem, jacobian = self.problem, self.parameter_jacobian
        if columns is not None:
            jacobian = problem.terms.parameter_jacobian(self.field, self.path, columns)
        probes = problem.probes if self.probed else None
        columns_solved = jacobian.shape[2] + 1 + (probes[0].shape[2] if probes else 0)
        problem.meter.count(100, self.fit.x.numel() * columns_solved * (20 + self.fit.x.shape[1] + columns_solved / 5))
        return eliminate(problem.samples, self.measurements, self.continuity, jacobian, probes)

    @cached_property
    def measurements(self) -> Measurements:
        samples, weights = self.problem.samples, self.weights
        residual = (samples.at_rows(self.fit.x) - samples.y) * weights.observation
        return Measurements(residual, weights.observation, weights.correlation)

    @cached_property
    def continuity(self) -> Continuity:
        samples = self.problem.samples
        expected = torch.where(samples.linked_node, self.path.end, samples.start)
        transition = self.path.transition * samples.linked_node[:, :, None]
        return Continuity((self.fit.x - expected) * samples.predicted, self.weights.continuity, transition)

    @cached_property
    def reduction(self) -> Reduction:
        return self.reduced()

    @cached_property
    def cost(self) -> float:
        """The weighted sum of squares; infinite if anything blew up."""
        off = self.measurements.whitened(self.measurements.residual[:, :, None])
        gaps = self.continuity.gap * self.continuity.weight
        total = float(off.square().sum() + gaps.square().sum()) + self._prior(self.fit.theta)
        return total if np.isfinite(total) and np.isfinite(self.reduction.logdet) else np.inf

    def outcome(self) -> tuple[Float[Tensor, "node column"], Float[Tensor, "row column"]]:
        """After a full step, as the linear problem has it: the fitted values, and those less the measurements."""
        samples = self.problem.samples
        x = self.fit.x + self.reduction.shifts @ samples.tensor(np.append(self.full_step, 1.0))
        return x, samples.at_rows(x) - samples.y

    def step(self, share: float = 1.0) -> Theta:
        """The δθ that minimises the linearised cost, among those with this share of the best one's length."""
        design, target, fit = self.reduction.triangle[:, :-1], -self.reduction.triangle[:, -1], self.fit
        if fit.ridge:
            prior = np.sqrt(fit.ridge) * np.eye(len(fit.active), len(fit.theta))
            design, target = np.r_[design, prior], np.r_[target, -prior @ fit.theta]
        signs = self.problem.terms.signs(fit.active)[: len(fit.theta)]
        return least_squares(design, target, damping_for(design, target, share), signs, -fit.theta)

    @cached_property
    def full_step(self) -> Theta:
        return self.step()

    def predicted(self, step: Theta | None = None) -> float:
        """The linearised cost after a step, or none, with the best states."""
        step = np.zeros_like(self.fit.theta) if step is None else step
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

    @property
    def remaining(self) -> float:
        return self.result.deviance - self.goal if self.cost < np.inf else 0.0

    def moved(self, step: Theta, share: float = 1.0) -> "Linearisation":
        """The states follow the step in θ, and make this share of their own correction."""
        x = self.fit.x + self.reduction.shifts @ self.problem.samples.tensor(np.append(step, share))
        fit = replace(self.fit, theta=self.fit.theta + step, x=x)
        return Linearisation.at(self.problem, fit, self.weights, None if len(step) else self.field)

    def trial(self, share: float) -> tuple["Linearisation", float]:
        step = self.full_step if share == 1 else self.step(share)
        moved = self.moved(step, share)
        return moved, self.gain_ratio(moved, step, share)

    def gain_ratio(self, moved: "Linearisation", step: Theta, share: float = 1.0) -> float:
        """A step is also judged by the cost after re-solving the states: with little process noise, a good step
        briefly breaks continuity.
        """
        if moved.cost == np.inf:
            return -1.0
        solved = self.predicted()
        expected = max(solved - self.predicted(step), 0.0) + 1e-300
        direct = (self.cost - moved.cost) / (expected + max(self.cost - solved, 0.0) * (1 - (1 - share) ** 2))
        return max(direct, (solved - moved.predicted()) / expected)

    def _prior(self, theta: Theta) -> float:
        return self.fit.ridge * float(np.square(theta[: len(self.fit.active)]).sum()) if self.fit.ridge else 0.0


def descend(point: Linearisation, trials: int = 20, tolerance: float = 0.3, hopeless: float = np.inf) -> Linearisation:
    """Steps until the deviance would fall by less than `tolerance`, or could not get under `hopeless`."""
    if point.fit.ridge or not point.fit.noise.deterministic:  # a rough minimum will do until the final fit
        tolerance *= 1 + 0.01 * point.problem.count

    def give_up(before: Linearisation, after: Linearisation, share: float) -> bool:
        stalled = share < 0.3 and abs(before.result.deviance - after.result.deviance) < tolerance
        return stalled or after.goal > hopeless

    return levenberg_marquardt(point, tolerance, min(trials, FEWEST_TRIALS + WORK // point.fit.stepping.work), give_up)
