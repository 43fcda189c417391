"""What the trainable fields share."""

from collections.abc import Callable
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn

Rates = Callable[[Float[Tensor, "segment variable"]], Float[Tensor, "segment state"]]


class Network(nn.Module):
    """Maps scaled variables to scaled rates. Its last layer is linear, and is multiplied by the constant `gain`.

    With the data's typical rate as the gain, weights of order one suit any sampling. The first `unused` variables
    do not enter: a plain function's value does not depend on itself.
    """

    weight: Float[Tensor, "state unit"]
    bias: Float[Tensor, " state"]

    def __init__(self, variables: int, states: int, units: int, unused: int, gain: float, **arguments: Any) -> None:
        super().__init__()
        self.used, self.unused, self.gain = variables - unused, unused, gain
        # These rebuild the network from a checkpoint.
        self.arguments = {"variables": variables, "states": states, "unused": unused, "gain": gain, **arguments}
        self.weight = zeros(states, units)
        self.bias = zeros(states)

    def field(self) -> Rates:
        """The network as a function of the variables, with the work that depends on the weights alone done once."""
        raise NotImplementedError

    def forward(self, z: Float[Tensor, "segment variable"]) -> Float[Tensor, "segment state"]:
        return self.field()(z)


def zeros(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.zeros(shape, dtype=torch.float64))
