"""Fitted models with inferred states: what they cost, and which of their coordinates to show."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polyode.inference.gauss_newton import Fit
from polyode.inference.problem import Problem
from polyode.selection.criterion import evidence_score
from polyode.selection.hidden.sketch import Sketch

SAME = 4.0  # fits of one model converge to within this χ² of each other


@dataclass(frozen=True, eq=False)
class Realisation:
    """A model with inferred states, in one choice of coordinates."""

    problem: Problem
    fit: Fit

    @cached_property
    def sketch(self) -> Sketch:
        return Sketch.of(self.problem, self.fit)

    @cached_property
    def score(self) -> float:
        return evidence_score(self.problem, self.fit) + self.penalty

    @cached_property
    def penalty(self) -> float:
        """What the inferred states cost besides their free terms and their starts: their being there, and entries."""
        sketch, tuning, peers = self.sketch, self.problem.tuning, self.problem.terms.peers
        penalty = tuning.idle_penalty * self.is_conserved
        for state, (equation, monomial) in zip(sketch.inferred, sketch.entries):
            degree = min(sum(monomial), len(peers) - 1)
            penalty += tuning.hidden_penalty + 2 * np.log(state * peers[degree - 1]) + degree - 1
            if any(m == monomial and i != equation for i, m in sketch.terms):  # a monomial is paid for once
                penalty -= 2 * np.log(peers[degree]) + degree
        return float(penalty)

    @property
    def is_conserved(self) -> bool:
        """Whether an inferred state, plus a multiple of another state, stays as it is along each run."""
        samples, x = self.problem.samples, self.sketch.x
        lengths = np.diff(np.r_[samples.opens, len(x)])
        x = x - np.repeat(np.add.reduceat(x, samples.opens) / lengths[:, None], lengths, axis=0)
        x = x / (np.linalg.norm(x, axis=0) + 1e-300)
        return bool((1 - np.triu(x.T @ x, 1)[:, self.sketch.inferred] ** 2 < self.problem.tuning.steady**2).any())

    @property
    def has_dynamics(self) -> bool:
        """An inferred state with no terms is a constant that differs between runs."""
        return self.score < np.inf and {i for i, _ in self.sketch.terms} >= set(self.sketch.inferred)

    @property
    def has_linear_entries(self) -> bool:
        return all(sum(monomial) == 1 for _, monomial in self.sketch.entries)

    @property
    def compartments(self) -> int:
        """How many inferred states are amounts: never below zero, and at one end of a flow."""
        sketch, count = self.sketch, 0
        for state, (i, m) in zip(sketch.inferred, sketch.entries):
            amount = -sketch.x[:, state] * sketch.terms[i, m] * sketch.terms.get((state, m), 0.0)
            count += int(amount.min() > -self.problem.tuning.dip * amount.max())
        return count

    @property
    def is_second_order(self) -> bool:
        """Whether each measured state's rate is an inferred state, and nothing else."""
        measured, entries = self.problem.model.measured, self.sketch.entries
        rates = [(i, m) for i, m in self.sketch.terms if i < measured]
        return rates == list(entries) and [(i, sum(m)) for i, m in rates] == [(i, 1) for i in range(measured)]

    @property
    def unseen(self) -> float:
        """The typical size of the entries' terms."""
        sketch = self.sketch
        return float(np.abs(sketch.x[:, sketch.inferred] * [sketch.terms[each] for each in sketch.entries]).mean())

    def predicts_as(self, other: "Realisation") -> bool:
        """Whether the two are one model, as far as the measured states show."""
        apart = (self.sketch.x - other.sketch.x) / self.fit.noise.scatter
        return bool(np.square(apart[:, self.problem.measured]).sum() < SAME)


def preferred(forms: list[Realisation]) -> Realisation:
    """Of the best model's sparsest forms: compartments, or else a second-order equation, or else the least unseen."""
    least, margin = min(form.score for form in forms), forms[0].problem.tuning.margin
    best = min(forms, key=lambda form: (form.score > least + margin / 2, len(form.fit.active), form.score))
    close = (form for form in forms if form.score < best.score + margin)
    equals = [form for form in close if len(form.fit.active) <= len(best.fit.active) and form.predicts_as(best)]
    return min(
        equals, key=lambda form: (-form.compartments, form.is_second_order == bool(form.compartments), form.unseen)
    )
