"""From the data's names and the user's knowledge to the model that a fit completes."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from math import comb
from numbers import Integral
from typing import Any

import numpy as np
import sympy

from polyode.data.names import as_list, quote, unknown
from polyode.data.trajectories import Trajectories
from polyode.errors import InputError
from polyode.models.candidates import TooManyCandidates, with_candidates
from polyode.models.given import given_model
from polyode.models.model import Model
from polyode.models.monomials import MAX_TERMS, monomial_exponents
from polyode.models.prior import OF_TERMS, Prior
from polyode.models.reactions import MOLECULES
from polyode.models.request import Request
from polyode.models.table import read_terms
from polyode.models.totals import read_totals
from polyode.models.transitions import Transition
from polyode.models.units import root_mean_square
from polyode.symbolic.expansion import distinct

AUTO_DEGREE = 5  # the highest that the evidence picks among
MAX_DECADES = 290  # a term whose coefficient would be further than this from 1 cannot be written as a float
STRUCTURES = ("populations", "reactions")
FLOW = Transition()


def build_model(
    data: Trajectories,
    degree: int | str = "auto",
    features: Sequence[str] = (),
    order: int = 1,
    structure: str | None = None,
    prior: Prior | Mapping[str, Any] | None = None,
    transition: Transition = FLOW,
) -> Model:
    """The known terms, with the candidates for the rest. The arguments are those of `PolyODE`."""
    return model_for(data, Request(degree, tuple(as_list(features)), order, structure, Prior.of(prior)), transition)


def model_for(data: Trajectories, request: Request, transition: Transition = FLOW) -> Model:
    model = _built(data, request, transition)
    assert model.unknowns is not None
    return replace(model, unknowns=replace(model.unknowns, request=request))


def _built(data: Trajectories, request: Request, transition: Transition) -> Model:
    degree, features, order, structure, prior = vars(request).values()
    if structure not in (None, *STRUCTURES):
        raise InputError(unknown("structure", structure, STRUCTURES))
    if degree != "auto" and (not isinstance(degree, Integral) or isinstance(degree, bool) or int(degree) < 1):
        raise InputError(f'The degree must be "auto" or a whole number from 1, not {quote(degree)}.')
    if structure and order == 2:
        raise InputError(f"The structure {quote(structure)} is for first-order equations, not for order 2.")
    if transition.carry and (order == 2 or structure == "reactions" or prior.conserved):
        raise InputError("order=2, reactions and conserved totals describe rates, so they do not apply to a map.")
    model, incomplete, width = given_model(data, features, order, prior)
    model = replace(model, transition=transition.fitted_to(data.steps))
    of_search = {"structure": structure, "features": as_list(features)} | {k: getattr(prior, k) for k in OF_TERMS}
    if not incomplete.any():
        for name in filter(of_search.get, of_search):
            raise InputError(f"The prior's equations are only fitted, so {name} cannot apply. Mark missing terms by ?.")
        return model
    if prior.equations and (prior.conserved or structure == "reactions"):
        raise InputError("Totals and reactions tie all the equations, so give known terms by prior.fixed instead.")

    weights = read_totals(prior.conserved, model)
    dosed = [sympy.Tuple(*model.doses.values()).has(sympy.Symbol(name)) for name in model.inputs]
    inputs, levels = len(model.states) + np.arange(len(model.inputs)), np.where(dosed, 1, _levels(data))

    decades = np.log10(root_mean_square(np.concatenate(data.in_order(model.columns).values)))[: model.measured]

    def build(top: int) -> Model:
        if top > MAX_TERMS or comb(width + top, top) > MAX_TERMS:
            raise TooManyCandidates(
                f"Degree {top} in {width} variables gives an equation more than the limit of {MAX_TERMS:,} terms. "
                "Lower the degree, or use fewer states and features."
            )
        exponents = np.pad(monomial_exponents(width, top), ((0, 0), (0, len(model.variables) - width)))
        exponents = exponents[(exponents[:, inputs] < levels).all(axis=1)]
        sizes = decades[:, None] - exponents[:, : len(decades)] @ decades
        exponents = exponents[(np.abs(sizes) < MAX_DECADES).all(axis=0)]
        if model.features:
            exponents = exponents[distinct(exponents, list(model.variables))]
        table = read_terms(prior, model, exponents, incomplete, structure == "populations")
        molecules = max(MOLECULES, top) if structure == "reactions" else 0
        return with_candidates(table, weights, data, molecules, structure == "populations", degree == "auto")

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
