"""Products of linear factors, multiplied out into monomials."""

from functools import reduce
from itertools import pairwise
from math import comb

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from polyode.models.monomials import monomial_products

FEW_TERMS = 100  # up to here, matrix products on all the terms take less time than collecting them after each factor


class Products:
    """Multiplying out takes one of (1, z₁, …) from each factor in every way, and collects the terms by monomial."""

    def __init__(self, exponents: Int[np.ndarray, "monomial variable"], device: torch.device) -> None:
        """`exponents` are all those up to the number of factors."""
        variables, degree, places = exponents.shape[1], int(exponents.max()), monomial_products(exponents)
        self.few = (1 + variables) ** degree <= FEW_TERMS
        with torch.inference_mode(False):  # autograd may need these later
            self.one = torch.eye(1, len(exponents), dtype=torch.float64, device=device)
            if self.few:
                picks = np.indices([1 + variables] * degree).reshape(degree, -1)
                monomial = reduce(lambda so_far, pick: places[so_far, pick], picks)
                self.pick = torch.as_tensor(np.eye(1 + variables)[picks].mT.copy(), device=device)
                self.collect = torch.as_tensor(np.eye(len(exponents))[monomial], device=device)
            else:
                sizes = pairwise(comb(variables + n, n) for n in range(1, degree + 1))
                self.steps = [(torch.as_tensor(places[:old].ravel(), device=device), new) for old, new in sizes]

    def __call__(
        self,
        factors: Float[Tensor, "factor unit 1+variable"],
        weight: Float[Tensor, "state unit"],
        bias: Float[Tensor, " state"],
        gain: float,
    ) -> Float[Tensor, "state monomial"]:
        """The coefficients of gain · (bias + weight @ the units), where each unit is the product of its factors."""
        constant = bias.unsqueeze(1) * self.one
        if self.few:
            terms = reduce(torch.mul, torch.bmm(factors, self.pick).unbind())
            return torch.addmm(constant, weight.mm(terms), self.collect, beta=gain, alpha=gain)
        units, *others = factors.unbind()
        for factor, (places, size) in zip(others, self.steps):
            terms = (units.unsqueeze(2) * factor.unsqueeze(1)).flatten(1)
            units = units.new_zeros(len(units), size).index_add(1, places, terms)
        return torch.addmm(constant, weight, units, beta=gain, alpha=gain)
