"""One implicit Runge-Kutta step, by Newton's method on all stages of all segments."""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor

from polyode.solvers.runge_kutta import on_device
from polyode.solvers.segments import Rates, Segments
from polyode.solvers.tableaus import Tableau

STIFF = 30.0  # a decay this many times faster than the sampling calls for implicit steps
NEWTON_ITERATIONS = 12  # one that needs more has too long a step, and fails
CONVERGED = 1e-8  # Newton's method squares a relative change of this size, which leaves rounding error


def state_jacobian(rates: Rates, x: Float[Tensor, "point state"], drive: Tensor | None) -> Tensor:
    """d rates / d states at each point: the field's own `jacobian` if it has one, or else by autograd."""
    if hasattr(rates, "jacobian"):
        return rates.jacobian(x, drive)
    with torch.enable_grad():
        x = x.detach().requires_grad_()
        rows = rates(x, drive).sum(0)
        return torch.stack([torch.autograd.grad(row, x, retain_graph=True)[0] for row in rows], dim=1)


def is_stiff(rates: Rates, x: Float[Tensor, "segment state"], segments: Segments) -> bool:
    jacobian = (state_jacobian(rates, x, segments.drive_at(0.0)) * segments.step[:, None, None]).nan_to_num(0, 0, 0)
    suspect = jacobian[jacobian.abs().sum(2).amax(1) > STIFF]  # no eigenvalue is larger than this norm
    return bool(len(suspect) and torch.linalg.eigvals(suspect.cpu()).real.min() < -STIFF)  # CUDA would loop over them


def implicit_step(
    rates: Rates,
    x: Float[Tensor, "segment state"],
    h: Float[Tensor, "segment 1"],
    drives: Sequence[Tensor | None],
    tableau: Tableau,
) -> tuple[Float[Tensor, "segment state"], list[Float[Tensor, "segment state"]]]:
    """Solves Xᵢ = x + h Σ aᵢⱼ f(Xⱼ); the last stage is the step's end. A segment that does not converge gives NaN.

    Only the last Newton update is recorded by autograd. At a root, its derivative is that of the implicit
    function theorem.
    """
    (segments, states), stages = x.shape, len(drives)
    drive = None if drives[0] is None else torch.stack(list(drives), dim=1).flatten(0, 1)  # type: ignore[arg-type]
    weights = h[:, :, None] * on_device(tableau, x.device)[0]
    identity = torch.eye(stages * states, dtype=x.dtype, device=x.device)

    def newton_update(points: Tensor) -> Tensor:
        flat = points.flatten(0, 1)
        with torch.no_grad():
            jacobian = state_jacobian(rates, flat, drive).reshape(segments, 1, stages, states, states)
            matrix = identity - (weights[..., None, None] * jacobian).transpose(2, 3).reshape(-1, *identity.shape)
        mismatch = points - x[:, None] - weights @ rates(flat, drive).reshape(points.shape)
        return torch.linalg.solve_ex(matrix, mismatch.reshape(segments, -1, 1)).result.reshape(points.shape)

    with torch.no_grad():
        points = x[:, None].expand(-1, stages, -1)
        for _ in range(NEWTON_ITERATIONS):
            points = points - (update := newton_update(points))
            moving = update.abs().amax((1, 2)) > CONVERGED * points.abs().amax((1, 2))
            if not moving.any():  # on a GPU, this waits once, to spare dozens of kernels for each iteration
                break
        points = points.masked_fill(moving[:, None, None], torch.nan)
    if torch.is_grad_enabled():
        points = points - newton_update(points)
    return points[:, -1], list(points.unbind(1))
