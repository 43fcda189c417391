"""A network's flow across segments: by a tableau with error-controlled substeps, or by torchdyn."""

from collections.abc import Callable
from functools import partial

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from polyode.lightning.adjoint import PolynomialCrossing
from polyode.solvers.integrate import choose_substeps, integrate
from polyode.solvers.radau import is_stiff
from polyode.solvers.segments import Rates, Segments, Substeps
from polyode.solvers.tableaus import TABLEAUS
from polyode.terms.network import Network
from polyode.terms.polynomial import Polynomial
from polyode.terms.variables import VariableMap

# From the states at the starts of the numbered segments to those at their ends.
Cross = Callable[[Float[Tensor, "segment state"], Int[Tensor, " segment"]], Float[Tensor, "segment state"]]

MAX_SUBSTEPS = 64  # every one is paid for at each of thousands of steps
AUTO = "dopri5"


class Flow(nn.Module):
    def __init__(self, network: Network, variables: VariableMap, segments: Segments) -> None:
        super().__init__()
        self.network, self.variables, self.segments = network, variables, segments

    def rates(self) -> Rates:
        field = self.network.field()
        return lambda x, drive: field(self.variables(x, drive))

    def crossing(self) -> Cross:
        """For the weights as they are now."""
        raise NotImplementedError

    def control(self, x: Float[Tensor, "segment state"], index: Int[Tensor, " segment"], tolerance: Tensor) -> None:
        """Keep the solver's error on these segments under `tolerance`, if it does not see to that itself."""


class TableauFlow(Flow):
    """`solver="auto"` is explicit until the field is stiff, and then Radau."""

    counts: Int[Tensor, " segment"]

    def __init__(
        self, network: Network, variables: VariableMap, segments: Segments, solver: str, substeps: int | None = None
    ) -> None:
        super().__init__(network, variables, segments)
        self.auto, self.fixed = solver == "auto", substeps
        self.solver = AUTO if self.auto else solver
        self.register_buffer("counts", torch.ones_like(segments.step, dtype=torch.long))

    def crossing(self) -> Cross:
        field, tableau = self.network.field(), TABLEAUS[self.solver]

        def cross(x: Tensor, index: Tensor) -> Tensor:
            steps = (self.segments.select(index), tableau, self.fixed or Substeps(self.counts[index]))
            if isinstance(field, Polynomial) and not (
                tableau.implicit or self.variables.features or self.network.unused
            ):
                return PolynomialCrossing.apply(x, field.coefficients, field.monomials, self.variables, *steps)
            return integrate(lambda x, drive: field(self.variables(x, drive)), x, *steps)

        return cross

    @torch.no_grad()
    def control(self, x: Float[Tensor, "segment state"], index: Int[Tensor, " segment"], tolerance: Tensor) -> None:
        if self.fixed is None:
            rates, segments = self.rates(), self.segments.select(index)
            if self.auto and self.solver == AUTO and is_stiff(rates, x, segments):
                self.solver = "radau"
            tableau = TABLEAUS[self.solver]
            self.counts[index] = choose_substeps(rates, x, segments, tableau, tolerance, limit=MAX_SUBSTEPS).counts

    def get_extra_state(self) -> str:
        return self.solver

    def set_extra_state(self, state: str) -> None:
        self.solver = state


class AdaptiveFlow(Flow):
    """`options` are those of `solvers.torchdyn.integrate`."""

    def __init__(self, network: Network, variables: VariableMap, segments: Segments, **options: str | float) -> None:
        from polyode.solvers import torchdyn  # slow to import

        super().__init__(network, variables, segments)
        self.integrate: Callable[..., Tensor] = partial(torchdyn.integrate, **options)  # type: ignore[arg-type]

    def crossing(self) -> Cross:
        return lambda x, index: self.integrate(self.rates, self.network, x, self.segments.select(index))
