"""What a fit found for each run: its start, and its own constants."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float

from polyode.inference.between_runs import own_constants
from polyode.inference.gauss_newton import Fit, Linearisation
from polyode.inference.posterior import Gaussian, start_covariances
from polyode.inference.problem import Problem
from polyode.models.population import multiplicative
from polyode.results.equations import Equations


def first_doses(problem: Problem, fit: Fit) -> Float[np.ndarray, "trajectory state"]:
    """What a dose at its first time adds to each run's state, in the user's units."""
    samples, total = problem.samples, np.zeros((len(problem.data), len(problem.model.states)))
    amounts = problem.events(fit.x, samples.named | problem.terms.constants(fit.theta)).values[samples.opens]
    for (state, _, nodes), amount in list(zip(samples.events, amounts.T.cpu().numpy()))[-len(problem.model.doses) :]:
        total[:, state] += np.where(nodes[samples.opens], amount, 0.0)
    return (total * problem.units.states)[:, : problem.own.start]


def with_runs(equations: Equations, point: Linearisation, gaussian: Gaussian) -> Equations:
    """`gaussian` is the point's own posterior. Its noise has the scale that the residuals show."""
    problem, states = point.problem, len(equations.states)
    equations = replace(equations, labels=problem.data.labels)
    if len(problem.shards) > 1:
        return equations
    point, opens = point.under(gaussian.noise), problem.samples.opens
    slopes = point.reduction.shifts[opens, :states, :-1].cpu().numpy()
    variance = np.square(slopes @ gaussian.root).sum(axis=2) + start_covariances(point).diagonal(0, 1, 2)[:, :states]
    free = ~problem.samples.known_start[opens, :states].cpu().numpy()
    equations = replace(equations, start_stds=np.sqrt(variance.clip(0)) * free * problem.units.states[:states])
    if not equations.differing:
        return equations
    (own, stds), factors = own_constants(point, gaussian), multiplicative(problem.model)
    spreads = np.where(factors, np.log(np.abs(own) + 1e-300), own).std(axis=0, ddof=1)
    spreads[: len(equations.varying)] = point.fit.noise.between[: len(equations.varying)]
    return replace(
        equations,
        own=own,
        own_stds=stds,
        between=dict(zip(equations.differing, spreads.tolist())),
        factors=tuple(name for name, factor in zip(equations.differing, factors) if factor),
    )
