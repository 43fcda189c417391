"""Models that differ in form but not along the data, as when one orbit lies on a circle."""

import numpy as np

from polyode.selection.neighbourhood import Neighbourhood
from polyode.solvers.subsets.moves import Subset

PAIRS = 8  # of the most nearly parallel columns, this many are examined
TRADED = 1e-6  # and the rival must give back all but this share of what the lost term explained


def aliased_model(near: Neighbourhood) -> Subset:
    """A model of no higher degree that trades one term for at most two, at no loss; or nothing.

    The penalty of a term would put it far behind, but simplicity is all that speaks against it. Two columns can
    replace one of the model's if what they have outside the model's span is parallel.
    """
    problem, design, target = near.point.problem, near.selection.design, near.selection.target
    own, degree = near.places(near.point.fit.active), near.selection.scoring.degree
    others = np.setdiff1d(np.flatnonzero(degree <= degree[own].max(initial=-1)), own)
    if not len(others) or len(own) + 2 >= min(len(target), problem.count):
        return ()
    basis = np.linalg.qr(design[:, own]).Q
    outside = design[:, others] - basis @ (basis.T @ design[:, others])
    lengths = np.linalg.norm(outside, axis=0) + 1e-300
    cosines = np.abs(outside.T @ outside) / np.outer(lengths, lengths)
    first, second = np.triu_indices(len(others), 1)
    closest = np.argsort(-cosines[first, second])[:PAIRS]
    trades = [others[[i]] for i in np.argsort(lengths)[:PAIRS]] + [others[[first[k], second[k]]] for k in closest]

    def squares(columns: np.ndarray) -> float:
        theta = np.linalg.lstsq(design[:, columns], target)[0]
        wrong_sign = (theta * problem.terms.unknowns.signs[near.columns[columns]] < 0).any()
        return np.inf if wrong_sign else np.sum((design[:, columns] @ theta - target) ** 2)

    least, inverse = squares(own), np.linalg.pinv(design[:, own])
    explained = (inverse @ target) ** 2 / (inverse**2).sum(axis=1)  # what each term's removal would cost
    for added in trades:
        relation = np.linalg.svd(outside[:, np.searchsorted(others, added)], full_matrices=False)
        along = np.abs(inverse @ design[:, added] @ relation.Vh[-1])  # the same combination, in the model's columns
        j = np.argmax(along / np.linalg.norm(inverse, axis=1))
        if relation.S[-1] * np.linalg.norm(inverse[j]) < np.sqrt(TRADED) * along[j]:
            rival = np.sort(np.r_[np.delete(own, j), added])
            loss, subset = squares(rival), near.columns[rival]
            gap = np.diff(near.selection.scoring.misfit(np.array([least, loss])))[0]
            allowed = all(np.isin(group, subset).any() for group in problem.terms.unknowns.required)
            if allowed and gap < problem.tuning.equal and loss - least < TRADED * explained[j]:
                return tuple(subset.tolist())
    return ()
