"""Adaptive integration by LSODA, over an interval that begins at time 0 and on which the field is smooth.

The fit has its own Runge-Kutta steps in torch, for their derivatives. This one needs no torch, and notices stiffness.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.integrate import ODEintWarning, odeint

Rates = Callable[[Any, np.ndarray], np.ndarray]  # (time, x) with x as (state,) or (state, start)
Solution = tuple[Float[np.ndarray, "start time state"], Float[np.ndarray, " start"]]

MOST_STARTS = 256  # that share their steps; each start of more would pay for too many of the others' hard places
CHECK_EVERY = 64  # evaluations between looks at whether LSODA still advances
STALLED = 1e-12  # progress, as a share of the time passed, that means a singularity
RUNAWAY = 1e4  # a state this many times the size of the data, or of their forecast, has blown up
PATIENCE = 500_000  # evaluations over which the pace is judged: about a thousand turns of an orbit
HOPELESS = 10  # a pace that needs this many times the evaluations left is not expected to pick up enough


@dataclass
class Effort:
    """How hard one simulation tries. `evaluations` counts down, so that a simulation always ends."""

    tolerance: float = 3e-12  # any tighter, LSODA takes rounding for stiffness and needs ten times the evaluations
    evaluations: int = 5_000_000  # about ten thousand turns of a chaotic orbit
    bound: float = 1e150  # a state beyond it has blown up; squares overflow soon after
    together: bool = False  # the starts are so close that the failure of one may stand for all
    exhausted: bool = False

    def give_up_if_slow(self, covered: Any, ahead: Any) -> Any:
        """Whether the time `ahead` is out of reach, when the last `PATIENCE` evaluations `covered` so much."""
        slow = PATIENCE * ahead > HOPELESS * self.evaluations * covered
        self.exhausted |= bool(np.any(slow))
        return slow


class _Failed(Exception):
    """LSODA's run is over. Holds the time, or NaN if the field gave NaN, and the evaluations spent."""


def integrate(
    rates: Rates, x0: Float[np.ndarray, "start state"], t: np.ndarray, atol: np.ndarray, effort: Effort
) -> Solution:
    """The values, NaN after a start fails, and the time that each start reached: infinite if it did not fail.

    `t` increases from 0, and `atol` has the shape of `x0`. The starts are one banded system. If that fails, each
    is taken alone, so that one start's fate is not the others'.
    """
    share = effort.evaluations // len(x0)
    if len(x0) <= MOST_STARTS:
        try:
            return _lsoda(rates, x0, t, atol, effort), np.full(len(x0), np.inf)
        except _Failed as failure:
            if len(x0) == 1 or effort.together:
                return _up_to_failure(rates, x0, t, atol, effort, *failure.args)
    parts, size = [], MOST_STARTS if len(x0) > MOST_STARTS else 1
    for rows in (slice(first, first + size) for first in range(0, len(x0), size)):
        effort.evaluations = max(effort.evaluations, share * size)
        parts.append(integrate(rates, x0[rows], t, atol[rows], effort))
    return np.concatenate([values for values, _ in parts]), np.concatenate([reached for _, reached in parts])


def _up_to_failure(
    rates: Rates, x0: np.ndarray, t: np.ndarray, atol: np.ndarray, effort: Effort, reached: float, spent: int
) -> Solution:
    """odeint returns nothing of use from a failed run, so this runs it again, to the last time before the failure."""
    values = np.full((len(x0), len(t), x0.shape[1]), np.nan)
    values[:, 0] = x0
    # LSODA accepts a step that gave NaN. A huge rate instead has it find the edge of the domain, or keep inside it.
    walled = (lambda s, x: np.nan_to_num(rates(s, x), nan=effort.bound)) if np.isnan(reached) else rates
    reached = np.inf if np.isnan(reached) else reached
    while (rows := int(t.searchsorted(reached))) > 1:
        try:
            again = Effort(effort.tolerance, max(2 * spent, effort.evaluations), effort.bound)
            values[:, :rows] = _lsoda(walled, x0, t[:rows], atol, again)
            break
        except _Failed as failure:
            reached = t[rows // 2] if np.isnan(failure.args[0]) else min(failure.args[0], t[rows - 1])
    return values, np.full(len(x0), reached)


def _lsoda(rates: Rates, x0: np.ndarray, t: np.ndarray, atol: np.ndarray, effort: Effort) -> np.ndarray:
    starts, states = x0.shape
    calls, now, checked, paced = 0, 0.0, -np.inf, 0.0
    period = CHECK_EVERY * (1 + states // 8)  # a Jacobian takes evaluations without advancing

    def field(s: float, y: np.ndarray) -> np.ndarray:
        nonlocal calls, now, checked, paced
        calls, now = calls + 1, s
        if not calls % period:
            size = np.abs(y).max()
            effort.exhausted |= calls > effort.evaluations
            if not size < effort.bound or calls > effort.evaluations or abs(s - checked) <= STALLED * s:
                raise _Failed(np.nan if np.isnan(size) else s, calls)
            checked = s
            if calls % PATIENCE < period:
                if effort.give_up_if_slow(s - paced, t[-1] - s):
                    effort.evaluations = 0  # each start, if tried alone, has only its share
                    raise _Failed(s, calls)
                paced = s
        return rates(s, y) if starts == 1 else rates(s, y.reshape(starts, states).T).T.ravel()

    band = states - 1 if starts > 1 else None
    try:
        y = odeint(
            field, x0.ravel(), t, tfirst=True, rtol=effort.tolerance, atol=atol.ravel(), ml=band, mu=band,
            tcrit=t[-1:], mxstep=2**30,
        )  # fmt: skip
    except ODEintWarning:
        raise _Failed(now, calls) from None
    finally:
        effort.evaluations -= calls
    if not (size := np.abs(y).max()) < effort.bound:
        raise _Failed(np.nan if np.isnan(size) else t[(np.abs(y) < effort.bound).all(axis=1).argmin()], calls)
    return y.reshape(len(t), starts, states).swapaxes(0, 1)


def raise_lsoda_failures() -> None:
    """Inside `warnings.catch_warnings`, around `integrate`: odeint reports a failure only as a warning."""
    warnings.simplefilter("error", ODEintWarning)
