"""The multilayer perceptron of a conventional neural ODE."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from polyode.terms.network import Network, Rates, zeros

ACTIVATIONS = {"tanh": torch.tanh_, "relu": torch.relu_}
NORMAL_STD = 5e-5  # Fronk and Petzold's start


class MLP(Network):
    """`weights` names the start: "normal" for weights and biases alike, "xavier_uniform" with zero biases, or
    "xavier_normal" with the biases of `nn.Linear`, which spread the units' bends across the data.
    """

    def __init__(
        self,
        variables: int,
        states: int,
        hidden: Sequence[int] = (50, 50, 50),
        activation: str = "tanh",
        weights: str = "xavier_normal",
        unused: int = 0,
        gain: float = 1.0,
        seed: int = 0,
    ) -> None:
        super().__init__(variables, states, hidden[-1], unused, gain, hidden=list(hidden), activation=activation)
        self.activation = ACTIVATIONS[activation]
        self.weights = nn.ParameterList(zeros(after, before) for before, after in pairwise([self.used, *hidden]))
        self.biases = nn.ParameterList(zeros(width) for width in hidden)
        generator = torch.Generator().manual_seed(seed)
        scale = nn.init.calculate_gain(activation)  # type: ignore[arg-type]
        for weight, bias in zip([*self.weights, self.weight], [*self.biases, self.bias]):
            if weights == "normal":
                nn.init.normal_(weight, std=NORMAL_STD, generator=generator)
                nn.init.normal_(bias, std=NORMAL_STD, generator=generator)
            elif weights == "xavier_uniform":
                nn.init.xavier_uniform_(weight, scale, generator)
            else:
                nn.init.xavier_normal_(weight, scale, generator)
                nn.init.uniform_(bias, -(reach := weight.shape[1] ** -0.5), reach, generator)

    def field(self) -> Rates:
        layers = [(bias, weight.T) for bias, weight in zip(self.biases, self.weights)]
        last_bias, last_weight = self.gain * self.bias, self.gain * self.weight.T

        def rates(z: Tensor) -> Tensor:
            z = z[:, self.unused :] if self.unused else z
            for bias, weight in layers:
                z = self.activation(torch.addmm(bias, z, weight))
            return torch.addmm(last_bias, z, last_weight)

        return rates
