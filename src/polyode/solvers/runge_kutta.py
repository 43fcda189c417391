"""One explicit Runge-Kutta step, and a tableau in the forms that steps use."""

from collections.abc import Sequence
from functools import cache

import torch
from jaxtyping import Float
from torch import Tensor

from polyode.solvers.segments import Rates
from polyode.solvers.tableaus import Tableau


@cache
def _sparse_rows(tableau: Tableau) -> list[list[tuple[int, float]]]:
    return [[(j, float(weight)) for j, weight in enumerate(row) if weight] for row in [*tableau.a, tableau.b]]


@cache
def on_device(tableau: Tableau, device: torch.device) -> tuple[Float[Tensor, "stage stage"], Float[Tensor, " stage"]]:
    """Its a and b, copied once: a copy at each step would stall a GPU."""
    with torch.inference_mode(False):  # autograd may need them later
        return torch.as_tensor(tableau.a, device=device), torch.as_tensor(tableau.b, device=device)


def explicit_step(
    rates: Rates,
    x: Float[Tensor, "segment state"],
    h: Float[Tensor, "segment 1"],
    drives: Sequence[Tensor | None],
    tableau: Tableau,
) -> tuple[Float[Tensor, "segment state"], list[Float[Tensor, "segment state"]]]:
    """The state after the step, and the points at which its stages evaluated the field."""
    slopes: list[Tensor] = []
    points: list[Tensor] = []
    for row in _sparse_rows(tableau):
        point = x
        for j, weight in row:
            point = torch.addcmul(point, slopes[j], h, value=weight)
        if len(points) < len(drives):
            slopes.append(rates(point, drives[len(points)]))
            points.append(point)
    return point, points
