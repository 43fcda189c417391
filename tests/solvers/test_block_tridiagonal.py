import pytest
import torch

from polyode.solvers.block_tridiagonal import banded_cholesky, cyclic_reduction


def system(nodes, states):
    generator = torch.Generator().manual_seed(nodes)
    root, below, right = (
        torch.randn(*shape, generator=generator, dtype=torch.float64)
        for shape in [(nodes, states, states), (nodes - 1, states, states), (nodes, states, 2)]
    )
    return root @ root.mT + 10 * torch.eye(states), below, right


@pytest.mark.parametrize("solve", [banded_cholesky, cyclic_reduction])
@pytest.mark.parametrize("states", [1, 3])
@pytest.mark.parametrize("nodes", [1, 2, 3, 4, 7, 12])
def test_agrees_with_the_dense_solution(solve, nodes, states):
    diagonal, below, right = system(nodes, states)
    matrix = torch.block_diag(*diagonal)
    for k, block in enumerate(below):
        rows, columns = slice((k + 1) * states, (k + 2) * states), slice(k * states, (k + 1) * states)
        matrix[rows, columns], matrix[columns, rows] = block, block.T
    solution, logdet = solve(diagonal, below, right.clone())
    torch.testing.assert_close(solution.flatten(0, 1), torch.linalg.solve(matrix, right.flatten(0, 1)))
    torch.testing.assert_close(logdet, matrix.logdet())


@pytest.mark.parametrize("solve", [banded_cholesky, cyclic_reduction])
def test_an_indefinite_matrix_has_no_log_determinant(solve):
    diagonal, below, right = system(6, 2)
    diagonal[3] *= -1
    assert not solve(diagonal, below, right)[1].isfinite()
