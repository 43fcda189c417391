"""The noise models that a short record cannot rule out, with their posterior probabilities.

Twelve rows rarely prove that their errors are correlated, yet if they are, intervals that assume white noise are
far too narrow. So the uncertainty of a fit is averaged over a grid of noise models.
"""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from polyode.inference.gauss_newton import Linearisation
from polyode.inference.noise import NoiseModel
from polyode.inference.posterior import covariance_root

CORRELATIONS = (0.4, 0.75, 0.93)  # of errors one typical step apart
PROCESS_SHARES = (0.3, 0.7, 0.97)  # of a state's total noise, that is process noise


def plausible_noises(point: Linearisation) -> list[tuple[float, Linearisation]]:
    """Probabilities, and the fit under each noise model. Its own comes first.

    Each one's evidence has θ integrated out (restricted maximum likelihood), since fitting θ hides correlation.
    """
    problem, noise = point.problem, point.fit.noise
    freedom, prior = problem.count - len(point.fit.theta), problem.tuning.memory_prior
    if freedom < 2 or not prior or problem.model.differing:
        return [(1.0, point)]
    identified = covariance_root(point.reduction.triangle[:, :-1], point.fit.theta, 1.0)[0]

    def deviance(other: Linearisation) -> float:
        if other.goal == np.inf:
            return np.inf
        squares = other.predicted(other.full_step) + other.weights.quiet
        volume = 2 * np.log(np.linalg.svd(other.reduction.triangle[:, :-1] @ identified, compute_uv=False)).sum()
        misfit = squares if problem.absolute else freedom * np.log(squares)
        return misfit + other.weights.constant - other.weights.penalty + other.reduction.logdet + volume

    families = [[replace(noise.without_memory(), correlation=rho * problem.measured) for rho in CORRELATIONS]]
    families = families * (problem.samples.node is None) + [[_with_process_noise(point, s) for s in PROCESS_SHARES]]
    each = prior / sum(map(len, families))
    # Memory that was estimated state by state has paid for that in the search.
    found = [(deviance(point) - 2 * np.log(1 - prior if noise.white else each) + (not noise.white), point)]
    for family in families + [[noise.without_memory()]] * (not noise.white):
        for other in map(point.under, family):
            found.append((deviance(other) - 2 * np.log(1 - prior if other.fit.noise.white else each), other))
            if noise.white and not found[-1][0] < found[0][0] + problem.tuning.ruled_out:
                break
    limit = min(value for value, _ in found) + problem.tuning.ruled_out
    kept = found[:1] + [entry for entry in found[1:] if entry[0] < limit]
    return list(zip(softmax([-value / 2 for value, _ in kept]).tolist(), (other for _, other in kept)))


def _with_process_noise(point: Linearisation, share: float) -> NoiseModel:
    problem, noise = point.problem, point.fit.noise
    states = len(noise.process_noise)
    left = np.where(problem.given_level > 0, 1.0, np.sqrt(1 - share**2) * noise.total / noise.scatter)
    process_noise = share * noise.total[:states] * problem.has_process_noise
    return replace(
        noise, level=noise.level * left, growth=noise.growth * left, process_noise=process_noise, correlation=None
    )
