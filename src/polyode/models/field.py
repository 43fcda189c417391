"""The right-hand side of `Equations`, in as few NumPy calls as possible."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float

from polyode.models.monomials import monomial_factors
from polyode.symbolic import evaluator

if TYPE_CHECKING:
    from polyode.results.equations import Equations


class NumpyField:
    """Evaluates only the monomials in use. States come first in each array, so one start needs no second axis."""

    def __init__(self, equations: Equations) -> None:
        used = equations.coefficients.any(axis=0)
        exponents = equations.exponents[used]
        self.coefficients = np.ascontiguousarray(equations.coefficients[:, used], dtype=float)
        self.first, *self.rest = monomial_factors(exponents)
        self.equations = equations
        self.names = equations.states + equations.inputs
        self.states = slice(1, 1 + len(equations.states))
        self.inputs = slice(self.states.stop, 1 + len(self.names)) if equations.inputs else None
        self.features = [
            (1 + k, evaluator(feature, np))
            for k, feature in enumerate(equations.features, len(self.names))
            if exponents[:, k].any()
        ]
        self.variables = np.ones(1 + exponents.shape[1])
        # A state whose every term holds it as a factor never crosses zero, and may come back from any depth.
        self.proportional = np.array([exponents[row != 0, i].all() for i, row in enumerate(self.coefficients)])

    def __call__(self, t: Any, x: Float[np.ndarray, "state *start"], u: Any) -> Float[np.ndarray, "state *start"]:
        z = self.variables
        if z.shape[1:] != x.shape[1:]:
            z = self.variables = np.ones((len(z), *x.shape[1:]))
        z[self.states] = x
        if self.inputs:
            z[self.inputs] = u
        if self.features:
            values = {self.equations.time: t, **self.equations.constants, **dict(zip(self.names, z[1:]))}
            for k, feature in self.features:
                z[k] = feature(values)
        monomials = z.take(self.first, 0)
        for factor in self.rest:
            monomials *= z.take(factor, 0)
        return self.coefficients.dot(monomials)
