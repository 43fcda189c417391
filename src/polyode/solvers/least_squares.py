"""Dense least-squares problems: reduced to small ones where they lie, and solved on the host."""

import numpy as np
import torch
from jaxtyping import Float, Int
from scipy.linalg.lapack import dtpqrt
from torch import Tensor

RANK = 1e-13  # a singular value this small is rounding error
CHUNK_VALUES = 2**16  # of the rows that join R at a time; they stay in the cache
PANEL = 16  # columns that LAPACK reflects at a time


def triangular(matrix: Float[np.ndarray | Tensor, "row column"]) -> Float[np.ndarray, "_ column"]:
    """R of the QR factorisation: the same least-squares problem, in no more rows than columns."""
    if isinstance(matrix, Tensor):
        return triangular(matrix.numpy()) if matrix.is_cpu else torch.linalg.qr(matrix, mode="r").R.cpu().numpy()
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
    bound: np.ndarray | float = 0.0,
) -> Float[np.ndarray, " column"]:
    """Minimises |design θ - target|, with θ - bound of the given signs."""
    size = np.sqrt((design**2).sum(axis=0))
    size[size == 0] = 1.0
    design = design / size
    if damping:
        design, target = np.r_[design, np.sqrt(damping) * np.eye(len(size))], np.r_[target, np.zeros(len(size))]
    theta = np.linalg.lstsq(design, target, rcond=RANK)[0] / size
    if signs is None or not (signs * (theta - bound) < 0).any():
        return theta
    from scipy.optimize import lsq_linear

    limits = np.where(signs > 0, bound * size, -np.inf), np.where(signs < 0, bound * size, np.inf)
    theta = lsq_linear(design, target, limits, method="bvls").x / size
    return np.where((signs != 0) & (signs * (theta - bound) <= 1e-12 * np.abs(bound)), bound, theta)
