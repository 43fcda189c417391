"""Elimination of the latent states from the linearised problem, which leaves a small one for θ.

Each measurement has a residual (h(x + δx) - y) / σ, and each node a continuity residual
(xₖ + δxₖ - Φₖ - Jₖ δxₖ₋₁ - Gₖ δθ) / sₖ, where Φₖ is the state that the node before leads to, or its run's start.
For any δθ the best δx solves one block-tridiagonal system H, and is linear in δθ. This is a Kalman smoother, run on
all the columns of the Jacobian at once.
"""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from polyode.inference.samples import Samples
from polyode.solvers.block_tridiagonal import solve_block_tridiagonal
from polyode.solvers.least_squares import triangular


@dataclass(frozen=True)
class Measurements:
    """The measurements' residuals, in standard deviations. A column is a state, or after those an observation."""

    residual: Float[Tensor, "row column"]
    slope: Float[Tensor, "row column"]  # d residual / d fitted value
    correlation: Float[Tensor, "row column"] | None = None  # of each error with that in the row before
    by_state: Float[Tensor, "row observation state"] | None = None  # the observations' Jacobian
    by_constants: Float[Tensor, "row observation constant"] | None = None

    def whitened(self, values: Float[Tensor, "row column _"]) -> Tensor:
        """(rₖ - ρ rₖ₋₁) / √(1 - ρ²), which is white if r is a first-order autoregression."""
        if self.correlation is None:
            return values
        rho = self.correlation[:, :, None]
        return (values - rho * values.roll(1, 0)) * (1 - rho**2).rsqrt()

    def apply(self, shifts: Float[Tensor, "row state _"]) -> Float[Tensor, "row column _"]:
        """The whitened residuals' Jacobian in the states, times these shifts."""
        moved = shifts if self.by_state is None else torch.cat([shifts, self.by_state @ shifts], dim=1)
        return self.whitened(moved * self.slope[:, :, None])

    def transposed(self, values: Float[Tensor, "row column _"]) -> Float[Tensor, "row state _"]:
        if self.correlation is not None:
            rho = self.correlation[:, :, None]
            values = values * (1 - rho**2).rsqrt()
            values = values - (rho * values).roll(-1, 0)
        values = values * self.slope[:, :, None]
        if self.by_state is None:
            return values
        states = self.by_state.shape[2]
        return values[:, :states] + self.by_state.mT @ values[:, states:]

    def normal_blocks(self) -> tuple[Float[Tensor, "row state state"], Float[Tensor, "row state state"] | None]:
        """Of the Jacobian's transpose times itself: on the diagonal, and between each row and the one before."""
        if self.correlation is None:
            return self._gram(self.slope**2, 0), None
        rho, precision = self.correlation, 1 / (1 - self.correlation**2)
        own = self._gram(self.slope**2 * (precision + (rho**2 * precision).roll(-1, 0)), 0)
        return own, self._gram(-self.slope * self.slope.roll(1, 0) * rho * precision, 1)

    def _gram(self, weights: Float[Tensor, "row column"], lag: int) -> Tensor:
        if self.by_state is None:
            return torch.diag_embed(weights)
        states = self.by_state.shape[2]
        observed = self.by_state.mT @ (weights[:, states:, None] * self.by_state.roll(lag, 0))
        return torch.diag_embed(weights[:, :states]) + observed


@dataclass(frozen=True)
class Continuity:
    """Each node's distance from the state that the model leads it to expect."""

    gap: Float[Tensor, "node state"]
    weight: Float[Tensor, "node state"]
    transition: Float[Tensor, "node state state"]  # J: zero at a run's first node
    own: Float[Tensor, "node state state"] | None = None  # d gap / d the node's state, if not the identity


@dataclass(frozen=True)
class Reduction:
    """Each array, times (δθ, 1), gives what a step δθ leads to. Any probes' columns follow those."""

    triangle: Float[np.ndarray, "parameter+1 parameter+1"]  # R of the residuals' QR factorisation
    measurements: Float[Tensor, "row column parameter+1+probe"]  # the whitened residuals
    continuity: Float[Tensor, "node state parameter+1+probe"]
    shifts: Float[Tensor, "node state parameter+1"]  # δx
    logdet: float  # of H; not finite if the linearisation is not

    def residuals(self, steps: Float[Tensor, "parameter+1 *step"]) -> tuple[Tensor, Tensor]:
        return self.measurements[:, :, : len(steps)] @ steps, self.continuity[:, :, : len(steps)] @ steps


def eliminate(
    samples: Samples,
    measurements: Measurements,
    continuity: Continuity,
    parameter_jacobian: Float[Tensor, "node state parameter"],
    probes: tuple[Tensor, Tensor] | None = None,
) -> Reduction:
    """`probes` are further whitened residuals, of the measurements and of continuity, that the states alone fit."""
    (nodes, states, last), weight = parameter_jacobian.shape, continuity.weight[:, :, None]
    # The work is done in place, since fresh memory for arrays this large costs more than the arithmetic.
    width, split = last + 1 + (0 if probes is None else probes[0].shape[2]), measurements.residual.numel()
    residuals = weight.new_empty(split + nodes * states, width)
    measured, dynamic = residuals[:split].view(len(samples.y), -1, width), residuals[split:].view(nodes, states, width)

    # The residuals before the states move. Most parameters do not enter a measurement directly.
    torch.mul(parameter_jacobian, -weight, out=dynamic[:, :, :last])
    torch.mul(continuity.gap, continuity.weight, out=dynamic[:, :, last])
    direct = measurements.residual[:, :, None]
    if measurements.by_constants is not None and last:
        by_constants = torch.constant_pad_nd(measurements.by_constants, (0, 0, states, 0))
        direct = torch.cat([by_constants * measurements.slope[:, :, None], direct], dim=2)
    direct = measurements.whitened(direct)
    if probes is not None:
        direct = torch.cat([direct, probes[0] * (measurements.slope != 0)[:, :, None]], dim=2)
        torch.mul(probes[1], weight > 0, out=dynamic[:, :, last + 1 :])

    carried = (weight * continuity.transition)[1:]
    right = dynamic * -weight
    right = right if continuity.own is None else continuity.own.mT @ right
    _add_product(right[:-1], carried.mT, dynamic[1:])
    right[:, :, width - direct.shape[2] :] -= samples.sum_by_node(measurements.transposed(direct))
    shifts, logdet = solve_block_tridiagonal(*normal_matrix(samples, measurements, continuity), right)

    measured.copy_(measurements.apply(samples.at_rows(shifts)))[:, :, width - direct.shape[2] :] += direct
    felt = shifts if continuity.own is None else continuity.own @ shifts
    _add_product(dynamic.addcmul_(felt, weight)[1:], -carried, shifts[:-1])
    own = residuals[:, : last + 1]
    triangle = triangular(own.numpy()) if own.is_cpu else torch.linalg.qr(own, mode="r").R.cpu().numpy()
    finite = np.isfinite(triangle).all()
    return Reduction(triangle, measured, dynamic, shifts[:, :, : last + 1], float(logdet) if finite else np.nan)


def normal_matrix(samples: Samples, measurements: Measurements, continuity: Continuity) -> tuple[Tensor, Tensor]:
    """H's diagonal blocks, and those below them."""
    own, before = measurements.normal_blocks()
    precision, transition = continuity.weight**2, continuity.transition[1:]
    diagonal, pulled = samples.sum_by_node(own), precision[1:, :, None] * transition
    diagonal[:-1] += transition.mT @ pulled
    if continuity.own is None:
        diagonal.diagonal(dim1=1, dim2=2).add_(precision)
    else:
        diagonal += continuity.own.mT @ (precision[:, :, None] * continuity.own)
        pulled = continuity.own[1:].mT @ pulled
    return diagonal, -pulled if before is None else before[1:] - pulled


def _add_product(total: Tensor, blocks: Float[Tensor, "n state state"], x: Float[Tensor, "n state column"]) -> None:
    """total += blocks @ x. On a CPU, a batch of tiny products is several times faster as a sum of broadcast ones."""
    if blocks.shape[2] > 4 or not x.is_cpu:
        total.baddbmm_(blocks, x)
        return
    for column, row in zip(blocks.split(1, dim=2), x.split(1, dim=1)):
        total.addcmul_(column, row)
