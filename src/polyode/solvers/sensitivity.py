"""Exact derivatives of a Runge-Kutta integration, by its discrete adjoint.

A push pᵢ added to the rate at stage i moves the step's end by Mᵢ pᵢ, where Mᵢ = h (bᵢ I + Σⱼ aⱼᵢ Mⱼ Jⱼ) and J is
the field's Jacobian. The sensitivity to any coefficient is then one quadrature of M against its monomial, so
coefficients need not ride through the stages. For an implicit tableau this is the implicit function theorem.
"""

from dataclasses import dataclass
from itertools import accumulate

import torch
from jaxtyping import Float, Int
from torch import Tensor

from polyode.solvers.integrate import Stages, integrate
from polyode.solvers.radau import state_jacobian
from polyode.solvers.runge_kutta import on_device
from polyode.solvers.segments import Rates, Segments, Substeps
from polyode.solvers.tableaus import Tableau

CHUNK_VALUES = 2**17  # of the effects that a CPU sums at a time; they stay in the cache


@dataclass(frozen=True)
class Sensitivity:
    """An integration and its derivatives. A point is one stage of one substep of one segment, stage by stage."""

    end: Float[Tensor, "segment state"]
    transition: Float[Tensor, "segment state state"]  # d end / d start
    points: Float[Tensor, "point state"]
    drive: Float[Tensor, "point drive"] | None
    response: Float[Tensor, "stage substep state state"]  # d end / d push
    owner: Int[Tensor, " substep"] | None  # each substep's segment; None if there is one each, in order

    @property
    def none(self) -> Float[Tensor, "segment state 0"]:
        """The Jacobian in no parameters."""
        return self.end.new_zeros(*self.end.shape, 0)

    def parameter_jacobian(
        self,
        direction: Float[Tensor, "column state"],
        profiles: Float[Tensor, "profile point"],
        profile_of: Int[Tensor, " column"],
    ) -> Float[Tensor, "segment state column"]:
        """d end / dε, when ε times a column's direction times its profile is added to the field.

        This is `through` for pushes of that form, without their array, which for a library would fill the memory.
        """
        stages, substeps, states, _ = self.response.shape
        profiles, columns = profiles.view(-1, stages, 1, substeps), len(direction)
        effects = profiles.new_zeros(len(self.end), states, columns)
        chunk = CHUNK_VALUES // (states * columns) + 1 if profiles.is_cpu else substeps
        for part in (slice(first, first + chunk) for first in range(0, substeps, chunk)):
            responses = self.response[:, part].permute(0, 3, 2, 1).flatten(2)
            total = profiles.new_zeros(columns, states, responses.shape[2] // states)
            for response, weights in zip(responses, profiles[..., part].index_select(0, profile_of).unbind(1)):
                total.addcmul_(torch.mm(direction, response).view_as(total), weights)
            if self.owner is None:
                effects[part] = total.permute(2, 1, 0)
            else:
                effects.index_add_(0, self.owner[part], total.permute(2, 1, 0).contiguous())
        return effects

    def through(self, pushes: Float[Tensor, "point state column"]) -> Float[Tensor, "segment state column"]:
        """d end / dε, when ε times any function is added to the field. `pushes` are its values."""
        moved = (self.response @ pushes.reshape(*self.response.shape[:3], -1)).sum(0)
        return (
            moved
            if self.owner is None
            else moved.new_zeros(len(self.end), *moved.shape[1:]).index_add_(0, self.owner, moved)
        )


def sensitivity(
    rates: Rates, x: Float[Tensor, "segment state"], segments: Segments, tableau: Tableau, substeps: Substeps
) -> Sensitivity:
    trace: list[Stages] = []
    end = integrate(rates, x, segments, tableau, substeps, trace)
    stages, states = range(len(tableau.b)), x.shape[1]
    points = torch.cat([substep.points[i] for i in stages for substep in trace])
    drives = [drive for i in stages for substep in trace if (drive := substep.drives[i]) is not None]
    drive = torch.cat(drives) if drives else None
    jacobian = state_jacobian(rates, points, drive).view(len(stages), -1, states, states)
    response, transition = _within_steps(jacobian, torch.cat([substep.h for substep in trace]), tableau)
    if len(trace) == 1:
        return Sensitivity(end, transition, points, drive, response, None)

    # Carry each substep's response to its segment's end, through the substeps that follow it.
    counts = substeps.under_way
    onward = torch.eye(states, dtype=x.dtype, device=x.device).repeat(len(x), 1, 1)
    carried = torch.empty_like(transition)
    for count, stop in reversed(list(zip(counts, accumulate(counts)))):
        carried[stop - count : stop] = onward[:count]
        torch.bmm(carried[stop - count : stop], transition[stop - count : stop], out=onward[:count])
    order = torch.arange(len(x), device=x.device) if substeps.order is None else substeps.order
    transition = onward if substeps.places is None else onward[substeps.places]
    return Sensitivity(end, transition, points, drive, carried @ response, torch.cat([order[:n] for n in counts]))


def _within_steps(
    jacobian: Float[Tensor, "stage substep state state"], h: Float[Tensor, "substep 1"], tableau: Tableau
) -> tuple[Float[Tensor, "stage substep state state"], Float[Tensor, "substep state state"]]:
    """Each stage's M, and each substep's transition matrix I + Σ Mᵢ Jᵢ."""
    stages, substeps, states, _ = jacobian.shape
    (a, b), h = on_device(tableau, h.device), h[:, :, None]
    identity = torch.eye(states, dtype=h.dtype, device=h.device)
    direct = b[:, None, None] * identity
    if tableau.implicit:
        coupling = h * torch.einsum("ji,jnrc->njric", a, jacobian).reshape(substeps, stages * states, -1)
        system = torch.eye(stages * states, dtype=h.dtype, device=h.device) - coupling
        solved = torch.linalg.solve_ex(system.mT, h * direct.flatten(0, 1)).result
        response = solved.reshape(substeps, stages, states, states).permute(1, 0, 3, 2).contiguous()
        return response, identity + (response @ jacobian).sum(0)
    response, pulled = torch.empty_like(jacobian), torch.zeros_like(jacobian)
    for i in reversed(range(stages)):
        later = (a[i:, i] @ pulled[i:].flatten(1)).view(substeps, states, states)
        torch.bmm(torch.mul(later.add_(direct[i]), h, out=response[i]), jacobian[i], out=pulled[i])
    return response, identity + pulled.sum(0)
