import numpy as np
import pytest
import torch

from polyode.models.monomials import monomial_exponents
from polyode.terms.polynomial import Monomials, Polynomial


def test_monomials_come_by_degree():
    assert monomial_exponents(2, 2).tolist() == [[0, 0], [1, 0], [0, 1], [2, 0], [1, 1], [0, 2]]


@pytest.mark.parametrize(("variables", "degree"), [(1, 0), (1, 4), (3, 1), (3, 3)])
def test_values_and_gradients(variables, degree):
    exponents, rng = monomial_exponents(variables, degree), np.random.default_rng(0)
    z, coefficients = rng.normal(size=(5, variables)), rng.normal(size=(2, len(exponents)))
    z[0] = 0
    polynomial = Polynomial(Monomials(exponents), torch.tensor(coefficients))
    np.testing.assert_allclose(polynomial(torch.tensor(z)), (z[:, None] ** exponents).prod(axis=2) @ coefficients.T)
    by_autograd = torch.einsum("pipv->piv", torch.autograd.functional.jacobian(polynomial, torch.tensor(z)))
    torch.testing.assert_close(polynomial.gradient(torch.tensor(z)), by_autograd)
