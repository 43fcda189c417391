"""Gradients through explicit Runge-Kutta steps of a polynomial field, with no graph for autograd to record.

With λ the gradient at a step's end, stage i's rate has the gradient μᵢ = h (bᵢ λ + Σⱼ aⱼᵢ νⱼ), where νⱼ = Jⱼᵀ μⱼ.
The step's start has λ + Σ νᵢ, and the coefficients have Σ μᵢ monomials(stage i)ᵀ.

`solvers.sensitivity` carries whole Jacobians back, which Gauss-Newton needs; this carries one vector. It stays beside
autograd for its speed: by autograd, a π-net's training step takes 1.2 times as long on 2,000 segments, and 1.5 times
with four substeps, where it would no longer be twice as fast as the other torch solvers'.
"""

from functools import lru_cache
from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from polyode.models.monomials import monomial_products
from polyode.solvers.integrate import Stages, integrate
from polyode.solvers.segments import Segments, Substeps
from polyode.solvers.tableaus import Tableau
from polyode.terms.polynomial import Monomials
from polyode.terms.variables import VariableMap


class PolynomialCrossing(torch.autograd.Function):
    """`integrate`, for all the monomials up to a degree of variables that are states and inputs, but no features."""

    @staticmethod
    def forward(
        context: Any,
        x: Float[Tensor, "segment state"],
        coefficients: Float[Tensor, "state monomial"],
        monomials: Monomials,
        variables: VariableMap,
        segments: Segments,
        tableau: Tableau,
        substeps: Substeps | int,
    ) -> Float[Tensor, "segment state"]:
        trace: list[Stages] = []
        values: list[Tensor] = []

        def rates(x: Tensor, drive: Tensor | None) -> Tensor:
            values.append(monomials(variables(x, drive)))
            return torch.mm(coefficients, values[-1]).T

        end = integrate(rates, x, segments, tableau, substeps, trace)
        context.saved = substeps, coefficients, monomials, tableau, values, [substep.h for substep in trace]
        return end

    @staticmethod
    def backward(context: Any, gradient: Float[Tensor, "segment state"]) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        substeps, *saved = context.saved
        order = substeps.order if isinstance(substeps, Substeps) else None
        start, coefficients = sweep(gradient if order is None else gradient[order], context.needs_input_grad[0], *saved)
        return start if start is None or order is None else start[substeps.places], coefficients, *[None] * 5


def sweep(
    gradient: Float[Tensor, "segment state"],
    to_start: bool,
    coefficients: Float[Tensor, "state monomial"],
    monomials: Monomials,
    tableau: Tableau,
    values: list[Float[Tensor, "monomial segment"]],
    steps: list[Float[Tensor, "segment 1"]],
) -> tuple[Float[Tensor, "segment state"] | None, Float[Tensor, "state monomial"]]:
    """From the last substep to the first. Each one's segments are a prefix of all of them."""
    states, stages = len(coefficients), reversed(values)
    columns, sources, powers = tables(monomials, tableau, states)
    slopes, lower = coefficients.T.index_select(0, sources) * powers, len(sources) // states
    adjoint, total = gradient.T.clone(memory_format=torch.contiguous_format), torch.zeros_like(coefficients)
    for h in reversed(steps):
        count = h.shape[0]
        pulls = adjoint.new_zeros(len(columns) + 1, states, count)  # each ν, and then λ
        under_way, lengths, flat, rows = adjoint.narrow(1, 0, count), h.T, pulls.flatten(1), pulls.unbind()
        rows[-1].copy_(under_way)
        for i, stage in zip(reversed(range(len(columns))), stages):
            push = torch.mm(columns[i], flat).view(states, count).mul_(lengths)
            total.addmm_(push, stage.T)
            if stage is values[0] and not to_start:
                return None, total
            torch.sum(torch.mm(slopes, push).view(states, lower, count).mul_(stage.narrow(0, 0, lower)), 1, out=rows[i])
        torch.sum(pulls, 0, out=under_way)
    return adjoint.T, total


@lru_cache(maxsize=8)
def tables(
    monomials: Monomials, tableau: Tableau, states: int
) -> tuple[tuple[Tensor, ...], Int[Tensor, " derivative"], Float[Tensor, "derivative 1"]]:
    """Each stage's (aⱼᵢ, bᵢ). By state and lower monomial, the monomial whose derivative that is, and its factor."""
    sources = monomial_products(monomials.exponents)[:, 1 : 1 + states].T
    powers = np.take_along_axis(monomials.exponents.T[:states], sources, axis=1).astype(float)
    arrays = (np.c_[tableau.a.T, tableau.b], sources.ravel(), powers.reshape(-1, 1))
    columns, *rest = (torch.as_tensor(array, device=monomials.device) for array in arrays)
    return columns.split(1), rest[0], rest[1]
