"""The right-hand side of a `Model`, in as few NumPy calls as possible.

The fit has its own, in torch. A saved model must simulate without torch, and on one start NumPy's calls take a
quarter of the time of torch's.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import sympy
from jaxtyping import Float

from polyode.models.monomials import monomial_factors, monomial_values
from polyode.symbolic import evaluator, sign

if TYPE_CHECKING:
    from polyode.models.model import Model

SOFTNESS = 1e-8
WIDTH = "\0width of "  # and a state's name: a symbol that no user's name can be


class NumpyField:
    """Evaluates only the monomials in use. States come first in each array, so one start needs no second axis."""

    def __init__(self, model: Model) -> None:
        used = model.coefficients.any(axis=0)
        exponents = model.exponents[used]
        self.coefficients = np.ascontiguousarray(model.coefficients[:, used], dtype=float)
        self.factors = list(monomial_factors(exponents))
        self.model = model
        self.names = model.states + model.inputs
        self.states = slice(1, 1 + len(model.states))
        self.inputs = slice(self.states.stop, 1 + len(self.names)) if model.inputs else None
        self.widths = {WIDTH + name: 1e-150 for name in model.states}
        self.features = [
            (1 + k, evaluator(feature.replace(sympy.sign, self._softened), np, clamped=True))
            for k, feature in enumerate(model.features, len(self.names))
            if exponents[:, k].any()
        ]
        self.variables = np.ones(1 + exponents.shape[1])
        # A state whose every term holds it as a factor never crosses zero, and may come back from any depth.
        self.proportional = np.array([exponents[row != 0, i].all() for i, row in enumerate(self.coefficients)])

    def _softened(self, argument: sympy.Expr) -> sympy.Expr:
        held = [sympy.Symbol(WIDTH + name) for name in self.model.states if argument.has(sympy.Symbol(name))]
        return argument / sympy.sqrt(argument**2 + sympy.Add(*held) ** 2) if held else sign(argument)

    def soften(self, sizes: Float[np.ndarray, " state"]) -> None:
        """Lets a sign turn within a tiny share of its states' sizes. Dry friction then sticks, where a true jump would
        have a solver cross it back and forth for ever.
        """
        self.widths = dict(zip(self.widths, SOFTNESS * sizes))

    def __call__(self, t: Any, x: Float[np.ndarray, "state *start"], u: Any) -> Float[np.ndarray, "state *start"]:
        z = self.variables
        if z.shape[1:] != x.shape[1:]:
            z = self.variables = np.ones((len(z), *x.shape[1:]))
        z[self.states] = x
        if self.inputs:
            z[self.inputs] = u
        if self.features:
            values = {self.model.time: t, **self.model.constants, **self.widths, **dict(zip(self.names, z[1:]))}
            for k, feature in self.features:
                z[k] = feature(values)
        return self.coefficients.dot(monomial_values(z, self.factors))
