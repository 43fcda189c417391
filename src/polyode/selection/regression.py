"""The integral form of the equations along given states: a linear regression that needs no solver.

y(tₖ₊₁) - y(tₖ) = Σ θ ∫ monomial dt, by Simpson's rule. It starts the search, and screens large libraries.
"""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from scipy.linalg.lapack import dpbtrf, dtbtrs
from torch import Tensor

from polyode.inference.problem import Problem
from polyode.inference.smoothing import neighbours
from polyode.selection.criterion import Criterion
from polyode.solvers.least_squares import least_squares, projected, triangular
from polyode.solvers.subsets.moves import Selection
from polyode.solvers.subsets.search import best_subsets
from polyode.terms.scaled import Columns, Theta

# Variances of the error in a rate, over that of a measurement: from integrating the data to differencing them.
LOOSENESS = (0.01, 0.3, 10.0)
QUADRATURE = 1e-5  # a relative residual this small is the integration rule's own, and asks for no more terms


@dataclass(frozen=True)
class Block:
    """A regression that shares no candidate with any other."""

    columns: Columns
    design: Float[np.ndarray, "row column"]
    target: Float[np.ndarray, " row"]
    count: int


@dataclass(frozen=True)
class Regression:
    problem: Problem
    blocks: list[Block]
    monomials: Columns
    integrals: Float[np.ndarray, "segment monomial"]
    rises: Float[np.ndarray, "segment state"]  # of the given states
    constants: Theta

    @classmethod
    def along(
        cls, problem: Problem, x: Float[Tensor, "node state"], columns: Columns, constants: Theta
    ) -> "Regression":
        """The features take these `constants`. A known term with a constant has a free coefficient here."""
        terms, samples = problem.terms, problem.samples
        monomials = np.union1d(terms.monomial[columns], np.flatnonzero(terms.offset.any(axis=0)))
        monomials = np.union1d(monomials, np.array([j for _, j in terms.formulas], dtype=int))
        integrals, states = _integrals(problem, x, monomials, constants)[samples.unbroken], x.cpu().numpy()
        kept = slice(states.shape[1])
        values = np.where(((samples.counts > 0) & ~problem.smooth.suspects)[:, kept], samples.means[:, kept], states)
        carried = problem.model.transition.carry * (states[:-1] * samples.dt[:, None])[samples.unbroken]
        targets = samples.rises(values) + carried - integrals @ terms.offset[:, monomials].T
        design, targets, errors = _whiten(problem, integrals, targets)

        direction, place = terms.direction[columns], np.searchsorted(monomials, terms.monomial[columns])
        if (np.count_nonzero(direction, axis=1) == 1).all():
            known = [np.searchsorted(monomials, [j for i, j in terms.formulas if i == k]) for k in range(x.shape[1])]
            blocks = [
                Block(
                    columns[own],
                    *projected(design[:, place[own]] * direction[own, state], target, design[:, known[state]]),
                    len(integrals),
                )
                for state, target in enumerate(targets.T)
                if (own := direction[:, state] != 0).any()
            ]
        else:
            joint = np.concatenate([design[:, place] * along / error for along, error in zip(direction.T, errors)])
            blocks = [Block(columns, joint, (targets / errors).T.ravel(), targets.shape[1] * len(integrals))]
        return cls(problem, blocks, monomials, integrals, samples.rises(states) + carried, constants)

    def ranked(self, block: Block, trusted: float, seed: Columns | None = None) -> list[Columns]:
        """The block's best subsets, as indices into its columns. Each state counts as `trusted` samples at most."""
        count = min(block.count, trusted * block.count / len(self.integrals))
        floor = QUADRATURE**2 * (block.target @ block.target) + 1e-300
        criterion = Criterion(np.log(block.count + 1))
        scoring = criterion.scoring(self.problem, block.columns, lambda rss: count * np.log(rss + floor), block.count)
        seeds = [] if seed is None else [tuple(np.flatnonzero(np.isin(block.columns, seed)).tolist())]
        return [
            np.array(s, dtype=int)
            for s in best_subsets(Selection.of(block.design, block.target, scoring), seeds, climb=not any(seeds))
        ]

    def sparse(self, trusted: float) -> tuple[Columns, Theta]:
        chosen = [(block, self.ranked(block, trusted)[0]) for block in self.blocks]
        signs = self.problem.terms.unknowns.signs
        return self._in_order(
            [block.columns[own] for block, own in chosen],
            [
                least_squares(block.design[:, own], block.target, signs=signs[block.columns[own]])
                for block, own in chosen
            ],
        )

    def dense(self, damping: float) -> tuple[Columns, Theta]:
        signs = self.problem.terms.unknowns.signs
        thetas = [least_squares(b.design, b.target, damping, signs[b.columns]) for b in self.blocks]
        return self._in_order([block.columns for block in self.blocks], thetas)

    def shortlist(self, active: Columns, size: int) -> Columns:
        """The active candidates, and about `size` others from each block's best subsets."""
        lists = [active]
        for block in self.blocks:
            met = block.columns[np.concatenate(self.ranked(block, self.problem.tuning.screening, active))]
            others = list(dict.fromkeys(met[~np.isin(met, active)].tolist()))
            lists.append(np.array(others[: -(-size // len(self.blocks))], dtype=int))
        return np.unique(np.concatenate(lists))

    def process_noise(self, active: Columns, theta: Theta) -> Float[np.ndarray, " state"]:
        """How far a segment ends from the given states, typically."""
        rest = self.rises - self.integrals @ self.problem.terms.coefficients(active, theta)[:, self.monomials].T
        return np.sqrt(np.mean(rest**2 / self.problem.samples.dt[self.problem.samples.unbroken, None], axis=0))

    def _in_order(self, columns: list[Columns], thetas: list[Theta]) -> tuple[Columns, Theta]:
        active = np.concatenate([np.zeros(0, dtype=int), *columns])
        order = np.argsort(active)
        return active[order], np.r_[np.concatenate([np.zeros(0), *thetas])[order], self.constants]


def _integrals(
    problem: Problem, x: Tensor, monomials: Columns, constants: Theta
) -> Float[np.ndarray, "segment monomial"]:
    """Each segment's midpoint lies on the cubic through the four nodes around it, or as many as its run has."""
    samples, terms = problem.samples, problem.terms
    stencil = neighbours(samples.piece, 2)[:-1, 1:]
    distinct = np.diff(stencil, axis=1, prepend=-1) != 0
    t = (samples.t[stencil] - samples.t[:-1, None]) / samples.units.time - samples.dt[:, None] / 2
    apart = t[:, None, :] - t[:, :, None]
    weights = np.divide(t[:, None, :], apart, out=np.ones_like(apart), where=distinct[:, None, :] & (apart != 0))
    middle = (x[samples.tensor(stencil)] * samples.tensor(weights.prod(axis=2) * distinct)[:, :, None]).sum(1)
    evaluate, segments = terms.monomials(monomials), samples.segments
    total = sum(
        weight * evaluate(terms.variables(states, segments.drive_at(fraction), terms.constants(constants)))
        for weight, fraction, states in zip(
            problem.model.transition.quadrature, (0.0, 0.5, 1.0), (x[:-1], middle, x[1:])
        )
        if weight
    )
    return torch.nan_to_num(total * segments.step, 0.0, 0.0, 0.0).T.cpu().numpy()


def _whiten(problem: Problem, integrals: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The design and targets by generalised least squares, compressed by QR, and each state's residual size.

    A rise holds the errors of two measurements, shared with its neighbours, and an error in the rate times its length.
    """
    samples, (rows, width) = problem.samples, integrals.shape
    dt, joined = samples.dt[samples.unbroken], np.diff(np.flatnonzero(samples.unbroken), append=-1) == 1
    roomy, best = rows > 2 * width, None
    for looseness in LOOSENESS if roomy else LOOSENESS[1:2]:
        factor, _ = dpbtrf(np.array([2 + looseness * dt**2, -1.0 * joined]), lower=1)
        triangle = triangular(dtbtrs(factor, np.c_[integrals, targets], uplo="L")[0])
        errors = np.linalg.norm(triangle[width if roomy else 0 :, width:], axis=0) + 1e-12
        deviance = rows * np.log(errors).mean() + np.log(factor[0]).sum()
        if best is None or deviance < best[0]:
            best = deviance, triangle[:, :width], triangle[:, width:], errors
    assert best is not None
    return best[1:]
