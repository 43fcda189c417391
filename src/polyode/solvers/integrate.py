"""Integration of all segments in one batch, and control of its error."""

from dataclasses import dataclass

import torch
from jaxtyping import Float, Int
from torch import Tensor

from polyode.solvers.radau import implicit_step
from polyode.solvers.runge_kutta import explicit_step
from polyode.solvers.segments import Rates, Segments, Substeps
from polyode.solvers.tableaus import Tableau

MAX_SUBSTEPS = 256  # bounds the time of one integration, whatever the field
RESCUE_SUBSTEPS = 16  # a segment that still overflows at this many is blowing up, and more will not help


@dataclass(frozen=True)
class Stages:
    """Where one substep evaluated the field, for the segments that took it."""

    h: Float[Tensor, "segment 1"]
    points: list[Float[Tensor, "segment state"]]
    drives: list[Tensor | None]


def integrate(
    rates: Rates,
    x: Float[Tensor, "segment state"],
    segments: Segments,
    tableau: Tableau,
    substeps: Substeps | int = 1,
    trace: list[Stages] | None = None,
) -> Float[Tensor, "segment state"]:
    """The state at each segment's end, differentiably. One that blows up is not finite, and harms no other.

    `trace` collects the stages, with the segments in `substeps.order`.
    """
    share: Tensor | float
    if isinstance(substeps, int):
        under_way, order, places = [len(segments)] * substeps, None, None
    else:
        under_way, order, places = substeps.under_way, substeps.order, substeps.places
    if order is None:
        share = 1 / len(under_way)
    else:
        assert isinstance(substeps, Substeps)
        x, segments, share = x[order], segments.select(order), 1 / substeps.counts[order, None].to(x.dtype)
    x = x.T.contiguous().T  # each state's values side by side, so that arithmetic on a few states vectorises
    h, arrived = segments.step.unsqueeze(1) * share, []
    step = implicit_step if tableau.implicit else explicit_step
    drives: list[Tensor | None] = [None] * len(tableau.c)
    for n, count in enumerate(under_way):
        if count < x.shape[0]:
            assert isinstance(share, Tensor)
            arrived.append(x[count:])
            x, h, share, segments = x[:count], h[:count], share[:count], segments.select(slice(count))
        if segments.drive is not None:
            drives = [segments.drive_at((n + c) * share) for c in tableau.c.tolist()]
        x, points = step(rates, x, h, drives, tableau)
        if trace is not None:
            trace.append(Stages(h, points, drives))
    return x if places is None else torch.cat([x, *reversed(arrived)])[places]


@torch.no_grad()
def choose_substeps(
    rates: Rates,
    x: Float[Tensor, "segment state"],
    segments: Segments,
    tableau: Tableau,
    tolerance: Float[Tensor, "#segment #state"] | float,
    guess: Int[Tensor, " segment"] | None = None,
    limit: int = MAX_SUBSTEPS,
    rescue: int = RESCUE_SUBSTEPS,
) -> Substeps:
    """At least `guess` substeps for each segment, and enough that doubling them moves its end by under `tolerance`."""
    counts = torch.ones(len(segments), dtype=torch.long, device=x.device) if guess is None else guess.clone()
    allowed = torch.as_tensor(tolerance, dtype=x.dtype, device=x.device).expand_as(x)
    unsure = torch.arange(len(segments), device=x.device)
    while len(unsure):
        tried, twice = counts[unsure], unsure.repeat(2)
        ends = integrate(rates, x[twice], segments.select(twice), tableau, Substeps(torch.cat([tried, 2 * tried])))
        coarse, fine = ends.chunk(2)
        excess = ((coarse - fine).abs() / allowed[unsure]).amax(1)
        overflow = ~excess.isfinite()
        growth = torch.where(excess > 1, 1.2 * excess ** (1 / tableau.order), 1.0).masked_fill(overflow, 4.0)
        wanted = (tried * growth.clamp(max=8)).ceil().long().clamp(max=limit)
        wanted = torch.where(overflow & (tried >= rescue), tried, wanted)
        counts[unsure] = wanted
        unsure = unsure[(growth > 2) & (wanted > tried) & (wanted < limit)]  # the order predicts a smaller change well
    return Substeps(counts)
