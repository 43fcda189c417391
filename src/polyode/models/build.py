"""From the data's names and the user's knowledge to the models that a fit may choose among."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from math import comb
from numbers import Integral
from typing import Any

import numpy as np

from polyode.data.names import as_list, quote, unknown
from polyode.data.trajectories import Trajectories
from polyode.errors import InputError
from polyode.models.candidates import TooManyCandidates, library
from polyode.models.given import formula
from polyode.models.model import Formula, Library, Variables
from polyode.models.monomials import MAX_TERMS, monomial_exponents
from polyode.models.prior import Prior
from polyode.models.reactions import MOLECULES
from polyode.models.table import read_terms
from polyode.models.totals import read_totals
from polyode.models.variables import featureless, on_data, read_features
from polyode.symbolic.expansion import distinct

AUTO_DEGREE = 5  # the highest that the evidence picks among
STRUCTURES = ("populations", "reactions")


def variables_of(
    data: Trajectories, features: Sequence[str] = (), order: int = 1, prior: Prior | Mapping[str, Any] | None = None
) -> Variables:
    prior = Prior.of(prior)
    if order not in (1, 2):
        raise InputError(f"The order must be 1 or 2, not {quote(order)}.")
    if prior.equations:
        return formula(data, prior).variables
    variables = featureless(data, [name + "'" for name in data.names if order == 2], prior.starts)
    if as_list(features) or data.time_is_input:
        variables = replace(variables, features=read_features(features, variables, data))
        on_data(variables.features, data)
    return variables


def candidates(
    data: Trajectories,
    degree: int | str = "auto",
    features: Sequence[str] = (),
    order: int = 1,
    structure: str | None = None,
    prior: Prior | Mapping[str, Any] | None = None,
    static: bool = False,
) -> Library | Formula:
    """A library to search or, if the prior has equations, a formula to fit.

    `static` is plain regression: the states are polynomials of the inputs and the features.
    """
    prior = Prior.of(prior)
    if structure not in (None, *STRUCTURES):
        raise InputError(unknown("structure", structure, STRUCTURES))
    if degree != "auto" and (not isinstance(degree, Integral) or isinstance(degree, bool) or int(degree) < 1):
        raise InputError(f'The degree must be "auto" or a whole number from 1, not {quote(degree)}.')
    if static and (structure or order != 1 or prior.equations):
        raise InputError("Plain regression takes no structure, no second order and no equations.")
    if prior.equations:
        if structure or as_list(features):
            raise InputError("The prior's equations are only fitted, so features and a structure cannot apply.")
        return formula(data, prior)
    if structure and order == 2:
        raise InputError(f"The structure {quote(structure)} is for first-order equations, not for order 2.")

    variables = variables_of(data, features, order, prior)
    weights = read_totals(prior.conserved, variables)
    skipped = len(variables.states) if static else 0
    width = len(variables) - skipped
    if static and (not width or any(f.has(*variables.symbols[:skipped]) for f in variables.features)):
        raise InputError("Plain regression needs inputs, and its features cannot mention the states.")

    inputs, levels = len(variables.states) + np.arange(len(variables.inputs)), _levels(data)

    def build(top: int) -> Library:
        if top > MAX_TERMS or comb(width + top, top) > MAX_TERMS:
            raise TooManyCandidates(
                f"Degree {top} in {width} variables gives an equation more than the limit of {MAX_TERMS:,} terms. "
                "Lower the degree, or use fewer states and features."
            )
        exponents = monomial_exponents(width, top)
        exponents = np.hstack([np.zeros((len(exponents), skipped), dtype=int), exponents])
        exponents = exponents[(exponents[:, inputs] < levels).all(axis=1)]
        if variables.features:
            exponents = exponents[distinct(exponents, variables.symbols)]
        terms = read_terms(prior, variables, exponents, structure == "populations")
        molecules = max(MOLECULES, top) if structure == "reactions" else 0
        return library(terms, weights, data, molecules, structure == "populations", open_degree=degree == "auto")

    if degree != "auto":
        return build(int(degree))
    for top in range(MOLECULES if structure == "reactions" else AUTO_DEGREE, 1, -1):
        with suppress(TooManyCandidates):
            return build(top)
    return build(MOLECULES if structure == "reactions" else 1)


def _levels(data: Trajectories) -> np.ndarray:
    """How many values each held input takes, but at least two. That power of it is a sum of the lower ones."""
    if not data.inputs or any(signal.function for signal in data.inputs):
        return np.full(len(data.input_names), np.inf)
    columns = np.concatenate([signal.values for signal in data.inputs]).T
    counts = [max(len(np.unique(column[np.isfinite(column)])), 2) for column in columns]
    return np.where(np.array(data.inputs[0].interpolation) == "hold", counts, np.inf)
