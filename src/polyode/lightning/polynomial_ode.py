"""The LightningModule that fits equations by Gauss-Newton and chooses their terms, as `PolyODE.fit` does."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningModule
from torch import Tensor
from torch.nn.utils import vector_to_parameters

from polyode.errors import InputError
from polyode.inference.method import Method
from polyode.inference.problem import Problem
from polyode.io import storage
from polyode.io.migrations import FORMAT
from polyode.lightning.data import dataset_of
from polyode.lightning.trained import TrainedNetwork
from polyode.models.build import build_model
from polyode.models.model import Model
from polyode.results.equations import Equations
from polyode.results.scoring import score
from polyode.selection import conclusion
from polyode.selection.loop import advance, begin
from polyode.selection.state import FitState
from polyode.terms.field import VectorField
from polyode.terms.pinet import PiNet

MAX_DERIVATIVES = 2 * 10**7  # of the coefficients by the weights; each step takes their SVD, in some seconds
LARGEST = 1e30  # logged until there is a model that simulates: EarlyStopping would end the fit at an infinite loss


class GaussNewton(torch.optim.Optimizer):
    """Each step is one task of the search: some steps of Levenberg-Marquardt, or a choice among terms."""

    def __init__(self, params: Iterable[Tensor], problem: Problem, fit: FitState) -> None:
        super().__init__(params, {"lr": 1.0})
        self.problem, self.fit = problem, fit

    def step(self, closure: Callable[[], Any] | None = None, stop: Callable[[], bool] | None = None) -> None:  # type: ignore[override]
        """Once `stop()` is true, the task under way is left undone."""
        self.fit = advance(self.problem, self.fit, stop)
        if closure is not None:
            closure()

    def state_dict(self) -> dict[str, Any]:
        return self.fit.to_plain()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.fit = FitState.from_plain(state_dict, self.problem.samples.device)


class PolynomialODE(LightningModule):
    """An epoch is one step on all the data, and the module stops the `Trainer` when the search is done.

    Afterwards `network` is a `PiNet` that takes the variables to the equations' rates, in the user's units.
    train/loss is the mean squared noise that the leading model leaves, in scaled units, and val/loss is the square of
    its simulation error on the validation data.

    Parameters
    ----------
    degree : int, "auto" or Model
        As for `PolyODE`, or a model that `build_model` made.
    start : PiNet or TrainedNetwork
        A π-net with `init="normal"`, whose weights are trained first. Or `NeuralODE.current()`, to prune a π-net that
        another optimizer has trained.
    method : Method
        The objective and the solver.
    optimizer : the class of the optimizer
    **knowledge
        `features`, `order`, `structure` and `prior`, as for `PolyODE`.
    """

    def __init__(
        self,
        degree: int | str | Model = "auto",
        *,
        start: PiNet | TrainedNetwork | None = None,
        method: Method | None = None,
        optimizer: Callable[..., GaussNewton] = GaussNewton,
        **knowledge: Any,
    ) -> None:
        super().__init__()
        if isinstance(start, PiNet):
            _check_trainable(start)
        self.automatic_optimization, self.strict_loading = False, False  # the weights follow from the search's state
        self.degree, self.method, self.optimizer, self.knowledge = degree, method, optimizer, knowledge
        self.start, self.network = [start], PiNet(1, 1, 1)  # in a list, it stays out of the `state_dict`
        self.steps, self.metric, self.validated = 0, "train/loss", (math.nan, math.inf)
        self.stop: Callable[[], bool] | None = None

    def setup(self, stage: str) -> None:
        dataset, device, (start,) = dataset_of(self.trainer), self.trainer.strategy.root_device, self.start
        if self.trainer.world_size > 1:
            raise InputError("Several processes share gradients but no Jacobians. Set optimizer=adam, or use one.")
        (data, self.validation), model = dataset.runs(), self.degree
        self.examples = [{"runs": torch.arange(len(runs))[None]} for runs in dataset.runs() if runs]
        if stage != "fit":
            return
        if not isinstance(model, Model):
            model = dataset.adapted(build_model(data, getattr(start, "degree", model), **self.knowledge))
        field: Any = None
        if isinstance(start, PiNet):
            columns = dataset.variables(len(model.variables))
            field = VectorField(start, model, dataset.units(model), columns, range(len(model.states)))
            field.to(device).check()
        self.problem = problem = Problem.build(data, model, self.method, device, network=field)
        coefficients = None
        if isinstance(start, TrainedNetwork) and (expansion := start.expansion()):
            placed = problem.terms.placed(expansion.coefficients, expansion.exponents)
            coefficients = problem.samples.tensor(placed / problem.terms.unit)
        self.search = self.optimizer(self.network.parameters(), problem, begin(problem, coefficients))

    def configure_optimizers(self) -> GaussNewton:
        return self.search

    @property
    def state(self) -> FitState:
        return self.search.fit

    def training_step(self, batch: Any, index: int) -> None:
        before = self.state
        self.optimizers().step(stop=self.stop)  # type: ignore[union-attr, call-arg]
        self.steps += not before.done and self.state is not before
        self.log(self.metric, self.state.loss if math.isfinite(self.state.loss) else LARGEST, prog_bar=True)
        self.trainer.should_stop |= self.state.done

    def validation_step(self, batch: Any, index: int) -> None:
        if self.state.loss != self.validated[0] and self.validation and (model := self.current()):
            self.validated = self.state.loss, score(model, self.validation, new=True).error ** 2
        self.log("val/loss", min(LARGEST, self.validated[1]), prog_bar=True, batch_size=1)

    def on_train_end(self) -> None:
        self.write_network()

    def status(self) -> tuple[str, float, float]:
        """The stage, the share of it that is done, and the loss."""
        return self.state.stage, self.state.progress, self.state.loss

    def current(self) -> Equations | None:
        """The leading model so far, without its uncertainty."""
        return conclusion.current(self.problem, self.state)

    def equations(self) -> Equations:
        """The chosen model with its uncertainty or, if the search was cut short, the leading one."""
        if self.state.done:
            return conclusion.conclude(self.problem, self.state)
        if (leading := self.current()) is None:
            raise InputError("The training was stopped before it had a model. Let the Trainer take more epochs.")
        return leading

    def ladder(self) -> list[Equations]:
        """The best model of each size near the chosen one's."""
        return conclusion.ladder(self.problem, self.state) if self.state.done else []

    def simulate(self, x0: Any, t: Any, u: Any = None) -> np.ndarray:
        """As `PolyODE.simulate`: the states at the times `t`, from `x0`, under the inputs `u`, in the user's units."""
        return (self.current() or self.equations()).simulate(x0, t, u)

    def unpruned(self) -> TrainedNetwork | None:
        """The π-net whose weights were trained, as it was before the choice of terms."""
        if self.state.weights is None:
            return self.start[0] if isinstance(self.start[0], TrainedNetwork) else None
        field: Any = self.problem.network
        trained = TrainedNetwork.of(field)
        vector_to_parameters(self.state.weights.cpu().clone(), trained.network.parameters())
        return trained

    def write_network(self) -> Equations | None:
        """Makes `network` give the current equations: by a trained π-net's units if they can, or else by monomials."""
        if (equations := self.current()) is not None:
            trained = self.unpruned()
            network = trained and _with_last_layer(trained.field, equations)
            self.network = (network or PiNet.of(equations.exponents, equations.coefficients)).requires_grad_(False)
        return equations

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        equations = self.write_network()
        checkpoint["format"], checkpoint["steps"], checkpoint["state_dict"] = FORMAT, self.steps, self.state_dict()
        checkpoint["model"], checkpoint["network"] = equations and storage.to_text(equations), self.network.arguments

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.steps, self.network = checkpoint["steps"], PiNet(**checkpoint["network"])


def _check_trainable(network: PiNet) -> None:
    """Gauss-Newton differentiates every coefficient by every weight."""
    if network.init != "normal":
        raise InputError('Only a π-net with init="normal" has weights to train first. Leave `start` unset.')
    if len(network.weight) * network.terms * (network.layers.numel() + network.weight.numel()) > MAX_DERIVATIVES:
        raise InputError(
            "This π-net is too large for Gauss-Newton on all its weights. "
            "Set model.init=monomials or optimizer=adam, or lower model.width."
        )


def _with_last_layer(field: VectorField, equations: Equations) -> PiNet | None:
    """The field's π-net in the user's units, with its last layer solved for the equations, if it can give them."""
    trained, units, states = field.network, field.units, len(equations.states)
    assert isinstance(trained, PiNet)
    if trained.init != "normal" or equations.variables != field.model.variables or len(field.rows) < states:
        return None
    terms, monomials = equations.terms(), list(map(tuple, field.exponents.tolist()))
    wanted = np.array([[terms.pop((state, powers), 0.0) for powers in monomials] for state in equations.states])
    if terms or (weights := trained.solved_for(wanted / units.coefficients(field.exponents))) is None:
        return None
    vector_to_parameters(weights, (trained := PiNet(**trained.arguments).requires_grad_(False)).parameters())
    network = PiNet(len(units.variables), states, trained.degree, "normal", trained.arguments["width"])
    rate = units.states / units.span
    # From (1, the user's variables) to (1, the scaled variables that the layers took).
    scaling = np.diag(1 / np.r_[1, units.variables])[np.r_[0, np.add(field.columns, 1)]]
    parts = trained.weight.numpy() * rate[:, None], trained.bias.numpy() * rate, trained.layers.numpy() @ scaling
    network.load_state_dict(dict(zip(("weight", "bias", "layers"), map(torch.tensor, parts))))
    return network
