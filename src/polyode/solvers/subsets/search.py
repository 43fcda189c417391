"""The search for the best subsets of the columns of a linear least-squares problem."""

import heapq
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from polyode.solvers.least_squares import triangular
from polyode.solvers.subsets.moves import Selection, Subset

BATCH = 12  # subsets whose moves are scored in one pass
BEAM = 4  # and, when the search climbs through the sizes, of each size
PASSES, CLIMBING_PASSES = 40, 14  # bound the work where ever more columns fit ever better
NEIGHBOURS = 12  # moves kept from each
OFF_SIZE = 1e6  # the penalty that steers a search to one size
NEAR = 12.0  # subsets within this of the best score have some probability
PATH_COLUMNS = 72  # backward elimination takes columns³ operations, and tells little about more than these


def best_subsets(
    selection: Selection, seeds: Iterable[Subset] = (), climb: bool = False, size: int | None = None
) -> dict[Subset, float]:
    """Scores by subset, best first: a best-first search by adding, dropping and swapping columns.

    To `climb` is also to follow the best few of every size up from none, and a backward elimination down from all,
    which finds what lies several moves away. With a `size`, the search is steered to that many columns.
    """
    batch = list(dict.fromkeys([*seeds, *([(), *_backward_paths(selection)] if climb else [])]))
    scores: dict[Subset, float] = {}
    queues: dict[int, list[tuple[float, Subset]]] = defaultdict(list)  # by size if climbing, or else one
    records: dict[int, float] = defaultdict(lambda: np.inf)
    queued, idle = set(batch), 0
    for _ in range(CLIMBING_PASSES if climb else PASSES):
        if not batch:
            break
        own, around = selection.moves(batch)
        scores |= zip(batch, own.tolist())
        if size is not None:
            off = np.array([len(subset) - size for subset in batch])
            dropped, added = (np.arange(n) < n - 1 for n in around.shape[1:])
            own = own + OFF_SIZE * np.abs(off)
            around += OFF_SIZE * np.abs(off[:, None, None] - dropped[:, None] + added)
        for value, subset in _best_moves(batch, around):
            if subset not in queued:
                queued.add(subset)
                heapq.heappush(queues[len(subset) * climb], (value, subset))
        idle += 1
        for subset, value in zip(batch, own.tolist()):
            if value < records[len(subset) * climb] - 1e-6:
                records[len(subset) * climb], idle = value, 0
        leading = min(records, key=records.__getitem__)
        if climb:
            batch = [] if idle > 1 else _next_of_each_size(queues, records, leading)
        else:
            queue = queues[0]
            promising = bool(queue) and (idle < 1 or (idle < 8 and queue[0][0] < records[0] + NEAR / 2))
            batch = [heapq.heappop(queue)[1] for _ in range(min(BATCH, len(queue)) * promising)]
    return {subset: scores[subset] for subset in sorted(scores, key=scores.__getitem__) if scores[subset] < np.inf}


def _next_of_each_size(queues: dict[int, list], records: dict[int, float], leading: int) -> list[Subset]:
    """A size is followed for as long as it, or the one below it, may improve."""
    batch = []
    for size, queue in queues.items():
        if queue and size <= leading + 2 and queue[0][0] < records[size] + (NEAR if size <= leading else 0):
            batch += [heapq.heappop(queue)[1] for _ in range(min(BEAM, len(queue)))]
    return batch


def _best_moves(batch: list[Subset], around: np.ndarray) -> Iterable[tuple[float, Subset]]:
    """Of each subset: the best moves, and among them always the best drop and the best two additions."""
    (count, drops, width), flat = around.shape, around.reshape(len(batch), -1)
    best = np.argpartition(flat, min(NEIGHBOURS, flat.shape[1] - 1), axis=1)[:, :NEIGHBOURS]
    adds = (drops - 1) * width + np.argpartition(around[:, -1], min(2, width - 1), axis=1)[:, :2]
    picks = np.concatenate([best, adds, around[:, :, -1].argmin(axis=1, keepdims=True) * width + width - 1], axis=1)
    for subset, moves, values in zip(batch, picks.tolist(), flat[np.arange(count)[:, None], picks].tolist()):
        for move, value in zip(moves, values):
            if value < np.inf:
                drop, add = divmod(move, width)
                other = subset[:drop] + subset[drop + 1 :]
                yield value, other if add == width - 1 else tuple(sorted((*other, add)))


def _backward_paths(selection: Selection) -> Iterable[Subset]:
    """The best two subsets on the way down from each degree: among fewer rivals, the right ones are safer."""
    degree = selection.scoring.degree
    for cap in np.unique(degree):
        if 3 < len(own := np.flatnonzero(degree <= cap)) <= PATH_COLUMNS:
            order, scores = backward_order(selection.only(own))
            best = np.argsort(scores[: len(selection.target) + 1])[:2]
            yield from (tuple(sorted(own[order[:k]].tolist())) for k in best if scores[k] < np.inf)


def backward_order(selection: Selection) -> tuple[list[int], np.ndarray]:
    """The columns, last the one whose loss costs least and so on; and the score of the first 0, 1, 2, … of them."""
    scoring, columns = selection.scoring, selection.design.shape[1]
    # Among columns that can stand in for each other, a ridge that grows with the penalty lets the dear ones go first.
    dearness = scoring.by_column + scoring.groups @ np.maximum(scoring.by_group, 0)
    ridge = 1e-9 * np.exp(np.minimum(dearness - dearness.min(), 16) / 2)[:, None] * np.eye(columns, columns + 1)
    triangle = triangular(np.vstack([np.column_stack([selection.design, selection.target]), ridge]))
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
    covered = np.maximum.accumulate(scoring.groups[order]) @ scoring.by_group
    penalties = (scoring.base + np.append(0, np.cumsum(scoring.by_column[order]) + covered)) * scoring.by_size[:-1]
    return order, scoring.misfit(np.cumsum(losses)[::-1]) + penalties
