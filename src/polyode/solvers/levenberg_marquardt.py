"""Levenberg-Marquardt.

The damping is set through a trust region (Moré, 1978): a step has some share of the Gauss-Newton step's length. The
share follows the gain ratio, which is the cost's actual decrease over the predicted one (Nielsen, 1999).
"""

from collections.abc import Callable
from typing import Protocol, Self, TypeVar

SMALLEST_SHARE = 1e-4  # if no longer step helps, the linearisation holds nowhere useful


class Iterate(Protocol):
    """A problem, linearised at one point."""

    @property
    def cost(self) -> float:
        """Infinite where the problem is undefined."""

    @property
    def remaining(self) -> float:
        """What the Gauss-Newton step is predicted to gain. The iterate has converged once this is within tolerance."""

    def trial(self, share: float) -> tuple[Self, float]:
        """The iterate after a step with this share of the Gauss-Newton step's length, and the gain ratio."""


Point = TypeVar("Point", bound=Iterate)


def levenberg_marquardt(
    start: Point, tolerance: float, trials: int, give_up: Callable[[Point, Point, float], bool] | None = None
) -> Point:
    """The best iterate met. `give_up(before, after, share)` may end the descent after any accepted step."""
    point, best, share, shrink = start, start, 1.0, 2.0
    for _ in range(trials):
        if not point.remaining >= tolerance or share < SMALLEST_SHARE:
            break
        trial, ratio = point.trial(share)
        if not ratio > 0:
            share, shrink = share / shrink, 2 * shrink
            continue
        best = trial if trial.cost < best.cost else best
        if give_up and give_up(point, trial, share):
            break
        point, share, shrink = trial, min(share / max(1 / 3, 1 - (2 * min(ratio, 1) - 1) ** 3), 1.0), 2.0
    return best
