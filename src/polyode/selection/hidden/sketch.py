"""A fit with inferred states as bare polynomials, which can change coordinates and move between problems.

An inferred state h has no scale of its own. So one term through which it enters the equation of an earlier state, its
entry, has a fixed coefficient. All the other terms are searched as usual.
"""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float

from polyode.inference.gauss_newton import Fit, Linearisation
from polyode.inference.noise import NoiseModel
from polyode.inference.problem import Problem
from polyode.inference.reconstruction import reconstructed
from polyode.selection.starts import along
from polyode.terms.scaled import Theta

Place = tuple[int, tuple[int, ...]]  # of a term: its equation, and its monomial's exponents


@dataclass(frozen=True)
class Sketch:
    """In scaled units, which for the measured states are the same in every problem."""

    terms: dict[Place, float]
    constants: Theta
    x: Float[np.ndarray, "node state"]
    noise: NoiseModel
    entries: tuple[Place, ...]  # one for each inferred state

    @classmethod
    def of(cls, problem: Problem, fit: Fit) -> "Sketch":
        exponents, table = problem.model.exponents.tolist(), problem.terms.coefficients(fit.active, fit.theta)
        terms = {(i, tuple(exponents[j])): table[i, j] for i, j in np.argwhere(table).tolist()}
        entries = tuple((i, tuple(exponents[j])) for i, j in problem.entries.values())
        return cls(terms, fit.theta[len(fit.active) :], fit.x.cpu().numpy(), fit.noise, entries)

    @property
    def inferred(self) -> range:
        return range(self.x.shape[1] - len(self.entries), self.x.shape[1])

    def scaled(self, state: int, factor: float) -> "Sketch":
        """The same model, with this state multiplied by a factor."""
        terms = {(i, m): c * factor ** ((i == state) - m[state]) for (i, m), c in self.terms.items()}
        factors, noise = np.where(np.arange(self.x.shape[1]) == state, factor, 1.0), self.noise
        noise = replace(noise, level=noise.level * abs(factors), process_noise=noise.process_noise * abs(factors))
        return replace(self, terms=terms, x=self.x * factors, noise=noise)

    def in_problem(self, problem: Problem) -> Linearisation:
        """Scaled to the problem's entries, and without the terms that it rules out."""
        sketch, terms = self, problem.terms
        monomials = {tuple(row): j for j, row in enumerate(problem.model.exponents.tolist())}
        for state, (i, m) in zip(self.inferred, self.entries):
            sketch = sketch.scaled(state, sketch.terms[i, m] / terms.offset[i, monomials[m]])
        table = np.zeros(terms.offset.shape)
        for (i, m), value in sketch.terms.items():
            if m in monomials:
                table[i, monomials[m]] = value
        values = table[terms.direction.argmax(axis=1), terms.monomial]
        active = np.flatnonzero((values != 0) & (values * terms.unknowns.signs >= 0))
        theta = np.r_[values[active], self.constants]
        if len(sketch.x) != len(problem.samples.t):  # it was fitted to an excerpt
            return along(problem, reconstructed(problem, problem.smooth, active, theta), active, theta)
        x, noise = problem.samples.tensor(sketch.x), sketch.noise
        if (noise.process_noise * ~problem.has_process_noise).any():
            return along(problem, replace(problem.smooth, values=sketch.x), active, theta)
        return Linearisation.fresh(problem, active, theta, x, noise.along(x))
