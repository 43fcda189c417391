"""What the trainable fields share."""

from collections.abc import Callable
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn

Rates = Callable[[Float[Tensor, "segment variable"]], Float[Tensor, "segment state"]]


class Network(nn.Module):
    """Maps scaled variables to scaled rates. Its last layer is linear, and is multiplied by the constant `gain`.

    With the data's typical rate as the gain, weights of order one suit any sampling.
    """

    weight: Float[Tensor, "state unit"]
    bias: Float[Tensor, " state"]

    def __init__(self, states: int, units: int, gain: float, **arguments: Any) -> None:
        super().__init__()
        self.gain = gain
        self.arguments = {"states": states, "gain": gain, **arguments}  # they rebuild it from a checkpoint
        self.weight = zeros(states, units)
        self.bias = zeros(states)

    def field(self) -> Rates:
        """The network as a function of the variables, with the work that depends on the weights alone done once."""
        raise NotImplementedError

    def forward(self, z: Float[Tensor, "segment variable"]) -> Float[Tensor, "segment state"]:
        return self.field()(z)


def zeros(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.zeros(shape, dtype=torch.float64))
