"""The uncertainty of a fit, by Laplace's approximation, in scaled units."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Bool, Float, Int

from polyode.inference.elimination import normal_matrix
from polyode.inference.gauss_newton import Fit, Linearisation
from polyode.inference.noise import START_SHARE, NoiseModel, weigh
from polyode.inference.problem import Problem
from polyode.models.variables import start_times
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
    held = replace(point, weights=weigh(point.problem, fit.noise, 100 * START_SHARE))
    firm, eased = (each.reduction.triangle[:, :-1] for each in (held, point.with_free_starts()))
    root, flat = covariance_root(firm, fit.theta, 1.0)
    _, kept, axes = np.linalg.svd(eased @ root, full_matrices=False)
    root, own = root @ axes.T, kept > BORROWED
    return root[:, own] * np.sqrt(variance) / kept[own], np.c_[flat, root[:, ~own]]


def last_state(point: Linearisation) -> tuple[int, Bool[np.ndarray, " state"], Float[np.ndarray, "state state"]]:
    """The first trajectory's last node, the states that are not absent from it, and their covariance at fixed θ."""
    samples, x = point.problem.samples, point.fit.x
    node = int(np.searchsorted(samples.trajectory, samples.trajectory[0], side="right")) - 1
    present = ~samples.absent[samples.trajectory[0], : x.shape[1]]
    return node, present, _covariances(point, np.array([node]))[0] * np.outer(present, present)


def start_covariances(point: Linearisation) -> Float[np.ndarray, "run state state"]:
    """Of each run's first state, at fixed θ."""
    return _covariances(point, point.problem.samples.opens)


def _covariances(point: Linearisation, nodes: Int[np.ndarray, " run"]) -> Float[np.ndarray, "run state state"]:
    """At one node of each run, at most. Runs are independent at fixed θ, so one solve serves them all."""
    samples, x = point.problem.samples, point.fit.x
    unit, index = x.new_zeros(*x.shape, x.shape[1]), samples.tensor(nodes)
    unit[index] = torch.diag(x.new_ones(x.shape[1]))
    solved = solve_block_tridiagonal(*normal_matrix(samples, point.measurements, point.continuity), unit)[0]
    return solved[index].cpu().numpy()


def run_limits(problem: Problem, fit: Fit) -> Float[np.ndarray, "2 trajectory state"]:
    """The fitted state at each trajectory's first and last time; NaN where this shard does not hold it."""
    samples, x = problem.samples, fit.x.cpu().numpy()
    limits = np.full((2, len(problem.data), x.shape[1]), np.nan)
    times = np.array([start_times(problem.model, problem.data), [t[-1] for t in problem.data.times]])
    for side, nodes in enumerate((samples.opens, np.r_[samples.opens[1:], len(x)] - 1)):
        trajectory = samples.trajectory[nodes]
        held = samples.t[nodes] == times[side, trajectory]
        limits[side, trajectory[held]] = x[nodes[held]]
    return limits * ~samples.absent[:, : x.shape[1]]


def outlier_rows(problem: Problem, fit: Fit) -> Int[np.ndarray, "outlier 2"]:
    """Each outlier's place among all the data's rows, and its column in the data."""
    if fit.noise.excess is None:
        return np.zeros((0, 2), dtype=int)
    row, state = np.nonzero((fit.noise.excess * problem.samples.seen).cpu().numpy())
    return np.c_[problem.samples.rows.index[row], np.cumsum(problem.measured)[state] - 1]
