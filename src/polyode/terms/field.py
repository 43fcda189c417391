"""A vector field that is the sum of a model's known terms and a network."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from polyode.errors import InputError
from polyode.models.model import Model
from polyode.models.units import Units
from polyode.solvers.segments import Rates
from polyode.symbolic import evaluator
from polyode.terms.network import Function, Network
from polyode.terms.pinet import PiNet
from polyode.terms.polynomial import Monomials, Polynomial
from polyode.terms.variables import VariableMap


class VectorField(nn.Module):
    """f(z) = known terms + gain · network(z[columns]), where the network adds to the equations `rows`.

    Variables and rates are scaled. With the data's typical rate as the gain, weights of order one suit any sampling.
    Constants that the model leaves unknown are trained too, as multiples of their guesses.
    """

    def __init__(
        self,
        network: nn.Module,
        model: Model,
        units: Units,
        columns: Sequence[int],
        rows: Sequence[int],
        gain: float = 1.0,
    ) -> None:
        super().__init__()
        self.network, self.model, self.units, self.gain = network.double(), model, units, gain
        self.columns, self.rows = list(map(int, columns)), list(map(int, rows))
        self.variables, self.unit = VariableMap(model, units), units.coefficients(model.exponents)
        formulas = model.unknowns.formulas if model.unknowns else {}
        self.formulas = {place: evaluator(formula, torch) for place, formula in formulas.items()}
        self.has_known_terms = bool(model.size or formulas or len(rows) < len(model.states))
        self.multiples = None
        if model.unknowns and model.constants:
            self.multiples = nn.Parameter(torch.ones(len(model.constants), dtype=torch.float64))
        self._monomials: dict[tuple[bool, torch.device], Monomials] = {}

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @torch.no_grad()
    def check(self) -> None:
        """Refuses a network that has no weights, or the wrong shapes."""
        shapes, name = [(2, len(self.columns)), (2, len(self.rows))], type(self.network).__name__
        if not any(weight.requires_grad for weight in self.network.parameters()):
            raise InputError(f"{name} has no weights to train.")
        try:
            found = f"gives {tuple(self.network(next(self.parameters()).new_zeros(shapes[0])).shape)}"
        except RuntimeError as error:
            found = f"fails: {error}"
        if found != f"gives {shapes[1]}":
            raise InputError(f"The network must take the shape {shapes[0]} to {shapes[1]}, but {name} {found}.")

    def constants(self) -> dict[str, Any]:
        if self.multiples is None or self.model.unknowns is None:
            return self.model.constants
        parts = zip(self.model.constants.items(), self.multiples, self.model.unknowns.constant_signs.tolist())
        return {
            name: (multiple.abs() if sign else multiple) * (guess if abs(guess) > 0 else sign or 1)
            for (name, guess), multiple, sign in parts
        }

    def known(self) -> Float[Tensor, "state monomial"]:
        """The known terms' coefficients, in the user's units."""
        coefficients, constants = torch.tensor(self.model.coefficients, device=self.device), self.constants()
        for place, formula in self.formulas.items():
            coefficients[place] += formula(constants)
        return coefficients

    def learned(self) -> Function:
        """The network's term. A π-net with no more monomials than units in its layers is expanded, once."""
        network = self.network
        if isinstance(network, PiNet) and network.expandable and network.terms <= network.layers.shape[:2].numel():
            return Polynomial(
                self._listed(network.exponents, network.weight.device, own=True), self.gain * network.expand()
            )
        return network.layered(self.gain) if isinstance(network, Network) else lambda z: self.gain * network(z)

    def rates(self, carry: float = 0.0) -> Rates:
        """f less `carry` times the state, for the weights as they are now."""
        learned, constants, known = self.learned(), self.constants(), None
        if self.has_known_terms:
            scaled = self.known() / torch.as_tensor(self.unit, device=self.device)
            known = Polynomial(self._listed(self.model.exponents, scaled.device, own=False), scaled)
            rows = torch.as_tensor(self.rows, device=self.device)

        def rates(x: Tensor, drive: Tensor | None) -> Tensor:
            z = self.variables(x, drive, constants)
            f = learned(z if len(self.columns) == z.shape[1] else z[:, self.columns])
            f = f if known is None else known(z).index_add(1, rows, f)
            return f - carry * x if carry else f

        return rates

    @torch.no_grad()
    def shrink(self) -> None:
        """Halves the network's last layer."""
        if isinstance(self.network, Network):
            last: Sequence[Tensor] = [self.network.weight, self.network.bias]
        else:
            last = [own for module in self.network.modules() if (own := list(module.parameters(recurse=False)))][-1]
        for weight in last:
            weight /= 2

    @property
    def exponents(self) -> Int[np.ndarray, "monomial variable"]:
        """A π-net's monomials, in all the model's variables."""
        assert isinstance(self.network, PiNet)
        return self.network.exponents @ np.eye(len(self.model.variables), dtype=int)[self.columns]

    def _listed(self, exponents: np.ndarray, device: torch.device, own: bool) -> Monomials:
        if (key := (own, device)) not in self._monomials:
            with torch.inference_mode(False):  # autograd may need them later
                self._monomials[key] = Monomials(exponents, device)
        return self._monomials[key]
