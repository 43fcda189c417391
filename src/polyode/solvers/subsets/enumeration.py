"""Every subset of a few columns, scored at once."""

from collections.abc import Iterable
from functools import cache

import numpy as np
from jaxtyping import Float

from polyode.solvers.least_squares import triangular
from polyode.solvers.subsets.moves import DEPENDENT, Selection, Subset

FEW_COLUMNS = 10  # the subsets of up to this many take less time to list than to search
LISTED, LISTED_OF_A_SIZE = 32, 4  # of the best subsets; the rest have no probability to speak of


def can_list(selection: Selection) -> bool:
    """A sum of squares does not show whether the coefficients keep their signs."""
    return selection.design.shape[1] <= FEW_COLUMNS and not selection.scoring.signs.any()


def listed_subsets(selection: Selection, seeds: Iterable[Subset], size: int | None) -> dict[Subset, float]:
    """Scores of the best subsets, of the `seeds` and of the best of a `size`, best first."""
    scoring, (members, sizes, subsets) = selection.scoring, _all_subsets(selection.design.shape[1])
    penalties = scoring.base + members @ scoring.by_column + (members @ scoring.groups > 0) @ scoring.by_group
    penalties *= scoring.by_size[sizes]
    scores = np.where(penalties > scoring.budget, np.inf, penalties + scoring.misfit(_all_squares(selection)))
    order = np.argsort(scores, kind="stable")
    wanted = np.zeros(len(order), dtype=bool)
    wanted[order[:LISTED]] = wanted[order[sizes[order] == size][:LISTED_OF_A_SIZE]] = True
    wanted[[sum(1 << column for column in seed) for seed in seeds]] = True
    order = order[wanted[order] & (scores[order] < np.inf)]
    return {subsets[k]: score for k, score in zip(order.tolist(), scores[order].tolist())}


@cache
def _all_subsets(columns: int) -> tuple[Float[np.ndarray, "subset column"], np.ndarray, list[Subset]]:
    """Subset k holds the columns of k's binary digits. Also each one's size, and its columns."""
    members = np.arange(2**columns)[:, None] >> np.arange(columns) & 1
    subsets = [tuple(j for j, member in enumerate(row) if member) for row in members.tolist()]
    return members.astype(float), members.sum(axis=1), subsets


def _all_squares(selection: Selection) -> Float[np.ndarray, " subset"]:
    """By Gram-Schmidt: each column doubles the subsets, since it is projected out of the rest, or is not."""
    rest = triangular(np.column_stack([selection.design, selection.target])).T[:, :, None]  # (column, row, subset)
    while len(rest) > 1:
        column, rest = rest[0], rest[1:]
        length = (column * column).sum(axis=0)
        along = (rest * column).sum(axis=1, keepdims=True) / np.where(length > DEPENDENT, length, np.nan)
        rest = np.concatenate([rest, rest - along * column], axis=2)
    squares = (rest[0] ** 2).sum(axis=0)
    return np.where(np.isnan(squares), np.inf, squares)
