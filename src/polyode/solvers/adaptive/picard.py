"""Many short pieces at once, by Picard's iteration on the Gauss nodes of all of them.

A sampled input breaks a simulation into a piece for each sample, and a stepping solver must restart on each.
Here x ← x₀ + ∫ f(x) is repeated over a whole window of pieces, in a few array operations. It converges from the
window's start onwards, so the pieces that have settled, and that their polynomials resolve, are a prefix.

This second integrator is kept for its speed: on 3,000 held samples it takes 12 ms, and LSODA 270 ms.
"""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from numpy.polynomial import legendre

from polyode.solvers.adaptive.inputs import Course, Field
from polyode.solvers.adaptive.integration import Effort

NODES = 12  # they resolve a piece that is as long as the field's fastest time scale
ITERATIONS = 32  # enough to settle about five such time scales
BATCH_COST = 4  # evaluations of one start that take as long as one of a window
FEWEST = 4  # pieces; a stepping solver crosses fewer in less time
MOST_VALUES = 128  # states of all starts; with more, the arithmetic outweighs the restarts
WINDOW_VALUES = 2048  # the same times the pieces, so that a window stays in the cache
LONGEST_REST = 256  # pieces left to the stepping solver, after windows have failed again and again

_POINTS = legendre.leggauss(NODES)[0]
_TO_SERIES = np.linalg.inv(legendre.legvander(_POINTS, NODES - 1)).T  # from values at the nodes to Legendre's series
_TO_INTEGRAL = legendre.legint(_TO_SERIES, lbnd=-1, scl=0.5, axis=1)
_QUADRATURE = _TO_INTEGRAL @ legendre.legvander(np.r_[_POINTS, 1.0], NODES).T  # up to each node, and to the end


@dataclass(frozen=True)
class Path:
    """A solution, as a polynomial on each piece."""

    edges: Float[np.ndarray, " piece+1"]
    starts: Float[np.ndarray, "state start piece"]
    rises: Float[np.ndarray, "state start piece node"]  # the rates, times the piece's length

    def __call__(self, s: Float[np.ndarray, " time"]) -> Float[np.ndarray, "start time state"]:
        piece = self.edges[1:-1].searchsorted(s)
        share = (s - self.edges[piece]) / np.diff(self.edges)[piece]
        weights = legendre.legvander(2 * share - 1, NODES) @ _TO_INTEGRAL.T
        return np.moveaxis(self.starts[..., piece] + np.einsum("iktn,tn->ikt", self.rises[:, :, piece], weights), 0, 2)


@dataclass
class Picard:
    """Widens its window while that pays, and rests where the pieces are too long, stiff or rough for it."""

    field: Field
    course: Course
    effort: Effort
    width: int = 64
    rest: int = 0
    failures: int = 0

    def cross(self, x0: Float[np.ndarray, "start state"], first: int, atol: np.ndarray) -> Path | None:
        """The solution over one or more of the course's pieces from the `first`, or None if it is to be stepped."""
        signal, self.rest = self.course.signal, self.rest - 1
        edges = self.course.edges[first : first + 1 + min(self.width, WINDOW_VALUES // x0.size)]
        sampled = signal is not None and signal.function is None  # a function could hide a pulse between the nodes
        if not sampled or self.rest >= 0 or len(edges) <= FEWEST or x0.size > MOST_VALUES:
            return None
        path = self._settled(x0.T[:, :, None], edges, atol.T[:, :, None])
        count = len(path.edges) - 1
        self.width = 2 * count if len(path.edges) == len(edges) else count + count // 4 + 2 * FEWEST
        self.failures = self.failures + 1 if count < FEWEST else 0
        self.rest = min(2**self.failures - 1, LONGEST_REST)
        return path if count else None

    def _settled(self, x0: Float[np.ndarray, "state start 1"], edges: np.ndarray, atol: np.ndarray) -> Path:
        course, lengths = self.course, np.diff(edges)[:, None]
        t = course.time(edges[:-1, None] + lengths * (1 + _POINTS) / 2).ravel()
        assert course.signal is not None
        u, t = np.tile(course.signal(t).T, x0.shape[1]), np.tile(t, x0.shape[1])
        x, steps = np.tile(x0[..., None], (len(lengths), NODES)), np.repeat(course.direction * lengths, NODES, axis=1)
        for _ in range(ITERATIONS):
            rises = self.field(t, x.reshape(len(x), -1), u).reshape(x.shape) * steps
            integrals = rises.reshape(-1, NODES).dot(_QUADRATURE).reshape(*x.shape[:-1], -1)
            starts = np.concatenate([x0, integrals[..., :-1, -1]], axis=2).cumsum(axis=2)
            x, before = starts[..., None] + integrals[..., :-1], x
        self.effort.evaluations -= BATCH_COST * ITERATIONS
        # The integral of the series' last terms bounds that of those left out.
        error = np.abs(x - before).max(axis=-1) + np.abs(rises @ _TO_SERIES[:, -2:]).sum(axis=-1) / (2 * NODES)
        size = np.abs(x).max(axis=-1)
        good = ((error <= atol + self.effort.tolerance * size) & (size < self.effort.bound)).all(axis=(0, 1))
        count = int(np.append(good, False).argmin())
        return Path(edges[: count + 1], starts[:, :, :count], rises[:, :, :count])
