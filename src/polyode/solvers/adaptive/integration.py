"""Adaptive integration in NumPy: LSODA for a few starts or stiff ones, Dormand-Prince 8(5,3) for many.

Both take an interval that begins at time 0, on which the field is smooth. They return the values, NaN after a
start fails, and the time that each start reached: infinite if it did not fail.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.integrate import DOP853, ODEintWarning, odeint

Rates = Callable[[Any, np.ndarray], np.ndarray]  # (time, x) with x as (state,) or (state, start)
Solution = tuple[Float[np.ndarray, "start time state"], Float[np.ndarray, " start"]]

FEW_STARTS = 48  # up to here, sharing LSODA's steps costs less than NumPy's overhead on a step for each
BATCH_COST = 4  # evaluations of one start that take as long as one of a batch
CHECK_EVERY = 64  # evaluations between looks at whether LSODA still advances
STALLED = 1e-12  # progress, as a share of the time passed, that means a singularity
RUNAWAY = 1e4  # a state this many times the size of the data, or of their forecast, has blown up
STIFF_STEPS = 1000  # steps still ahead, at the edge of stability, that make an implicit method worth it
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
    """`t` increases from 0, and `atol` has the shape of `x0`."""
    if len(x0) <= FEW_STARTS:
        return _implicit(rates, x0, t, atol, effort)
    values, reached, stiff = _explicit(rates, x0, t, atol, effort)
    if stiff.any():
        values[stiff], reached[stiff] = _implicit(rates, x0[stiff], t, atol[stiff], effort)
    return values, reached


def _implicit(rates: Rates, x0: np.ndarray, t: np.ndarray, atol: np.ndarray, effort: Effort) -> Solution:
    """All starts as one banded system. If that fails, each alone, so that one start's fate is not the others'."""
    share = effort.evaluations // len(x0)
    try:
        return _lsoda(rates, x0, t, atol, effort), np.full(len(x0), np.inf)
    except _Failed as failure:
        if len(x0) == 1 or effort.together:
            return _up_to_failure(rates, x0, t, atol, effort, *failure.args)
    alone = []
    for x, tolerance in zip(x0, atol):
        effort.evaluations = max(effort.evaluations, share)
        alone.append(_implicit(rates, x[None], t, tolerance[None], effort))
    return np.concatenate([values for values, _ in alone]), np.concatenate([reached for _, reached in alone])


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


def _explicit(
    rates: Rates, x0: np.ndarray, t: np.ndarray, atol: np.ndarray, effort: Effort
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each start with its own step (Hairer, Nørsett and Wanner, section II.10). Also marks the starts found stiff."""
    values = np.full((len(x0), len(t), x0.shape[1]), np.nan)
    values[:, 0] = x0
    reached, stiff = np.full(len(x0), np.inf), np.zeros(len(x0), dtype=bool)
    live, y, atol, s = np.arange(len(x0)), x0.T.copy(), atol.T, np.zeros(len(x0))
    f = rates(s, y)
    h = np.fmin(t[-1], 0.01 / np.abs(f / (np.abs(y) + atol / effort.tolerance)).max(axis=0))
    strikes, paced, look = np.zeros(len(x0), dtype=int), np.zeros(len(x0)), effort.evaluations - PATIENCE
    while len(live):
        h = np.minimum(h, t[-1] - s)
        k = np.empty((DOP853.D.shape[1], *y.shape))
        k[0] = f
        last = _stages(rates, k, 1, DOP853.A[1:], DOP853.C[1:], s, y, h)
        new = _stages(rates, k, DOP853.n_stages, [DOP853.B], [1.0], s, y, h)
        end, before_end = k[DOP853.n_stages], k[DOP853.n_stages - 1]
        scale = atol + effort.tolerance * np.maximum(np.abs(y), np.abs(new))
        e5, e3 = (np.square(_combine(e, k) / scale).sum(axis=0) for e in (DOP853.E5, DOP853.E3))
        error = np.nan_to_num(h * e5 / np.sqrt(e5 + 0.01 * e3 + 1e-300), nan=np.inf)
        good = error <= 1
        after = np.where(good, np.where(h == t[-1] - s, t[-1], s + h), s)
        _interpolate(rates, k, s, after, h, y, new, t, values, live)

        # The last two stages share a time, so their differences estimate the largest eigenvalue.
        stability = h * np.abs((end - before_end) / scale).max(axis=0) / np.abs((new - last) / scale).max(axis=0)
        strikes = np.where((stability > 1) & (t[-1] - s > STIFF_STEPS * h), strikes + 1, 0)
        s, y, f = after, np.where(good, new, y), np.where(good, end, f)
        h = h * np.clip(0.9 * error**-0.125, 0.2, 10)
        effort.evaluations -= BATCH_COST * len(k)
        effort.exhausted |= effort.evaluations < 0
        going = s < t[-1]
        failed = going & ((h <= STALLED * s / CHECK_EVERY) | (np.abs(y).max(axis=0) > effort.bound))
        failed |= going & (~np.isfinite(f).all(axis=0) | (effort.evaluations < 0))
        if effort.evaluations < look:
            failed |= going & effort.give_up_if_slow(s - paced[live], t[-1] - s)
            paced[live], look = s, look - PATIENCE
        reached[live[failed]], stiff[live] = s[failed], strikes > 15
        going &= ~failed & (strikes <= 15)
        if not going.all():
            live, strikes = live[going], strikes[going]
            y, f, atol, s, h = (a[..., going] for a in (y, f, atol, s, h))
    return values, reached, stiff


def _combine(weights: np.ndarray, k: np.ndarray) -> np.ndarray:
    return weights.dot(k[: len(weights)].reshape(len(weights), -1)).reshape(k.shape[1:])


def _stages(
    rates: Rates, k: np.ndarray, first: int, rows: Any, nodes: Any, s: np.ndarray, y: np.ndarray, h: np.ndarray
) -> np.ndarray:
    """Fills `k` from stage `first` on, and returns the last stage's state."""
    for i, (row, node) in enumerate(zip(rows, nodes), first):
        state = y + h * _combine(row[:i], k)
        k[i] = rates(s + node * h, state)
    return state


def _interpolate(
    rates: Rates, k: np.ndarray, s: np.ndarray, after: np.ndarray, h: np.ndarray, y: np.ndarray, new: np.ndarray,
    t: np.ndarray, values: np.ndarray, live: np.ndarray,
) -> None:  # fmt: skip
    """Writes the times in (s, after] by the method's seventh-order interpolant."""
    first = np.searchsorted(t, s, side="right")
    counts = np.searchsorted(t, after, side="right") - first
    if not counts.any():
        return
    _stages(rates, k, DOP853.n_stages + 1, DOP853.A_EXTRA, DOP853.C_EXTRA, s, y, h)
    change = new - y
    terms = [change, h * k[0] - change, 2 * change - h * (k[0] + k[DOP853.n_stages])]
    terms += [h * _combine(row, k) for row in DOP853.D]
    start = np.repeat(np.arange(len(s)), counts)
    rows = np.arange(len(start)) + (first + counts - counts.cumsum())[start]
    share = (t[rows] - s[start]) / h[start]
    total, factors = np.zeros((len(y), len(start))), (share, 1 - share)
    for i, term in enumerate(reversed(terms)):
        total += term.take(start, 1)
        total *= factors[i % 2]
    values[live[start], rows] = (total + y.take(start, 1)).T
