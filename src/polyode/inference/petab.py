"""The fit of a PEtab problem: the global search, on the likelihood that PEtab defines."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
import sympy
from jaxtyping import Bool, Float
from sympy import Symbol

from polyode.data.names import listing, quote, unknown
from polyode.errors import InputError
from polyode.inference.tuning import Tuning
from polyode.inference.work import Meter
from polyode.io.petab.problem import Parameters, PetabProblem
from polyode.results.equations import Doubt, Equations
from polyode.solvers.shooting.likelihood import Likelihood
from polyode.solvers.shooting.multistart import CONFIRMED, FINE, SAME, Cost, Minima, Space, refine, search
from polyode.solvers.shooting.system import ShootingSystem

SIZE = 0.1  # of a state, as far as the solver's absolute error goes: nothing in the tables tells it
UNKNOWN = 0.25  # a parameter that keeps this share of the variance that its bounds allow is not identified
BASES = {"lin": 0.0, "log": 1.0, "log10": math.log(10)}  # the natural log of each scale's base
PRIORS = ("uniform", "normal", "laplace", "logNormal", "logLaplace")
PRIORS_ON_SCALE = ("parameterScaleUniform", "parameterScaleNormal", "parameterScaleLaplace")


@dataclass(frozen=True)
class PetabFit:
    """A parameter that is only a noise level is no part of θ: it takes its best value at each θ."""

    problem: PetabProblem
    tuning: Tuning = Tuning()
    meter: Meter = field(default_factory=Meter)

    def minima(self, seed: int, objective: Cost | None = None) -> Minima:
        """The ends of all the descents, of which the best are then taken to full precision.

        `objective` stands in for the likelihood, so that a benchmark can watch it.
        """
        objective, rng, count = objective or self.likelihood, np.random.default_rng(seed), len(self.names)
        budget, least = self.tuning.budget * (1 + count**2 / 10), int(self.tuning.starts * (count + 2) ** 2)

        def draw(number: int) -> np.ndarray:
            return self.draws(rng, 1)[0]

        with np.errstate(all="ignore"):
            found = search(objective, self.space, draw, least, lambda: self.meter.work / budget, rng)
            best = np.argsort(found.cost)[: self.tuning.finalists]
            refined = refine(objective, self.space, found.theta[best])
        if refined.cost.min() == np.inf:
            raise InputError("The model blows up, or its likelihood is undefined, from every start. Narrow the bounds.")
        found.theta[best], found.cost[best] = refined.theta, refined.cost
        found.cost[found.cost < refined.cost.min()] = refined.cost.min() + SAME / 2  # the rough solver flattered it
        return found

    def draws(self, rng: np.random.Generator, count: int) -> Float[np.ndarray, "start parameter"]:
        starts = np.zeros((count, len(self.names)))
        for column, (law, numbers, base) in zip(starts.T, self._priors):
            values = getattr(rng, law)(*numbers, count)
            column[:] = np.exp(base * values) if base else values
        return starts

    def equations(self, minima: Minima) -> Equations:
        """At the best minimum, with intervals from Fisher's information."""
        problem, likelihood, theta = self.problem, self.likelihood, minima.theta[minima.cost.argmin()]
        model, names = problem.model, [*self.names, *self._levels]
        outputs = likelihood.system.solve(theta[None], FINE, self.meter.count)
        levels, found = likelihood.residuals(outputs)[2][0, 1:], likelihood(theta[None], FINE)
        estimates, order = np.r_[theta, levels], [names.index(name) for name in model.constants]
        information = np.diag(np.r_[0 * theta, 2 * np.bincount(likelihood.group, minlength=1)[1:] / levels**2])
        information[: len(theta), : len(theta)] = found.curvature[0]
        covariance = _covariance(information[np.ix_(order, order)], estimates[order], problem.parameters)
        lost = [name for name, variance in zip(model.constants, covariance.diagonal()) if variance == np.inf]
        states = replace(likelihood.system, outputs=likelihood.system.states).solve(theta[None], FINE, self.meter.count)
        opens, hits = likelihood.system.opens, minima.hits
        doubts = {
            "unidentified": lost and f"The data cannot identify {listing(lost)}: other values fit just as well.",
            "unfinished": hits < CONFIRMED
            and f"Only {hits} of {len(minima.cost):,} descents reached this optimum, so a better one may have been "
            "missed. Another seed, narrower bounds or a larger tuning.budget would tell.",
        }
        return Equations.of(
            model,
            constants=dict(zip(model.constants, estimates[order].tolist())),
            covariance=np.pad(covariance, (model.size, 0)),
            bounds=np.r_[np.tile([-np.inf, np.inf], (model.size, 1)), problem.parameters.bounds.T],
            starts=states[0, opens, :, 0],
            ends=states[0, np.r_[opens[1:], 0] - 1, :, 0],
            labels=problem.data.labels,
            log_likelihood=-float(found.cost[0]) / 2 - self.log_jacobian,
            doubts=tuple(Doubt(kind, message) for kind, message in doubts.items() if message),
            findings=(f"{hits:,} of {len(minima.cost):,} descents reached this optimum.",),
        )

    @cached_property
    def names(self) -> list[str]:
        """Of the parameters in θ."""
        return [name for name in self.problem.parameters.names if name not in self._levels]

    @cached_property
    def space(self) -> Space:
        parameters = self.problem.parameters
        own = [parameters.names.index(name) for name in self.names]
        low, high = parameters.bounds[:, own]
        return Space(np.where(parameters.logged[own], low / 10, (high - low) / 100), low, high)

    @cached_property
    def likelihood(self) -> Likelihood:
        problem, table = self.problem, self.problem.measurements
        model, base = problem.model, table.scale.map(BASES).to_numpy()
        own = dict(zip(table.column, base))
        fitted = [sympy.log(side) / own[name] if own[name] else side for name, side in model.observations.items()]
        factors, shapes = zip(*self._noise)
        levels = [sympy.S.One, *map(Symbol, self._levels)]
        scales = list(dict.fromkeys(shape for shape in shapes if shape not in levels))
        places = {shape: k for k, shape in enumerate([*scales, sympy.S.One], len(fitted))}
        times = [
            np.unique(np.r_[0, t, switches[(switches > 0) & (switches < t[-1])]])
            for t, switches in zip(problem.data.times, problem.switches)
        ]
        opens, runs = np.cumsum([0, *map(len, times[:-1])]), len(times)
        inputs = dict(zip(map(Symbol, model.inputs), np.array([u.values[0] for u in problem.data.inputs]).T))
        states = list(map(Symbol, model.states))
        system = ShootingSystem(
            states,
            Symbol(model.time),
            [model.start_formulas[name] for name in model.states],
            [model.features[k] for k in model.coefficients.argmax(axis=1)],
            [*fitted, *(places if scales else ())],
            states,
            {Symbol(name): np.where(self._acts[:, k], k, -1) for k, name in enumerate(self.names)}
            | dict.fromkeys(inputs, np.full(runs, -1)),
            np.concatenate(times),
            opens,
            np.full(len(states), SIZE),
            inputs | {Symbol(name): np.ones(runs) for name in self.names},
        )
        bounds = problem.parameters.bounds[:, [problem.parameters.names.index(name) for name in self._levels]]
        values = table.measurement.to_numpy()
        return Likelihood(
            system,
            np.array([opens[run] + np.searchsorted(times[run], t) for run, t in zip(table.run, table.time)]),
            pd.Index(list(model.observations)).get_indexer(table.column),
            np.where(base, np.log(np.where(base, values, 1)) / np.where(base, base, 1), values),
            np.array(factors, dtype=float),
            np.array([levels.index(shape) if shape in levels else 0 for shape in shapes]),
            np.c_[[1, 1], bounds],
            self.meter.count,
            scale=np.array([places.get(shape, places[sympy.S.One]) for shape in shapes]) if scales else None,
        )

    @cached_property
    def _acts(self) -> Bool[np.ndarray, "run parameter"]:
        """Whether a parameter can move a run's measurements. The others' derivatives need not be carried."""
        model, data, acts = self.problem.model, self.problem.data, []
        for run, rows in self.problem.measurements.groupby("run"):
            zeros = {
                Symbol(name): sympy.S.Zero for k, name in enumerate(model.inputs) if not data.inputs[run].values[0, k]
            }
            seen = [*(model.observations[name] for name in rows.column.unique()), *rows.noise.unique()]
            parts = [part.xreplace(zeros) for part in (*model.features, *model.start_formulas.values(), *seen)]
            every = sympy.Tuple(*parts)
            acts.append([every.has(sympy.nan, sympy.zoo) or Symbol(name) in every.free_symbols for name in self.names])
        return np.array(acts, dtype=bool)

    @cached_property
    def _noise(self) -> list[tuple[sympy.Expr, sympy.Expr]]:
        """Each value's standard deviation, as a number times the rest."""
        found = [
            (noise, sympy.S.One) if noise.is_number else noise.as_coeff_Mul()
            for noise in self.problem.measurements.noise
        ]
        for row in (row for row, (factor, _) in enumerate(found, 1) if not factor > 0):
            raise InputError(f"The noise of row {row} of the measurement table is not above 0.")
        return found

    @cached_property
    def _levels(self) -> list[str]:
        """The parameters that are a standard deviation, and enter nothing else."""
        model, shapes = self.problem.model, {shape for _, shape in self._noise}
        others = [*model.features, *model.observations.values(), *model.start_formulas.values()]
        alone = shapes - sympy.Tuple(*others, *(shape for shape in shapes if not shape.is_Symbol)).free_symbols
        return [name for name in model.constants if Symbol(name) in alone]

    @property
    def log_jacobian(self) -> float:
        """PEtab's likelihood is a density of the measurements themselves, and not of their logs."""
        table = self.problem.measurements[self.problem.measurements.scale != "lin"]
        return float(np.log(table.measurement * table.scale.map(BASES).astype(float)).sum())

    @cached_property
    def _priors(self) -> list[tuple[str, np.ndarray, float]]:
        return [self._prior(name) for name in self.names]

    def _prior(self, name: str) -> tuple[str, np.ndarray, float]:
        """The law of a parameter's starts, its two numbers, and its scale. By default it is uniform within bounds."""
        parameters, k = self.problem.parameters, self.problem.parameters.names.index(name)
        (kind, text), bounds = parameters.initialisation[k], parameters.bounds[:, k]
        if kind not in (*PRIORS, *PRIORS_ON_SCALE):
            raise InputError(
                f"For {quote(name)}: " + unknown("initialization prior", kind, (*PRIORS, *PRIORS_ON_SCALE))
            )
        base = BASES[parameters.scales[k]] if kind in PRIORS_ON_SCALE else float(kind.startswith("log"))
        law = kind.removeprefix("parameterScale").removeprefix("log").lower()
        numbers = np.array(pd.to_numeric(text.split(";"), errors="coerce"), dtype=float)
        if not text and law == "uniform":
            numbers = np.log(bounds) / base if base else bounds
        if len(numbers) != 2 or not np.isfinite(numbers).all() or numbers[1] < (numbers[0] if law == "uniform" else 0):
            raise InputError(f"The initialization prior of {quote(name)} needs two valid numbers, as in 0;1.")
        return law, numbers, base


def _covariance(information: np.ndarray, values: np.ndarray, parameters: Parameters) -> Float[np.ndarray, "p p"]:
    """With each parameter's bounds as a prior of their variance. It is infinite where the data add little to that."""
    logged, (low, high) = parameters.logged, parameters.bounds
    width = np.where(
        logged, values * np.log(np.where(logged, high, 1) / np.where(logged, low, 1)), high - low
    ) / np.sqrt(12)
    covariance = np.linalg.inv(information * np.outer(width, width) + np.eye(len(width)))
    lost = np.flatnonzero(covariance.diagonal() > UNKNOWN)
    covariance[lost, lost] = np.inf
    return covariance * np.outer(width, width)
