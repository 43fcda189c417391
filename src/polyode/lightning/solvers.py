"""How `NeuralODE` crosses segments: by a tableau with error-controlled substeps, or by torchdyn."""

from collections.abc import Callable
from typing import Any

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from polyode.errors import InputError
from polyode.lightning.adjoint import PolynomialCrossing
from polyode.solvers.integrate import choose_substeps, integrate
from polyode.solvers.radau import is_stiff
from polyode.solvers.segments import Segments, Substeps
from polyode.solvers.tableaus import TABLEAUS, Tableau, registered
from polyode.terms.field import VectorField
from polyode.terms.pinet import PiNet
from polyode.terms.polynomial import Polynomial

# From the states at the starts of the numbered segments to those at their ends.
Flow = Callable[[Float[Tensor, "segment state"], Int[Tensor, " segment"]], Float[Tensor, "segment state"]]

MAX_SUBSTEPS = 64  # every one is paid for at each of thousands of steps
AUTO = "dopri5"


class Solver(nn.Module):
    """A subclass gives `flow`. `segments` are those of the training data, and then those of the validation data."""

    step: Float[Tensor, " segment"]
    drive: Float[Tensor, "segment power drive"] | None
    may_raise = False  # FloatingPointError, on a blow-up, in the forward or the backward pass

    def prepare(self, segments: Segments) -> None:
        self.register_buffer("step", segments.step, persistent=False)
        self.register_buffer("drive", segments.drive, persistent=False)

    @property
    def segments(self) -> Segments:
        return Segments(self.step, self.drive)

    def flow(self, field: VectorField) -> Flow:
        """For the weights as they are now."""
        raise NotImplementedError

    def control(self, field: VectorField, x: Tensor, index: Int[Tensor, " segment"], tolerance: Tensor) -> bool:
        """Keeps the error on these segments, from the starts `x`, under `tolerance`. True if that took more work."""
        return False


class RungeKutta(Solver):
    """Equal substeps across each segment.

    Parameters
    ----------
    tableau : str or Tableau
        "auto" is explicit until the field is stiff, and then Radau.
    substeps : int
        For every segment. By default each has as many as keep its error well under the residuals.
    """

    counts: Int[Tensor, " segment"]

    def __init__(self, tableau: str | Tableau = "auto", substeps: int | None = None) -> None:
        super().__init__()
        self.asked = registered(tableau) if isinstance(tableau, Tableau) else tableau
        self.tableau, self.substeps = AUTO if self.asked == "auto" else self.asked, substeps
        if self.tableau not in TABLEAUS:
            raise InputError(f"There is no solver {tableau!r}. Use one of auto, {', '.join(TABLEAUS)}.")
        self.register_buffer("counts", torch.zeros(0, dtype=torch.long), persistent=False)

    def prepare(self, segments: Segments) -> None:
        super().prepare(segments)
        self.counts = torch.ones(len(segments), dtype=torch.long)

    def flow(self, field: VectorField) -> Flow:
        tableau, segments = TABLEAUS[self.tableau], self.segments
        alone = not (field.has_known_terms or field.model.features) and len(field.columns) == len(field.model.variables)
        learned = field.learned() if alone and isinstance(field.network, PiNet) and not tableau.implicit else None
        rates = None if isinstance(learned, Polynomial) else field.rates()

        def cross(x: Tensor, index: Tensor) -> Tensor:
            steps = (segments.select(index), tableau, self.substeps or Substeps(self.counts[index]))
            if rates is not None:
                return integrate(rates, x, *steps)
            assert isinstance(learned, Polynomial)
            return PolynomialCrossing.apply(x, learned.coefficients, learned.monomials, field.variables, *steps)

        return cross

    def control(self, field: VectorField, x: Tensor, index: Int[Tensor, " segment"], tolerance: Tensor) -> bool:
        if self.substeps:
            return False
        rates, segments, before = field.rates(), self.segments.select(index), self.counts[index]
        if self.asked == "auto" and self.tableau == AUTO and is_stiff(rates, x, segments):
            self.tableau = "radau"
        counts = choose_substeps(rates, x, segments, TABLEAUS[self.tableau], tolerance, limit=MAX_SUBSTEPS).counts
        self.counts[index] = counts
        return bool((counts > before).any())

    def get_extra_state(self) -> dict[str, Any]:
        return {"stiff": self.tableau == "radau", "counts": self.counts}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        if self.asked == "auto":
            self.tableau = "radau" if state["stiff"] else AUTO
        shared = min(len(self.counts), len(state["counts"]))
        self.counts[:shared] = state["counts"][:shared]


class Exact(Solver):
    """For a transition, such as a map, that one step for each unit of scaled time gives exactly."""

    def flow(self, field: VectorField) -> Flow:
        rates, tableau = field.rates(field.model.transition.carry), TABLEAUS[field.model.transition.solver or ""]

        def cross(x: Tensor, index: Tensor) -> Tensor:
            segments = self.segments.select(index)
            return integrate(rates, x, segments, tableau, Substeps(segments.step.round().long().clamp(min=1)))

        return cross


class Torchdyn(Solver):
    """Adaptive steps by torchdyn.

    Parameters
    ----------
    method : "dopri5" or "tsit5"
    tolerance : float
        Absolute and relative, in scaled units.
    gradients : "autograd" or "adjoint"
    """

    may_raise = True

    def __init__(self, method: str = "dopri5", tolerance: float = 1e-6, gradients: str = "autograd") -> None:
        super().__init__()
        self.options = (method, tolerance, gradients)

    def flow(self, field: VectorField) -> Flow:
        from polyode.solvers import torchdyn  # slow to import

        return lambda x, index: torchdyn.integrate(field.rates, field, x, self.segments.select(index), *self.options)
