"""Adam on torchdiffeq, torchdyn and torchode, from the same weights and on the same scaled segments as ours."""

from collections.abc import Callable

import torch
import torchdiffeq
import torchode
from torch import Tensor, nn
from torch.nn.functional import linear
from torchdyn.numerics import odeint
from torchdyn.numerics.solvers.ode import RungeKutta4
from torchode.single_step_methods.runge_kutta import ButcherTableau

from polyode.lightning.first_order import Descent
from polyode.solvers.tableaus import TABLEAUS
from polyode.terms.mlp import MLP

Field = Callable[[Tensor, Tensor], Tensor]
Cross = Callable[[], Tensor]


def on_torchdiffeq(field: Field, x: Tensor, substeps: int) -> Cross:
    """Its `rk4` is the 3/8 rule, which has the same four stages."""
    grid = torch.linspace(0, 1, substeps + 1).to(x)
    return lambda: torchdiffeq.odeint(
        field, x, grid[[0, -1]], method="rk4", options={"grid_constructor": lambda *_: grid}
    )[-1]


def on_torchdyn(field: Field, x: Tensor, substeps: int) -> Cross:
    grid, solver = torch.arange(substeps + 1).to(x) / substeps, RungeKutta4(x.dtype)
    return lambda: odeint(field, x, grid, solver, save_at=grid[-1:])[1][-1]


def on_torchode(field: Field, x: Tensor, substeps: int) -> Cross:
    term, rk4, start = torchode.ODETerm(field, with_stats=False), TABLEAUS["rk4"], x.new_zeros(len(x))
    method = torchode.Heun(term)  # it ships no fourth-order method, but takes any tableau
    method.tableau = ButcherTableau.from_lists(c=rk4.c.tolist(), a=rk4.a.tolist(), b=rk4.b.tolist(), b_err=[0.0] * 4)
    solver = torchode.AutoDiffAdjoint(method, torchode.FixedStepController(), backprop_through_step_size_control=False)
    problem, step = torchode.InitialValueProblem(x, start, start + 1), start + 1 / substeps
    return lambda: solver.solve(problem, dt0=step).ys[:, -1]


SOLVERS = {"torchdiffeq": on_torchdiffeq, "torchdyn": on_torchdyn, "torchode": on_torchode}


class Peer:
    """A copy of `descent`, whose segments all have the typical length: that is 1 in scaled time."""

    def __init__(self, library: str, descent: Descent) -> None:
        windows, self.schedule, self.taken = descent.objective, descent.schedule, 0
        self.network = network = windows.flow.network
        if isinstance(network, MLP):
            layers = list(zip(network.weights, network.biases))
        else:
            layers = [(layer[:, 1:], layer[:, 0]) for layer in network.layers]
        self.layers = [
            [nn.Parameter(part.detach().clone()) for part in layer]
            for layer in [*layers, (network.weight, network.bias)]
        ]
        self.optimizer = torch.optim.Adam(
            [part for layer in self.layers for part in layer], betas=self.schedule.betas, fused=True
        )
        self.ends, self.weights = windows.values[windows.first + 1], windows.weights[windows.first + 1]
        field = self._mlp if isinstance(network, MLP) else self._pinet
        self.cross = SOLVERS[library](field, windows.values[windows.first], windows.flow.fixed)

    def _mlp(self, t: Tensor, z: Tensor) -> Tensor:
        for layer in self.layers[:-1]:
            z = linear(z, *layer).tanh_()
        return linear(z, *self.last)

    def _pinet(self, t: Tensor, z: Tensor) -> Tensor:
        h = linear(z, *self.layers[0])
        for layer in self.layers[1:-1]:
            h = torch.addcmul(h, linear(z, *layer), h)
        return linear(h, *self.last)

    def step(self) -> float:
        """The loss before it."""
        self.optimizer.zero_grad()
        self.last = [self.network.gain * part for part in self.layers[-1]]
        loss = ((self.cross() - self.ends) * self.weights).square().sum() / len(self.ends)
        loss.backward()
        self.optimizer.param_groups[0]["lr"] = self.schedule.rate(min(1, self.taken / self.schedule.epochs))
        self.optimizer.step()
        self.taken += 1
        return loss.item()

    @torch.no_grad()
    def expand(self) -> Tensor:
        """The π-net's scaled coefficients."""
        *hidden, last = self.layers
        parts = [*last, *(torch.column_stack([bias, weight]) for weight, bias in hidden)]
        return self.network.expand(torch.cat([part.flatten() for part in parts]))
