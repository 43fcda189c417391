"""Symmetric positive definite block-tridiagonal systems, in time linear in the number of blocks."""

import torch
from jaxtyping import Float
from scipy.linalg.lapack import dpbsv
from torch import Tensor

BANDED_WORK = 200  # block size × columns past which matrix products beat LAPACK's column-by-column substitution


def solve_block_tridiagonal(
    diagonal: Float[Tensor, "node state state"],
    below: Float[Tensor, "node-1 state state"],
    right: Float[Tensor, "node state column"],
) -> tuple[Float[Tensor, "node state column"], Float[Tensor, ""]]:
    """The solution and the log-determinant, which is not finite if the matrix is not positive definite.

    `right` may be overwritten.
    """
    small = right.is_cpu and right.shape[1] * right.shape[2] <= BANDED_WORK
    return (banded_cholesky if small else cyclic_reduction)(diagonal, below, right)


def banded_cholesky(diagonal: Tensor, below: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
    nodes, states, columns = right.shape
    # With each block's columns as rows, the band is what lies from the diagonal on: a skewed view.
    padded = diagonal.new_zeros(nodes, states, 3 * states)
    padded[:, :, :states], padded[:-1, :, states : 2 * states] = diagonal, below.mT
    band = padded.as_strided((nodes, states, 2 * states), (3 * states**2, 3 * states + 1, 1)).reshape(-1, 2 * states)
    factor, solution, failed = dpbsv(band.numpy().T, right.reshape(-1, columns).numpy(), lower=1, overwrite_ab=1)
    logdet = diagonal.new_tensor(torch.nan) if failed else 2 * torch.from_numpy(factor[0]).log().sum()
    return torch.from_numpy(solution).contiguous().view(right.shape), logdet


def cyclic_reduction(diagonal: Tensor, below: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
    """Eliminates every second node at once, and recurses on the others. It never waits for the device."""
    nodes, states, _ = right.shape
    factor, failed = torch.linalg.cholesky_ex(diagonal[::2])
    logdet = 2 * factor.diagonal(dim1=1, dim2=2).log().sum().masked_fill(failed.any(), torch.nan)
    identity = torch.eye(states, dtype=right.dtype, device=right.device)
    whiten = torch.linalg.solve_triangular(factor, identity, upper=False)
    own = whiten @ right[::2]
    if nodes == 1:
        return whiten.mT @ own, logdet
    kept, inner = nodes // 2, (nodes - 1) // 2  # the odd nodes, and those of them with an even node on both sides
    to_next, to_previous = whiten[:kept] @ below[::2].mT, whiten[1:] @ below[1::2]
    schur = torch.baddbmm(diagonal[1::2], to_next.mT, to_next, alpha=-1)
    reduced = torch.baddbmm(right[1::2], to_next.mT, own[:kept], alpha=-1)
    schur[:inner].baddbmm_(to_previous.mT, to_previous, alpha=-1)
    reduced[:inner].baddbmm_(to_previous.mT, own[1:], alpha=-1)
    odd, rest = cyclic_reduction(schur, -to_next[1:].mT @ to_previous[: kept - 1], reduced)
    own[:kept].baddbmm_(to_next, odd, alpha=-1)
    own[1:].baddbmm_(to_previous, odd[:inner], alpha=-1)
    right[::2], right[1::2] = whiten.mT @ own, odd
    return right, logdet + rest
