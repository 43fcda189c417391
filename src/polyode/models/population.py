"""Constants that differ between runs, as states whose rate is zero."""

from dataclasses import replace

import numpy as np
import sympy
from jaxtyping import Bool

from polyode.models.model import Model
from polyode.symbolic import unparse


def multiplicative(model: Model) -> Bool[np.ndarray, " own"]:
    """Of the constants that differ: those of known sign, which differ by factors."""
    assert model.unknowns is not None
    return model.unknowns.constant_signs[[list(model.constants).index(name) for name in model.differing]] != 0


def with_deviations(model: Model) -> Model:
    """The model that is fitted: a run's own k is k exp(η), or k + η if its sign is open, and each η is a last state.

    Its candidates and constants are the model's own, so both have the same θ.
    """
    if not model.differing:
        return model
    assert model.unknowns is not None
    names, states, own = tuple(f"η({name})" for name in model.differing), len(model.states), {}
    for k, eta, factor in zip(map(sympy.Symbol, model.differing), map(sympy.Symbol, names), multiplicative(model)):
        own[k] = k * sympy.exp(eta) if factor else k + eta

    # A coefficient that differs is a factor that is the same in all runs, times a new variable.
    features, rows, formulas = [feature.xreplace(own) for feature in model.features], [], {}
    for (i, j), formula in model.unknowns.formulas.items():
        if formula.has(*own):
            formula, variable = formula.xreplace(own).as_independent(*map(sympy.Symbol, names), as_Add=False)
            features += [variable] * (variable not in features)
            rows.append((j, features.index(variable)))
            j = len(model.exponents) + len(rows) - 1
        formulas[i, j] = formula
    exponents = np.pad(model.exponents, ((0, 0), (0, len(features) - len(model.features))))
    first = states + len(model.inputs)
    exponents = np.vstack(
        [exponents, *(exponents[j] + (np.arange(first + len(features)) == first + k) for j, k in rows)]
    )
    direction = np.pad(model.unknowns.direction, ((0, 0), (0, len(names))))
    coefficients = np.pad(model.coefficients, ((0, len(names)), (0, len(rows))))
    exponents = np.insert(exponents, [states] * len(names), 0, axis=1)
    if model.transition.carry:  # each is its own next value
        exponents = np.r_[exponents, np.eye(states + len(names), exponents.shape[1], dtype=int)[states:]]
        coefficients = np.c_[coefficients, np.eye(len(coefficients))[:, states:]]
    starts = {state: unparse(start.xreplace(own)) for state, start in model.start_formulas.items() if start.has(*own)}
    return replace(
        model,
        states=model.states + names,
        hidden=model.hidden + len(names),
        exponents=exponents,
        coefficients=coefficients,
        features=tuple(features),
        known_starts=model.known_starts | starts | dict.fromkeys(names, 0.0),
        observations={name: side.xreplace(own) for name, side in model.observations.items()},
        doses={name: amount.xreplace(own) for name, amount in model.doses.items()},
        unknowns=replace(model.unknowns, formulas=formulas, direction=direction),
    )
