from itertools import combinations

import numpy as np
import pytest

from polyode.solvers.subsets.moves import Scoring, Selection
from polyode.solvers.subsets.search import best_subsets

COLUMNS = 9
EVERY = [subset for k in range(COLUMNS + 1) for subset in combinations(range(COLUMNS), k)]


def problem(seed, signs=0):
    rng = np.random.default_rng(seed)
    design = rng.normal(size=(30, 3)) @ rng.normal(size=(3, COLUMNS)) + 0.2 * rng.normal(size=(30, COLUMNS))
    target = design[:, :3] @ [1, -1, 0.5] + 0.05 * rng.normal(size=30)
    groups = (np.arange(COLUMNS)[:, None] % 4 == np.arange(4)).astype(float)
    by_size, by_column = 30 / (29 - np.arange(COLUMNS + 2)), rng.uniform(3, 6, COLUMNS)
    ones = np.ones(COLUMNS, dtype=int)
    scoring = Scoring(lambda rss: 30 * np.log(rss), by_size, 1.0, by_column, groups, np.arange(4.0), signs * ones, ones)
    return Selection.of(design, target, scoring)


def direct(selection, subset):
    own, scoring = list(subset), selection.scoring
    theta = np.linalg.lstsq(selection.design[:, own], selection.target)[0]
    price = scoring.base + scoring.by_column[own].sum() + scoring.by_group @ scoring.groups[own].any(axis=0)
    score = scoring.misfit(np.sum((selection.design[:, own] @ theta - selection.target) ** 2))
    return np.inf if (theta * scoring.signs[own] < 0).any() else score + scoring.by_size[len(own)] * price


def test_every_move_scores_as_a_refit_would():
    selection, batch = problem(0), [(), (4,), (0, 4, 7)]
    own, around = selection.moves(batch)
    assert own == pytest.approx([direct(selection, subset) for subset in batch])
    assert np.isfinite(around).sum(axis=(1, 2)).tolist() == [9, 8 + 8 + 1, 6 + 18 + 3]
    for k, drop, add in np.argwhere(np.isfinite(around)):
        moved = [*batch[k][:drop], *batch[k][drop + 1 :], *[add] * int(add < COLUMNS)]
        assert around[k, drop, add] == pytest.approx(direct(selection, moved))


@pytest.mark.parametrize("signs", [0, np.r_[1, -1, np.ones(COLUMNS - 2, dtype=int)]])
@pytest.mark.parametrize("seed", range(4))
def test_the_search_finds_the_best_of_all_subsets(seed, signs):
    selection = problem(seed, signs)
    assert next(iter(best_subsets(selection, climb=True))) == min(EVERY, key=lambda s: direct(selection, s))


def test_the_search_can_be_steered_to_a_size():
    selection = problem(2)
    best = min((s for s in EVERY if len(s) == 7), key=lambda s: direct(selection, s))
    assert next(s for s in best_subsets(selection, [(8,)], size=7) if len(s) == 7) == best
