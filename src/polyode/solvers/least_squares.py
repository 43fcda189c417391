"""Dense least-squares problems."""

import numpy as np
from jaxtyping import Float, Int
from scipy.linalg import orth
from scipy.linalg.lapack import dtpqrt

RANK = 1e-13  # a singular value this small is rounding error
CHUNK_VALUES = 2**16  # of the rows that join R at a time; they stay in the cache
PANEL = 16  # columns that LAPACK reflects at a time
DAMPINGS = np.logspace(-28, 8, 73)  # between which `damping_for` interpolates


def triangular(matrix: Float[np.ndarray, "row column"]) -> Float[np.ndarray, "_ column"]:
    """R of the QR factorisation: the same least-squares problem, in no more rows than columns."""
    rows, columns = matrix.shape
    if rows <= columns:
        return np.asarray(np.linalg.qr(matrix, mode="r"))
    triangle, chunk = np.zeros((columns, columns), order="F"), CHUNK_VALUES // columns + 1
    for first in range(0, rows, chunk):
        triangle = dtpqrt(0, min(columns, PANEL), triangle, matrix[first : first + chunk], overwrite_a=1)[0]
    return triangle


def least_squares(
    design: Float[np.ndarray, "row column"],
    target: Float[np.ndarray, " row"],
    damping: float = 0.0,
    signs: Int[np.ndarray, " column"] | None = None,
    limits: Float[np.ndarray, "2 column"] | None = None,
) -> Float[np.ndarray, " column"]:
    """Minimises |design θ - target|, with θ of the given signs, or else within the limits."""
    size = np.sqrt((design**2).sum(axis=0))
    size[size == 0] = 1.0
    design = design / size
    if damping:
        design, target = np.r_[design, np.sqrt(damping) * np.eye(len(size))], np.r_[target, np.zeros(len(size))]
    theta = np.linalg.lstsq(design, target, rcond=RANK)[0] / size
    limits = limits if signs is None else sign_limits(signs)
    if limits is None or not ((theta < limits[0]) | (theta > limits[1])).any():
        return theta
    from scipy.optimize import lsq_linear

    found = lsq_linear(design, target, tuple(limits * size), method="bvls")
    return np.choose(found.active_mask.astype(int) + 1, [limits[0], (found.x / size).clip(*limits), limits[1]])


def sign_limits(signs: Int[np.ndarray, " column"]) -> Float[np.ndarray, "2 column"]:
    return np.array([np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf)])


def projected(design: np.ndarray, target: np.ndarray, held: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The design and the target, less their parts in the span of the columns `held`."""
    if not held.size:
        return design, target
    basis = orth(held / (np.linalg.norm(held, axis=0) + 1e-300), RANK)
    return design - basis @ (basis.T @ design), target - basis @ (basis.T @ target)


def damping_for(design: Float[np.ndarray, "row column"], target: Float[np.ndarray, " row"], share: float) -> float:
    """The damping at which `least_squares` gives this share of the undamped solution's length."""
    if share >= 1 or not design.size:
        return 0.0
    left, singular, _ = np.linalg.svd(design / (np.linalg.norm(design, axis=0) + 1e-300), full_matrices=False)
    pull = np.where(singular > RANK * singular[0], singular * (target @ left), 0.0)
    lengths = np.linalg.norm(pull / (singular**2 + DAMPINGS[:, None]), axis=1) + 1e-300
    return float(np.exp(np.interp(-np.log(share * lengths[0]), -np.log(lengths), np.log(DAMPINGS))))
