"""Butcher tableaus. A new explicit solver is one more entry in `TABLEAUS`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from zlib import crc32

import numpy as np
from jaxtyping import Float
from scipy.integrate import DOP853


@dataclass(frozen=True, eq=False)
class Tableau:
    """kᵢ = f(t + cᵢ h, x + h Σ aᵢⱼ kⱼ), and the step is x + h Σ bᵢ kᵢ."""

    order: int
    a: Float[np.ndarray, "stage stage"]
    b: Float[np.ndarray, " stage"]
    c: Float[np.ndarray, " stage"]

    def __post_init__(self) -> None:
        if not (np.allclose(self.a.sum(axis=1), self.c) and np.isclose(self.b.sum(), 1)):
            raise ValueError("A tableau's rows must sum to its nodes, and its weights to 1.")
        if self.implicit and not np.allclose(self.a[-1], self.b):
            raise ValueError("An implicit tableau must be stiffly accurate: its last row must be its weights.")

    @cached_property
    def implicit(self) -> bool:
        return bool(np.triu(self.a).any())


def explicit(order: int, rows: Sequence[Sequence[float]], b: Sequence[float], c: Sequence[float]) -> Tableau:
    """A tableau from the rows under its diagonal."""
    a = np.array([[*row, *[0.0] * (len(b) - len(row))] for row in [[], *rows]])
    return Tableau(order, a, np.array(b, dtype=float), np.array(c, dtype=float))


def collocation(order: int, c: Sequence[float]) -> Tableau:
    """The implicit method whose stages lie on one polynomial, with its last node at the step's end."""
    nodes, powers = np.array(c)[:, None], np.arange(len(c))
    a = (nodes ** (powers + 1) / (powers + 1)) @ np.linalg.inv(nodes**powers)
    return Tableau(order, a, a[-1], nodes[:, 0])


TABLEAUS = {
    "euler": explicit(1, [], [1], [0]),
    "midpoint": explicit(2, [[1 / 2]], [0, 1], [0, 1 / 2]),
    "rk4": explicit(4, [[1 / 2], [0, 1 / 2], [0, 0, 1]], [1 / 6, 1 / 3, 1 / 3, 1 / 6], [0, 1 / 2, 1 / 2, 1]),
    # Advances with the pair's fifth-order weights.
    "fehlberg": explicit(
        5,
        [
            [1 / 4],
            [3 / 32, 9 / 32],
            [1932 / 2197, -7200 / 2197, 7296 / 2197],
            [439 / 216, -8, 3680 / 513, -845 / 4104],
            [-8 / 27, 2, -3544 / 2565, 1859 / 4104, -11 / 40],
        ],
        [16 / 135, 0, 6656 / 12825, 28561 / 56430, -9 / 50, 2 / 55],
        [0, 1 / 4, 3 / 8, 12 / 13, 1, 1 / 2],
    ),
    "dopri5": explicit(
        5,
        [
            [1 / 5],
            [3 / 40, 9 / 40],
            [44 / 45, -56 / 15, 32 / 9],
            [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729],
            [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656],
        ],
        [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84],
        [0, 1 / 5, 3 / 10, 4 / 5, 8 / 9, 1],
    ),
    "dop853": Tableau(8, DOP853.A, DOP853.B, DOP853.C),
    "radau": collocation(5, [(4 - 6**0.5) / 10, (4 + 6**0.5) / 10, 1]),
}


def registered(tableau: Tableau) -> str:
    """Adds a user's tableau to `TABLEAUS`. Its name is the same in every process, so that a checkpoint can hold it."""
    name = f"own {crc32(np.r_[tableau.order, tableau.a.ravel(), tableau.b].tobytes()):08x}"
    TABLEAUS.setdefault(name, tableau)
    return name
