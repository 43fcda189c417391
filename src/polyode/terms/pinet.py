"""The π-net of Chrysos et al. (2022), version 1: linear layers and products, with no activation."""

from functools import cached_property, lru_cache
from itertools import pairwise
from math import comb, prod

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector

from polyode.errors import InputError
from polyode.models.monomials import MAX_TERMS, monomial_exponents, monomial_factors, monomial_products
from polyode.solvers.least_squares import least_squares
from polyode.terms.network import Function, Network, zeros

NORMAL_STD = 0.01  # Fronk and Petzold's start
MAX_DEFAULT_WIDTH = 256  # more units than this only slow the training
EXACT = 1e-9  # of the largest coefficient: a last layer that misses by more is held back by the units, not by rounding


class PiNet(Network):
    """h₁ = L₁(z), hₙ = Lₙ(z) * hₙ₋₁ + hₙ₋₁ for n = 2..degree, and f(z) = L_out(h_degree).

    Parameters
    ----------
    in_features, out_features : int
        The numbers of variables and of rates.
    degree : int
        Of the polynomial, which is the number of hidden layers.
    init : "monomials" or "normal"
        With "normal", all weights train. With "monomials" each unit is one monomial, and only the last layer's
        weights train: they are the coefficients.
    width : int
        The number of units, with `init="normal"`. By default, one for each monomial, up to 256.
    seed : int
        Of the start.
    """

    layers: Float[Tensor, "layer unit 1+variable"]  # each Lₙ, its bias first
    ones: Float[Tensor, "layer 1 1+variable"]  # added, they give L₁, 1 + L₂, 1 + L₃, …, whose product is the last h

    def __init__(
        self,
        in_features: int,
        out_features: int,
        degree: int = 3,
        init: str = "monomials",
        width: int | None = None,
        seed: int = 0,
    ) -> None:
        terms = comb(in_features + degree, degree)
        if init == "monomials":
            check_terms(in_features, degree)
        width = terms if init == "monomials" else width or min(terms, MAX_DEFAULT_WIDTH)
        super().__init__(in_features, out_features, width, degree=degree, init=init, width=width)
        self.in_features, self.degree, self.init, self.terms = in_features, degree, init, terms
        self.register_buffer("ones", torch.zeros(degree, 1, 1 + in_features, dtype=torch.float64), persistent=False)
        self.ones[1:, :, 0] = 1
        if init == "monomials":
            self.register_buffer("layers", self._layers_of(self.exponents))
            self.bias.requires_grad_(False)
        else:
            self.layers = zeros(degree, width, 1 + in_features)
            generator = torch.Generator().manual_seed(seed)
            for parameter in self.parameters():
                nn.init.normal_(parameter, std=NORMAL_STD, generator=generator)

    @classmethod
    def of(cls, exponents: Int[np.ndarray, "monomial variable"], coefficients: np.ndarray) -> "PiNet":
        """The polynomial with these (state, monomial) coefficients. Each monomial in use is one unit."""
        used = np.flatnonzero(coefficients.any(axis=0)) if coefficients.any() else [0]
        degree = max(1, int(exponents[used].sum(axis=1).max()))
        network = cls(exponents.shape[1], len(coefficients), degree, "normal", len(used))
        weights = {"weight": torch.tensor(coefficients[:, used]), "layers": network._layers_of(exponents[used])}
        network.load_state_dict(weights | {"bias": torch.zeros(len(coefficients))})
        return network

    def _layers_of(self, exponents: Int[np.ndarray, "unit variable"]) -> Float[Tensor, "layer unit 1+variable"]:
        factors = monomial_factors(exponents)
        factors = np.pad(factors, ((0, self.degree - len(factors)), (0, 0)))
        return nn.functional.one_hot(torch.as_tensor(factors), 1 + self.in_features) - self.ones

    def layered(self, gain: float = 1.0) -> Function:
        factors = (self.layers + self.ones).flatten(0, 1)
        offsets, slopes, bias, weight = factors[:, :1], factors[:, 1:], gain * self.bias[:, None], gain * self.weight

        def rates(z: Tensor) -> Tensor:
            first, *others = torch.addmm(offsets, slopes, z.T).chunk(self.degree)
            return torch.addmm(bias, weight, prod(others, start=first)).T  # type: ignore[call-overload]

        return rates

    @property
    def expandable(self) -> bool:
        return self.terms <= MAX_TERMS

    @cached_property
    def exponents(self) -> Int[np.ndarray, "monomial variable"]:
        check_terms(self.in_features, self.degree)
        return monomial_exponents(self.in_features, self.degree)

    def expand(self, vector: Float[Tensor, " weight"] | None = None) -> Float[Tensor, "state monomial"]:
        """The coefficients on `exponents`, exactly and differentiably.

        `vector` takes the place of the network's own weights, in the order of `parameters_to_vector`.
        """
        weight, bias, layers = self._parts(vector)
        if self.init == "monomials":
            return weight
        return torch.addmm(torch.constant_pad_nd(bias[:, None], (0, self.terms - 1)), weight, self._units(layers))

    @torch.no_grad()
    def jacobian(self, vector: Float[Tensor, " weight"]) -> Float[Tensor, "state monomial weight"]:
        """Of `expand`. A unit is linear in each factor, so a derivative is the unit with zᵢ, or 1, as that factor."""
        weight, _, layers = self._parts(vector)
        degree, width, size = layers.shape
        states, picks, constant = (torch.eye(*shape).to(layers) for shape in ([len(weight)], [size], [1, self.terms]))
        varied = layers[:, None, :, None].repeat(1, degree, 1, size, 1)
        for n in range(degree):
            varied[n, n] = picks - self.ones[n]
        slopes = self._units(varied.flatten(1, 3)).view(degree, width, size, -1)
        by_weight = torch.einsum("sr,um->smru", states, self._units(layers))
        by_bias = torch.einsum("sr,m->smr", states, constant[0])
        return torch.cat([by_weight.flatten(2), by_bias, torch.einsum("su,nuvm->smnuv", weight, slopes).flatten(2)], 2)

    @torch.no_grad()
    def solved_for(
        self, coefficients: Float[np.ndarray, "state monomial"], vector: Float[Tensor, " weight"] | None = None
    ) -> Float[Tensor, " weight"] | None:
        """The weights with the last layer that gives these coefficients, or None if the units cannot make them."""
        weight, bias, layers = self._parts(vector)
        design = np.c_[self._units(layers).cpu().numpy().T, np.eye(self.terms, 1)]
        size, last = np.abs(design).max(axis=1) + 1e-300, np.zeros((len(bias), design.shape[1]))
        for _ in range(2):  # the second solve removes the first's rounding error
            last += [least_squares(design / size[:, None], rest / size) for rest in coefficients - last @ design.T]
        if not np.abs(coefficients - last @ design.T).max() <= EXACT * np.abs(coefficients).max():
            return None
        return parameters_to_vector([weight.new_tensor(last[:, :-1].ravel()), bias.new_tensor(last[:, -1]), layers])

    def _parts(self, vector: Float[Tensor, " weight"] | None) -> list[Tensor]:
        own = [self.weight, self.bias, self.layers]
        return own if vector is None else [v.view_as(p) for v, p in zip(vector.split([p.numel() for p in own]), own)]

    def _units(self, layers: Float[Tensor, "layer unit 1+variable"]) -> Float[Tensor, "unit monomial"]:
        """Each unit's product of factors, multiplied out one factor at a time."""
        units, *others = (layers + self.ones).unbind()
        for factor, (places, size) in zip(others, _collection(self.in_features, self.degree, layers.device)):
            terms = (units.unsqueeze(2) * factor.unsqueeze(1)).flatten(1)
            units = units.new_zeros(len(units), size).index_add(1, places, terms)
        return units


@lru_cache(maxsize=8)
def _collection(variables: int, degree: int, device: torch.device) -> list[tuple[Int[Tensor, " product"], int]]:
    """For each factor after the first: the monomial that each product gives, and how many monomials there are then."""
    check_terms(variables, degree)
    places = monomial_products(monomial_exponents(variables, degree))
    sizes = pairwise(comb(variables + n, n) for n in range(1, degree + 1))
    with torch.inference_mode(False):  # autograd may need these later
        return [(torch.as_tensor(places[:old].ravel(), device=device), new) for old, new in sizes]


def check_terms(variables: int, degree: int) -> None:
    if (terms := comb(variables + degree, degree)) > MAX_TERMS:
        raise InputError(
            f"Degree {degree} in {variables} variables gives an equation {terms:,} terms, past the limit of "
            f"{MAX_TERMS:,}. Lower the degree, or train a narrow π-net with model.init=normal optimizer=adam."
        )
