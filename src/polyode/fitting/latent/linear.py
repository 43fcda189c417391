"""Small dense least-squares problems, on the host."""

import numpy as np
from jaxtyping import Float, Int

RANK = 1e-13  # a singular value this small is rounding error


def triangular(matrix: Float[np.ndarray, "row column"]) -> Float[np.ndarray, "_ column"]:
    """R of the QR factorisation: the same least-squares problem, in no more rows than columns."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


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
