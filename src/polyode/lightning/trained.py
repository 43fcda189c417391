"""A trained network as a model in the user's units, which simulates like equations do."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import nn

from polyode.errors import InputError
from polyode.io import storage
from polyode.models.simulation import simulate_field
from polyode.models.units import Units
from polyode.results.equations import Equations
from polyode.solvers.segments import Rates
from polyode.terms.field import VectorField
from polyode.terms.mlp import MLP
from polyode.terms.pinet import PiNet

NETWORKS = {"PiNet": PiNet, "MLP": MLP}  # the only ones that a checkpoint can name
NAMES = ("states", "inputs", "time", "time_unit", "interpolation", "hidden", "transition", "constants", "parameters")
# Far below a network's own error. A ReLU network's is larger, and each of its bends takes many steps to resolve.
TOLERANCE, RELU_TOLERANCE = 1e-8, 1e-6
RELU_SCORING_TOLERANCE = 1e-4  # a score takes many simulations, and is read to two or three digits


@dataclass(frozen=True)
class TrainedNetwork:
    """Its weights are fixed, and on the CPU. `NAMES` are those of its `known` terms."""

    field: VectorField

    @classmethod
    def of(cls, field: VectorField, **changes: Any) -> "TrainedNetwork":
        """A copy of the field as it is now. `changes` are to the known equations."""
        with torch.no_grad():
            constants = {name: float(value) for name, value in field.constants().items()}
            known = Equations.of(field.model, coefficients=field.known().cpu().numpy(), constants=constants, **changes)
        network = deepcopy(field.network).cpu().eval().requires_grad_(False)
        return cls(VectorField(network, known, field.units, field.columns, field.rows, field.gain))

    @property
    def network(self) -> nn.Module:
        return self.field.network

    @property
    def known(self) -> Any:
        return self.field.model

    def __getattr__(self, name: str) -> Any:
        if name not in NAMES:
            raise AttributeError(name)
        return getattr(self.known, name)

    def __getstate__(self) -> dict[str, Any]:
        return {"plain": self.to_plain(), "network": self.network}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(field=self.from_plain(**state).field)

    @cached_property
    def _rates(self) -> Rates:
        return self.field.rates()

    def rates(self, x: Any, u: Any = None, t: Any = 0.0) -> Float[np.ndarray, "*point state"]:
        """At states (..., state), inputs (..., input) and times (...)."""
        return self._unchecked_rates(*self.known.as_points(x, u, t))

    def _unchecked_rates(self, x: np.ndarray, u: Any, t: Any) -> Float[np.ndarray, "*point state"]:
        units, drive = self.field.units, None
        if self.inputs or self.known.features:
            columns = np.empty((*x.shape[:-1], len(self.inputs) + 1))
            columns[..., :-1], columns[..., -1] = u / units.inputs if self.inputs else 0, t
            drive = torch.from_numpy(columns.reshape(-1, columns.shape[-1]))
        scaled = torch.from_numpy((x / units.states).reshape(-1, x.shape[-1]))
        return self._rates(scaled, drive).numpy().reshape(x.shape) * (units.states / units.span)

    @cached_property
    def _bends(self) -> bool:
        relu = isinstance(self.network, MLP) and self.network.arguments["activation"] == "relu"
        return relu or any(isinstance(part, nn.ReLU | nn.LeakyReLU) for part in self.network.modules())

    @property
    def scoring_tolerance(self) -> float:
        return RELU_SCORING_TOLERANCE if self._bends else TOLERANCE

    def numpy_field(self, t: Any, x: np.ndarray, u: Any) -> np.ndarray:
        """The rates as the adaptive solvers take them, with the states and the inputs first."""
        return self._unchecked_rates(x.T, None if u is None else u.T, t).T

    def simulate(self, x0: Any, t: Any, u: Any = None) -> Float[np.ndarray, "*start time state"]:
        return simulate_field(self.numpy_field, self, x0, t, u, tolerance=RELU_TOLERANCE if self._bends else TOLERANCE)

    def expansion(self) -> Equations | None:
        """The known terms and every term of a π-net, unless they are too many to list."""
        field, known = self.field, self.known
        if not (isinstance(field.network, PiNet) and field.network.expandable):
            return None
        used = known.coefficients.any(axis=0)
        rows = list(map(tuple, np.r_[field.exponents, known.exponents[used]].tolist()))
        place = {row: j for j, row in enumerate(dict.fromkeys(rows))}
        exponents, coefficients = np.array(list(place)), np.zeros((len(self.states), len(place)))
        coefficients[field.rows, : field.network.terms] = field.gain * field.network.expand().numpy()
        coefficients *= field.units.coefficients(exponents)
        coefficients[:, [place[row] for row in rows[field.network.terms :]]] += known.coefficients[:, used]
        return Equations.of(known, exponents=exponents, coefficients=coefficients)

    def to_plain(self) -> dict[str, Any]:
        field, built_in = self.field, type(self.network) in NETWORKS.values()
        return {
            "kind": type(self.network).__name__,
            "arguments": self.network.arguments if built_in else None,
            "weights": dict(self.network.state_dict()),
            "known": storage.to_text(self.known),
            "units": [np.asarray(scale).tolist() for scale in vars(field.units).values()],
            "place": (field.columns, field.rows, field.gain),
        }

    @classmethod
    def from_plain(
        cls, plain: dict[str, Any], network: nn.Module | Callable[..., nn.Module] | None = None
    ) -> "TrainedNetwork":
        """A copy of `network` takes the weights, or else a network of the built-in kind that was saved."""
        columns, rows, gain = plain["place"]
        if network is None and (plain["arguments"] is None or plain["kind"] not in NETWORKS):
            raise InputError(
                f"This checkpoint holds the weights of your own {plain['kind']}, and a checkpoint never decides what "
                f"is imported. In Python, give it as load(path, network={plain['kind']}(...))."
            )
        if network is None:
            network = NETWORKS[plain["kind"]](**plain["arguments"])
        elif not isinstance(network, nn.Module):
            network = network(in_features=len(columns), out_features=len(rows))
        network = deepcopy(network).cpu().double().eval().requires_grad_(False)
        try:
            network.load_state_dict(plain["weights"])
        except RuntimeError as error:
            raise InputError(f"This network is not the one that was trained. {' '.join(str(error).split())}") from None
        units = Units(*(np.array(scale) if isinstance(scale, list) else scale for scale in plain["units"]))  # type: ignore[arg-type]
        return cls(VectorField(network, storage.from_text(plain["known"]), units, columns, rows, gain))
