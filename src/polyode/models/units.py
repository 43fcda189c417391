"""The scales that make a fit independent of the user's units."""

from dataclasses import dataclass, field, replace

import numpy as np
from jaxtyping import Float, Int

from polyode.data.trajectories import Trajectories
from polyode.models.entries import entries
from polyode.models.events import jumps
from polyode.models.model import Model
from polyode.models.variables import known_starts
from polyode.symbolic import evaluator


@dataclass(frozen=True)
class Units:
    """Each variable's root mean square, and the typical time step. Nothing is shifted: that would destroy sparsity."""

    states: Float[np.ndarray, " state"]
    inputs: Float[np.ndarray, " input"]
    features: Float[np.ndarray, " feature"]
    time: float
    span: float  # the right-hand side times this is the change in one unit of scaled time
    observations: Float[np.ndarray, " observation"] = field(default_factory=lambda: np.zeros(0))

    @classmethod
    def of(cls, data: Trajectories, model: Model) -> "Units":
        t, x = np.concatenate(data.times), np.concatenate(data.in_order(model.columns).values)
        run = np.repeat(np.arange(len(data)), [len(times) for times in data.times])
        time, span = model.transition.time_units(data.steps)
        sizes, x = root_mean_square(x), x[:, : model.measured]
        measured, observations = np.split(sizes, [model.measured])
        if model.rate_of:
            hidden = np.nanstd(x / measured, axis=0) * measured / (time * time_scale(x / measured, run))
            hidden = hidden[list(model.rate_of)]
        else:
            amounts = [known_starts(model, data), *(jumps(model, u)[1] for u in data.inputs if model.doses)]
            known = np.concatenate(amounts)[:, len(measured) :]
            hidden = root_mean_square(np.where(known == 0, np.nan, known), np.exp(np.log(sizes).mean()))
        u = np.concatenate([signal.values for signal in data.inputs]) if model.inputs else np.empty((0, 0))
        for state, (i, j) in ({} if model.rate_of else entries(model)).items():  # its term is as large as the rates
            pace = np.nanmean(np.nanstd(x / measured, axis=0) / time_scale(x / measured, run)) / span
            scales = np.r_[measured, hidden, root_mean_square(u)]
            term = abs(model.coefficients[i, j]) * np.prod(scales ** model.exponents[j, : len(scales)])
            hidden[state - len(measured)] *= pace * scales[i] / term
        features = np.ones(len(model.features))
        if model.features:
            named = {model.time: t, **dict(zip(model.states, [*x.T, *hidden]))}
            named |= {name: guess for name, guess in model.constants.items() if np.isfinite(guess)}
            if model.inputs:
                at_rows = np.concatenate([signal(times) for signal, times in zip(data.inputs, data.times)])
                named |= zip(model.inputs, at_rows.T)
            for k, feature in enumerate(model.features):
                if all(symbol.name in named for symbol in feature.free_symbols):  # others hold unknown constants
                    with np.errstate(all="ignore"):
                        features[k] = root_mean_square(np.reshape(evaluator(feature, np)(named), (-1, 1)))[0]
        return cls(np.r_[measured, hidden], root_mean_square(u), features, time, span, observations)

    def extended(self, model: Model) -> "Units":
        """For the model with further states and features at the end, whose scale is 1."""
        states, features = (
            np.r_[own, np.ones(len(more) - len(own))]
            for own, more in ((self.states, model.states), (self.features, model.features))
        )
        return replace(self, states=states, features=features)

    @property
    def columns(self) -> Float[np.ndarray, " column"]:
        return np.r_[self.states, self.observations]

    @property
    def variables(self) -> Float[np.ndarray, " variable"]:
        return np.r_[self.states, self.inputs, self.features]

    def coefficients(self, exponents: Int[np.ndarray, "monomial variable"]) -> Float[np.ndarray, "state monomial"]:
        """What a scaled coefficient is multiplied by to give the user's."""
        return np.exp(np.log(self.states / self.span)[:, None] - exponents @ np.log(self.variables))


def root_mean_square(x: Float[np.ndarray, "row column"], default: float = 1.0) -> Float[np.ndarray, " column"]:
    """Of each column's finite values; `default` for a column with none but zeros."""
    finite = np.isfinite(x)
    size = np.abs(x, where=finite, out=np.zeros(x.shape))
    top = size.max(axis=0, initial=0)
    share = ((size / np.where(top > 0, top, 1)) ** 2).sum(axis=0) / np.maximum(finite.sum(axis=0), 1)
    return np.where(top > 0, top * np.sqrt(share), default)


def time_scale(x: Float[np.ndarray, "row state"], run: Int[np.ndarray, " row"]) -> Float[np.ndarray, " state"]:
    """The number of rows over which each state moves by its own spread: the time scale of the signal, in steps."""
    variance, found = np.nanvar(x, axis=0), np.zeros(x.shape[1])
    lag, first = 1, None
    while not found.all() and len(start := np.flatnonzero(run[lag:] == run[:-lag])):
        start = start[:: 1 + len(start) // 4096]  # plenty for a mean
        moved = root_mean_square(x[start + lag] - x[start], 0.0) ** 2
        first = moved if first is None else first
        # What moves in one row is largely noise, and is not counted beyond that.
        far = (moved - first > variance - first / 2) | (first > 1.5 * variance)
        found[far & (found == 0)] = lag
        lag *= 2
    return np.where(found > 0, found, lag / 2)
