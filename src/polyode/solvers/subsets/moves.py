"""Scores of subsets of the columns of a linear least-squares problem, and of every move from them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float, Int

Subset = tuple[int, ...]

DEPENDENT = 1e-14  # a column with less of its squared length outside a subset adds nothing to it
ROUNDING = 1e-15  # in that squared length


@dataclass(frozen=True)
class Scoring:
    """score = misfit(RSS) + by_size[k] × penalty, for a subset of k columns.

    The penalty is `base`, plus `by_column` for each, plus `by_group` for each group that has one of them.
    """

    misfit: Callable[[np.ndarray], Any]
    by_size: Float[np.ndarray, " column+2"]
    base: float
    by_column: Float[np.ndarray, " column"]
    groups: Float[np.ndarray, "column group"]  # 1 for a member
    by_group: Float[np.ndarray, " group"]
    signs: Int[np.ndarray, " column"]
    degree: Int[np.ndarray, " column"]
    budget: float = np.inf  # no subset of a higher penalty is considered

    @classmethod
    def plain(cls, misfit: Callable[[np.ndarray], Any], per_column: float, columns: int) -> "Scoring":
        """With the same penalty for every column."""
        zeros, groups = np.zeros(columns, dtype=int), np.zeros((columns, 1))
        return cls(misfit, np.ones(columns + 2), 0.0, np.full(columns, per_column), groups, np.zeros(1), zeros, zeros)

    def given(self, held: Int[np.ndarray, " held"], free: Int[np.ndarray, " free"]) -> "Scoring":
        """For subsets of `free`, each with all of `held` beside it."""
        covered = self.groups[held].any(axis=0)
        base = self.base + self.by_column[held].sum() + self.by_group[covered].sum()
        by_size, groups = self.by_size[len(held) : len(held) + len(free) + 2], self.groups[free][:, ~covered]
        return Scoring(
            self.misfit,
            by_size,
            base,
            self.by_column[free],
            groups,
            self.by_group[~covered],
            self.signs[free],
            self.degree[free],
            self.budget,
        )


@dataclass(frozen=True)
class Selection:
    """A regression on columns of unit length, with no fewer rows than any subset has columns."""

    design: Float[np.ndarray, "row column"]
    target: Float[np.ndarray, " row"]
    scoring: Scoring

    @classmethod
    def of(cls, design: np.ndarray, target: np.ndarray, scoring: Scoring) -> "Selection":
        lengths = np.linalg.norm(design, axis=0)
        return cls(design / np.where(lengths > 0, lengths, 1), target, scoring)

    def only(self, free: Int[np.ndarray, " free"]) -> "Selection":
        return Selection(self.design[:, free], self.target, self.scoring.given(free[:0], free))

    @cached_property
    def _padded(self) -> tuple[np.ndarray, ...]:
        """Per column, with one more that stands for none: its values, squared length, groups, penalty and sign."""
        scoring = self.scoring
        parts = self.design.T, (self.design**2).sum(axis=0), scoring.groups, scoring.by_column, scoring.signs
        return tuple(np.concatenate([part, np.zeros((1, *part.shape[1:]))]) for part in parts)

    def moves(
        self, batch: list[Subset]
    ) -> tuple[Float[np.ndarray, " subset"], Float[np.ndarray, "subset dropped added"]]:
        """Each subset's score, and that of every move from it. The last index of each axis stands for no column.

        Dropping column j frees the unit vector uⱼ of the subset's span that is orthogonal to its other columns. The
        residual gains uⱼ·target along it, and a column outside regains its own part along it.
        """
        (values, lengths, groups, by_column, signs), target, scoring = self._padded, self.target, self.scoring
        none, width = len(values) - 1, max(1, *map(len, batch))
        index = np.array([subset + (none,) * (width + 1 - len(subset)) for subset in batch])
        real, diagonal = index[:, :-1] < none, np.arange(width)
        q, r = np.linalg.qr(values[index[:, :-1]].mT)
        basis, pivots = q.mT * real[:, :, None], r[:, diagonal, diagonal]
        singular = np.abs(pivots) < DEPENDENT
        r[:, diagonal, diagonal] = np.where(singular, 1.0, pivots)
        inverse = np.linalg.inv(r)
        freed = np.zeros((len(batch), width + 1, width))  # each uⱼ, in the basis
        freed[:, :-1] = inverse / np.sqrt((inverse**2).sum(axis=2, keepdims=True))

        inside, along = (basis.reshape(-1, len(target)) @ values.T).reshape(len(batch), width, -1), basis @ target
        rest = target - (along[:, None] @ basis)[:, 0]
        rest -= ((basis @ rest[:, :, None]).mT @ basis)[:, 0]  # again, for residuals near rounding error
        lost, regained = freed @ along[:, :, None], freed @ inside
        pull = (rest @ values.T)[:, None] + regained * lost
        outside = (lengths - (inside**2).sum(axis=1))[:, None] + regained**2
        squares = (rest**2).sum(axis=1)[:, None, None] + lost**2
        # Rounding is taken in a move's favour, so that an exact twin of a column gets a closer look.
        squares = np.maximum(squares - pull**2 / np.maximum(outside - ROUNDING, DEPENDENT), 0.0)

        members = groups[index]
        empty = (members.sum(axis=1, keepdims=True) == members) * scoring.by_group
        shared = by_column[index].sum(axis=1, keepdims=True) - by_column[index] - empty.sum(axis=2)
        opened = (empty.reshape(index.size, -1) @ groups.T).reshape(*index.shape, -1)
        score = opened + by_column + (shared + scoring.base + scoring.by_group.sum())[:, :, None]
        kept = real.sum(axis=1, keepdims=True) - (index < none)
        score[:, :, :-1] *= scoring.by_size[kept + 1][:, :, None]
        score[:, :, -1] *= scoring.by_size[kept]
        score[score > scoring.budget] = np.inf
        score += scoring.misfit(squares)
        own = score[:, -1, -1].copy()
        own[((signs[index[:, :-1]] * lost[:, :-1, 0] < 0) | (singular & real)).any(axis=1)] = np.inf

        barred = (outside < DEPENDENT) | (signs * pull < 0)
        barred[np.arange(len(batch))[:, None], :, index] = True
        barred[:, -1, :] |= kept[:, -1:] >= len(target)
        barred[:, :, -1] = False
        barred[:, :-1] |= ~real[:, :, None]
        barred[:, -1, -1] = True
        score[barred] = np.inf
        return own, score
