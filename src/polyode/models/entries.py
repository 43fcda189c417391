"""Where a hidden state whose equation is to be found enters the rest of the model."""

import numpy as np

from polyode.models.model import Model


def entries(model: Model) -> dict[int, tuple[int, int]]:
    """For each such state, the equation and the monomial of the known term that gives it a scale, if there is one.

    That term is the state times earlier states or inputs, in an earlier state's equation.
    """
    found, states = {}, len(model.states)
    for state in range(model.measured, 0 if model.observations else states):
        if (
            model.unknowns is not None
            and model.unknowns.direction[:, state].any()
            and model.states[state] not in model.known_starts
        ):
            linear = (model.exponents[:, state] == 1) & ~model.exponents[:, state + 1 : states].any(axis=1)
            linear &= ~model.exponents[:, states + len(model.inputs) :].any(axis=1)
            for equation, monomial in np.argwhere(model.coefficients[:state] * linear)[:1].tolist():
                found[state] = equation, monomial
    return found
