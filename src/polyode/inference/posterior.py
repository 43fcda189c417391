"""The uncertainty of a fit, by Laplace's approximation, in scaled units."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Float, Int

from polyode.inference.elimination import normal_matrix
from polyode.inference.gauss_newton import Fit, Linearisation
from polyode.inference.noise import START_PRECISION, START_SHARE, NoiseModel, weigh
from polyode.inference.problem import Problem
from polyode.solvers.block_tridiagonal import solve_block_tridiagonal
from polyode.terms.scaled import Columns, Theta

FLAT = 1e-10  # a direction of θ that the residuals feel this little, against its parts, is not identified
VAGUE = 3e-3  # nor is one flatter than this, if it leaves a parameter's very size unknown
BORROWED = 0.3  # nor one that keeps less than this share of its slope when the prior on hidden starts is eased


@dataclass(frozen=True)
class Gaussian:
    """The posterior of one model's parameters, and of the first trajectory's last state."""

    active: Columns
    theta: Theta
    root: Float[np.ndarray, "parameter direction"]  # the covariance is root rootᵀ,
    flat: Float[np.ndarray, "parameter flat"]  # and infinite along these directions
    last: Float[np.ndarray, " state"]
    last_slope: Float[np.ndarray, "state parameter"]
    last_covariance: Float[np.ndarray, "state state"]  # at fixed θ
    noise: NoiseModel
    freedom: float  # of Student's t


def covariance_root(
    triangle: Float[np.ndarray, "row column"], theta: np.ndarray, variance: float
) -> tuple[Float[np.ndarray, "column direction"], Float[np.ndarray, "column flat"]]:
    """L with cov θ = L Lᵀ over the directions that the data identify, and the directions that they do not."""
    size = np.linalg.norm(triangle, axis=0)
    size = np.where(size > 0, size, 1 / (np.abs(theta) + 1e-300))
    _, singular, axes = np.linalg.svd(triangle / size)
    singular, axes = np.r_[singular, np.zeros(len(theta) - len(singular))], axes.T / size[:, None]
    root = axes * np.sqrt(variance) / np.maximum(singular, FLAT)
    flat = (singular < FLAT) | ((singular < VAGUE) & (np.abs(root) > 3 * np.abs(theta)[:, None]).any(axis=0))
    return root[:, ~flat], axes[:, flat]


def root_with_free_starts(point: Linearisation, variance: float) -> tuple[np.ndarray, np.ndarray]:
    """`covariance_root` where a hidden state's start is free: what only the start's prior holds is not identified."""
    fit = point.fit
    firm, eased = (
        replace(point, weights=weigh(point.problem, fit.noise, *prior)).reduction.triangle[:, :-1]
        for prior in ((100 * START_SHARE, START_PRECISION), (START_SHARE, 0.0))
    )
    root, flat = covariance_root(firm, fit.theta, 1.0)
    _, kept, axes = np.linalg.svd(eased @ root, full_matrices=False)
    root, own = root @ axes.T, kept > BORROWED
    return root[:, own] * np.sqrt(variance) / kept[own], np.c_[flat, root[:, ~own]]


def last_state(point: Linearisation) -> tuple[int, Bool[np.ndarray, " state"], Float[np.ndarray, "state state"]]:
    """The first trajectory's last node, the states that are not absent from it, and their covariance at fixed θ."""
    problem, samples, x = point.problem, point.problem.samples, point.fit.x
    node = int(np.searchsorted(samples.trajectory, samples.trajectory[0], side="right")) - 1
    unit = x.new_zeros(*x.shape, x.shape[1])
    unit[node].fill_diagonal_(1.0)
    block = solve_block_tridiagonal(*normal_matrix(samples, point.measurements, point.continuity), unit)[0][node]
    present = np.append(
        ~problem.data.absent[samples.trajectory[0], : problem.model.measured], [True] * problem.model.hidden
    )
    return node, present, block.cpu().numpy() * np.outer(present, present)


def run_limits(problem: Problem, fit: Fit) -> Float[np.ndarray, "2 trajectory state"]:
    """The fitted state at each trajectory's first and last time; NaN where this shard does not hold it."""
    samples, x = problem.samples, fit.x.cpu().numpy()
    limits = np.full((2, len(problem.data), x.shape[1]), np.nan)
    for side, nodes in ((0, samples.opens), (-1, np.r_[samples.opens[1:], len(x)] - 1)):
        trajectory = samples.trajectory[nodes]
        held = samples.t[nodes] == [problem.data.times[i][side] for i in trajectory]
        limits[side, trajectory[held]] = x[nodes[held]]
    limits[:, :, problem.measured] *= ~problem.data.absent
    return limits


def outlier_rows(problem: Problem, fit: Fit) -> Int[np.ndarray, "outlier 2"]:
    """Each outlier's place among all the data's rows, and its state."""
    if fit.noise.excess is None:
        return np.zeros((0, 2), dtype=int)
    row, state = np.nonzero((fit.noise.excess * problem.samples.seen).cpu().numpy())
    return np.c_[problem.samples.rows.index[row], state]
