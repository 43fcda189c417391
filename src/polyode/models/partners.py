"""Which other terms balance a fixed one, where totals or reactions leave a choice."""

import numpy as np
from jaxtyping import Float

from polyode.data.trajectories import Trajectories
from polyode.errors import InputError
from polyode.models.monomials import monomial_factors, monomial_values
from polyode.models.table import TermTable
from polyode.models.variables import on_data
from polyode.solvers.subsets.moves import Scoring, Selection
from polyode.solvers.subsets.search import best_subsets

STEPS = 2000  # of the data; the choice is a coarse one
PER_TERM = 0.5  # another term must lower the log of the sum of squares by this much


def choose_partners(
    options: Float[np.ndarray, "option state"], monomial: int, terms: TermTable, data: Trajectories
) -> Float[np.ndarray, " state"]:
    """Of the options that keep the signs: one with the most required terms, and then the one that the data favour."""
    options = options[(options * terms.signs[:, monomial] >= 0).all(axis=1)]
    if not len(options):
        name = terms.name(np.flatnonzero(terms.fixed[:, monomial])[0], monomial)
        raise InputError(f"The fixed term {name} cannot be balanced: the prior's other parts leave it no partner.")
    required = ((options != 0) & terms.required[:, monomial]).sum(axis=1)
    options = options[required == required.max()]
    if len(options) == 1 or terms.model.rate_of:
        return options[0]

    # The trapezoid rule: each step's change is its length times the mean of the monomials at its ends.
    z, t = on_data(terms.model.variables, data), np.concatenate(data.times)
    known = ~np.isnan(z).any(axis=1)
    z, t, run = z[known], t[known], np.repeat(np.arange(len(data)), list(map(len, data.times)))[known]
    first = np.flatnonzero(np.diff(run) == 0)
    first = first[:: len(first) // STEPS + 1]
    factors, z = list(monomial_factors(terms.model.exponents)), np.c_[np.ones(len(z)), z]
    ends = monomial_values(z[first].T, factors) + monomial_values(z[first + 1].T, factors)
    integrals, changes = ends * (t[first + 1] - t[first]) / 2, (z[first + 1] - z[first]).T[1:]
    misfits = np.zeros(len(options))
    for state, values in enumerate(options.T):
        others = terms.free[state] & (np.arange(len(integrals)) != monomial)
        rest = changes[state] - terms.fixed[state, np.arange(len(integrals)) != monomial] @ np.delete(
            integrals, monomial, 0
        )
        for value in np.unique(values):
            misfits[values == value] += _sparse_misfit(integrals[others], rest - value * integrals[monomial])
    return options[misfits.argmin()]


def _sparse_misfit(columns: Float[np.ndarray, "term step"], y: Float[np.ndarray, " step"]) -> float:
    """The least log of a sum of squares that the columns leave, with a penalty for each one used."""
    scoring = Scoring.plain(lambda squares: np.log(squares + 1e-300), PER_TERM, len(columns))
    return min(best_subsets(Selection.of(columns.T, y, scoring), [()]).values())
