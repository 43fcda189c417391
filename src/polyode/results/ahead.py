"""Prediction one step ahead, by the extended Kalman filter.

Under process noise even the true model's simulation leaves the data. It can still predict each row from those before.
"""

import numpy as np
from jaxtyping import Float

from polyode.models.events import with_observations
from polyode.models.field import NumpyField
from polyode.models.simulation import solve_with_doses
from polyode.results.equations import Equations
from polyode.results.starts import Record
from polyode.solvers.adaptive.integration import Effort
from polyode.solvers.kalman import kalman_update

NUDGE = 1e-5  # of a state's size, for derivatives by differences
VAGUE = 10.0  # a start is known to within this many times its first step's noise


def one_step_ahead(
    model: Equations, record: Record, start: Float[np.ndarray, " state"]
) -> Float[np.ndarray, "time output"]:
    """Each row's prediction from the rows before its time; NaN from a blow-up on."""
    assert model.noise is not None
    noise, states, field = model.noise, len(model.states), NumpyField(model)
    steady, growing = noise.process_parts(states)
    times, first_rows = np.unique(record.times, return_index=True)
    predicted = np.full((len(record.times), len(model.outputs)), np.nan)
    x, covariance, sizes = start, np.zeros((states, states)), np.abs(start) + steady * np.sqrt(noise.step or 1.0)
    for k, rows in enumerate(np.split(np.arange(len(record.times)), first_rows[1:])):
        t = times[[max(k - 1, 0), k]]
        if k:
            effort, nudges = Effort(1e-7, 20_000, together=True), _nudges(x, sizes)
            ends = solve_with_doses(field, model, np.vstack([x, x + np.diag(nudges)]), t, record.signal, effort)[0][
                :, 1
            ]
            if not np.isfinite(ends).all():
                break
            x, slopes = ends[0], (ends[1:] - ends[0]).T / nudges
            covariance = slopes @ covariance @ slopes.T
        elapsed = t[1] - t[0] if k else VAGUE**2 * (noise.step or 1.0)
        covariance = covariance + np.diag((steady**2 + (growing * x) ** 2) * elapsed)
        nudges = _nudges(x, sizes := np.maximum(sizes, np.abs(x)))
        outputs = with_observations(model, np.vstack([x, x + np.diag(nudges)])[:, None], t[1:], record.signal)[:, 0]
        predicted[rows], seen = outputs[0], record.measured(outputs)
        slopes, shift = (seen[1:] - seen[0]).T / nudges, np.zeros(states)
        stds = np.maximum(noise.std(seen[0]), 1e-6 * record.spread)
        for values in record.values[rows]:
            for i in np.flatnonzero(np.isfinite(values)):
                surprise = (values[i] - seen[0, i]) / stds[i]
                shift, covariance, _ = kalman_update(shift, covariance, slopes[i] / stds[i], surprise)
        x = x + shift
    return predicted


def _nudges(x: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return NUDGE * np.where(sizes > 0, np.maximum(np.abs(x), 1e-2 * sizes), 1.0)
