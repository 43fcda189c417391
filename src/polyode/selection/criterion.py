"""The score of a model: minus twice the log of its posterior probability, up to a constant."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float

from polyode.inference.elimination import Reduction
from polyode.inference.gauss_newton import Fit
from polyode.inference.noise import NoiseModel
from polyode.inference.problem import Problem
from polyode.solvers.least_squares import least_squares, projected
from polyode.solvers.subsets.moves import Scoring, Selection, Subset
from polyode.terms.scaled import Columns

REQUIRED = 1e7  # the penalty of lacking a required term: more than any fit can gain


@dataclass(frozen=True)
class Criterion:
    """score = deviance / inflation + the penalty on the model's terms. Scores compare under one criterion.

    The penalty is the Occam factor of Laplace's approximation under Zellner's g-prior, with the log prior of the terms.
    """

    per_term: float
    inflation: float = 1.0
    floor: float = -np.inf  # a deviance below which there is nothing to gain

    @classmethod
    def of(cls, problem: Problem, fit: Fit, inflation: float = 1.0) -> "Criterion":
        """A term's penalty is its Occam factor: log n as in BIC, and more when the noise is far below any real term."""
        noise, tuning = fit.noise, problem.tuning
        fewest = max(tuning.fewest_independent, tuning.fewest_per_term * max(len(fit.theta), len(noise.level)), 1)
        most = problem.count / fewest
        inflation = max(min(inflation, most), 1.0)
        return cls(
            np.log(problem.count + 1) + np.log1p((tuning.effect * signal_to_noise(problem, noise)) ** 2), inflation
        )

    def score(self, problem: Problem, fit: Fit) -> float:
        return self.score_of(problem, fit.subset, fit.deviance)

    def score_of(self, problem: Problem, subset: Subset, deviance: float) -> float:
        return float(self.discounted(problem, deviance)) + self.penalty(problem, np.array(subset, dtype=int))

    def discounted(self, problem: Problem, deviance: np.ndarray | float) -> np.ndarray | float:
        if self.floor > -np.inf:
            deviance = problem.count * np.logaddexp(deviance / problem.count, self.floor / problem.count)
        return deviance / self.inflation

    def penalty(self, problem: Problem, active: Columns) -> float:
        penalties = self.scoring(problem, active, np.zeros_like).given(np.arange(len(active)), active[:0])
        return penalties.by_size[0] * penalties.base

    def scoring(self, problem: Problem, columns: Columns, deviance: Callable, count: float = 0) -> Scoring:
        """For subsets of `columns`, whose sums of squares have this `deviance`.

        A monomial is paid for once, however many equations use it. Its penalty is that of naming it among those of
        its degree, and rises with the degree. Each term then pays for naming its equation or reaction.
        """
        terms, unknowns, exponents = problem.terms, problem.terms.unknowns, problem.model.exponents
        tuning = problem.tuning
        monomials, first, own, users = np.unique(terms.monomial[columns], True, True, True)
        order, shared = unknowns.degree[columns[first]], users > 1
        naming = 2 * np.log(terms.peers[order]) + order + _offset_penalty(problem, exponents[monomials])
        groups = [own[:, None] == np.flatnonzero(shared), *(np.isin(columns, g) for g in unknowns.required)]
        by_group = np.r_[naming[shared], np.full(len(unknowns.required), -REQUIRED)]
        steps = {0: tuning.any_term_penalty}
        if unknowns.open_degree:
            steps |= {3: tuning.cubic_penalty, 4: tuning.higher_penalty, 5: tuning.higher_penalty}
        groups.append(exponents[terms.monomial[columns]].sum(axis=1, keepdims=True) >= list(steps))
        by_group = np.r_[by_group, list(steps.values())]
        for users in terms.users_of_constants.values():  # a constant inside a feature is one more parameter
            groups.append(users[columns])
            by_group = np.r_[by_group, self.per_term]
        by_column = self.per_term + 2 * np.log(terms.sharers[terms.monomial[columns]]) + (naming * ~shared)[own]
        by_column += 2 * np.log(max(terms.peers[:3].sum() / tuning.small_library, 1))
        if unknowns.reactions:  # of reactions that fit alike, the one that moves fewer molecules
            by_column += 0.1 * np.abs(np.abs(unknowns.direction[columns]).sum(axis=1) - 2)
        # k terms leave n - k degrees of freedom, so each further one gains n / (n - k) times its due by chance.
        k, count = np.arange(len(columns) + 2), count or problem.count
        by_size = np.where(k < max(count, len(unknowns.required) + 1), count / np.maximum(count - k - 1, 0.5), np.inf)
        return Scoring(
            lambda squares: self.discounted(problem, deviance(squares)),
            by_size,
            REQUIRED * len(unknowns.required),
            by_column,
            np.column_stack(groups).astype(float),
            by_group,
            unknowns.signs[columns],
            unknowns.degree[columns],
        )


def evidence_score(problem: Problem, fit: Fit) -> float:
    """A score that compares across variants, where a given model's constants pay for themselves as terms do."""
    criterion, terms = Criterion.of(problem, fit), problem.terms
    score = criterion.score(problem, fit) if terms.searched else fit.deviance
    if terms.searched and terms.formulas and not len(fit.active):  # it has terms, though none is a candidate
        score += problem.tuning.any_term_penalty
    return score + criterion.per_term * (len(problem.model.constants) - len(terms.users_of_constants))


def _offset_penalty(problem: Problem, exponents: np.ndarray) -> Float[np.ndarray, " monomial"]:
    """A product with a state that barely changes, such as a temperature in kelvin, mimics the same term without it.

    On a scale with another zero that product would be several terms, so the simpler term is the likelier.
    """
    ratios = problem.offsets / problem.tuning.offset
    powers = exponents[:, : len(ratios)]
    return powers @ np.log1p(ratios**2) * (1 - 1 / np.maximum(exponents.sum(axis=1), 1))


def selection_of(problem: Problem, design: np.ndarray, target: np.ndarray, scoring: Scoring) -> Selection:
    """The choice among the candidates, once the constants, whose columns come last, have explained what they can."""
    held = np.arange(design.shape[1]) >= len(scoring.by_column)
    return Selection.of(*projected(design[:, ~held], target, design[:, held]), scoring)


def signal_to_noise(problem: Problem, noise: NoiseModel) -> float:
    """How many times the noise a state's spread is, typically."""
    return float(np.exp(np.log(problem.spread / noise.total)[problem.measured].mean()))


def effect_to_noise(problem: Problem, noise: NoiseModel) -> float:
    """How many times the noise a real term's effect is, at the least."""
    return problem.tuning.visible * signal_to_noise(problem, noise)


def inflation_of(problem: Problem, reduction: Reduction) -> float:
    """How much more the least-squares scores vary than independent, equal noise would make them: a sandwich estimate.

    Errors that follow one another, or that a few samples hold, carry less evidence than their number.
    """
    samples, design, target = problem.samples, reduction.triangle[:, :-1], reduction.triangle[:, -1]
    if not design.size:
        return 1.0
    size = np.linalg.norm(design, axis=0) + 1e-300
    _, singular, axes = np.linalg.svd(design / size, full_matrices=False)
    kept = singular > 1e-10
    steps = np.c_[
        np.pad((axes[kept] / size).T / singular[kept], ((0, 1), (0, 0))), np.append(least_squares(design, -target), 1.0)
    ]
    measured, dynamic = reduction.residuals(samples.tensor(steps))  # an orthonormal basis, and then the residuals
    scores = [(part[:, :, :-1] * part[:, :, -1:]).sum(1) for part in (measured, dynamic)]
    squares = float(measured[:, :, -1].square().sum() + dynamic[:, :, -1].square().sum())
    by_node, variance = samples.sum_by_node(scores[0]) + scores[1], squares / max(problem.count - kept.sum(), 1)
    return _long_run_variance(by_node) / (variance + 1e-300)


def redundancy(problem: Problem, white: Fit, with_memory: Fit) -> float:
    """The inflation of a white fit's residuals, from how much better noise with memory predicts them.

    For a first-order autoregression the gain in deviance is -log(1 - ρ²) a sample, and the inflation (1 + ρ)/(1 - ρ).
    """
    rho = np.sqrt(-np.expm1(-max(white.deviance - with_memory.deviance, 0) / problem.count))
    return float((1 + rho) / (1 - rho + 1e-300))


def _long_run_variance(scores: Float[torch.Tensor, "node column"]) -> float:
    """The variance of a column's total, on average, from sums over windows of the width that shows the most."""
    widths = [2**k for k in range(20) if k == 0 or 8 * 2**k <= len(scores)]
    sums = torch.constant_pad_nd(scores, (0, 0, widths[-1], widths[-1])).cumsum(0)
    return float(torch.stack([(sums[w:] - sums[:-w]).square().sum(0).mean() / w for w in widths]).max().nan_to_num())
