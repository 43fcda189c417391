"""Elimination of the latent states from the linearised problem, which leaves a small one for θ.

The residuals are (x + δx - y) / σ at each measurement and (xₖ₊₁ + δxₖ₊₁ - Φ - J δxₖ - G δθ) / slack at each link.
For any δθ the best δx solves one block-tridiagonal system H, and is linear in δθ.
"""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from polyode.inference.noise import Weights
from polyode.inference.samples import Samples
from polyode.solvers.block_tridiagonal import solve_block_tridiagonal
from polyode.solvers.least_squares import triangular
from polyode.solvers.sensitivity import Sensitivity


@dataclass(frozen=True)
class Reduction:
    """Each array, times (δθ, 1), gives what a step δθ leads to."""

    triangle: Float[np.ndarray, "column+1 column+1"]  # R of the residuals' QR factorisation
    residuals: Float[Tensor, "residual state column+1"]  # the measurements', then the links', each in sample order
    shifts: Float[Tensor, "node state column+1"]  # δx
    logdet: float  # of H; not finite if the linearisation is not
    probed: Float[Tensor, "residual state probe"]  # what is left of the probes


def eliminate(
    samples: Samples,
    weights: Weights,
    x: Float[Tensor, "node state"],
    path: Sensitivity,
    parameter_jacobian: Float[Tensor, "segment state column"],
    probes: Float[Tensor, "residual state probe"] | None = None,
) -> Reduction:
    """`probes` are further targets, already weighted, that are fitted by the states alone."""
    rows, last, extra = len(samples.y), parameter_jacobian.shape[2], 0 if probes is None else probes.shape[2]
    observation, link = weights.held[:, :, None], weights.continuity[:, :, None]
    # The work is done in place, since fresh memory for arrays this large costs more than the arithmetic.
    residuals = x.new_empty(rows + len(link), x.shape[1], last + 1 + extra)
    right = x.new_zeros(*x.shape, residuals.shape[2])

    # The weighted targets, of which the parameter_jacobian ask nothing at the measurements.
    asked, pushed = ((samples.y - samples.at_rows(x)) * weights.observation)[:, :, None], residuals[rows:]
    torch.mul(parameter_jacobian, link, out=pushed[:, :, :last])
    torch.mul(path.end - x[1:], weights.continuity, out=pushed[:, :, last])
    if probes is not None:
        asked = torch.cat([asked, probes[:rows] * (observation > 0)], dim=2)
        torch.mul(probes[rows:], link > 0, out=pushed[:, :, last + 1 :])
    carry = link * path.transition
    torch.mul(pushed, link, out=right[1:])
    _subtract_product(right[:-1], carry.mT, pushed)
    right[:, :, last:] += samples.sum_by_node(observation * asked)
    shifts, logdet = solve_block_tridiagonal(*normal_matrix(weights, path), right)

    torch.mul(samples.at_rows(shifts), observation, out=residuals[:rows])[:, :, last:] -= asked
    _subtract_product(pushed.neg_().addcmul_(shifts[1:], link), carry, shifts[:-1])
    own = residuals[:, :, : last + 1]
    flat = own.flatten(0, 1)
    triangle = triangular(flat.numpy()) if flat.is_cpu else torch.linalg.qr(flat, mode="r").R.cpu().numpy()
    finite = np.isfinite(triangle).all()
    return Reduction(
        triangle, own, shifts[:, :, : last + 1], float(logdet) if finite else np.nan, residuals[:, :, last + 1 :]
    )


def normal_matrix(weights: Weights, path: Sensitivity) -> tuple[Tensor, Tensor]:
    """H's diagonal blocks, and those below them."""
    pulled = weights.continuity[:, :, None] ** 2 * path.transition
    diagonal = torch.diag_embed(weights.precision)
    diagonal[:-1] += path.transition.mT @ pulled
    return diagonal, -pulled


def _subtract_product(
    total: Tensor, blocks: Float[Tensor, "n state state"], x: Float[Tensor, "n state column"]
) -> None:
    """total -= blocks @ x. On a CPU, a batch of tiny products is several times faster as a sum of broadcast ones."""
    if blocks.shape[2] > 4 or not x.is_cpu:
        total.baddbmm_(blocks, x, alpha=-1)
        return
    for column, row in zip(blocks.split(1, dim=2), x.split(1, dim=1)):
        total.addcmul_(column, row, value=-1)
