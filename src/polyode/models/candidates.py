"""The candidates that the terms' table, the totals and the structure leave."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float, Int

from polyode.data.trajectories import Trajectories
from polyode.errors import InputError
from polyode.models.model import Model
from polyode.models.monomials import monomial_exponents
from polyode.models.partners import choose_partners
from polyode.models.reactions import completions, net_changes, reaction_texts
from polyode.models.table import TermTable
from polyode.models.totals import balances, circuits

MAX_TIED = 200_000  # reactions, or flows that keep the totals; 28 species have 189,000 reactions


class TooManyCandidates(InputError):
    """A lower degree may have few enough."""


def with_candidates(
    terms: TermTable,
    weights: Float[np.ndarray, "total state"],
    data: Trajectories,
    molecules: int,
    populations: bool,
    open_degree: bool,
) -> Model:
    """`molecules` is the most in a reaction's products, or 0 if the candidates are not reactions."""
    model, fixed = terms.model, terms.fixed.copy()
    if molecules or len(weights):
        direction, monomial, signs = _tied(terms, weights, data, molecules, fixed)
    else:
        state, monomial = np.nonzero(terms.free)
        direction, signs = np.eye(len(fixed))[state], terms.signs[terms.free]

    required = []
    for i, j in np.argwhere(terms.required & (fixed == 0)):
        required.append(np.flatnonzero((monomial == j) & (direction[:, i] != 0)))
        if not len(required[-1]):
            raise InputError(f"The prior requires {terms.name(i, j)}, but its other parts rule that term out.")
    if not len(monomial):
        raise InputError("The prior and the degree leave no term to find. To fit a known model, give its equations.")
    assert model.unknowns is not None
    unknowns = replace(
        model.unknowns,
        direction=direction,
        monomial=monomial,
        degree=model.exponents.sum(axis=1)[monomial] - populations,
        signs=signs,
        required=tuple(required),
        reactions=reaction_texts(model.exponents[monomial], direction, model) if molecules else (),
        open_degree=open_degree,
    )
    return replace(model, coefficients=model.coefficients + fixed, unknowns=unknowns)


def _tied(
    terms: TermTable, weights: np.ndarray, data: Trajectories, molecules: int, offset: np.ndarray
) -> tuple[Float[np.ndarray, "candidate state"], Int[np.ndarray, " candidate"], Int[np.ndarray, " candidate"]]:
    """Candidates that span several equations, with their monomials and signs. Balances `offset` in place."""
    states = len(offset)
    products = monomial_exponents(states, molecules)
    flows: dict[bytes, np.ndarray] = {}
    found, count = [], 0
    for monomial, (free, fixed, signs) in enumerate(zip(terms.free.T, terms.fixed.T, terms.signs.T)):
        if molecules:
            changes = net_changes(terms.model.exponents[monomial, :states], products, weights)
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
