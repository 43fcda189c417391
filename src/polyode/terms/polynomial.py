"""A polynomial field, from its coefficients."""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from polyode.models.monomials import monomial_factors


class Monomials:
    """A fixed list of monomials, ready to evaluate on a device."""

    def __init__(self, exponents: Int[np.ndarray, "monomial variable"], device: torch.device | str = "cpu") -> None:
        self.exponents, self.device = exponents, device
        factors = monomial_factors(exponents)
        self.shape = factors.shape
        self.factors = torch.as_tensor(factors.ravel(), device=device)

    def __call__(self, z: Float[Tensor, "point variable"]) -> Float[Tensor, "monomial point"]:
        factors = torch.constant_pad_nd(z.T, (0, 0, 1, 0), 1.0).index_select(0, self.factors)
        factors = factors.view(*self.shape, z.shape[0])
        # The gradient of `prod` looks for zeros, which is slow and would stall a GPU.
        return reduce(torch.mul, factors.unbind()) if factors.requires_grad else factors.prod(0)

    @cached_property
    def derivatives(self) -> tuple["Monomials", Int[Tensor, " derivative"], Float[Tensor, "derivative 1 variable"]]:
        """Each non-zero partial derivative: its monomial, the one it came from, and its factor by variable."""
        source, variable = np.nonzero(self.exponents)
        unit = np.eye(self.exponents.shape[1], dtype=int)[variable]
        factor = torch.as_tensor((self.exponents[source] * unit)[:, None], dtype=torch.float64, device=self.device)
        return (
            Monomials(self.exponents[source] - unit, self.device),
            torch.as_tensor(source, device=self.device),
            factor,
        )


@dataclass(frozen=True)
class Polynomial:
    """rates = coefficients @ monomials(variables), differentiable in both."""

    monomials: Monomials
    coefficients: Float[Tensor, "state monomial"]

    def __call__(self, z: Float[Tensor, "point variable"]) -> Float[Tensor, "point state"]:
        return torch.mm(self.coefficients, self.monomials(z)).T

    def gradient(self, z: Float[Tensor, "point variable"]) -> Float[Tensor, "point state variable"]:
        lower, source, factor = self.monomials.derivatives
        weights = self.coefficients.T[source, :, None] * factor
        return torch.mm(lower(z).T, weights.flatten(1)).view(z.shape[0], *weights.shape[1:])
