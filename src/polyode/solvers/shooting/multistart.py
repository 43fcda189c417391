"""A global search: Levenberg-Marquardt from many starts, which take their steps together as one batch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

BATCH = 24  # descents under way. One that ends makes room for a new start
ROUGH, FINE = 1e-4, 1e-8  # the solver's tolerances, in the search and for its results
LONGEST_STEP = 2.0  # in the log of any parameter
SAME = 0.1  # costs this close are one minimum
CONFIRMED = 3  # descents that must reach the best, or the search goes on for longer
WINDOW, PATIENCE = 6, 10.0  # a descent ends if this many times its gain in so many trials would not make it the best


class Quadratic(NamedTuple):
    """After a step δ, the cost is about cost + 2 slope·δ + δᵀ curvature δ."""

    cost: Float[np.ndarray, " batch"]
    slope: Float[np.ndarray, "batch parameter"]
    curvature: Float[np.ndarray, "batch parameter parameter"]


Objective = Callable[[Float[np.ndarray, "batch parameter"], float], Quadratic]  # of θ and the solver's tolerance


@dataclass(frozen=True)
class Space:
    """Steps are taken in asinh(θ / unit): the log of |θ| where that is far above its unit, and linear through zero."""

    unit: Float[np.ndarray, " parameter"]
    low: Float[np.ndarray, " parameter"]
    high: Float[np.ndarray, " parameter"]

    def coordinates(self, theta: np.ndarray) -> np.ndarray:
        return np.arcsinh(theta.clip(self.low, self.high) / self.unit)

    def values(self, u: np.ndarray) -> np.ndarray:
        """Exactly on a bound, where a coordinate is."""
        low, high = self.coordinates(self.low), self.coordinates(self.high)
        return np.where(u <= low, self.low, np.where(u >= high, self.high, self.unit * np.sinh(u)))


@dataclass(frozen=True)
class Minima:
    """Where the descents ended, in the order of their starts."""

    theta: Float[np.ndarray, "start parameter"]
    cost: Float[np.ndarray, " start"]

    @property
    def hits(self) -> int:
        """How many reached the lowest cost."""
        return int((self.cost < self.cost.min() + SAME).sum())


class Descents:
    """A batch of descents within bounds, each with its own damping (Nielsen, 1999)."""

    def __init__(self, objective: Objective, space: Space, size: int, tolerance: float) -> None:
        self.objective, self.space, self.tolerance = objective, space, tolerance
        self.low, self.high, count = space.coordinates(space.low), space.coordinates(space.high), len(space.unit)
        self.u, self.slope, self.curvature = (
            np.zeros((size, count)),
            *map(np.zeros, [(size, count), (size, count, count)]),
        )
        self.cost, self.damping, self.growth = np.full(size, np.inf), np.ones(size), np.ones(size)
        self.age, self.past = np.zeros(size, dtype=int), np.full((size, WINDOW), np.inf)

    def restart(self, members: np.ndarray, theta: np.ndarray) -> None:
        self.u[members], self.cost[members], self.past[members] = self.space.coordinates(theta), np.inf, np.inf
        self.age[members], self.slope[members], self.curvature[members], self.damping[members] = 0, 0, 0, 1

    def advance(self, members: np.ndarray) -> Float[np.ndarray, " member"]:
        """One trial of each, which for a new start is the start itself. Gives the gain of its last trials."""
        u, slope, curvature, cost = (part[members] for part in (self.u, self.slope, self.curvature, self.cost))
        step = self._step(u, slope, curvature, self.damping[members])
        trial = (u + step).clip(self.low, self.high)
        step, stretch = trial - u, self.space.unit * np.cosh(trial)
        expected = -((2 * slope + (curvature @ step[:, :, None])[:, :, 0]) * step).sum(axis=1)
        new = self.objective(self.space.values(trial), self.tolerance)
        slope, curvature = new.slope * stretch, new.curvature * stretch[:, None] * stretch[:, :, None]
        better = (new.cost < cost) & np.isfinite(curvature.sum(axis=(1, 2)) + slope.sum(axis=1) + new.cost)
        ratio = np.nan_to_num((cost - new.cost) / np.maximum(expected, 1e-300)).clip(0, 1)
        factor = np.where(better, np.maximum(0.2, 1 - (2 * ratio - 1) ** 3), 2 * self.growth[members])
        first = np.maximum(np.abs(slope).max(axis=1, initial=0) / LONGEST_STEP / 10, 1e-9)
        self.damping[members] = np.where(better & (cost == np.inf), first, self.damping[members] * factor)
        self.growth[members] = np.where(better, 1.0, 2 * self.growth[members])
        moved = members[better]
        self.u[moved], self.cost[moved] = trial[better], new.cost[better]
        self.slope[moved], self.curvature[moved] = slope[better], curvature[better]
        place = members, self.age[members] % WINDOW
        gain, self.past[place] = np.nan_to_num(self.past[place] - self.cost[members], posinf=np.inf), self.cost[members]
        self.age[members] += 1
        return gain

    def _step(self, u: np.ndarray, slope: np.ndarray, curvature: np.ndarray, damping: np.ndarray) -> np.ndarray:
        """A parameter that presses on its bound stays there, and the others move as suits that."""
        free = ~((u <= self.low) & (slope > 0) | (u >= self.high) & (slope < 0))
        diagonal, identity = curvature.diagonal(axis1=1, axis2=2), np.eye(u.shape[1])
        for _ in range(2):
            # With a ridge of |slope| / length, a parameter on its own moves no further than that length.
            ridge = damping[:, None] + 1e-13 * diagonal + 1e-100
            matrix = curvature * free[:, None] * free[:, :, None] + identity * ridge[:, None]
            step = -np.linalg.solve(matrix, (slope * free)[:, :, None])[:, :, 0]
            free = free & ~((u <= self.low) & (step < 0) | (u >= self.high) & (step > 0))
        return step / np.maximum(np.abs(step).max(axis=1, keepdims=True, initial=0) / LONGEST_STEP, 1)


def search(
    objective: Objective,
    space: Space,
    draw: Callable[[int], Float[np.ndarray, " parameter"]],
    least: int,
    spent: Callable[[], float],
    rng: np.random.Generator,
    suffices: Callable[[np.ndarray], bool] = lambda theta: False,
) -> Minima:
    """Descends from `draw(0)`, `draw(1)`, …, and from mixtures of such draws with the best ends so far.

    No more are begun once `least` starts in a row have found nothing lower, or a new best `suffices`, or `spent()`,
    the share of the budget, reaches 1.
    """
    pool = Descents(objective, space, BATCH, ROUGH)
    number, begun, improved = np.full(BATCH, -1), 0, 0
    ends: dict[int, tuple[float, np.ndarray]] = {}
    elite: list[tuple[float, np.ndarray]] = []
    best, hits = np.inf, 0

    def start(count: int) -> np.ndarray:
        theta = draw(count)
        if count % 2 and elite:
            parent = elite[int(len(elite) * rng.random() ** 2)][1]
            return np.where(rng.permutation(len(theta)) <= rng.integers(max(len(theta) // 2, 1)), theta, parent)
        return theta

    while True:
        idle = np.flatnonzero(number < 0)[
            : max(improved + least * (1 if hits >= CONFIRMED else 4) - begun, 0) if spent() < 1 or not begun else 0
        ]
        if len(idle):
            number[idle], begun = begun + np.arange(len(idle)), begun + len(idle)
            pool.restart(idle, np.array([start(count) for count in number[idle]]))
        if not len(members := np.flatnonzero(number >= 0)):
            break
        gain, cost = pool.advance(members), pool.cost[members]
        lag = cost - min(best, cost.min())
        ended = (cost == np.inf) | (gain < SAME / 30) | (PATIENCE * gain < lag - SAME) | (spent() > 1.5)
        for member in members[ended | (spent() > 1) & (lag > 0)]:
            ends[number[member]] = end = pool.cost[member], space.values(pool.u[member])
            if end[0] < best - SAME:
                improved, hits = -4 * least if suffices(end[1]) else begun * (best < np.inf), 0
            hits += end[0] < best + SAME
            best, number[member] = min(best, end[0]), -1
            if end[0] < np.inf and all(abs(end[0] - other[0]) > SAME for other in elite):
                elite = sorted([*elite, end], key=lambda each: each[0])[:BATCH]
    costs, thetas = zip(*(ends[count] for count in sorted(ends)))
    return Minima(np.array(thetas), np.array(costs))


def refine(objective: Objective, space: Space, theta: np.ndarray, trials: int = 200) -> Minima:
    """Takes each of these to its minimum, with an accurate solver."""
    pool, members = Descents(objective, space, len(theta), FINE), np.arange(len(theta))
    pool.restart(members, theta)
    for _ in range(trials):
        if not len(members := members[pool.advance(members) > SAME / 1000]):
            break
    return Minima(space.values(pool.u), pool.cost)
