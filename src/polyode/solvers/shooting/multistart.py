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
DOMINANT = 12  # unmixed starts that reach the best, after which a few batches are enough
WINDOW, PATIENCE = 6, 10.0  # a descent ends if this many times its gain in so many trials would not make it the best


class Quadratic(NamedTuple):
    """After a step δ, the cost is about cost + 2 slope·δ + δᵀ curvature δ."""

    cost: Float[np.ndarray, " batch"]
    slope: Float[np.ndarray, "batch parameter"]
    curvature: Float[np.ndarray, "batch parameter parameter"]


Cost = Callable[[Float[np.ndarray, "batch parameter"], float], Quadratic]  # of θ and the solver's tolerance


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

    def __init__(self, objective: Cost, space: Space, size: int, tolerance: float) -> None:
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
        return np.where(better, gain, np.maximum(gain, expected))  # a shorter step may yet win that

    def _step(self, u: np.ndarray, slope: np.ndarray, curvature: np.ndarray, damping: np.ndarray) -> np.ndarray:
        """A parameter that presses on its bound stays there, and the others move as suits that."""
        free = ~((u <= self.low) & (slope > 0) | (u >= self.high) & (slope < 0))
        diagonal, identity = curvature.diagonal(axis1=1, axis2=2), np.eye(u.shape[1])
        for _ in range(2):
            ridge = damping[:, None] + 1e-13 * diagonal + 1e-100
            matrix = curvature * free[:, None] * free[:, :, None] + identity * ridge[:, None]
            step = -np.linalg.solve(matrix, (slope * free)[:, :, None])[:, :, 0]
            free = free & ~((u <= self.low) & (step < 0) | (u >= self.high) & (step > 0))
        return step / np.maximum(np.abs(step).max(axis=1, keepdims=True, initial=0) / LONGEST_STEP, 1)


class Tally:
    """The descents that have ended, and how many more they call for."""

    def __init__(self, least: int) -> None:
        self.least, self.wanted = least, 4 * least
        self.ends: dict[int, tuple[float, np.ndarray]] = {}
        self.elite: list[tuple[float, np.ndarray]] = []  # the best end of each distinct cost, in order
        self.best, self.improved, self.hits, self.independent = np.inf, 0, 0, 0

    def add(self, number: int, cost: float, theta: np.ndarray, begun: int) -> None:
        self.ends[number] = cost, theta
        if cost < self.best - SAME:
            self.improved, self.hits, self.independent = begun * (self.best < np.inf), 0, 0
        if cost < self.best + SAME:
            self.hits, self.independent = self.hits + 1, self.independent + (number % 2 == 0)
        self.best = min(self.best, cost)
        if cost < np.inf and all(abs(cost - other) > SAME for other, _ in self.elite):
            self.elite = sorted([*self.elite, (cost, theta)], key=lambda end: end[0])[:BATCH]
        self.wanted = self.improved + self.least * (1 if self.hits >= CONFIRMED else 4)
        if self.independent >= DOMINANT:
            self.wanted = min(self.wanted, 4 * BATCH)

    def mixed(self, theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """One of the best ends, with up to half of its parameters taken from θ."""
        if not self.elite:
            return theta
        parent = self.elite[int(len(self.elite) * rng.random() ** 2)][1]
        return np.where(rng.permutation(len(theta)) <= rng.integers(max(len(theta) // 2, 1)), theta, parent)


def search(
    objective: Cost,
    space: Space,
    draw: Callable[[int], Float[np.ndarray, " parameter"]],
    least: int,
    spent: Callable[[], float],
    rng: np.random.Generator,
    suffices: Callable[[np.ndarray], bool] = lambda theta: False,
) -> Minima:
    """Descends from `draw(0)`, `draw(1)`, …, of which every second one is mixed with one of the best ends so far.

    No more are begun once `least` starts in a row have found nothing lower, or a new best `suffices`, or `spent()`,
    the share of the budget, reaches 1.
    """
    pool, tally = Descents(objective, space, BATCH, ROUGH), Tally(least)
    number, begun, enough = np.full(BATCH, -1), 0, False
    while True:
        room = 0 if enough or (begun and spent() >= 1) else max(tally.wanted - begun, 0)
        if len(idle := np.flatnonzero(number < 0)[:room]):
            number[idle], begun = begun + np.arange(len(idle)), begun + len(idle)
            pool.restart(idle, np.array([tally.mixed(draw(k), rng) if k % 2 else draw(k) for k in number[idle]]))
        if not len(members := np.flatnonzero(number >= 0)):
            break
        gain, cost = pool.advance(members), pool.cost[members]
        lag = cost - min(tally.best, cost.min())
        ended = (cost == np.inf) | (gain < SAME / 30) | (PATIENCE * gain < lag - SAME) | (spent() > 1.5)
        for member in members[ended | (spent() > 1) & (lag > 0)]:
            theta = space.values(pool.u[member])
            enough = enough or (pool.cost[member] < tally.best - SAME and suffices(theta))
            tally.add(number[member], pool.cost[member], theta, begun)
            number[member] = -1
    costs, thetas = zip(*(tally.ends[k] for k in sorted(tally.ends)))
    return Minima(np.array(thetas), np.array(costs))


def refine(objective: Cost, space: Space, theta: np.ndarray, trials: int = 200) -> Minima:
    """Takes each of these to its minimum, with an accurate solver."""
    pool, rng = Descents(objective, space, len(theta), FINE), np.random.default_rng(0)
    members, u = np.arange(len(theta)), space.coordinates(theta)
    # A minimum may lie so near a blow-up that the accurate solution has one. Some point close by has none.
    for jitter in np.r_[0, np.geomspace(1e-4, 0.1, 15)]:
        if len(failed := members[pool.cost == np.inf]):
            pool.restart(failed, space.values(u[failed] + jitter * rng.standard_normal(u[failed].shape)))
            pool.advance(failed)
    members = members[pool.cost < np.inf]
    for _ in range(trials):
        if not len(members) or not len(members := members[pool.advance(members) > SAME / 1000]):
            break
    return Minima(space.values(pool.u), pool.cost)
