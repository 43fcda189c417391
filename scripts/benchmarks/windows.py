"""An epoch of the tutorial's ten windows: ours in one batch, and torchdyn's one at a time, as the tutorial has it."""

import torch
from torchdyn.numerics import odeint

from benchmarks.timing import duration, heading, medians, row, times
from polyode.data.systems import System
from polyode.inference.samples import Samples
from polyode.lightning.first_order import Descent, Schedule
from polyode.lightning.flows import TableauFlow
from polyode.lightning.objectives import Windows
from polyode.models.build import build_model
from polyode.terms.mlp import MLP
from polyode.terms.variables import VariableMap


def windows() -> None:
    data = System(["x' = y", "y' = y - x**2*y - x"], [[1, 0]], 15, 500, sigma=0.05, method="euler").sample()
    variables = build_model(data, 1)
    samples, network = Samples.of(data, variables), MLP(2, 2, [20, 20], "relu", "xavier_uniform", gain=0.03)
    flow = TableauFlow(network, VariableMap(variables, samples.units), samples.segments, "euler", 1)
    objective = Windows.of(flow, samples, 50, 10)
    descent = Descent(objective, Schedule(10**6, 5e-4, decoupled=True, clip=1))

    linear, relu = torch.nn.Linear, torch.nn.ReLU
    field = torch.nn.Sequential(linear(2, 20), relu(), linear(20, 20), relu(), linear(20, 2)).double()
    optimizer, t, x = torch.optim.AdamW(field.parameters(), 5e-4), *map(torch.tensor, (*data.times, *data.values))

    def one_at_a_time() -> None:
        for rows in (slice(first, first + 50) for first in objective.first.tolist()):
            optimizer.zero_grad()
            _, path = odeint(lambda t, x: field(x), x[rows][:1], t[rows], "euler")
            (path[:, 0] - x[rows]).square().mean().backward()
            torch.nn.utils.clip_grad_norm_(field.parameters(), 1)
            optimizer.step()

    ours, theirs = medians({"ours": lambda: descent.step(torch.arange(10)), "theirs": one_at_a_time}, 15).values()
    heading("in one batch", "one at a time on torchdyn", "speed-up")
    row(duration(ours), duration(theirs), times(theirs / ours))
