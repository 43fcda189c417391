"""Adaptive steps by torchdyn, with gradients by autograd or the adjoint method. Only this module knows torchdyn."""

from collections.abc import Callable

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torchdyn.core.problems import ODEProblem
from torchdyn.numerics.solvers.ode import DormandPrince45, Tsitouras45

from polyode.solvers.segments import Rates, Segments

METHODS = {"dopri5": DormandPrince45, "tsit5": Tsitouras45}
# Evaluations of the field in one pass. torchdyn never gives up, so a blow-up would hold it for ever.
BUDGET = 10_000


def integrate(
    rates: Callable[[], Rates],
    network: nn.Module,
    x: Float[Tensor, "segment state"],
    segments: Segments,
    method: str = "dopri5",
    tolerance: float = 1e-6,
    gradients: str = "autograd",
) -> Float[Tensor, "segment state"]:
    """The state at each segment's end. `rates()` builds the field from the weights of `network`.

    A blow-up, here or in the adjoint's pass, raises FloatingPointError.
    """
    # The adjoint method frees the graph of each evaluation, so its evaluations cannot share one.
    shared = None if gradients == "adjoint" else rates()
    field = UnitField(network, lambda x, drive: (shared or rates())(x, drive), segments)
    tolerances = dict.fromkeys(("atol", "rtol", "atol_adjoint", "rtol_adjoint"), tolerance)
    problem = ODEProblem(field, METHODS[method](torch.float64), sensitivity=gradients, **tolerances)
    _, states = problem(x, x.new_tensor([0.0, 1.0]))
    field.evaluations = 0
    return states[-1]


class UnitField(nn.Module):
    """Each segment's field against the fraction of it covered, so that segments with different times share one span."""

    def __init__(self, network: nn.Module, rates: Rates, segments: Segments) -> None:
        super().__init__()
        self.trained = nn.ParameterList(weight for weight in network.parameters() if weight.requires_grad)
        self.rates, self.segments, self.evaluations = rates, segments, 0

    def forward(self, t: Tensor, x: Float[Tensor, "segment state"], args: object = None) -> Tensor:
        self.evaluations += 1
        if self.evaluations > BUDGET or t.isnan().any():
            raise FloatingPointError("The adaptive solver cannot cross a segment.")
        # On a reversed span, torchdyn picks its first step at the negated time.
        return self.segments.step[:, None] * self.rates(x, self.segments.drive_at(t.abs().reshape(1, 1)))
