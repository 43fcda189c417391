"""`python -m benchmarks.diffrax_peer FILE DEGREE` fits a polynomial field's coefficients, and prints them.

FILE holds an array of times and states. The start is the trapezoid rule's, and the loss that of the segments.
"""

import sys

import diffrax
import jax
import numpy as np
import optimistix
from jax import Array

from polyode.models.monomials import monomial_exponents, monomial_factors

SUBSTEPS = 4  # of the eighth-order method, for 8 digits; the time goes on compiling, whatever their number


def fit(t: np.ndarray, x: np.ndarray, degree: int) -> np.ndarray:
    factors, step = monomial_factors(monomial_exponents(x.shape[1], degree)), float(t[1] - t[0])

    def rates(t: Array, y: Array, coefficients: Array) -> Array:
        return coefficients @ jax.numpy.insert(y, 0, 1.0)[factors].prod(axis=0)

    def end(start: Array, coefficients: Array) -> Array:
        term, options = diffrax.ODETerm(rates), {"adjoint": diffrax.ForwardMode(), "throw": False}
        return diffrax.diffeqsolve(term, diffrax.Dopri8(), 0, step, step / SUBSTEPS, start, coefficients, **options).ys[
            0
        ]

    def residuals(coefficients: Array, _: None) -> Array:
        return (jax.vmap(end, (0, None))(x[:-1], coefficients) - x[1:]) / np.ptp(x, axis=0)

    monomials = np.insert(x, 0, 1.0, axis=1)[:, factors].prod(axis=1)
    start = np.linalg.lstsq((monomials[1:] + monomials[:-1]) * step / 2, np.diff(x, axis=0))[0].T
    solver = optimistix.LevenbergMarquardt(rtol=1e-9, atol=1e-9)
    return np.asarray(optimistix.least_squares(residuals, solver, start, throw=False).value)


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    table = np.load(sys.argv[1])
    print(fit(table[:, 0], table[:, 1:], int(sys.argv[2])).tolist())
