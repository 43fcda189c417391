"""From scaled states and what drives them to the scaled variables that a field takes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import sympy
import torch
from jaxtyping import Float
from torch import Tensor

from polyode.models.model import Model
from polyode.models.units import Units
from polyode.symbolic import evaluator
from polyode.terms.polynomial import Polynomial

NO_CONSTANTS: Mapping[str, Any] = {}


class VariableMap:
    """Features are computed in the user's units, then scaled. The drive is the scaled inputs, then the user's time."""

    def __init__(self, model: Model, units: Units) -> None:
        self.model, self.units = model, units
        self.features = [feature / scale for feature, scale in zip(model.features, units.features.tolist())]
        self.scales: dict[torch.device, tuple[Tensor, Tensor]] = {}
        self.evaluators = [evaluator(feature, torch, clamped=True) for feature in self.features]

    def __call__(
        self,
        x: Float[Tensor, "point state"],
        drive: Float[Tensor, "point drive"] | None,
        constants: Mapping[str, Any] = NO_CONSTANTS,
    ) -> Float[Tensor, "point variable"]:
        if drive is None and not self.features:
            return x
        rows = [x.T] if drive is None else [x.T, drive.T[: len(self.model.inputs)]]
        if self.features:
            named = self.named(x, drive, constants)
            rows += [filled(evaluate(named), x)[None] for evaluate in self.evaluators]
        return torch.cat(rows).T

    def named(self, x: Tensor, drive: Tensor | None, constants: Mapping[str, Any]) -> dict[str, Any]:
        """Everything that an expression may mention, by name and in the user's units."""
        if x.device not in self.scales:  # copied once: a copy at each stage would stall a GPU
            with torch.inference_mode(False):
                self.scales[x.device] = x.new_tensor(self.units.states), x.new_tensor([*self.units.inputs, 1.0])
        states, drives = self.scales[x.device]
        named = dict(zip(self.model.states, (x * states).unbind(1)))
        if drive is not None:
            named |= zip([*self.model.inputs, self.model.time], (drive * drives[: drive.shape[1]]).unbind(1))
        return {**named, **constants}

    @cached_property
    def state_slopes(self) -> list[tuple[int, int, Any]]:
        return self._slopes(dict(zip(self.model.states, self.units.states.tolist())))

    @cached_property
    def constant_slopes(self) -> list[tuple[int, int, Any]]:
        return self._slopes(dict.fromkeys(self.model.constants, 1.0))

    def _slopes(self, scales: Mapping[str, float]) -> list[tuple[int, int, Any]]:
        """The features' derivatives by these scaled names, wherever not zero: (variable, name, evaluator)."""
        return [
            (k, i, evaluator(feature.diff(sympy.Symbol(name)) * scale, torch, clamped=True))
            for k, feature in enumerate(self.features, len(self.model.states + self.model.inputs))
            for i, (name, scale) in enumerate(scales.items())
            if feature.has(sympy.Symbol(name))
        ]


def filled(value: Tensor | float, x: Float[Tensor, "point state"]) -> Float[Tensor, " point"]:
    """An expression's value at every point, even if it is a constant."""
    return torch.as_tensor(value, dtype=x.dtype, device=x.device).expand(x.shape[0])


@dataclass(frozen=True)
class PolynomialRates:
    """A polynomial of the variables, as the solvers take it: a function of states and drive, with its Jacobian."""

    polynomial: Polynomial
    variables: VariableMap
    constants: Mapping[str, Any] = field(default_factory=dict)
    carry: float = 0.0  # of the transition

    def __call__(self, x: Float[Tensor, "point state"], drive: Tensor | None) -> Float[Tensor, "point state"]:
        rates = self.polynomial(self.variables(x, drive, self.constants))
        return rates - self.carry * x if self.carry else rates

    def jacobian(self, x: Float[Tensor, "point state"], drive: Tensor | None) -> Float[Tensor, "point state state"]:
        gradient = self.polynomial.gradient(self.variables(x, drive, self.constants))
        jacobian = gradient[:, :, : x.shape[1]].contiguous()
        if self.carry:
            jacobian.diagonal(dim1=1, dim2=2).sub_(self.carry)
        return self.add_features(jacobian, self.variables.state_slopes, gradient, x, drive)

    def add_features(self, jacobian: Tensor, slopes: list, gradient: Tensor, x: Tensor, drive: Tensor | None) -> Tensor:
        """The chain rule: adds to a Jacobian what passes through the features, which have these `slopes`."""
        named = self.variables.named(x, drive, self.constants) if slopes else {}
        for variable, column, slope in slopes:
            values = filled(slope(named), x).nan_to_num(0, 0, 0)  # at a law's edge, as for √x at 0, it is 0/0 or 1/0
            jacobian[:, :, column] += gradient[:, :, variable] * values[:, None]
        return jacobian
