"""The monomials of a degree, in one fixed order."""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np
from jaxtyping import Float, Int

# Terms in one equation. Forty states at degree 2 have 861, and ten at degree 4 have 1,001.
MAX_TERMS = 2000


def monomial_exponents(variables: int, degree: int) -> Int[np.ndarray, "monomial variable"]:
    """By degree, then lexicographically: 1, x, y, x², xy, y², …"""
    picks = (pick for k in range(degree + 1) for pick in combinations_with_replacement(range(variables), k))
    return np.array([np.bincount(np.array(pick, dtype=int), minlength=variables) for pick in picks])


def monomial_factors(exponents: Int[np.ndarray, "monomial variable"]) -> Int[np.ndarray, "factor monomial"]:
    """Each monomial's factors, as indices into (1, variable 1, variable 2, …), padded with the 1."""
    reach = exponents.cumsum(axis=1)
    slots = np.arange(max(1, reach.max(initial=0)))[:, None, None]
    return ((reach <= slots).sum(axis=2) + 1) % (exponents.shape[1] + 1)


def monomial_values(z: Float[np.ndarray, "1+variable *point"], factors: Sequence[np.ndarray]) -> np.ndarray:
    """(monomial, *point), from the values of (1, variable 1, variable 2, …) and the `monomial_factors`."""
    values = z.take(factors[0], 0)
    for factor in factors[1:]:
        values *= z.take(factor, 0)
    return values


def monomial_products(exponents: Int[np.ndarray, "monomial variable"]) -> Int[np.ndarray, "lower 1+variable"]:
    """Among all the monomials up to a degree, the place of each one below that degree times each of (1, z₁, …)."""
    place, degrees = {tuple(row): k for k, row in enumerate(exponents.tolist())}, exponents.sum(axis=1)
    products = exponents[degrees < degrees.max(), None] + exponents[degrees <= 1]
    return np.array([[place[tuple(product)] for product in row] for row in products.tolist()])
