"""Plain regression of a function on its inputs, as a transition that forgets the state."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from polyode.data.signals import Signal
from polyode.errors import InputError
from polyode.models.model import Model
from polyode.models.transitions import Map
from polyode.solvers.adaptive.inputs import Field
from polyode.solvers.adaptive.integration import Effort, Solution


@dataclass(frozen=True)
class Function(Map):
    """y = f(inputs). It is fitted as one step of a map from y = 0."""

    kind: ClassVar[str] = "function"

    def left_side(self, notation: Any, state: str, time: str) -> str:
        return notation.name(state)

    def solve(self, field: Field, x0: np.ndarray, t: np.ndarray, signal: Signal | None, effort: Effort) -> Solution:
        values = field(t, np.zeros((x0.shape[1], len(t))), signal and signal(t).T).T
        return np.tile(values, (len(x0), 1, 1)), np.full(len(x0), np.inf)


def of_inputs_alone(model: Model) -> Model:
    """Without the candidates that hold a state."""
    unknowns, states = model.unknowns, len(model.states)
    assert unknowns is not None
    if unknowns.formulas or any(feature.has(*model.variables[:states]) for feature in model.features):
        raise InputError("Plain regression takes no equations, and its features cannot mention the states.")
    kept = np.flatnonzero(~model.exponents[unknowns.monomial, :states].any(axis=1))
    parts = {name: getattr(unknowns, name)[kept] for name in ("direction", "monomial", "degree", "signs")}
    required = tuple(np.flatnonzero(np.isin(kept, group)) for group in unknowns.required)
    return replace(model, unknowns=replace(unknowns, required=required, **parts))
