"""Adam on torchdiffeq, torchdyn and torchode, from the same weights and on the same scaled segments as ours."""

from collections.abc import Callable

import torch
import torchdiffeq
import torchode
from pytorch_lightning import LightningModule
from torch import Tensor, nn
from torch.nn.functional import linear
from torchdyn.numerics import odeint
from torchdyn.numerics.solvers.ode import RungeKutta4
from torchode.single_step_methods.runge_kutta import ButcherTableau

from benchmarks.descents import Schedule
from polyode.lightning import MLP, NeuralODE, level_then_decay
from polyode.solvers.tableaus import TABLEAUS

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


class Peer(LightningModule):
    """A copy of `module`, whose segments all have the typical length: that is 1 in scaled time."""

    def __init__(self, library: str, module: NeuralODE, schedule: Schedule) -> None:
        super().__init__()
        self.schedule, self.gain, self.taken, network = schedule, module.field.gain, 0, module.network
        self.expansion = getattr(network, "expand", None)
        if isinstance(network, MLP):
            layers = list(zip(network.weights, network.biases))
        else:
            layers = [(layer[:, 1:], layer[:, 0]) for layer in network.layers]
        self.layers = [
            [nn.Parameter(part.detach().clone()) for part in layer]
            for layer in [*layers, (network.weight, network.bias)]
        ]
        self.trained = nn.ParameterList(part for layer in self.layers for part in layer)
        self.optimizer = schedule.adam(self.trained)
        values, weights = (module.examples[0][name].to(module.device) for name in ("values", "weights"))
        starts, self.ends, self.weights = (part.contiguous() for part in (values[:, 0], values[:, 1], weights[:, 1]))
        field = self._mlp if isinstance(network, MLP) else self._pinet
        self.cross = SOLVERS[library](field, starts, module.solver.substeps)

    def _mlp(self, t: Tensor, z: Tensor) -> Tensor:
        for layer in self.layers[:-1]:
            z = linear(z, *layer).tanh_()
        return linear(z, *self.last)

    def _pinet(self, t: Tensor, z: Tensor) -> Tensor:
        h = linear(z, *self.layers[0])
        for layer in self.layers[1:-1]:
            h = torch.addcmul(h, linear(z, *layer), h)
        return linear(h, *self.last)

    def loss(self) -> Tensor:
        self.last = [self.gain * part for part in self.layers[-1]]
        return ((self.cross() - self.ends) * self.weights).square().sum() / len(self.ends)

    def step(self) -> float:
        """With no `Trainer`. It gives the loss before the step."""
        self.optimizer.zero_grad()
        (loss := self.loss()).backward()
        late = max(0.0, 2 * min(1, self.taken / self.schedule.epochs) - 1)
        self.optimizer.param_groups[0]["lr"] = self.schedule.lr * self.schedule.decay**late
        self.optimizer.step()
        self.taken += 1
        return loss.item()

    def training_step(self, batch: object) -> Tensor:
        self.log("train/loss", loss := self.loss(), prog_bar=True, batch_size=1)
        return loss

    def configure_optimizers(self) -> tuple[list, list]:
        scheduler = level_then_decay(optimizer := self.schedule.adam(self.trained), self.schedule.epochs)
        return [optimizer], [{"scheduler": scheduler, "interval": "step"}]

    @torch.no_grad()
    def expand(self) -> Tensor:
        """The π-net's scaled coefficients."""
        *hidden, last = self.layers
        parts = [*last, *(torch.column_stack([bias, weight]) for weight, bias in hidden)]
        return self.gain * self.expansion(torch.cat([part.flatten() for part in parts]))
