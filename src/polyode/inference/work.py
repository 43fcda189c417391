"""A fit's work is counted and not timed, so that its result does not depend on the machine or its load."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import inf


class Stopped(Exception):
    """The caller asked for the task under way to be abandoned."""


@dataclass
class Meter:
    """Work is in seconds of a nominal processor: a fixed cost for each array operation, and one for each value."""

    work: float = 0.0
    stop: Callable[[], bool] | None = None
    limit: float = inf  # past which iterations end early, with what they have

    @property
    def spent(self) -> bool:
        return self.work > self.limit

    @contextmanager
    def allowing(self, work: float) -> Iterator[None]:
        outer, self.limit = self.limit, min(self.limit, self.work + work)
        try:
            yield
        finally:
            self.limit = outer

    def count_elimination(self, values: int, states: int, columns: int) -> None:
        self.count(100, elimination_values(values, states, columns))

    def count(self, operations: float, values: float) -> None:
        self.work += nominal_seconds(operations, values)
        if self.stop and self.stop():
            raise Stopped


def nominal_seconds(operations: float, values: float) -> float:
    return 3e-6 * operations + 1e-9 * values


def elimination_values(values: int, states: int, columns: float) -> float:
    """The arithmetic of eliminating so many values of the states, for so many columns of a Jacobian."""
    return values * columns * (60 + 2 * states + columns / 3)
