"""The π-net of Chrysos et al. (2022), version 1: linear layers and products, with no activation."""

from functools import cached_property
from math import comb, prod

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from polyode.errors import InputError
from polyode.models.monomials import MAX_TERMS, monomial_exponents, monomial_factors
from polyode.terms.network import Network, Rates, zeros
from polyode.terms.polynomial import Monomials, Polynomial
from polyode.terms.products import Products

NORMAL_STD = 0.01  # Fronk and Petzold's start
MAX_DEFAULT_WIDTH = 256  # more units than this only slow the training


class PiNet(Network):
    """h₁ = L₁(z), hₙ = Lₙ(z) * hₙ₋₁ + hₙ₋₁ for n = 2..degree, and f(z) = L_out(h_degree).

    With `init="normal"` all weights train. With `init="monomials"` each unit is one monomial, and only the
    output weights train: they are the coefficients.
    """

    layers: Float[Tensor, "layer unit 1+variable"]  # each Lₙ, its bias first
    ones: Float[Tensor, "layer 1 1+variable"]  # added, they give L₁, 1 + L₂, 1 + L₃, …, whose product is the last h

    def __init__(
        self,
        variables: int,
        states: int,
        degree: int = 3,
        init: str = "monomials",
        width: int | None = None,
        unused: int = 0,
        gain: float = 1.0,
        seed: int = 0,
    ) -> None:
        used = variables - unused
        terms = comb(used + degree, degree)
        if init == "monomials":
            check_terms(used, degree)
        width = terms if init == "monomials" else width or min(terms, MAX_DEFAULT_WIDTH)
        super().__init__(variables, states, width, unused, gain, degree=degree, init=init, width=width)
        self.degree, self.init, self.terms = degree, init, terms
        self._monomials: dict[torch.device, Monomials] = {}
        self._products: dict[torch.device, Products] = {}
        self.register_buffer("ones", torch.zeros(degree, 1, 1 + used, dtype=torch.float64), persistent=False)
        self.ones[1:, :, 0] = 1
        if init == "monomials":
            # A factor zᵢ is the layer zᵢ - 1, and a factor 1 is the layer 0. Nothing evaluates these layers.
            factors = torch.as_tensor(monomial_factors(monomial_exponents(used, degree)))
            self.register_buffer("layers", nn.functional.one_hot(factors, 1 + used) - self.ones, persistent=False)
            self.bias.requires_grad_(False)
        else:
            self.layers = zeros(degree, width, 1 + used)
            generator = torch.Generator().manual_seed(seed)
            for parameter in self.parameters():
                nn.init.normal_(parameter, std=NORMAL_STD, generator=generator)

    @property
    def expandable(self) -> bool:
        return self.terms <= MAX_TERMS

    @cached_property
    def exponents(self) -> Int[np.ndarray, "monomial variable"]:
        check_terms(self.used, self.degree)
        return np.pad(monomial_exponents(self.used, self.degree), ((0, 0), (self.unused, 0)))

    def expand(self, vector: Float[Tensor, " weight"] | None = None) -> Float[Tensor, "state monomial"]:
        """The coefficients on `exponents`, exactly and differentiably.

        `vector` takes the place of the network's own weights, in the order of `parameters_to_vector`.
        """
        weight, bias, layers = self.weight, self.bias, self.layers
        if vector is not None:
            own = list(self.parameters())
            weight, bias, *rest = (v.view_as(p) for v, p in zip(vector.split([p.numel() for p in own]), own))
            layers = rest[0] if rest else layers
        if self.init == "monomials":
            return self.gain * weight
        if weight.device not in self._products:
            self._products[weight.device] = Products(self.exponents[:, self.unused :], weight.device)
        return self._products[weight.device](layers + self.ones, weight, bias, self.gain)

    def field(self) -> Rates:
        """The expansion, if it has no more monomials than the layers have units; or else the layers, fused."""
        if self.expandable and self.terms <= self.layers.shape[:2].numel():
            device = self.weight.device
            if device not in self._monomials:
                self._monomials[device] = Monomials(self.exponents, device)
            return Polynomial(self._monomials[device], self.expand())
        factors = (self.layers + self.ones).flatten(0, 1)
        offsets, slopes = factors[:, :1], factors[:, 1:]
        bias, weight = self.gain * self.bias[:, None], self.gain * self.weight

        def rates(z: Tensor) -> Tensor:
            first, *others = torch.addmm(offsets, slopes, z.T[self.unused :]).chunk(self.degree)
            return torch.addmm(bias, weight, prod(others, start=first)).T  # type: ignore[call-overload]

        return rates


def check_terms(variables: int, degree: int) -> None:
    if (terms := comb(variables + degree, degree)) > MAX_TERMS:
        raise InputError(
            f"Degree {degree} in {variables} variables gives an equation {terms:,} terms, past the limit of "
            f"{MAX_TERMS:,}. Lower the degree, or train a narrow π-net with model.init=normal optimizer=adam."
        )
