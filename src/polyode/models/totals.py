"""Conserved totals. With weights W, each monomial's coefficients c across the equations satisfy W c = 0."""

from collections.abc import Sequence
from itertools import combinations
from math import comb

import numpy as np
from jaxtyping import Bool, Float

from polyode.data.names import quote
from polyode.errors import InputError
from polyode.models.model import Model
from polyode.models.variables import read
from polyode.symbolic.expansion import expand

MAX_SUBSETS = 200_000  # of states, tried for a balance: three totals over forty states have 102,050
ROUNDING = 1e-10


def read_totals(texts: Sequence[str], model: Model) -> Float[np.ndarray, "total state"]:
    weights = np.zeros((len(texts), len(model.states)))
    for row, text in zip(weights, texts):
        total = read(text, model)
        polynomial = expand(total, list(model.variables), total.free_symbols)
        if not polynomial or any(len(monomial) != 1 or monomial[0] >= len(row) for monomial in polynomial):
            raise InputError(f'The total {quote(text)} must be a weighted sum of states, such as "a + 2*b".')
        for (state,), weight in polynomial.items():
            row[state] = float(weight)
        if row[list(model.rate_of)].any():
            raise InputError(f"""At order 2, the total {quote(text)} must be a sum of rates, such as "x' + y'".""")
        row /= np.abs(row).max()
    return weights


def circuits(
    weights: Float[np.ndarray, "total state"], among: Bool[np.ndarray, " state"]
) -> Float[np.ndarray, "circuit state"]:
    """The null vectors of minimal support within `among`, each with a first entry of 1.

    Every null vector is a sum of these that agree with it in sign, so a sparse model is a sum of few.
    """
    scale = np.abs(weights).max(axis=0, initial=0)
    found = [np.eye(len(among))[among & (scale == 0)]]
    tied = np.flatnonzero(among & (scale > 0))
    sizes = range(2, min(len(weights) + 1, len(tied)) + 1)
    if sum(comb(len(tied), size) for size in sizes) > MAX_SUBSETS:
        raise InputError(f"The conserved totals can balance in more than {MAX_SUBSETS:,} ways. Give fewer totals.")
    for size in sizes:
        subsets = np.array(list(combinations(tied, size)))
        _, singular, vectors = np.linalg.svd((weights[:, subsets] / scale[subsets]).transpose(1, 0, 2))
        minimal = ((singular > ROUNDING).sum(axis=1) == size - 1) & (np.abs(vectors[:, -1]) > ROUNDING).all(axis=1)
        entries = vectors[minimal, -1] / scale[subsets[minimal]]
        entries /= entries[:, :1]
        tidy = entries.round(6)  # so that a weight of 1 is exactly 1
        block = np.zeros((len(entries), len(among)))
        np.put_along_axis(block, subsets[minimal], np.where(np.abs(tidy / entries - 1) < 1e-14, tidy, entries), axis=1)
        found.append(block)
    return np.concatenate(found)


def balances(
    weights: Float[np.ndarray, "total state"], free: Bool[np.ndarray, " state"], fixed: Float[np.ndarray, " state"]
) -> Float[np.ndarray, "option state"]:
    """The sparsest ways to complete the `fixed` coefficients, among the `free` ones, so that the totals hold."""
    excess = weights @ fixed
    excess[np.abs(excess) <= ROUNDING * (np.abs(weights) @ np.abs(fixed))] = 0
    options = circuits(np.column_stack([excess, weights]), np.r_[True, free])
    return fixed + options[options[:, 0] != 0, 1:]
