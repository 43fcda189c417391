"""The best subsets of the columns of a linear least-squares problem."""

import heapq
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

Subset = tuple[int, ...]

BATCH = 12  # subsets whose neighbourhoods are scored in one pass
NEIGHBOURS = 12  # kept from each
DEPENDENT = 1e-14  # a column with less of its squared length outside a subset adds nothing to it
NEAR = 12.0  # subsets within this of the best score have some probability, and are scored exactly


@dataclass(frozen=True)
class Scoring:
    """score = misfit(RSS) + by_size[k] + Σ by_column + Σ by_group over the groups that have a column in the subset."""

    misfit: Callable[[np.ndarray], np.ndarray]
    by_size: Float[np.ndarray, " column+2"]
    by_column: Float[np.ndarray, " column"]
    groups: Float[np.ndarray, "column group"]  # 1 for a member
    by_group: Float[np.ndarray, " group"]
    signs: Int[np.ndarray, " column"]


def best_subsets(
    design: Float[np.ndarray, "row column"],
    target: Float[np.ndarray, " row"],
    scoring: Scoring,
    seeds: Iterable[Subset] = (),
    patience: int = 2,
) -> dict[Subset, float]:
    """Scores by subset, best first: a best-first search by adding, dropping and swapping columns.

    It starts from the seeds and from a backward elimination, and stops after `patience` passes with no new best.
    """
    size = np.linalg.norm(design, axis=0)
    design = design / np.where(size > 0, size, 1)
    batch = list(dict.fromkeys([(), *seeds, *_backward_path(design, target, scoring)]))
    scores: dict[Subset, float] = {}
    queue: list[tuple[float, Subset]] = []
    queued, best, idle = set(batch), np.inf, 0
    while batch:
        own, around = _neighbourhoods(design, target, scoring, batch)
        scores |= zip(batch, own.tolist())
        width, flat = around.shape[2], around.reshape(len(batch), -1)
        picks = np.argpartition(flat, min(NEIGHBOURS, flat.shape[1] - 1), axis=1)[:, :NEIGHBOURS]
        for subset, moves, values in zip(batch, picks.tolist(), np.take_along_axis(flat, picks, 1).tolist()):
            for move, value in zip(moves, values):
                drop, add = divmod(move, width)
                other = subset[:drop] + subset[drop + 1 :]
                other = other if add == width - 1 else tuple(sorted((*other, add)))
                if value < np.inf and other not in queued:
                    queued.add(other)
                    heapq.heappush(queue, (value, other))
        idle = 0 if own.min() < best - 1e-6 else idle + 1
        best = min(best, own.min())
        if not queue or idle >= 4 * patience + 4 or (idle >= patience and queue[0][0] > best + NEAR / 2):
            break
        batch = [heapq.heappop(queue)[1] for _ in range(min(BATCH, len(queue)))]
    return {subset: scores[subset] for subset in sorted(scores, key=scores.__getitem__) if scores[subset] < np.inf}


def _neighbourhoods(
    design: np.ndarray, target: np.ndarray, scoring: Scoring, batch: list[Subset]
) -> tuple[Float[np.ndarray, " subset"], Float[np.ndarray, "subset dropped added"]]:
    """Each subset's score, and that of every move from it. The last index of each axis stands for no column.

    Dropping column j frees the unit vector uⱼ of the subset's span that is orthogonal to its other columns. The
    residual gains uⱼ·target along it, and a column outside regains its own part along it.
    """
    (rows, columns), sizes = design.shape, np.array([len(subset) for subset in batch])
    width = max(1, sizes.max())
    index = np.array([subset + (columns,) * (width + 1 - len(subset)) for subset in batch])
    real = index[:, :-1] < columns
    padded = np.zeros((columns + 1, max(rows, width)))
    padded[:-1, :rows], target = design.T, np.r_[target, np.zeros(padded.shape[1] - rows)]
    q, r = np.linalg.qr(padded[index[:, :-1]].transpose(0, 2, 1))
    basis, diagonal = q.transpose(0, 2, 1) * real[:, :, None], np.arange(width)
    pivots = r[:, diagonal, diagonal]
    singular = np.abs(pivots) < DEPENDENT
    r[:, diagonal, diagonal] = np.where(singular, 1.0, pivots)
    inverse = np.linalg.inv(r)
    freed = np.zeros((len(batch), width + 1, width))  # each uⱼ, in the basis
    freed[:, :-1] = inverse / np.linalg.norm(inverse, axis=2, keepdims=True)

    inside, along = (basis.reshape(-1, len(target)) @ padded.T).reshape(len(batch), width, -1), basis @ target
    rest = target - (along[:, None] @ basis)[:, 0]
    rest -= ((basis @ rest[:, :, None]).transpose(0, 2, 1) @ basis)[:, 0]  # again, for residuals near rounding error
    lost, regained = freed @ along[:, :, None], freed @ inside
    pull = (rest @ padded.T)[:, None] + regained * lost
    outside = np.maximum((padded**2).sum(axis=1) - (inside**2).sum(axis=1), 0)[:, None] + regained**2
    squares = (rest**2).sum(axis=1)[:, None, None] + lost**2
    squares = np.maximum(squares - pull**2 / np.maximum(outside, DEPENDENT), DEPENDENT * squares)

    groups, by_column = np.pad(scoring.groups, ((0, 1), (0, 0))), np.append(scoring.by_column, 0.0)
    members = groups[index]
    empty = (members.sum(axis=1, keepdims=True) == members) * scoring.by_group
    kept = sizes[:, None] - (index < columns)
    score = scoring.misfit(squares) + empty @ groups.T + by_column
    score += (by_column[index].sum(axis=1, keepdims=True) - by_column[index] - empty.sum(axis=2))[:, :, None]
    score[:, :, :-1] += scoring.by_size[kept + 1][:, :, None] + scoring.by_group.sum()
    score[:, :, -1] += scoring.by_size[kept] + scoring.by_group.sum()
    own, signs = score[:, -1, -1].copy(), np.append(scoring.signs, 0)
    wrong_sign = signs[index[:, :-1]] * lost[:, :-1, 0] < 0
    own[(wrong_sign | (singular & real)).any(axis=1)] = np.inf

    barred = (outside < DEPENDENT) | (signs * pull < 0)
    barred[np.arange(len(batch))[:, None], :, index] = True
    barred[:, :, -1] = False
    barred[:, :-1] |= ~real[:, :, None]
    barred[:, -1, -1] = True
    return own, np.where(barred, np.inf, score)


def _backward_path(design: np.ndarray, target: np.ndarray, scoring: Scoring) -> list[Subset]:
    """The best few of the subsets met in dropping the least useful column, from all of them down to none."""
    columns = design.shape[1]
    if not 0 < columns <= 300:  # the path takes columns³ operations, and tells little when they are so many
        return []
    ridge = np.sqrt(DEPENDENT) * np.eye(columns, columns + 1)
    triangle = np.linalg.qr(np.r_[np.c_[design, target], ridge], mode="r")
    freed, along = np.linalg.inv(triangle[:columns, :columns]), triangle[:columns, -1]
    order, losses, gone = [], [triangle[columns:, -1] @ triangle[columns:, -1]], np.zeros(columns)
    for _ in range(columns):
        lengths = np.einsum("ij,ij->i", freed, freed) + 1e-300
        loss = (freed @ along) ** 2 / lengths + gone
        j = int(loss.argmin())
        freed -= (freed @ freed[j])[:, None] * (freed[j] / lengths[j])
        order.append(j)
        losses.append(loss[j])
        gone[j] = np.inf
    order.reverse()
    prices = np.r_[0, np.cumsum(scoring.by_column[order])] + scoring.by_size[:-1]
    scores = scoring.misfit(np.cumsum(losses)[::-1]) + prices
    return [tuple(sorted(order[:k])) for k in np.argsort(scores)[:3] if scores[k] < np.inf]
