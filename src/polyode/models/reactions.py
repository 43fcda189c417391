"""Mass action: a reaction's rate is a constant times the product of its reactants."""

import numpy as np
from jaxtyping import Float, Int

from polyode.models.model import Model
from polyode.models.totals import ROUNDING
from polyode.symbolic import unparse

MOLECULES = 2  # on either side of a reaction, unless the degree is given


def net_changes(
    reactants: Int[np.ndarray, " state"],
    products: Int[np.ndarray, "complex state"],
    weights: Float[np.ndarray, "total state"],
) -> Int[np.ndarray, "reaction state"]:
    """What each reaction of these reactants makes and uses. Of 2 a -> a + b and 2 a -> 2 b, only the first is kept."""
    changes = products - reactants
    changes = changes[changes.any(axis=1) & (np.abs(changes @ weights.T) < ROUNDING).all(axis=1)]
    multiple = np.gcd.reduce(changes, axis=1)
    order = np.argsort(multiple, kind="stable")
    first = np.unique((changes // multiple[:, None])[order], axis=0, return_index=True)[1]
    return changes[np.sort(order[first])]


def completions(
    changes: Int[np.ndarray, "reaction state"], free: np.ndarray, fixed: Float[np.ndarray, " state"]
) -> Float[np.ndarray, "option state"]:
    """The reactions, times their rate constants, that give exactly the `fixed` coefficients."""
    state = np.flatnonzero(fixed)[0]
    changes = changes[changes[:, state] * fixed[state] > 0]
    options = changes / changes[:, state, None] * fixed[state]
    return np.where(free, options, fixed)[np.isclose(options, fixed, rtol=ROUNDING, atol=0)[:, ~free].all(axis=1)]


def reaction_texts(
    reactants: Int[np.ndarray, "reaction variable"], changes: np.ndarray, model: Model
) -> tuple[str, ...]:
    """Inputs and features are catalysts, so they stand on both sides."""
    names = [*model.states, *model.inputs, *map(unparse, model.features)]
    products = reactants + np.pad(changes.astype(int), ((0, 0), (0, len(names) - changes.shape[1])))

    def side(counts: list[int]) -> str:
        return " + ".join(name if k == 1 else f"{k} {name}" for name, k in zip(names, counts) if k) or "0"

    return tuple(f"{side(left)} -> {side(right)}" for left, right in zip(reactants.tolist(), products.tolist()))
