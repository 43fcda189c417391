"""One Adam step on all the segments of Van der Pol's oscillator, by the same steps from the same weights."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from pytorch_lightning import LightningModule
from pytorch_lightning.callbacks import LambdaCallback
from torch.utils.data import DataLoader

from benchmarks import timing
from benchmarks.descents import Schedule, module_of, stepper, train
from benchmarks.digits import CASES
from benchmarks.timing import duration, heading, medians, row, times
from benchmarks.torch_peers import SOLVERS, Peer
from polyode.data.trajectories import Trajectories
from polyode.lightning import MLP, PiNet, TrajectoryDataModule

NETWORKS = {"π-net": partial(PiNet, 2, 2, 3, "normal"), "MLP": partial(MLP, 2, 2)}
SAME = 0.01  # the losses agree to rounding, but for the truncation error of torchdiffeq's 3/8 rule
RUN = 200  # segments; more are copies of this run, since the time does not depend on the values
SCHEDULE = Schedule(10**6, 1e-4)


def adam(
    sizes: tuple[tuple[int, int], ...] = ((200, 1), (200, 4), (2000, 1), (100_000, 1)), device: str = "cpu"
) -> None:
    """`sizes` are pairs of segments and substeps."""
    under = ("polyode in a `Trainer`", "the fastest peer in one", "speed-up")
    heading("network", "segments", "substeps", "polyode", *SOLVERS, "speed-up", *under)
    for name in NETWORKS:
        for segments, substeps in sizes:
            (ours, *theirs), wrapped = _step_seconds(name, segments, substeps, device)
            bare = (*map(duration, (ours, *theirs)), times(min(theirs) / ours))
            row(name, f"{segments:,}", substeps, *bare, *map(duration, wrapped), times(wrapped[1] / wrapped[0]))


def _step_seconds(name: str, segments: int, substeps: int, device: str) -> tuple[list[float], list[float]]:
    run = replace(CASES["Van der Pol"].system, points=RUN + 1).sample()
    data = Trajectories(run.times * (segments // RUN), run.values * (segments // RUN), run.names)
    module = module_of(data, NETWORKS[name](), SCHEDULE, substeps).to(device)
    step, peers = stepper(module), {library: Peer(library, module, SCHEDULE) for library in SOLVERS}
    for _ in range(2):  # the second loss shows that the first step was the same too
        loss = step()
        assert all(math.isclose(peer.step(), loss, rel_tol=SAME) for peer in peers.values())
    # Each step waits for its loss, so on a GPU no more than its last update is left to the next.
    repeats, calls = (10, 20 * RUN // segments) if segments <= 20 * RUN else (3, 1)
    bare = medians({"ours": step, **{library: peer.step for library, peer in peers.items()}}, repeats, calls)
    fastest = peers[min(peers, key=bare.__getitem__)]
    rivals = [(module, TrajectoryDataModule(module.dataset)), (fastest, DataLoader([0]))]
    turns = [[_epoch_seconds(*rival, calls + 2, device) for rival in rivals] for _ in range(repeats)]
    return list(bare.values()), np.median(turns, axis=0).tolist()


def _epoch_seconds(module: LightningModule, data: object, epochs: int, device: str) -> float:
    """An epoch is one step, with all that the `Trainer` does between two."""
    ends = []
    train(module, data, epochs, [LambdaCallback(on_train_epoch_end=lambda *_: ends.append(timing.clock()))], device)
    return float(np.median(np.diff(ends)))
