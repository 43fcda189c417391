"""Gauss-Newton steps on a model's parameters and its latent states."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from polyode.inference.elimination import Continuity, Measurements, Reduction, eliminate
from polyode.inference.error_models import censored
from polyode.inference.noise import START_PRECISION, NoiseModel, Weights, misfit, weigh
from polyode.inference.problem import Problem
from polyode.inference.samples import Samples
from polyode.inference.stepping import Stepping, choose_stepping
from polyode.models.population import multiplicative
from polyode.solvers.least_squares import damping_for, least_squares
from polyode.solvers.levenberg_marquardt import levenberg_marquardt
from polyode.solvers.sensitivity import Sensitivity, sensitivity
from polyode.terms.instants import Linear
from polyode.terms.scaled import Columns, Theta
from polyode.terms.variables import PolynomialRates

WORK, FEWEST_TRIALS = 4000, 3  # a field that needs very many stages is nearly exact already, or else far astray
FIRST_SPREAD = 0.2  # of a constant between runs, as a share of it, before any estimate
RESTRAINT = 0.1  # the deviance that a step must gain to double a constant
CORRECTIONS = 3  # of the states alone, after a step
NEARBY = 0.1  # the share of a constant over which the linearisation is trusted to judge convergence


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
    observed: Linear | None = None  # the observations at each node
    jumps: Linear | None = None  # of each state, at each node
    probed: bool = False  # its reduction also fits the problem's probes

    @classmethod
    def at(
        cls, problem: Problem, fit: Fit, weights: Weights | None = None, field: PolynomialRates | None = None
    ) -> "Linearisation":
        samples, stepping, field = problem.samples, fit.stepping, field or problem.terms.field(fit.active, fit.theta)
        path = sensitivity(field, fit.x[samples.previous], samples.arrivals, stepping.tableau, stepping.substeps)
        problem.meter.count(
            100 + 15 * stepping.work, 10 * path.response.numel() + path.points.numel() * 3 * len(fit.theta)
        )
        named = {**samples.named, **field.constants}
        observed = problem.observations(fit.x, named) if problem.model.observations else None
        jumps = _jumps(samples, problem.events(fit.x, named)) if samples.events else None
        point = cls(problem, fit, weights or weigh(problem, fit.noise), field, path, path.none, observed, jumps)
        return replace(point, parameter_jacobian=point.by_parameters(fit.active)) if len(fit.theta) else point

    def by_parameters(self, columns: Columns) -> Float[Tensor, "node state parameter"]:
        """Of the state that each node is expected to have, for these candidates and then the constants."""
        jacobian = self.problem.terms.parameter_jacobian(self.field, self.path, columns)
        if self.jumps is not None:
            jacobian[:, :, len(columns) :] += self.jumps.by_constants
        return jacobian

    @classmethod
    def fresh(
        cls, problem: Problem, active: Columns, theta: Theta, x: Tensor, noise: NoiseModel, ridge: float = 0
    ) -> "Linearisation":
        """With the solver's steps chosen anew."""
        if problem.model.differing and not len(noise.between):
            sizes = np.abs([problem.terms.constants(theta)[name] for name in problem.model.differing])
            noise = replace(
                noise, between=FIRST_SPREAD * np.where(multiplicative(problem.model) | (sizes == 0), 1, sizes)
            )
        weights, field = weigh(problem, noise), problem.terms.field(active, theta)
        stepping = choose_stepping(problem, field, x, weights.tolerance)
        return cls.at(problem, Fit(active, theta, x, noise, stepping, ridge), weights, field)

    def held(self) -> "Linearisation":
        """The same field with no parameters. A fit of it moves only the states, which is far less work."""
        fit = replace(self.fit, active=self.fit.active[:0], theta=self.fit.theta[:0])
        return replace(self, fit=fit, parameter_jacobian=self.path.none)

    def under(self, noise: NoiseModel, probed: bool = False) -> "Linearisation":
        noise = noise if len(noise.between) else replace(noise, between=self.fit.noise.between)
        return replace(self, fit=replace(self.fit, noise=noise), weights=weigh(self.problem, noise), probed=probed)

    def with_free_starts(self) -> "Linearisation":
        """Without the prior that damps the steps of a start that nothing observes."""
        return replace(self, weights=weigh(self.problem, self.fit.noise, start_precision=0.0))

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
            jacobian = self.by_parameters(columns)
        probes = problem.probes if self.probed else None
        columns_solved = jacobian.shape[2] + 1 + (probes[0].shape[2] if probes else 0)
        problem.meter.count_elimination(self.fit.x.numel(), self.fit.x.shape[1], columns_solved)
        return eliminate(problem.samples, self.measurements, self.continuity, jacobian, probes)

    @cached_property
    def fitted(self) -> Float[Tensor, "node column"]:
        return self.fit.x if self.observed is None else torch.cat([self.fit.x, self.observed.values], dim=1)

    @cached_property
    def off(self) -> tuple[Float[Tensor, "row column"], Tensor | float]:
        """The fitted values less the measurements, and the slope of that in them."""
        return self.problem.errors.off(self.problem.samples, self.problem.samples.at_rows(self.fitted))

    @cached_property
    def measurements(self) -> Measurements:
        samples, weights, observed = self.problem.samples, self.weights, self.observed
        residual, slope = (part * weights.observation for part in self.off)
        if samples.censored is not None:
            residual[samples.censored], steepness = censored(residual[samples.censored])
            slope[samples.censored] *= steepness
        if observed is None:
            return Measurements(residual, slope, weights.correlation)
        # An observation may be undefined where it was not measured, as a ratio is at a start from zero.
        unseen = samples.seen == 0
        residual, slope, unseen = (
            residual.masked_fill(unseen, 0),
            slope.masked_fill(unseen, 0),
            unseen[:, self.fit.x.shape[1] :, None],
        )
        by_state, by_constants = (
            samples.at_rows(part).masked_fill(unseen, 0) for part in (observed.by_state, observed.by_constants)
        )
        return Measurements(residual, slope, weights.correlation, by_state, by_constants)

    @cached_property
    def continuity(self) -> Continuity:
        samples, x, own = self.problem.samples, self.fit.x, None
        expected = torch.where(samples.linked_node, self.path.end, samples.start)
        transition = self.path.transition * samples.linked_node[:, :, None]
        if self.jumps is not None:
            expected = expected + self.jumps.values
            own = torch.diag(x.new_ones(x.shape[1])) - self.jumps.by_state if self.problem.model.differing else None
        return Continuity((x - expected) * samples.predicted, self.weights.continuity, transition, own)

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
        samples, step = self.problem.samples, self.problem.samples.tensor(np.append(self.full_step, 1.0))
        change, (off, slope) = self.reduction.shifts @ step, self.off
        if self.observed is None:
            return self.fitted + change, off + slope * samples.at_rows(change)
        observed = (self.observed.by_state @ change[:, :, None])[:, :, 0]
        if len(self.fit.theta):
            observed += self.observed.by_constants @ step[len(self.fit.active) : -1]
        change = torch.cat([change, observed], dim=1)
        return (self.fitted + change).nan_to_num(0, 0, 0), (off + slope * samples.at_rows(change)).masked_fill(
            samples.seen == 0, 0
        )

    def step(self, share: float = 1.0) -> Theta:
        """The δθ that minimises the linearised cost, among those with this share of the best one's length."""
        design, target, fit = self.reduction.triangle[:, :-1], -self.reduction.triangle[:, -1], self.fit
        if fit.ridge:
            prior = np.sqrt(fit.ridge) * np.eye(len(fit.active), len(fit.theta))
            design, target = np.r_[design, prior], np.r_[target, -prior @ fit.theta]
        if len(self._sizes):  # or a constant would run off along a flat valley, for next to no gain
            restraint = np.sqrt(RESTRAINT * self.predicted() / self.problem.count) / self._sizes
            design = np.r_[design, np.eye(len(fit.theta))[len(fit.active) :] * restraint[:, None]]
            target = np.r_[target, 0 * restraint]
        return least_squares(design, target, damping_for(design, target, share), limits=self.limits - fit.theta)

    @property
    def _sizes(self) -> Float[np.ndarray, " constant"]:
        """Against which the constants' steps are measured."""
        constants = self.fit.theta[len(self.fit.active) :]
        return np.abs(constants) + self.problem.guesses.sizes[: len(constants)] if len(constants) else constants

    @property
    def limits(self) -> Float[np.ndarray, "2 parameter"]:
        return self.problem.terms.limits(self.fit.active)[:, : len(self.fit.theta)]

    @cached_property
    def full_step(self) -> Theta:
        return self.step()

    def predicted(self, step: Theta | None = None) -> float:
        """The linearised cost after a step, or none, with the best states."""
        step = np.zeros_like(self.fit.theta) if step is None else step
        rest = self.reduction.triangle[:, :-1] @ step + self.reduction.triangle[:, -1]
        return rest @ rest + self._prior(self.fit.theta + step)

    def deviance(self, cost: float) -> float:
        return float(misfit(self.problem, self.weights, cost)) + self.normalisation

    @cached_property
    def normalisation(self) -> float:
        """The part of the deviance that is no sum of squares.

        A free start is integrated under a prior of unit width. The scale of a state whose equation is searched for is
        arbitrary, so its prior is made as wide as the state ranges.
        """
        problem, total = self.problem, self.weights.constant + self.reduction.logdet
        if not problem.entries:
            return total
        x = self.fit.x[:, list(problem.entries)].cpu().numpy()
        starts = x[problem.samples.opens] - x.mean(axis=0)
        widths = np.max([x.var(axis=0), np.mean(starts**2, axis=0), np.mean(x**2, axis=0) / START_PRECISION], axis=0)
        return total + len(starts) * float(np.sum(1 + np.log(np.where(widths > 0, widths, 1.0))))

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

    @property
    def shortfall(self) -> float:
        """What the deviance would gain nearby. Unlike `remaining`, it vanishes at a minimum that is nearly singular."""
        triangle, reach = self.reduction.triangle, np.r_[np.full(len(self.fit.active), np.inf), NEARBY * self._sizes]
        limits = (self.limits - self.fit.theta).clip(-reach, reach)
        step = least_squares(triangle[:, :-1], -triangle[:, -1], limits=limits)
        return self.result.deviance - self.deviance(self.predicted(step))

    def moved(self, step: Theta, share: float = 1.0) -> "Linearisation":
        """The states follow the step in θ, and make this share of their own correction."""
        x = self.fit.x + self.reduction.shifts @ self.problem.samples.tensor(np.append(step, share))
        fit = replace(self.fit, theta=(self.fit.theta + step).clip(*self.limits), x=x)
        return Linearisation.at(self.problem, fit, self.weights, None if len(step) else self.field)

    def trial(self, share: float) -> tuple["Linearisation", float]:
        step = self.full_step if share == 1 else self.step(share)
        moved = self.moved(step, share)
        if self.fit.noise.deterministic and not self.problem.terms.searched:
            moved = self._mended(moved)
        return moved, self.gain_ratio(moved, step, share)

    def _mended(self, moved: "Linearisation") -> "Linearisation":
        """A given model's long step may outrun the solver's steps, or break continuity at second order."""
        stepping = moved.fit.stepping
        if not moved.predicted() < 1e3 * self.cost and stepping.tolerance and stepping.work < WORK / 10:
            fit = replace(moved.fit, stepping=replace(stepping, counts=3 * stepping.counts))
            moved = Linearisation.at(self.problem, fit, self.weights, moved.field)
        for _ in range(CORRECTIONS):
            if not moved.predicted() < self.cost < moved.cost < np.inf:
                break
            moved = moved.moved(0 * moved.fit.theta)
        return moved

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


def _jumps(samples: Samples, amounts: Linear) -> Linear:
    """Each state's jump at each node, from what each event would amount to there."""
    parts = [part.new_zeros(len(part), len(samples.units.states), *part.shape[2:]) for part in vars(amounts).values()]
    for event, (state, _, nodes) in enumerate(samples.events):
        index = samples.tensor(np.flatnonzero(nodes))
        for total, part in zip(parts, vars(amounts).values()):
            total[index, state] += part[index, event]
    return Linear(*parts)


def descend(point: Linearisation, trials: int = 20, tolerance: float = 0.3, hopeless: float = np.inf) -> Linearisation:
    """Steps until the deviance would fall by less than `tolerance`, or could not get under `hopeless`."""
    if point.fit.ridge or not point.fit.noise.deterministic:  # a rough minimum will do until the final fit
        tolerance *= 1 + 0.01 * point.problem.count

    def give_up(before: Linearisation, after: Linearisation, share: float) -> bool:
        stalled = share < 0.3 and abs(before.result.deviance - after.result.deviance) < tolerance
        return stalled or after.goal > hopeless or meter.spent

    meter = point.problem.meter
    affordable = FEWEST_TRIALS + (0 if meter.spent else WORK // point.fit.stepping.work)
    return levenberg_marquardt(point, tolerance, min(trials, affordable), give_up)
