"""Known systems, sampled and fitted in one line each."""

import warnings

import numpy as np
import pytest

from polyode import DoubtWarning, PolyODE
from polyode.data.systems import System
from polyode.selection.loop import advance, begin

PREDATION = ["x' = 1.5*x - x*y", "y' = -3*y + x*y"]
SPIRAL = ["x' = -0.1*x^3 - 2*y^3", "y' = 2*x^3 - 0.1*y^3"]
LORENZ = ["x' = 10*(y - x)", "y' = x*(28 - z) - y", "z' = x*y - 8*z/3"]


def predation(**options):
    return System(PREDATION, [[1, 1]], **options)


def fit(x, t, model=None, **options):
    """The fitted model. Its doubts are in `doubts(model)`, and not raised.

    Without a `model` it is the search for a polynomial alone: laws and hidden states take seconds where a fit is poor.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DoubtWarning)
        return (model or PolyODE(laws=(), hidden=0)).fit(x, t, **options)


def fit_system(system, model=None, seed=0, **options):
    data = system.sample(seed)
    return fit(list(data.values), list(data.times), model, feature_names=data.names, **options)


def solve(problem, between=lambda state: state):
    """The finished state, without Lightning."""
    state = begin(problem)
    while not state.done:
        state = between(advance(problem, state))
    return state


def doubts(model):
    return {doubt.kind for doubt in model.equations_.doubts}


def terms(model):
    return model.equations_.numbered_terms()


def named(model):
    """{"x: x y": coefficient}."""
    return {f"{row.equation}: {row.term}": row.coefficient for row in model.summary().itertuples()}


def assert_recovers(model, system, rel):
    assert terms(model) == pytest.approx(system.terms(), rel=rel, abs=0)


def noisy(x, share, seed=0):
    return x + share * x.std(axis=0) * np.random.default_rng(seed).standard_normal(x.shape)
