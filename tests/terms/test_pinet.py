import numpy as np
import pytest
import sympy
import torch
from torch.nn.utils import parameters_to_vector

from polyode.errors import InputError
from polyode.terms.mlp import MLP
from polyode.terms.pinet import PiNet


def randomised(network):
    generator = torch.Generator().manual_seed(1)
    for weight in (weight for weight in network.parameters() if weight.requires_grad):
        torch.nn.init.normal_(weight, generator=generator)
    return network


def by_the_book(network, z):
    """The layers as Chrysos et al. write them, in SymPy."""
    first, *others = (sympy.Matrix(layer.tolist()) @ sympy.Matrix([1, *z]) for layer in network.layers)
    h = first
    for layer in others:
        h = layer.multiply_elementwise(h) + h
    return sympy.Matrix(network.weight.tolist()) @ h + sympy.Matrix(network.bias.tolist())


@pytest.mark.parametrize(
    ("variables", "degree", "init", "width"),
    [
        (2, 1, "normal", 3),
        (1, 4, "normal", None),
        (3, 3, "normal", 2),
        (2, 3, "normal", None),
        (3, 4, "normal", 2),
        (3, 3, "monomials", None),
    ],
)
def test_the_expansion_and_the_field_are_those_of_the_layers(variables, degree, init, width):
    network, symbols = randomised(PiNet(variables, 2, degree, init, width)), sympy.symbols(f"z:{variables}")
    rates = [sympy.Poly(rate, *symbols) for rate in by_the_book(network, symbols)]
    expected = [[float(rate.coeff_monomial(tuple(powers))) for powers in network.exponents.tolist()] for rate in rates]
    torch.testing.assert_close(network.expand(), torch.tensor(expected, dtype=torch.float64), rtol=1e-12, atol=1e-12)
    z = torch.linspace(-1.3, 0.7, variables, dtype=torch.float64)
    assert network(z[None])[0].tolist() == pytest.approx([float(rate(*z.tolist())) for rate in rates], rel=1e-12)


@pytest.mark.parametrize("degree", [3, 5])
def test_the_expansion_is_differentiable(degree):
    network = randomised(PiNet(2, 2, degree, "normal", 2))
    weights = parameters_to_vector(network.parameters()).detach().requires_grad_()
    assert torch.autograd.gradcheck(network.expand, weights)
    torch.testing.assert_close(network.jacobian(weights), torch.func.jacrev(network.expand)(weights))


def test_the_last_layer_is_solved_for_any_coefficients_that_the_units_span():
    wide, narrow = (randomised(PiNet(2, 2, 3, "normal", width)) for width in (9, 8))
    wanted = torch.linspace(-1, 2, 20, dtype=torch.float64).view(2, 10)
    torch.testing.assert_close(wide.expand(wide.solved_for(wanted.numpy())), wanted, rtol=0, atol=1e-12)
    assert narrow.solved_for(wanted.numpy()) is None


def test_any_polynomial_is_a_pinet():
    network = PiNet.of(np.array([[0, 0], [9, 1], [1, 0]]), np.array([[2.0, 0, 0], [0, -3, 0]]))
    assert network(torch.tensor([[2.0, 5.0]], dtype=torch.float64)).tolist() == [[2, -3 * 2**9 * 5]]


def test_a_monomial_net_trains_its_coefficients_alone():
    network = randomised(PiNet(3, 2, 3))
    torch.testing.assert_close(network.expand(), network.weight)
    assert [name for name, weight in network.named_parameters() if weight.requires_grad] == ["weight"]


def test_the_limit_on_terms_applies_only_to_the_expansion():
    narrow = PiNet(40, 40, 5, "normal", 8)
    narrow(torch.ones(3, 40, dtype=torch.float64)).sum().backward()
    assert narrow.layers.grad.abs().sum() > 0
    for too_long in (narrow.expand, lambda: PiNet(40, 40, 5)):
        with pytest.raises(InputError, match="1,221,759 terms"):
            too_long()


@pytest.mark.parametrize(
    ("network", "std"),
    [(lambda s: PiNet(4, 4, 4, "normal", seed=s), 0.01), (lambda s: MLP(2, 2, weights="normal", seed=s), 5e-5)],
)
def test_the_published_starts_depend_on_their_seed_alone(network, std):
    state = torch.get_rng_state()
    first, again, other = (parameters_to_vector(network(seed).parameters()).detach() for seed in (0, 0, 1))
    assert first.dtype == torch.float64 and first.std() == pytest.approx(std, rel=0.1)
    assert first.equal(again) and not first.equal(other) and torch.get_rng_state().equal(state)


def test_the_mlp_is_its_layers():
    network, z = randomised(MLP(3, 2, [4], "relu")), torch.eye(3, dtype=torch.float64)
    hidden = (z @ network.weights[0].T + network.biases[0]).relu()
    torch.testing.assert_close(network(z), hidden @ network.weight.T + network.bias)
