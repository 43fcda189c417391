"""The candidates that the terms' table, the totals and the structure leave."""

import numpy as np
from jaxtyping import Float, Int
from scipy.sparse import csc_array

from polyode.data.trajectories import Trajectories
from polyode.errors import InputError
from polyode.models.model import Library
from polyode.models.monomials import monomial_exponents
from polyode.models.partners import choose_partners
from polyode.models.reactions import completions, net_changes, reaction_texts
from polyode.models.table import Terms
from polyode.models.totals import balances, circuits

MAX_TIED = 200_000  # reactions, or flows that keep the totals; 28 species have 189,000 reactions


class TooManyCandidates(InputError):
    """A lower degree may have few enough."""


def library(
    terms: Terms,
    weights: Float[np.ndarray, "total state"],
    data: Trajectories,
    molecules: int,
    populations: bool,
    open_degree: bool,
) -> Library:
    """`molecules` is the most in a reaction's products, or 0 if the candidates are not reactions."""
    states, monomials = terms.free.shape
    offset = terms.fixed.copy()
    reactions: tuple[str, ...] = ()
    if molecules or len(weights):
        vectors, monomial, signs = _tied(terms, weights, data, molecules, offset)
        candidate, state = np.nonzero(vectors)
        entries = vectors[candidate, state], (state * monomials + monomial[candidate], candidate)
        columns = csc_array(entries, shape=(offset.size, len(vectors)))
        if molecules:
            reactions = reaction_texts(terms.exponents[monomial], vectors, terms.variables)
    else:
        rows = np.flatnonzero(terms.free)
        monomial, signs = rows % monomials, terms.signs.ravel()[rows]
        columns = csc_array((np.ones(len(rows)), rows, np.arange(len(rows) + 1)), shape=(offset.size, len(rows)))

    groups = []
    for state, term in np.argwhere(terms.required & (offset == 0)):
        groups.append(np.flatnonzero(columns[[state * monomials + term]].toarray()))
        if not len(groups[-1]):
            raise InputError(f"The prior requires {terms.name(state, term)}, but its other parts rule that term out.")
    if not len(monomial):
        raise InputError("The prior and the degree leave no term to find. To fit a known model, give its equations.")
    for rate, position in enumerate(terms.variables.rate_of, states - len(terms.variables.rate_of)):
        offset[position, (terms.exponents[:, rate] == 1) & (terms.exponents.sum(axis=1) == 1)] = 1
    order = terms.exponents.sum(axis=1)[monomial] - populations
    return Library(
        terms.variables, terms.exponents, offset, columns, signs, tuple(groups), monomial, order, reactions, open_degree
    )


def _tied(
    terms: Terms, weights: np.ndarray, data: Trajectories, molecules: int, offset: np.ndarray
) -> tuple[Float[np.ndarray, "candidate state"], Int[np.ndarray, " candidate"], Int[np.ndarray, " candidate"]]:
    """Candidates that span several equations, with their monomials and signs. Balances `offset` in place."""
    states = len(offset)
    products = monomial_exponents(states, molecules)
    flows: dict[bytes, np.ndarray] = {}
    found, count = [], 0
    for monomial, (free, fixed, signs) in enumerate(zip(terms.free.T, terms.fixed.T, terms.signs.T)):
        if molecules:
            changes = net_changes(terms.exponents[monomial, :states], products, weights)
            vectors = changes[~changes[:, ~free].any(axis=1)]
        else:
            if free.tobytes() not in flows:
                flows[free.tobytes()] = circuits(weights, free)
            vectors = flows[free.tobytes()]
        if fixed.any():
            options = completions(changes, free, fixed) if molecules else balances(weights, free, fixed)
            offset[:, monomial] = choose_partners(options, monomial, terms, data)
        up, down = (vectors * signs > 0).any(axis=1) | bool(molecules), (vectors * signs < 0).any(axis=1)
        keep = ~(up & down)
        found.append((vectors[keep].astype(float), np.full(keep.sum(), monomial), (up * 1 - down)[keep]))
        if (count := count + keep.sum()) > MAX_TIED:
            raise TooManyCandidates(
                f"There are more than the limit of {MAX_TIED:,} reactions or balanced flows to search. "
                "Lower the degree, or leave out the structure or the totals."
            )
    vectors, monomials, signs = map(np.concatenate, zip(*found))
    return vectors, monomials, signs
