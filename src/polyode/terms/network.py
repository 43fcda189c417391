"""What the built-in networks share."""

from collections.abc import Callable
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn

Function = Callable[[Float[Tensor, "point variable"]], Float[Tensor, "point state"]]


class Network(nn.Module):
    """A network whose last layer is linear. Its `arguments` rebuild it from a checkpoint."""

    weight: Float[Tensor, "state unit"]
    bias: Float[Tensor, " state"]

    def __init__(self, in_features: int, out_features: int, units: int, **arguments: Any) -> None:
        super().__init__()
        self.arguments = {"in_features": in_features, "out_features": out_features, **arguments}
        self.weight, self.bias = zeros(out_features, units), zeros(out_features)

    def layered(self, gain: float = 1.0) -> Function:
        """`gain` times the forward pass, with the work that depends on the weights alone done once for all calls."""
        raise NotImplementedError

    def forward(self, z: Float[Tensor, "point variable"]) -> Float[Tensor, "point state"]:
        return self.layered()(z)


def zeros(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.zeros(shape, dtype=torch.float64))
