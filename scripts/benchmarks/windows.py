"""An epoch of the tutorial's ten windows: ours in one batch, and torchdyn's one at a time, as the tutorial has it."""

import torch
from torchdyn.numerics import odeint

from benchmarks.descents import stepper
from benchmarks.timing import duration, heading, medians, row, times
from polyode.data.systems import System
from polyode.datasets import Dataset
from polyode.lightning import MLP, NeuralODE, RungeKutta, WindowLoss


def windows() -> None:
    data = System(["x' = y", "y' = y - x**2*y - x"], [[1, 0]], 15, 500, sigma=0.05, method="euler").sample()
    module = NeuralODE(
        MLP(2, 2, [20, 20], "relu", "xavier_uniform"),
        objective=WindowLoss(50, 10),
        solver=RungeKutta("euler", 1),
        optimizer=lambda weights: torch.optim.AdamW(weights, 5e-4),
    )
    module.prepare(Dataset(data))

    linear, relu = torch.nn.Linear, torch.nn.ReLU
    field = torch.nn.Sequential(linear(2, 20), relu(), linear(20, 20), relu(), linear(20, 2)).double()
    optimizer, t, x = torch.optim.AdamW(field.parameters(), 5e-4), *map(torch.tensor, (*data.times, *data.values))

    def one_at_a_time() -> None:
        for rows in (slice(first, first + 50) for first in module.examples[0]["segment"][:, 0].tolist()):
            optimizer.zero_grad()
            _, path = odeint(lambda t, x: field(x), x[rows][:1], t[rows], "euler")
            (path[:, 0] - x[rows]).square().mean().backward()
            optimizer.step()

    ours, theirs = medians({"ours": stepper(module), "theirs": one_at_a_time}, 15).values()
    heading("in one batch", "one at a time on torchdyn", "speed-up")
    row(duration(ours), duration(theirs), times(theirs / ours))
