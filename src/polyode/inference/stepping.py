"""The choice of a solver, and of each segment's substeps."""

from dataclasses import dataclass
from functools import cached_property

import torch
from jaxtyping import Float, Int
from torch import Tensor

from polyode.inference.problem import Problem
from polyode.solvers.integrate import MAX_SUBSTEPS, choose_substeps
from polyode.solvers.radau import is_stiff
from polyode.solvers.segments import Substeps
from polyode.solvers.tableaus import TABLEAUS, Tableau
from polyode.terms.variables import PolynomialRates

ROUGH = 1e-7  # at a tolerance above this, four stages are worth trying before twelve
NEWTON_WORK = 50  # an implicit step takes about as long as this many explicit stages
LOOSER = 30.0  # a tolerance must grow by this factor before fewer substeps are tried
RK4_SUBSTEPS = 3  # more cost as much as one step of order 8
STABLE = {"rk4": 2.7, "dop853": 6.0}  # the decay in one step under which a method is stable; for others, 2
WILD = 2.2  # a field that needs more than WILD / tolerance^(1/8) substeps is far from any that the samples resolve


@dataclass(frozen=True)
class Stepping:
    solver: str
    counts: Int[Tensor, " node"]  # of substeps, in the segment that arrives at each node
    tolerance: float = 0.0  # the typical one that the counts were chosen for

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
    tolerance: Float[Tensor, "node state"],
    previous: Stepping | None = None,
) -> Stepping:
    """Steps whose error is within `tolerance`. This is `previous` itself if that suffices and is not wasteful."""
    method, segments, x = problem.method, problem.samples.arrivals, x[problem.samples.previous]
    if exact := problem.model.transition.solver:
        return previous or Stepping(exact, segments.step.round().long().clamp(min=1))
    solvers = [method.solver]
    if method.solver == "auto":
        rough = previous.solver != "dop853" if previous else True
        solvers = ["rk4", "dop853"] if rough and tolerance.min() > ROUGH else ["dop853"]
        solvers = ["radau"] if is_stiff(field, x, segments) else solvers
    if method.substeps:
        kept = previous and previous.solver == solvers[-1]
        counts = torch.full_like(segments.step, method.substeps, dtype=torch.long)
        return previous if previous and kept else Stepping(solvers[-1], counts)
    typical = float(tolerance.mean(0).min())
    most = int(WILD * typical ** (-1 / 8)) + RK4_SUBSTEPS
    for solver in solvers:
        known = previous if previous and previous.solver == solver and typical < LOOSER * previous.tolerance else None
        limits = {"limit": most if solver == solvers[-1] else RK4_SUBSTEPS + 1} if method.solver == "auto" else {}
        if solver == solvers[-1] and not problem.terms.searched:  # a given model may truly be that fast
            limits = {"rescue": MAX_SUBSTEPS}
        # Steps that were chosen before may err by a little more, or each change of the fit would change them.
        allowed, guess = (2 * tolerance, known.counts) if known else (tolerance, None)
        if not (problem.terms.searched or TABLEAUS[solver].implicit):
            # A fast state that is at rest shows no error, yet unstable steps would ruin its derivatives.
            decay = -field.jacobian(x, segments.drive_at(0.0)).diagonal(0, 1, 2).amin(1) * segments.step
            stable = (decay.nan_to_num(0, 0, 0) / STABLE.get(solver, 2.0)).ceil().clamp(1, MAX_SUBSTEPS).long()
            guess = stable if guess is None else torch.maximum(guess, stable)
        counts = choose_substeps(field, x, segments, TABLEAUS[solver], allowed, guess, **limits).counts
        problem.meter.count(40 * Stepping(solver, counts).work, 0)
        if counts.max() <= RK4_SUBSTEPS:
            break
    return known if known and (counts <= known.counts).all() else Stepping(solver, counts, typical)
