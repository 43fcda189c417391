"""The choice of a solver, and of each segment's substeps."""

from dataclasses import dataclass
from functools import cached_property

import torch
from jaxtyping import Float, Int
from torch import Tensor

from polyode.fields.variables import PolynomialRates
from polyode.fitting.problem import Problem
from polyode.solvers.integrate import choose_substeps
from polyode.solvers.segments import Substeps
from polyode.solvers.tableaus import TABLEAUS, Tableau

STIFF = 30.0  # a decay this many times faster than the sampling calls for implicit steps
ROUGH = 1e-7  # at a tolerance above this, four stages are worth trying before twelve
NEWTON_WORK = 50  # an implicit step takes about as long as this many explicit stages
RK4_SUBSTEPS = 3  # more cost as much as one step of order 8
WILD = 2.2  # a field that needs more than WILD / tolerance^(1/8) substeps is far from any that the samples resolve


@dataclass(frozen=True)
class Stepping:
    solver: str
    counts: Int[Tensor, " segment"]

    @property
    def tableau(self) -> Tableau:
        return TABLEAUS[self.solver]

    @property
    def work(self) -> int:
        """Evaluations of the field, one after another, in one integration."""
        return len(self.substeps.under_way) * (NEWTON_WORK if self.tableau.implicit else len(self.tableau.b))

    @cached_property
    def substeps(self) -> Substeps:
        return Substeps(self.counts)


def choose_stepping(
    problem: Problem,
    field: PolynomialRates,
    x: Float[Tensor, "node state"],
    tolerance: Float[Tensor, "segment state"],
    previous: Stepping | None = None,
) -> Stepping:
    """Steps whose error is within `tolerance`. This is `previous` itself if that suffices and is not wasteful."""
    method, segments = problem.method, problem.samples.segments
    solvers = [method.solver]
    if method.solver == "auto":
        rough = previous.solver != "dop853" if previous else True
        solvers = ["rk4", "dop853"] if rough and tolerance.min() > ROUGH else ["dop853"]
        solvers = ["radau"] if _is_stiff(problem, field, x) else solvers
    if method.substeps:
        kept = previous and previous.solver == solvers[-1]
        counts = torch.full_like(segments.step, method.substeps, dtype=torch.long)
        return previous if previous and kept else Stepping(solvers[-1], counts)
    most = int(WILD * float(tolerance.mean(0).min()) ** (-1 / 8)) + RK4_SUBSTEPS
    for solver in solvers:
        known = previous if previous and previous.solver == solver else None
        limits = {"limit": most if solver == solvers[-1] else RK4_SUBSTEPS + 1} if method.solver == "auto" else {}
        guess = (known.counts + 1) // 2 if known else None
        counts = choose_substeps(field, x[:-1], segments, TABLEAUS[solver], tolerance, guess, **limits).counts
        if counts.max() <= RK4_SUBSTEPS:
            break
    if known and (counts <= known.counts + known.counts // 4).all() and 2 * counts.max() >= known.counts.max():
        return known
    return Stepping(solver, counts)


def _is_stiff(problem: Problem, field: PolynomialRates, x: Float[Tensor, "node state"]) -> bool:
    segments = problem.samples.segments
    jacobian = (field.jacobian(x[:-1], segments.drive_at(0.0)) * segments.step[:, None, None]).nan_to_num(0, 0, 0)
    suspect = jacobian[jacobian.abs().sum(2).amax(1) > STIFF]  # no eigenvalue is larger than this norm
    return bool(len(suspect) and torch.linalg.eigvals(suspect).real.min() < -STIFF)
