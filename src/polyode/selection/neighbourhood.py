"""One round of the search for terms: subsets are proposed on the linear problem, and the best refitted in full."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np
from jaxtyping import Float, Int

from polyode.inference.elimination import Reduction
from polyode.inference.gauss_newton import Linearisation, descend
from polyode.inference.noise import misfit
from polyode.inference.posterior import Gaussian, covariance_root, last_state, root_with_free_starts
from polyode.inference.settling import settle
from polyode.selection.criterion import Criterion, inflation_of, selection_of
from polyode.selection.regression import Regression
from polyode.solvers.least_squares import least_squares
from polyode.solvers.subsets.moves import Selection, Subset
from polyode.solvers.subsets.search import NEAR, best_subsets
from polyode.terms.scaled import Columns, Theta

Refits = dict[Subset, tuple[float, Linearisation]]  # each model's score, and its fit in full

LINEAR_PRECISION = 1e-7  # of the linear problem; whatever fits this well deserves a refit


@dataclass(frozen=True)
class Neighbourhood:
    """Every model on `columns`, as a linear regression. All good models pass near the same states."""

    point: Linearisation
    columns: Columns
    reduction: Reduction
    criterion: Criterion
    budget: float = np.inf

    @classmethod
    def of(cls, point: Linearisation, candidates: Columns, criterion: Criterion | None = None) -> "Neighbourhood":
        """On these candidates and the point's own. By default, under the point's own criterion."""
        problem, fit, most = point.problem, point.fit, int(min(point.problem.tuning.working_set, 10**6))
        columns = np.union1d(candidates, fit.active)
        if len(columns) > max(most, len(fit.active)):
            regression = Regression.along(problem, fit.x, columns, fit.theta[len(fit.active) :])
            columns = regression.shortlist(fit.active, max(most * 2 // 3 - len(fit.active), most // 3))
        reduction = point.reduced(columns) if len(columns) > len(fit.active) else point.reduction
        if not np.isfinite(reduction.logdet):  # some candidate overflows
            columns, reduction = fit.active, point.reduction
        if criterion is None:
            roomy = reduction if 3 * len(columns) < problem.count else point.reduction
            criterion = Criterion.of(problem, fit, 1.0 if fit.noise.white else inflation_of(problem, roomy))
        return cls(point, columns, reduction, criterion)

    @property
    def design(self) -> Float[np.ndarray, "row parameter"]:
        return self.reduction.triangle[:, :-1]

    @cached_property
    def target(self) -> Float[np.ndarray, " row"]:
        return (
            self.design @ self.spread_out(self.point.fit.active, self.point.fit.theta) - self.reduction.triangle[:, -1]
        )

    def spread_out(self, active: Columns, theta: Theta) -> Float[np.ndarray, " parameter"]:
        """One model's parameters, with a zero for each other column."""
        whole = np.zeros(self.design.shape[1])
        whole[self.point.problem.terms.places(active, self.columns)] = theta
        return whole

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
            return misfit(problem, weights, squares) + self.point.normalisation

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
        point.problem.meter.count(25 * len(scores), len(scores) * self.design.size * (len(own) + 1) / 4)
        names = self.columns.tolist()
        return {tuple(names[j] for j in s): scores[s] for s in sorted(scores, key=scores.__getitem__)}

    def with_one_more(self, candidates: Columns) -> dict[Subset, float]:
        """The scores of the point's model with each of these candidates added."""
        own = self.point.fit.subset
        scores = self.selection.moves([tuple(self.places(own).tolist())])[1][0, -1, :-1]
        wanted = np.isin(self.columns, candidates) & np.isfinite(scores)
        return {tuple(sorted([*own, c])): score for c, score in zip(self.columns[wanted].tolist(), scores[wanted])}

    def solved(self, subset: Subset) -> tuple[Columns, Theta]:
        """A model's parameters, as the linear problem has them."""
        terms, fit, active = self.point.problem.terms, self.point.fit, np.array(subset, dtype=int)
        design = self.design[:, terms.places(active, self.columns)]
        start = np.r_[np.zeros(len(active)), fit.theta[len(fit.active) :]]  # a constant with no effect stays as it is
        return active, start + least_squares(design, self.target - design @ start, limits=terms.limits(active) - start)

    def proposal(self, subset: Subset) -> Linearisation:
        """That model, under the present noise."""
        active, theta = self.solved(subset)
        fit = replace(self.point.fit, active=active, theta=theta, ridge=0.0)
        point = Linearisation.at(self.point.problem, fit, self.point.weights)
        return point.restepped() if point.cost == np.inf else point

    @cached_property
    def last_state(self) -> tuple[int, np.ndarray, np.ndarray]:
        return last_state(self.point)

    def gaussian(self, subset: Subset, inflation: float) -> Gaussian:
        """Laplace's approximation to a model's posterior, on the linear problem."""
        point, problem, active = self.point, self.point.problem, np.array(subset, dtype=int)
        places, known = problem.terms.places(active, self.columns), np.isin(point.fit.active, active)
        theta = np.r_[np.zeros(len(active)), point.fit.theta[len(known) :]]
        theta[np.searchsorted(active, point.fit.active[known])] = point.fit.theta[: len(known)][known]
        design = self.design[:, places]
        if subset == point.fit.subset and problem.samples.unobserved_start is not None and not problem.model.rate_of:
            root, flat = root_with_free_starts(point, 1.0)
        else:
            root, flat = covariance_root(design, theta if subset == point.fit.subset else self.solved(subset)[1], 1.0)
        theta = theta + root @ np.linalg.lstsq(design @ root, self.target - design @ theta)[0]
        theta = theta.clip(*problem.terms.limits(active))
        step = np.append(self.spread_out(active, theta) - self.spread_out(point.fit.active, point.fit.theta), 1.0)
        squares = np.square(self.reduction.triangle @ step).sum()
        scale = 1.0 if problem.absolute else squares / max(problem.count - len(theta), 1)
        node, present, covariance = self.last_state
        shifts = self.reduction.shifts[node].cpu().numpy() * present[:, None]
        last = point.fit.x[node].cpu().numpy() * present + shifts @ step, shifts[:, places], covariance * scale
        noise, freedom = point.fit.noise.times(np.sqrt(scale)), max(problem.count / inflation - len(theta), 1)
        return Gaussian(active, theta, root * np.sqrt(scale * inflation), flat, *last, noise, freedom)

    def refit(self, subset: Subset, score: float = np.inf) -> Linearisation:
        """The model in full, with its own noise if under the present one it comes near `score`."""
        point, margin = self.proposal(subset), self.point.problem.tuning.margin
        hopeless = (score + margin - self.criterion.penalty(point.problem, point.fit.active)) * self.criterion.inflation
        point = descend(point, 12, hopeless=hopeless + 4 * margin)
        return settle(point) if point.result.deviance < hopeless else point

    def refit_rivals(self, ranked: dict[Subset, float], passed: Collection[Subset]) -> Refits:
        """Scores and refits of the subsets that might beat the point, up to the first that does.

        Where the linear problem proves far wrong, it is trusted only half as many terms away. Not so about a flawed
        model, from which small moves would only follow the flaw.
        """
        problem, own = self.point.problem, set(self.point.fit.active.tolist())
        margin = problem.tuning.margin
        refits: Refits = {}
        trusted = np.inf
        for subset, predicted in ranked.items():
            if predicted > self.score + margin or len(refits) >= problem.tuning.refits:
                break
            if subset in passed or (predicted > self.score - 1e-3 and own <= set(subset)):
                continue  # a small addition is judged well as it is
            if (distance := len(own.symmetric_difference(subset))) > trusted:
                continue
            refit = self.refit(subset, self.score)
            refits[subset] = self.criterion.score(problem, refit.result), refit
            if refits[subset][0] < min(self.score, predicted + margin) or problem.meter.spent:
                break
            if refits[subset][0] > max(self.score, predicted + problem.tuning.far) and self.point.fit.noise.white:
                trusted = max(distance // 2, 2)
        if problem.model.differing and own and self.winner(refits)[0] >= self.score:
            # The linear problem holds the spread between runs fixed, so it overrates the loss of a term.
            shorter = (s for s, score in self.ranked(len(own) - 1).items() if score < self.score + problem.tuning.far)
            for subset in islice((s for s in shorter if set(s) < own and s not in {*passed, *refits}), 1):
                refit = self.refit(subset)
                refits[subset] = self.criterion.score(problem, refit.result), refit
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
