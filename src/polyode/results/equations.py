"""What a fit finds, in the user's names and units."""

from __future__ import annotations

from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int
from sympy import Expr

from polyode.models.model import Model
from polyode.symbolic import evaluator


@dataclass(frozen=True)
class Noise:
    """Each measured column's scatter. A value x has variance level² + (growth · x)².

    Under the kind "log", `growth` is the standard deviation of log x. Under "counts", the variance is growth² · x.
    """

    level: Float[np.ndarray, " state"]
    growth: Float[np.ndarray, " state"]
    process_noise: Float[np.ndarray, " state"]  # the standard deviation that the state gains in one unit of time
    outliers: Int[np.ndarray, "outlier 3"]  # trajectory, row, state
    correlation_time: Float[np.ndarray, " state"] | None = None  # over which a sensor's error fades to 1/e
    step: float | None = None  # the data's typical one, at which the process noise was measured
    process_growth: Float[np.ndarray, " state"] | None = None  # the share of the value that it gains besides
    kinds: tuple[str, ...] = ()  # by column: "additive", "proportional", "mixed", "log" or "counts"

    def relative(self) -> Bool[np.ndarray, " column"]:
        """The columns whose errors grow in proportion to the value, at least where it is large."""
        return np.array([kind in ("log", "proportional", "mixed") for kind in self.kinds or [""] * len(self.level)])

    def std(self, values: Float[np.ndarray, "... column"]) -> Float[np.ndarray, "... column"]:
        """Of measurements of these values."""
        counted = np.array([kind == "counts" for kind in self.kinds] or False)
        return np.hypot(self.level, self.growth * np.abs(values) ** np.where(counted, 0.5, 1.0))

    def process_parts(self, states: int) -> Float[np.ndarray, "2 state"]:
        """The process noise that is constant, and that which is in proportion to the value."""
        parts = self.process_noise, np.zeros(0) if self.process_growth is None else self.process_growth
        return np.array([np.pad(part[:states], (0, states - len(part[:states]))) for part in parts])


@dataclass(frozen=True)
class Doubt:
    """Something that the data do not settle, in plain words."""

    kind: str  # "rivals", "unexplained", "unidentified", "noise", "outliers", "unfinished" or "blow-up"
    message: str


@dataclass(frozen=True)
class Equations(Model):
    """A fitted model, with its uncertainty."""

    reactions: dict[str, tuple[float, float]] = field(default_factory=dict)  # "a + b -> c": rate constant and its std
    # Of the non-zero coefficients in row-major order, then the constants, then the first trajectory's last state.
    covariance: Float[np.ndarray, "estimate estimate"] | None = None
    bounds: Float[np.ndarray, "estimate 2"] | None = None  # that the prior sets on the terms and the constants
    freedom: float = np.inf  # degrees of freedom of Student's t, for the intervals
    probability: Float[np.ndarray, "state monomial"] | None = None  # that each term belongs
    starts: Float[np.ndarray, "trajectory state"] | None = None  # the fitted state at each trajectory's first time
    ends: Float[np.ndarray, "trajectory state"] | None = None  # and at its last
    start_stds: Float[np.ndarray, "trajectory state"] | None = None  # 0 where a start was known
    labels: tuple[str, ...] = ()  # of the trajectories
    formulas: dict[tuple[str, tuple[int, ...]], Expr] = field(default_factory=dict)  # of terms, in the constants
    between: dict[str, float] = field(default_factory=dict)  # the standard deviation among runs
    factors: tuple[str, ...] = ()  # the constants that differ by factors, for which that is of the log
    own: Float[np.ndarray, "trajectory differing"] | None = None  # each run's value of the constants that differ
    own_stds: Float[np.ndarray, "trajectory differing"] | None = None
    log_likelihood: float | None = None  # in the user's units, with the states and what varies integrated out
    log_evidence: float | None = None  # and with the parameters too
    noise: Noise | None = None
    evidence: float = 0.0  # natural log of the odds against the chosen model: 0 for it, negative for the others
    doubts: tuple[Doubt, ...] = ()
    findings: tuple[str, ...] = ()  # what was inferred besides the equations, and the values set aside
    span: tuple[float, float] | None = None  # the time of the first trajectory's start, and its last time
    ends_in_dose: bool = False  # the first trajectory has a dose at its last time, which `ends` comes after
    digest: str = ""  # of the measured values, to tell whether two models are of the same data
    simulation_error: float | None = None  # on the training data
    parameters: dict[str, Any] = field(default_factory=dict)  # of the `PolyODE` that made it, as plain values
    ensemble: tuple[Equations, ...] = ()  # that a band is drawn from; the evidence of each is the log of its weight
    alternatives: tuple[Equations, ...] = ()  # the ladder, by size, this model included

    def _rules(self) -> dict[str, bool]:
        states = len(self.states)
        estimates = self.size + len(self.constants) + states
        return super()._rules() | {
            "the covariance covers the terms, the constants and the last state": self.covariance is None
            or self.covariance.shape in [(estimates,) * 2, (estimates - states,) * 2],
            "each term and constant has its bounds": self.bounds is None or len(self.bounds) == estimates - states,
            "each term has a probability": self.probability is None
            or self.probability.shape == self.coefficients.shape,
            "the ensemble has the same states and inputs, and last states": all(
                (member.states, member.inputs) == (self.states, self.inputs)
                and member.ends is not None
                and member.covariance is not None
                for member in self.ensemble
            ),
            "each run has its own constants": self.own is None
            or self.starts is None
            or (self.own.shape == (len(self.starts), len(self.differing))),
            "each run's estimates have standard deviations": all(
                stds is None or values is None or stds.shape == values.shape
                for values, stds in [(self.own, self.own_stds), (self.starts, self.start_stds)]
            ),
            "starts and ends hold every state": all(
                rows is None or (rows.shape[1:] == (states,) and len(rows)) for rows in (self.starts, self.ends)
            ),
        }

    @classmethod
    def of(cls, model: Model, **changes: Any) -> Equations:
        """The model with these fields changed, and with nothing left unknown."""
        kept = {field.name: getattr(model, field.name) for field in fields(Model) if field.name != "unknowns"}
        return cls(**kept | changes)

    def of_run(self, run: int) -> Equations:
        """With that trajectory's own constants, and no uncertainty."""
        if self.own is None:
            return self
        constants, coefficients = (
            self.constants | dict(zip(self.differing, self.own[run].tolist())),
            self.coefficients.copy(),
        )
        for (state, exponents), formula in self.formulas.items():
            place = self.states.index(state), (self.exponents == exponents).all(axis=1)
            coefficients[place] = evaluator(formula, np)(constants)
        return replace(self, constants=constants, coefficients=coefficients, covariance=None, bounds=None, own=None)

    def limits(self) -> Float[np.ndarray, "estimate 2"]:
        """The least and the most that the prior allows the terms, then the constants."""
        return np.tile([-np.inf, np.inf], (len(self.stds()), 1)) if self.bounds is None else self.bounds

    def stds(self) -> Float[np.ndarray, " estimate"]:
        """Of the terms, then the constants. Infinite where the data cannot identify one; NaN where unknown."""
        count = self.size + len(self.constants)
        return (
            np.full(count, np.nan) if self.covariance is None else np.sqrt(np.abs(self.covariance.diagonal()[:count]))
        )
