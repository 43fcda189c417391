"""The multilayer perceptron of a conventional neural ODE."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from polyode.terms.network import Function, Network, zeros

ACTIVATIONS = {"tanh": torch.tanh_, "relu": torch.relu_}
NORMAL_STD = 5e-5  # Fronk and Petzold's start


class MLP(Network):
    """Linear layers, with an activation between them.

    Parameters
    ----------
    in_features, out_features : int
        The numbers of variables and of rates.
    hidden : list of int
        Each hidden layer's width.
    activation : "tanh" or "relu"
    weights : str
        The start: "normal" for weights and biases alike, "xavier_uniform" with zero biases, or "xavier_normal" with
        the biases of `nn.Linear`, which spread the units' bends across the data.
    seed : int
        Of the start.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        hidden: Sequence[int] = (50, 50, 50),
        activation: str = "tanh",
        weights: str = "xavier_normal",
        seed: int = 0,
    ) -> None:
        super().__init__(in_features, out_features, hidden[-1], hidden=list(hidden), activation=activation)
        self.activation = ACTIVATIONS[activation]
        self.weights = nn.ParameterList(zeros(after, before) for before, after in pairwise([in_features, *hidden]))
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

    def layered(self, gain: float = 1.0) -> Function:
        layers = [(bias, weight.T) for bias, weight in zip(self.biases, self.weights)]
        last_bias, last_weight = gain * self.bias, gain * self.weight.T

        def rates(z: Tensor) -> Tensor:
            for bias, weight in layers:
                z = self.activation(torch.addmm(bias, z, weight))
            return torch.addmm(last_bias, z, last_weight)

        return rates
