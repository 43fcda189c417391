"""What a fit finds, in the user's names and units."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from polyode.models.model import Model


@dataclass(frozen=True)
class Noise:
    """Each measured state's scatter. A value x has variance level² + (growth · x)²."""

    level: Float[np.ndarray, " state"]
    growth: Float[np.ndarray, " state"]
    process_noise: Float[np.ndarray, " state"]  # the standard deviation that the state gains in one unit of time
    outliers: Int[np.ndarray, "outlier 3"]  # trajectory, row, state


@dataclass(frozen=True)
class Doubt:
    """Something that the data do not settle, in plain words."""

    kind: str  # "rivals", "unexplained", "unidentified" or "blow-up"
    message: str


@dataclass(frozen=True)
class Equations(Model):
    """A fitted model, with its uncertainty."""

    reactions: dict[str, tuple[float, float]] = field(default_factory=dict)  # "a + b -> c": rate constant and its std
    # Of the non-zero coefficients in row-major order, then the constants, then the first trajectory's last state.
    covariance: Float[np.ndarray, "estimate estimate"] | None = None
    freedom: float = np.inf  # degrees of freedom of Student's t, for the intervals
    probability: Float[np.ndarray, "state monomial"] | None = None  # that each term belongs
    starts: Float[np.ndarray, "trajectory state"] | None = None  # the fitted state at each trajectory's first time
    ends: Float[np.ndarray, "trajectory state"] | None = None  # and at its last
    noise: Noise | None = None
    evidence: float = 0.0  # natural log of the odds against the chosen model: 0 for it, negative for the others
    doubts: tuple[Doubt, ...] = ()
    span: tuple[float, float] | None = None  # the first trajectory's first and last time
    simulation_error: float | None = None  # on the training data
    parameters: dict[str, Any] = field(default_factory=dict)  # of the `PolyODE` that made it, as plain values
    alternatives: tuple[Equations, ...] = ()  # the ladder, by size, this model included

    def _rules(self) -> dict[str, bool]:
        states = len(self.states)
        estimates = self.size + len(self.constants) + states
        return super()._rules() | {
            "the covariance covers the terms, the constants and the last state": self.covariance is None
            or self.covariance.shape in [(estimates,) * 2, (estimates - states,) * 2],
            "each term has a probability": self.probability is None
            or self.probability.shape == self.coefficients.shape,
            "starts and ends hold every state": all(
                rows is None or (rows.shape[1:] == (states,) and len(rows)) for rows in (self.starts, self.ends)
            ),
        }

    @classmethod
    def of(cls, model: Model, **changes: Any) -> Equations:
        """The model with these fields changed, and with nothing left unknown."""
        kept = {field.name: getattr(model, field.name) for field in fields(Model) if field.name != "unknowns"}
        return cls(**kept | changes)

    def stds(self) -> Float[np.ndarray, " estimate"]:
        """Of the terms, then the constants. Infinite where the data cannot identify one; NaN where unknown."""
        count = self.size + len(self.constants)
        return (
            np.full(count, np.nan) if self.covariance is None else np.sqrt(np.abs(self.covariance.diagonal()[:count]))
        )
