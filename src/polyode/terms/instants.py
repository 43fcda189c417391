"""Expressions that are evaluated at nodes, and not along a solution: observations, doses and starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sympy
import torch
from jaxtyping import Float
from torch import Tensor

from polyode.models.model import Model
from polyode.models.units import Units
from polyode.symbolic import evaluator
from polyode.terms.variables import filled


@dataclass(frozen=True)
class Linear:
    """Values with their Jacobians, in scaled units."""

    values: Float[Tensor, "node expression"]
    by_state: Float[Tensor, "node expression state"]
    by_constants: Float[Tensor, "node expression constant"]


class Instants:
    """Each expression is in the user's units, and is divided by its scale."""

    def __init__(self, expressions: Sequence[sympy.Expr], scales: Sequence[float], model: Model, units: Units) -> None:
        self.model, self.units = model, units.states.tolist()
        scaled = [expr / float(scale) for expr, scale in zip(expressions, scales)]
        self.values = [evaluator(expr, torch) for expr in scaled]
        by = [*zip(model.states, self.units), *((name, 1.0) for name in model.constants)]
        self.slopes = [
            (k, column, evaluator(expr.diff(sympy.Symbol(name)) * unit, torch))
            for k, expr in enumerate(scaled)
            for column, (name, unit) in enumerate(by)
            if expr.has(sympy.Symbol(name))
        ]

    def __call__(self, x: Float[Tensor, "node state"], named: Mapping[str, Any]) -> Linear:
        """`named` holds the constants, and the inputs and the time at each node."""
        named = {**named, **{name: x[:, i] * self.units[i] for i, name in enumerate(self.model.states)}}
        slopes = x.new_zeros(len(x), len(self.values), x.shape[1] + len(self.model.constants))
        for k, column, slope in self.slopes:
            slopes[:, k, column] = slope(named)
        values = torch.stack([filled(value(named), x) for value in self.values], dim=1)
        return Linear(values, slopes[:, :, : x.shape[1]], slopes[:, :, x.shape[1] :])
