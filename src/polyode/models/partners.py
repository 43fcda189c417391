"""Which other terms balance a fixed one, where totals or reactions leave a choice."""

import numpy as np
from jaxtyping import Float

from polyode.data.trajectories import Trajectories
from polyode.errors import InputError
from polyode.models.table import Terms
from polyode.models.variables import on_data

STEPS = 2000  # of the data; the choice is a coarse one
OTHER_TERMS = 3  # that may explain the rest of an equation


def choose_partners(
    options: Float[np.ndarray, "option state"], monomial: int, terms: Terms, data: Trajectories
) -> Float[np.ndarray, " state"]:
    """Of the options that keep the signs: one with the most required terms, and then the one that the data favour."""
    options = options[(options * terms.signs[:, monomial] >= 0).all(axis=1)]
    if not len(options):
        name = terms.name(np.flatnonzero(terms.fixed[:, monomial])[0], monomial)
        raise InputError(f"The fixed term {name} cannot be balanced: the prior's other parts leave it no partner.")
    required = ((options != 0) & terms.required[:, monomial]).sum(axis=1)
    options = options[required == required.max()]
    if len(options) == 1 or terms.variables.rate_of:
        return options[0]

    # The trapezoid rule: each step's change is its length times the mean of the monomials at its ends.
    z, t = on_data(terms.variables.symbols, data), np.concatenate(data.times)
    known = ~np.isnan(z).any(axis=1)
    z, t, run = z[known], t[known], np.repeat(np.arange(len(data)), list(map(len, data.times)))[known]
    first = np.flatnonzero(np.diff(run) == 0)
    first = first[:: len(first) // STEPS + 1]
    ends = sum(
        np.array([np.prod(z[rows] ** powers, axis=1) for powers in terms.exponents]) for rows in (first, first + 1)
    )
    integrals, changes = ends * (t[first + 1] - t[first]) / 2, (z[first + 1] - z[first]).T
    misfits = np.zeros(len(options))
    for state, values in enumerate(options.T):
        others = terms.free[state] & (np.arange(len(integrals)) != monomial)
        rest = changes[state] - terms.fixed[state, np.arange(len(integrals)) != monomial] @ np.delete(
            integrals, monomial, 0
        )
        for value in np.unique(values):
            misfits[values == value] += _greedy_misfit(integrals[others], rest - value * integrals[monomial])
    return options[misfits.argmin()]


def _greedy_misfit(columns: Float[np.ndarray, "term step"], y: Float[np.ndarray, " step"]) -> float:
    """The log of the sum of squares that the best few columns leave."""
    tiny = np.finfo(float).tiny
    for _ in range(min(OTHER_TERMS, len(columns), len(y) // 3)):
        unit = columns / (np.linalg.norm(columns, axis=1, keepdims=True) + tiny)
        best = unit[np.abs(unit @ y).argmax()]
        y, columns = y - best * (best @ y), columns - np.outer(columns @ best, best)
    return float(np.log(y @ y + tiny))
