"""One Adam step on all the segments of Van der Pol's oscillator, by the same steps from the same weights."""

import math
from dataclasses import replace

import torch

from benchmarks.descents import descent_of
from benchmarks.digits import CASES
from benchmarks.timing import duration, heading, medians, row, times
from benchmarks.torch_peers import SOLVERS, Peer
from polyode.data.trajectories import Trajectories
from polyode.lightning.first_order import Schedule
from polyode.terms.mlp import MLP
from polyode.terms.pinet import PiNet

NETWORKS = {"π-net": (PiNet, {"degree": 3, "init": "normal"}), "MLP": (MLP, {})}
SAME = 0.01  # the losses agree to rounding, but for the truncation error of torchdiffeq's 3/8 rule
RUN = 200  # segments; more are copies of this run, since the time does not depend on the values


def adam(
    sizes: tuple[tuple[int, int], ...] = ((200, 1), (200, 4), (2000, 1), (100_000, 1)), device: str = "cpu"
) -> None:
    """`sizes` are pairs of segments and substeps."""
    heading("network", "segments", "substeps", "polyode", *SOLVERS, "speed-up")
    for name in NETWORKS:
        for segments, substeps in sizes:
            ours, *theirs = _step_seconds(name, segments, substeps, device)
            row(name, f"{segments:,}", substeps, *map(duration, (ours, *theirs)), times(min(theirs) / ours))


def _step_seconds(name: str, segments: int, substeps: int, device: str) -> list[float]:
    run, (kind, shape) = replace(CASES["Van der Pol"].system, points=RUN + 1).sample(), NETWORKS[name]
    data = Trajectories(run.times * (segments // RUN), run.values * (segments // RUN), run.names)
    descent = descent_of(data, kind, Schedule(10**6, 1e-4), substeps, device, **shape)
    peers, items = {library: Peer(library, descent) for library in SOLVERS}, torch.arange(segments, device=device)
    for _ in range(2):  # the second loss shows that the first step was the same too
        descent.step(items)
        assert all(math.isclose(peer.step(), descent.loss, rel_tol=SAME) for peer in peers.values())
    # Each step waits for its loss, so on a GPU no more than its last update is left to the next.
    rivals = {"ours": lambda: descent.step(items), **{library: peer.step for library, peer in peers.items()}}
    return list(medians(rivals, *((10, 20 * RUN // segments) if segments <= 20 * RUN else (3, 1))).values())
