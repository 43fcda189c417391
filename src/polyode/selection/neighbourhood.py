"""One round of the search for terms: subsets are proposed on the linear problem, and the best refitted in full."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int

from polyode.inference.gauss_newton import Linearisation, descend
from polyode.inference.noise import misfit
from polyode.inference.settling import settle
from polyode.selection.criterion import Criterion, inflation_of, selection_of
from polyode.selection.regression import Regression
from polyode.solvers.least_squares import least_squares
from polyode.solvers.subsets.moves import Selection, Subset
from polyode.solvers.subsets.search import NEAR, best_subsets
from polyode.terms.scaled import Columns

Refits = dict[Subset, tuple[float, Linearisation]]  # each model's score, and its fit in full

WORKING_SET = 300  # more candidates than this are screened equation by equation first
REFITS = 4  # in one round
LINEAR_PRECISION = 1e-7  # of the linear problem; whatever fits this well deserves a refit
MARGIN = 6.0  # the linear problem misjudges a close rival's score by up to about this


@dataclass(frozen=True)
class Neighbourhood:
    """Every model on `columns`, as a linear regression. All good models pass near the same states."""

    point: Linearisation
    columns: Columns
    design: Float[np.ndarray, "row column"]
    target: Float[np.ndarray, " row"]
    criterion: Criterion
    budget: float = np.inf

    @classmethod
    def of(
        cls, point: Linearisation, candidates: Columns, criterion: Criterion | None = None, tempered: bool = False
    ) -> "Neighbourhood":
        """On these candidates and the point's own. Residuals are `tempered` if they are not white."""
        problem, fit = point.problem, point.fit
        columns = np.union1d(candidates, fit.active)
        if len(columns) > max(WORKING_SET, len(fit.active)):
            room = max(WORKING_SET * 2 // 3 - len(fit.active), WORKING_SET // 3)
            columns = Regression.along(problem, fit.x, columns, fit.theta[len(fit.active) :]).shortlist(
                fit.active, room
            )
        reduction = point.reduced(columns) if len(columns) > len(fit.active) else point.reduction
        if not np.isfinite(reduction.logdet):  # some candidate overflows
            columns, reduction = fit.active, point.reduction
        design = reduction.triangle[:, :-1]
        target = design[:, problem.terms.places(fit.active, columns)] @ fit.theta - reduction.triangle[:, -1]
        if criterion is None:
            roomy = reduction if 3 * len(columns) < problem.count else point.reduction
            inflation = inflation_of(problem, roomy) if tempered or not fit.noise.deterministic else 1.0
            criterion = Criterion.of(problem, fit, inflation)
        return cls(point, columns, design, target, criterion)

    @cached_property
    def score(self) -> float:
        """Of the point itself, which has none if it is dense."""
        return np.inf if self.point.fit.ridge else self.criterion.score(self.point.problem, self.point.result)

    @cached_property
    def selection(self) -> Selection:
        problem, weights = self.point.problem, self.point.weights
        blur = LINEAR_PRECISION**2 * (self.target @ self.target)
        own = self.point.predicted(self.point.full_step)

        def deviance(squares: np.ndarray) -> np.ndarray | float:
            squares = np.where(squares < blur, np.minimum(squares, own), squares) if blur > own else squares
            return misfit(problem, weights, squares) + (weights.constant + self.point.reduction.logdet)

        scoring = self.criterion.scoring(problem, self.columns, deviance)
        return selection_of(problem, self.design, self.target, replace(scoring, budget=self.budget))

    def no_dearer(self) -> "Neighbourhood":
        """Only the models whose terms cost no more than the point's."""
        return replace(self, budget=self.criterion.penalty(self.point.problem, self.point.fit.active) + 1e-3)

    def places(self, active: Collection[int]) -> Int[np.ndarray, " column"]:
        return np.searchsorted(self.columns, np.array(active, dtype=int))

    def ranked(self, size: int | None = None) -> dict[Subset, float]:
        """Sets of candidates, best first, with scores that compare with the criterion's own."""
        point, own = self.point, tuple(self.places(self.point.fit.active).tolist())
        dense = len(own) == len(self.columns) or bool(point.fit.ridge)
        scores = best_subsets(self.selection, [own] * (len(own) <= len(self.target)), climb=dense, size=size)
        names = self.columns.tolist()
        return {tuple(names[j] for j in s): scores[s] for s in sorted(scores, key=scores.__getitem__)}

    def proposal(self, subset: Subset) -> Linearisation:
        """The model as the linear problem has it, under the present noise."""
        problem, fit, active = self.point.problem, self.point.fit, np.array(subset, dtype=int)
        design = self.design[:, problem.terms.places(active, self.columns)]
        start = np.r_[np.zeros(len(active)), fit.theta[len(fit.active) :]]  # a constant with no effect stays as it is
        theta = start + least_squares(design, self.target - design @ start, 0.0, problem.terms.signs(active), -start)
        point = Linearisation.at(problem, replace(fit, active=active, theta=theta, ridge=0.0), self.point.weights)
        return point.restepped() if point.cost == np.inf else point

    def refit(self, subset: Subset, score: float = np.inf) -> Linearisation:
        """The model in full, with its own noise if under the present one it comes near `score`."""
        point = self.proposal(subset)
        hopeless = (score + MARGIN - self.criterion.penalty(point.problem, point.fit.active)) * self.criterion.inflation
        point = descend(point, 12, hopeless=hopeless + 4 * MARGIN)
        return settle(point) if point.result.deviance < hopeless else point

    def refit_rivals(self, ranked: dict[Subset, float], passed: Collection[Subset]) -> Refits:
        """Scores and refits of the subsets that might beat the point, up to the first that does."""
        problem, own = self.point.problem, set(self.point.fit.active.tolist())
        refits: Refits = {}
        for subset, predicted in ranked.items():
            if predicted > self.score + MARGIN or len(refits) == REFITS:
                break
            if subset in passed or (predicted > self.score - 1e-3 and own <= set(subset)):
                continue  # a small addition is judged well as it is
            refit = self.refit(subset, self.score)
            refits[subset] = self.criterion.score(problem, refit.result), refit
            if refits[subset][0] < min(self.score, predicted + MARGIN):
                break
        return refits

    def winner(self, refits: Refits) -> tuple[float, Linearisation]:
        """The best of the refits, with its score; an infinite one if there are none."""
        return min(refits.values(), key=lambda entry: entry[0], default=(np.inf, self.point))

    def corrected(
        self, linear: dict[Subset, float], refits: Refits, earlier: dict[Subset, float] | None = None
    ) -> dict[Subset, float]:
        """The linear scores, set right by the point's own, by its refits' and by those of `earlier` refits."""
        refitted = (earlier or {}) | {subset: score for subset, (score, _) in refits.items()}
        return _corrected(linear, refitted | {self.point.fit.subset: self.score})


def _corrected(linear: dict[Subset, float], refitted: dict[Subset, float]) -> dict[Subset, float]:
    """The scores near the best. One that was not refitted is taken to be misjudged as its nearest refitted one was."""
    errors = [(set(subset), score - linear[subset]) for subset, score in refitted.items() if subset in linear]
    limit = min(refitted.values()) + 3 * NEAR
    scores = {
        subset: score
        + min(((len(own.symmetric_difference(subset)), error) for own, error in errors), default=(0, 0))[1]
        for subset, score in linear.items()
        if score < limit
    }
    return scores | refitted
