"""A trained network as a model in the user's units, which simulates like equations do."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from jaxtyping import Float

from polyode.io.decoding import decode_transition
from polyode.models.model import Model
from polyode.models.simulation import simulate_field
from polyode.models.units import Units
from polyode.results.equations import Equations
from polyode.solvers.integrate import integrate
from polyode.solvers.segments import Segments
from polyode.solvers.tableaus import TABLEAUS
from polyode.symbolic import parse, unparse
from polyode.terms.mlp import MLP
from polyode.terms.network import Network, Rates
from polyode.terms.pinet import PiNet
from polyode.terms.variables import VariableMap

NETWORKS = {"PiNet": PiNet, "MLP": MLP}
NAMES = ("states", "inputs", "time", "time_unit", "interpolation", "hidden", "transition")  # that are the model's
CARRY_STEPS = 40
# Far below a network's own error. A ReLU network's is larger, and each of its bends takes many steps to resolve.
TOLERANCE, RELU_TOLERANCE = 1e-8, 1e-6


@dataclass(frozen=True)
class TrainedNetwork:
    """Only a `frozen` one, whose weights are fixed and on the CPU, gives rates and simulates."""

    network: Network
    model: Model  # its variables and its transition
    units: Units

    def __getattr__(self, name: str) -> Any:
        if name not in NAMES:
            raise AttributeError(name)
        return getattr(self.model, name)

    @cached_property
    def _parts(self) -> tuple[Rates, VariableMap]:
        return self.network.field(), VariableMap(self.model, self.units)

    def rates(self, x: Any, u: Any = None, t: Any = 0.0) -> Float[np.ndarray, "*point state"]:
        """At states (..., state), inputs (..., input) and times (...)."""
        x, (field, variables), drive = np.asarray(x, dtype=float), self._parts, None
        if self.inputs or self.model.features:
            columns = np.empty((*x.shape[:-1], len(self.inputs) + 1))
            columns[..., :-1], columns[..., -1] = u / self.units.inputs if self.inputs else 0, t
            drive = torch.from_numpy(columns.reshape(-1, columns.shape[-1]))
        scaled = torch.from_numpy((x / self.units.states).reshape(-1, x.shape[-1]))
        return field(variables(scaled, drive)).numpy().reshape(x.shape) * (self.units.states / self.units.time)

    def simulate(self, x0: Any, t: Any, u: Any = None) -> Float[np.ndarray, "*start time state"]:
        def field(t: Any, x: np.ndarray, u: Any) -> np.ndarray:
            return self.rates(x.T, None if u is None else u.T, t).T

        bends = self.network.arguments.get("activation") == "relu"
        return simulate_field(field, self, x0, t, u, tolerance=RELU_TOLERANCE if bends else TOLERANCE)

    def carry(self, x: Float[np.ndarray, "point state"], t: np.ndarray) -> Float[np.ndarray, "point time state"]:
        """Many points at once along an autonomous field, by fixed steps: quicker than `simulate`, and rougher."""
        field, path = self._parts[0], [torch.from_numpy(x / self.units.states)]
        for step in np.diff(t) / self.units.time:
            segments, substeps = Segments(path[0].new_full((len(x),), step)), math.ceil(CARRY_STEPS / (len(t) - 1))
            path.append(integrate(lambda x, _: field(x), path[-1], segments, TABLEAUS["rk4"], substeps))
        return torch.stack(path, dim=1).numpy() * self.units.states

    def expansion(self) -> Equations | None:
        """Every term of a π-net, unless they are too many to list."""
        if not (isinstance(self.network, PiNet) and self.network.expandable):
            return None
        exponents = self.network.exponents
        coefficients = self.network.expand().detach().cpu().numpy() * self.units.coefficients(exponents)
        return Equations.of(self.model, exponents=exponents, coefficients=coefficients)

    def to_plain(self) -> dict[str, Any]:
        return {
            "kind": type(self.network).__name__,
            "arguments": self.network.arguments,
            "weights": {name: weight.cpu() for name, weight in self.network.state_dict().items()},
            "names": [self.states, self.inputs, self.time],
            "features": [unparse(feature) for feature in self.model.features],
            "units": [np.asarray(scale).tolist() for scale in vars(self.units).values()],
            "interpolation": self.interpolation,
            "time_unit": self.time_unit,
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "TrainedNetwork":
        network = NETWORKS[plain["kind"]](**plain["arguments"]).requires_grad_(False)
        network.load_state_dict(plain["weights"])
        states, inputs, time = plain["names"]
        features = tuple(parse(text, [*states, *inputs, time]) for text in plain["features"])
        nothing = np.zeros((0, len(states) + len(inputs) + len(features)), dtype=int), np.zeros((len(states), 0))
        transition = decode_transition({"kind": "function" if network.unused else "flow", "step": 1})
        model = Model(
            states, *nothing, inputs, plain["interpolation"], features, time, plain["time_unit"], transition=transition
        )
        of_states, of_inputs, of_features, of_time = plain["units"][:4]
        return cls(
            network, model, Units(np.array(of_states), np.array(of_inputs), np.array(of_features), of_time, of_time)
        )

    def frozen(self) -> "TrainedNetwork":
        """A copy with the weights as they are now."""
        return self.from_plain(self.to_plain())
