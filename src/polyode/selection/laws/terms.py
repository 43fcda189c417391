"""Terms that hold laws, and the laws' values on a fit's variables."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from numpy.polynomial import chebyshev

from polyode.models.laws import LAWS, Law, Range

NODES = 28  # at which a law is evaluated; most are then interpolated to 1e-4 or better
OFFSET = 0.02  # a positive variable is interpolated in the log of itself plus this share of its size
LEAST = 1e-9  # and is taken to be at least this share of its size
UNRESOLVED = 0.02  # a law whose last Chebyshev coefficients are this share of its spread is too sharp to interpolate
EXTREME = 1e80  # the squares of values past this, or under its reciprocal, would leave the range of a float

_POINTS = chebyshev.chebpts2(NODES)
_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_POINTS, NODES - 1))


class Use(NamedTuple):
    """One law of given variables. Terms that hold the same use share its constants."""

    number: int  # in `LAWS`
    arguments: tuple[int, ...]
    copy: int = 0

    @property
    def law(self) -> Law:
        return LAWS[self.number]


class Term(NamedTuple):
    monomial: tuple[int, ...]  # the variables that it multiplies, sorted: x²z is (0, 0, 2)
    uses: tuple[Use, ...] = ()

    @property
    def degree(self) -> int:
        return len(self.monomial) + len(self.uses)

    @property
    def variables(self) -> set[int]:
        return {*self.monomial, *(k for use in self.uses for k in use.arguments)}


Inner = dict[Use, Float[np.ndarray, " constant"]]  # the values of each use's constants, in the user's units


@dataclass(frozen=True)
class Form:
    """The optional terms of one equation."""

    terms: tuple[Term, ...]
    inner: Inner
    coefficients: Float[np.ndarray, " term"] = field(default_factory=lambda: np.zeros(0))  # scaled
    score: float = np.inf

    def without(self, *dropped: Term) -> "Form":
        terms = tuple(term for term in self.terms if term not in dropped)
        return Form(terms, {use: self.inner[use] for term in terms for use in term.uses})


@dataclass(frozen=True)
class Grid:
    """Values of a law's constants. A cell is the step from one to the next."""

    values: Float[np.ndarray, "value constant"]
    cell: Float[np.ndarray, " constant"]  # in the value or in its logarithm
    logarithmic: np.ndarray
    limits: Float[np.ndarray, "2 constant"]  # likewise

    @classmethod
    def of(cls, law: Law, x: Range) -> "Grid":
        axes = [constant.grid(x) for constant in law.constants]
        even = [np.log(axis) if constant.logarithmic else axis for constant, axis in zip(law.constants, axes)]
        cell = np.array([axis[1] - axis[0] for axis in even])
        limits = np.array([[axis[0], axis[-1]] for axis in even]).T + [-cell, cell]
        axes = [np.r_[-axis, axis] if constant.either_sign else axis for constant, axis in zip(law.constants, axes)]
        return cls(np.array(list(product(*axes))), cell, np.array([c.logarithmic for c in law.constants]), limits)

    def moved(self, values: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """By so many cells, and to no more than one beyond the grid, where a law turns into a polynomial."""
        even = np.where(self.logarithmic, np.log(np.abs(values)), values) + cells * self.cell
        even = np.minimum(np.maximum(even, self.limits[0]), self.limits[1])
        return np.where(self.logarithmic, np.copysign(np.exp(even), values), even)


class Argument:
    """A variable along a fit. A smooth function of it is known everywhere from its values at Chebyshev nodes."""

    def __init__(self, points: Float[np.ndarray, " point"], known: Range, unit: float, numbers: list[int]) -> None:
        """`points` are in the user's units, and `numbers` are those of the laws that may be used."""
        self.unit, margin = unit, 0.05 * known.width
        low, high = max(points.min(), known.low - margin), min(points.max(), known.high + margin)
        low, high = min(low, known.low), max(high, known.high)
        if known.unsigned:
            low = max(low, known.low / 2, LEAST * known.size)
        self.points = points.clip(low, high)
        offset = OFFSET * known.size
        warp, unwarp = (
            (lambda x: np.log(x + offset), lambda u: np.exp(u) - offset)
            if known.unsigned
            else (np.positive, np.positive)
        )
        middle, half = (warp(high) + warp(low)) / 2, (warp(high) - warp(low)) / 2
        self.nodes, self._place = unwarp(middle + half * _POINTS), (warp(self.points) - middle) / half
        self.numbers = [k for k in numbers if not LAWS[k].of_difference and LAWS[k].applies_to(known)]
        self.grids = {k: Grid.of(LAWS[k], known) for k in self.numbers if LAWS[k].constants}

    @cached_property
    def cardinal(self) -> Float[np.ndarray, "node point"]:
        """Each node's weight in the value at each point."""
        return _TO_COEFFICIENTS.T @ chebyshev.chebvander(self._place, NODES - 1).T

    def shapes(self, number: int, values: Float[np.ndarray, "*value constant"]) -> np.ndarray:
        """(*value, 1 + constant, node): a law, and its change for one cell of each constant, by complex steps."""
        grid, tiny = self.grids[number], 1e-20
        steps = np.where(grid.logarithmic, values, 1.0) * grid.cell
        moved = values[..., None] + 1j * tiny * steps[..., None] * np.eye(len(grid.cell))
        found = LAWS[number](self.nodes, moved.swapaxes(0, -2)[..., None])
        return np.concatenate([found.real[..., :1, :], found.imag / tiny], axis=-2)

    @cached_property
    def dictionary(self) -> tuple[list[tuple[int, int, np.ndarray]], Float[np.ndarray, "3 entry node"]]:
        """Each law on its grid, alone and maybe times the variable: (law, that power, constants), and the shapes."""
        entries, parts = [], [np.zeros((0, 3, NODES))]
        for number, grid in self.grids.items():
            shapes = self.shapes(number, grid.values)
            shapes = np.pad(shapes, ((0, 0), (0, 3 - shapes.shape[1]), (0, 0)))
            for power in range(1 + LAWS[number].times_x):
                own = shapes * (self.nodes / self.unit) ** power
                size, tail = np.abs(own).max(axis=(1, 2)), np.abs(own[:, 0] @ _TO_COEFFICIENTS[-2:].T).max(axis=1)
                good = (size < EXTREME) & (size > 1 / EXTREME) & (tail < UNRESOLVED * np.ptp(own[:, 0], axis=1))
                entries += [(number, power, values) for values in grid.values[good]]
                parts.append(own[good] / size[good, None, None])
        return entries, np.ascontiguousarray(np.concatenate(parts).swapaxes(0, 1))
