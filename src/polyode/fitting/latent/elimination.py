"""Elimination of the latent states from the linearised problem, which leaves a small one for θ.

The residuals are (x + δx - y) / σ at each measurement and (xₖ₊₁ + δxₖ₊₁ - Φ - J δxₖ - G δθ) / slack at each link.
For any δθ the best δx solves one block-tridiagonal system H, and is linear in δθ.
"""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from polyode.fitting.latent.noise import Weights
from polyode.fitting.samples import Samples
from polyode.solvers.block_tridiagonal import solve_block_tridiagonal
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
    effects: Float[Tensor, "segment state column"],
    probes: Float[Tensor, "residual state probe"] | None = None,
) -> Reduction:
    """`probes` are further targets, already weighted, that are fitted by the states alone."""
    rows, last = len(samples.y), effects.shape[2]
    observation, link = weights.held[:, :, None], weights.link[:, :, None]
    # The weighted targets, of which the effects ask nothing at the measurements.
    asked = ((samples.y - samples.at_rows(x)) * weights.observation)[:, :, None]
    pushed = torch.cat([effects, (path.end - x[1:])[:, :, None]], dim=2) * link
    if probes is not None:
        asked = torch.cat([asked, probes[:rows] * (observation > 0)], dim=2)
        pushed = torch.cat([pushed, probes[rows:] * (link > 0)], dim=2)

    carry = link * path.transition
    right = _normal_right(carry, link, pushed)
    right[:, :, last:] += samples.sum_by_node(observation * asked)
    shifts, logdet = solve_block_tridiagonal(*normal_matrix(weights, path), right)

    residuals = x.new_empty(rows + len(link), *right.shape[1:])
    torch.mul(samples.at_rows(shifts), observation, out=residuals[:rows])[:, :, last:] -= asked
    torch.mul(shifts[1:], link, out=residuals[rows:]).sub_(pushed).sub_(block_product(carry, shifts[:-1]))
    own = residuals[:, :, : last + 1]
    triangle = torch.linalg.qr(own.reshape(-1, last + 1), mode="r").R.cpu().numpy()
    finite = np.isfinite(triangle).all()
    return Reduction(
        triangle, own, shifts[:, :, : last + 1], float(logdet) if finite else np.nan, residuals[:, :, last + 1 :]
    )


def normal_matrix(weights: Weights, path: Sensitivity) -> tuple[Tensor, Tensor]:
    """H's diagonal blocks, and those below them."""
    pulled = weights.link[:, :, None] ** 2 * path.transition
    diagonal = torch.diag_embed(weights.precision)
    diagonal[:-1] += path.transition.mT @ pulled
    return diagonal, -pulled


def _normal_right(carry: Tensor, link: Tensor, pushed: Tensor) -> Float[Tensor, "node state column"]:
    right = torch.constant_pad_nd(link * pushed, (0, 0, 0, 0, 1, 0))
    right[:-1] -= block_product(carry.mT, pushed)
    return right


def block_product(blocks: Float[Tensor, "n state state"], x: Float[Tensor, "n state column"]) -> Tensor:
    """blocks @ x. On a CPU, a batch of tiny products is several times faster as a sum of broadcast ones."""
    if blocks.shape[2] > 4 or not x.is_cpu:
        return blocks @ x
    (column, row), *others = zip(blocks.split(1, dim=2), x.split(1, dim=1))
    total = column * row
    for column, row in others:
        total.addcmul_(column, row)
    return total
