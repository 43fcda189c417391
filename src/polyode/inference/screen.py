"""The global search for a given model's constants: cheap descents from many starts, by single shooting.

Its noise model is plain, and the few minima that it hands on are fitted in full. Where one solution through a whole
run is too sensitive to follow, as for an oscillator or a chaotic system, the descents are nudged: at each row, the
measured states move most of the way to the data.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
import sympy
from jaxtyping import Float, Int
from sympy import Dummy, Symbol

from polyode.inference.problem import Problem
from polyode.solvers.shooting.likelihood import Likelihood
from polyode.solvers.shooting.multistart import FINE, ROUGH, Minima, Quadratic, Space, search
from polyode.solvers.shooting.system import ShootingSystem
from polyode.symbolic import Abs
from polyode.terms.scaled import Theta

MOST_STARTS = 24  # with more free ones than this, the measured start at the smoothed data, and runs share the hidden
MOST_VALUES = 200  # more count as this many, since a rough solver cannot place the minimum finer
LINEAR = 1e-3  # under this share of its guess, a constant's steps are no longer by factors, so it can cross zero
WIDE = 0.05  # a positive column that falls under this share of its size spans decades
RESOLVED = 1e-3  # a misfit under this share of the spread may be the rough solver's own


@dataclass(frozen=True)
class Screen:
    """Its parameters are the constants, and then the starts that are not known."""

    problem: Problem
    nudge: float = 0.0  # the share of the way to the data
    by_logs: bool = True  # a column that spans decades is fitted by its log, unless the user named its errors

    def minima(self, budget: float) -> Minima:
        """`budget` is in the meter's units."""
        meter, rng = self.problem.meter, np.random.default_rng(0)
        model, free = self.problem.model, self._numbers.max(axis=0) >= 0
        unknowns = len(model.constants) + free[model.measured :].sum()
        before, least = meter.work, int(self.problem.tuning.starts * (unknowns + 2) ** 2)

        def draw(number: int) -> np.ndarray:
            return self._spread(self.problem.guesses.draw(number, rng), self._first)

        def spent() -> float:
            return (meter.work - before) / budget

        return search(self.objective, self.space, draw, least, spent, rng, self._leaves_noise)

    def _leaves_noise(self, theta: np.ndarray) -> bool:
        """Whether many residuals are small and show no pattern, so that no other constants could do much better."""
        likelihood, tuning = self.likelihood, self.problem.tuning
        if len(likelihood.values) < tuning.few:
            return False
        residuals, deviations, levels = likelihood.residuals(self.system.solve(theta[None], ROUGH, likelihood.count))
        z = (residuals / deviations / levels[:, likelihood.group])[0, np.argsort(likelihood.output, kind="stable")]
        return bool(levels[0, 1:].max() < tuning.astray and z[1:] @ z[:-1] < tuning.white * np.sqrt(len(z)))

    def solution(self, theta: np.ndarray) -> tuple[Theta, Float[np.ndarray, "node column"]]:
        """The constants, and the scaled states and observations."""
        columns = replace(self.system, outputs=self._columns[0]).solve(theta[None], FINE, self.problem.meter.count)
        return theta[: len(self.problem.model.constants)], columns[0, :, :, 0] / self.problem.units.columns

    def with_constants(self, theta: np.ndarray) -> Float[np.ndarray, " parameter"]:
        """The constants of another screen's parameters, with this one's first guess at the starts."""
        count = len(self.problem.model.constants)
        return self._spread(np.r_[theta[:count], self.problem.guesses.values[count:]], self._first)

    def objective(self, theta: Float[np.ndarray, "batch parameter"], tolerance: float) -> Quadratic:
        """The deviance, with a penalty if a constant or a hidden start is against the sign of its guess.

        A vague prior about the guesses keeps a descent from running off along a valley that has no end.
        """
        found, space, signs = self.likelihood(theta, tolerance), self.space, np.sign(self._centre)
        weight = signs**2 / self.problem.tuning.vague
        z = (np.arcsinh(np.abs(theta) / space.unit) - np.abs(space.coordinates(self._centre))) * weight
        slope = np.sign(theta) * weight / np.hypot(theta, space.unit)
        penalty = self.problem.tuning.sign_penalty * len(self.likelihood.values) * self.likelihood.weight
        return Quadratic(
            found.cost + (z**2).sum(axis=1) + penalty * (theta * signs < 0).any(axis=1),
            found.slope + z * slope,
            found.curvature + np.eye(len(signs)) * slope[:, None] ** 2,
        )

    def strayed(self, theta: Float[np.ndarray, "start parameter"]) -> Float[np.ndarray, " start"]:
        """How far each is from the guesses that the user gave."""
        given = self._spread(1.0 * self.problem.guesses.given, 0 * self._first)
        return np.square(self.space.coordinates(theta) - self.space.coordinates(self._centre)) @ given

    @cached_property
    def _centre(self) -> Float[np.ndarray, " parameter"]:
        """The guesses; zero for a start that the data show."""
        return self._spread(self.problem.guesses.values, 0 * self._first)

    @cached_property
    def space(self) -> Space:
        units = self.problem.units.states
        limits = [
            self._spread(side, edge + 0 * self._first)
            for side, edge in zip(self.problem.guesses.limits, (-np.inf, np.inf))
        ]
        return Space(self._spread(LINEAR * self.problem.guesses.sizes, 0.01 * units + 0 * self._first), *limits)

    @cached_property
    def system(self) -> ShootingSystem:
        problem, model, samples, units = self.problem, self.problem.model, self.problem.samples, self.problem.units
        states, runs = list(map(Symbol, model.states)), len(samples.opens)
        starts = [Dummy() for _ in states]
        parameters = {Symbol(name): np.full(runs, k) for k, name in enumerate(model.constants)}
        columns, known = self._columns
        onward = columns[: len(states)]
        for i in range(model.measured if self.nudge else 0):
            share, target = Dummy(), Dummy()
            pull = {share: self.nudge * (samples.counts[:, i] > 0), target: samples.filled[:, i] * units.states[i]}
            onward[i], known = onward[i] + share * (target - onward[i]), known | pull
        outputs = [
            sympy.log(Abs(column) + float(floor)) if floor else column for column, floor in zip(columns, self._floors)
        ]
        inputs = {}
        if model.inputs:
            assert samples.segments.drive is not None
            drive = np.pad(samples.segments.drive.cpu().numpy(), ((0, 1), (0, 0), (0, 0)), mode="edge")
            inputs = {Symbol(name): drive[:, :, k] * units.inputs[k] for k, name in enumerate(model.inputs)}
        rates = [sympy.S.Zero] * len(states)
        known_terms = {(i, j): model.coefficients[i, j] for i, j in np.argwhere(model.coefficients).tolist()}
        for (i, j), coefficient in [*known_terms.items(), *problem.terms.unknowns.formulas.items()]:
            rates[i] += coefficient * model.monomial(j)
        return ShootingSystem(
            states,
            Symbol(model.time),
            starts,
            rates,
            list(compress(outputs, problem.measured)),
            onward,
            parameters | dict(zip(starts, self._numbers.T)),
            samples.t,
            samples.opens,
            units.states,
            dict(zip(starts, self._first.T)),
            inputs,
            known,
            units.time if model.transition.carry else 0.0,
        )

    @cached_property
    def likelihood(self) -> Likelihood:
        """Each column has its own noise level, unless they share one or the errors are given."""
        problem, samples, units = self.problem, self.problem.samples, self.problem.units.columns
        node, error = samples.rows.node, samples.rows.error
        row, column = np.nonzero(samples.telling.cpu().numpy() & (error != 0) & ~problem.smooth.suspects[node])
        values, error = (part[row, column] * units[column] for part in (samples.rows.y, error))
        floor, scale = self._floors[column], (problem.spread * units)[column]
        values, scale = np.where(floor, np.log(np.abs(values) + floor), values), np.where(floor, 1, scale)
        shared, given = problem.method.shared_noise, ~np.isnan(error)
        error = np.where(given, error, scale.min(initial=np.inf) if shared else scale)
        return Likelihood(
            self.system,
            node[row],
            np.cumsum(problem.measured)[column] - 1,
            values,
            error,
            np.where(given, 0, 1 + column * (not shared)),
            np.c_[[1, 1], np.outer([RESOLVED, np.inf], np.ones(len(units)))],
            problem.meter.count,
            min(MOST_VALUES / max(len(row), 1), 1),
        )

    @cached_property
    def _columns(self) -> tuple[list[sympy.Expr], dict[sympy.Expr, np.ndarray]]:
        """The states after a node's jumps, then the observations; and the values at each node that these need."""
        model, samples = self.problem.model, self.problem.samples
        at_node = {Symbol(name): Dummy() for name in samples.named}
        known = {new: samples.named[old.name].nan_to_num(1).cpu().numpy() for old, new in at_node.items()}
        states = list(map(Symbol, model.states))
        for state, amount, nodes in samples.events:
            known[happens := Dummy()] = nodes
            states[state] += happens * amount.xreplace(at_node)
        after = at_node | dict(zip(map(Symbol, model.states), states))
        return [*states, *(side.xreplace(after) for side in model.observations.values())], known

    @cached_property
    def _floors(self) -> Float[np.ndarray, " column"]:
        """A column whose errors are relative, or may be as it spans decades, is fitted as log(|value| + floor)."""
        problem, y = self.problem, np.where(self.problem.samples.rows.y == 0, np.nan, self.problem.samples.rows.y)
        forms, lowest = problem.errors, np.fmin.reduce(y, initial=1.0)
        relative = forms.named & ~forms.allowed[forms.steady.min(axis=1) == 1].any(axis=0)
        wide = ~forms.named & (lowest > 0) & (lowest < WIDE) & self.by_logs
        floors = np.select([relative, wide], [0.1 * np.fmin.reduce(np.abs(y), initial=1.0), WIDE], 0.0)
        return floors * problem.units.columns * (problem.given_level == 0) * (not problem.method.shared_noise)

    @cached_property
    def _known(self) -> Float[np.ndarray, "run state"]:
        """The scaled starts that are declared or measured exactly; NaN elsewhere."""
        rows = self.problem.samples.rows
        first = np.flatnonzero(rows.opens_node)[self.problem.samples.opens]
        start, y, error = (part[first, : rows.start.shape[1]] for part in (rows.start, rows.y, rows.error))
        return np.where(np.isnan(start) & (error == 0), y, start)

    @cached_property
    def _first(self) -> Float[np.ndarray, "run state"]:
        """The known starts, and otherwise the data's."""
        problem, opens = self.problem, self.problem.samples.opens
        first = (problem.interpolant.values[opens] + problem.smooth.values[opens]) / 2
        first = np.where((problem.samples.filled >= 0).all(axis=0), np.abs(first), first)[
            :, : len(problem.model.states)
        ]
        return np.where(np.isnan(self._known), first, self._known) * problem.units.states

    @cached_property
    def _numbers(self) -> Int[np.ndarray, "run state"]:
        """Each start's place among the parameters, or -1 if it is held."""
        free, model = np.isnan(self._known), self.problem.model
        labels = np.arange(free.size).reshape(free.shape)
        if free.sum() > MOST_STARTS:
            free[:, : model.measured + len(model.rate_of)], labels[:] = False, labels[0]
        numbers = np.full(free.shape, -1)
        numbers[free] = len(model.constants) + np.unique(labels[free], return_inverse=True)[1]
        return numbers

    def _spread(self, guessed: np.ndarray, measured: Float[np.ndarray, "run state"]) -> Float[np.ndarray, " parameter"]:
        """From values for the constants and the hidden states, and others for the starts that the data show."""
        model, free = self.problem.model, self._numbers >= 0
        count, shown = len(model.constants), model.measured + len(model.rate_of)
        starts = measured.copy()
        starts[:, shown : self.problem.own.start] = guessed[count + len(model.rate_of) :]
        theta = np.r_[guessed[:count], np.zeros(len(np.unique(self._numbers[free])))]
        theta[self._numbers[free]] = starts[free]
        return theta
