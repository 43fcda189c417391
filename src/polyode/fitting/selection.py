"""One round of the search for terms: subsets are proposed on the linear problem, and the best refitted in full."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Float

from polyode.fitting.evidence import Yardstick, inflation_of
from polyode.fitting.families import Columns
from polyode.fitting.gauss_newton import Point, descend, least_squares
from polyode.fitting.noise import misfit
from polyode.fitting.regression import Regression
from polyode.fitting.settling import settle
from polyode.fitting.subsets import Scoring, Subset, best_subsets

WORKING_SET = 220  # more candidates than this are screened equation by equation first
REFITS = 4  # in one round
MARGIN = 6.0  # the linear problem misjudges a close rival's score by up to about this


@dataclass(frozen=True)
class Neighbourhood:
    """Every model on `columns`, as a linear regression. All good models pass near the same states."""

    point: Point
    columns: Columns
    design: Float[np.ndarray, "row column"]
    target: Float[np.ndarray, " row"]
    yardstick: Yardstick

    @classmethod
    def of(cls, point: Point, degree: int, tempered: bool = False) -> "Neighbourhood":
        problem, fit = point.problem, point.fit
        columns = np.union1d(problem.library.up_to(degree), fit.active)
        if len(columns) > WORKING_SET:
            room = max(WORKING_SET - len(fit.active), WORKING_SET // 2)
            columns = Regression.along(problem, fit.x, columns).shortlist(fit.active, room)
        reduction = point.reduced(columns)
        if not np.isfinite(reduction.logdet):  # some candidate overflows
            columns, reduction = fit.active, point.reduction
        design = reduction.triangle[:, :-1]
        target = design[:, np.searchsorted(columns, fit.active)] @ fit.theta - reduction.triangle[:, -1]
        inflation = 1.0
        if tempered or not fit.noise.tight:
            inflation = inflation_of(problem, reduction if 3 * len(columns) < problem.count else point.reduction)
        return cls(point, columns, design, target, Yardstick.of(problem, fit.noise, inflation))

    @cached_property
    def scoring(self) -> Scoring:
        problem, weights = self.point.problem, self.point.weights
        return self.yardstick.scoring(problem, self.columns, lambda squares: misfit(problem, weights, squares))

    def ranked(self, scoring: Scoring | None = None, patience: int = 2) -> dict[Subset, float]:
        """Sets of candidates, best first, with scores that compare with the yardstick's own."""
        point = self.point
        seeds = [] if point.fit.ridge else [tuple(np.searchsorted(self.columns, point.fit.active).tolist())]
        scores = best_subsets(self.design, self.target, scoring or self.scoring, seeds, patience)
        shift, names = (
            (point.weights.constant + point.reduction.logdet) / self.yardstick.inflation,
            self.columns.tolist(),
        )
        return {tuple(names[j] for j in subset): score + shift for subset, score in scores.items()}

    def refit(self, subset: Subset, score: float = np.inf) -> Point:
        """The model in full, with its own noise if under the present one it comes near `score`."""
        problem, active = self.point.problem, np.array(subset, dtype=int)
        own = self.design[:, np.searchsorted(self.columns, active)]
        theta = least_squares(own, self.target, signs=problem.family.signs[active])
        fit = replace(self.point.fit, active=active, theta=theta, ridge=0.0, deviance=0.0)
        hopeless = (score + MARGIN - self.yardstick.score(problem, fit)) * self.yardstick.inflation
        point = Point.at(problem, fit, self.point.weights)
        point = descend(point.restepped() if point.cost == np.inf else point, 12, hopeless=hopeless + 4 * MARGIN)
        return settle(point) if point.result.deviance < hopeless else point

    def challenge(self, ranked: dict[Subset, float], tried: Collection[Subset]) -> list[Point]:
        """Refits of the untried subsets that might beat the present model, up to the first that does."""
        problem, fit, own = self.point.problem, self.point.result, set(self.point.fit.active.tolist())
        score = np.inf if fit.ridge else self.yardstick.score(problem, fit)
        refits: list[Point] = []
        for subset, predicted in ranked.items():
            if predicted > score + MARGIN or len(refits) == REFITS:
                break
            if subset in tried or (predicted > score - 1e-3 and own <= set(subset)):  # small additions are judged well
                continue
            refits.append(self.refit(subset, score))
            if self.yardstick.score(problem, refits[-1].result) < min(score, predicted + MARGIN):
                break
        return refits
