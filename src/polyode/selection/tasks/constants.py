"""The tasks that fit a given model's constants: a global screen, and full fits from the best that it finds."""

from dataclasses import replace

import numpy as np

from polyode.inference.estimation import estimate, first_noise, follows
from polyode.inference.gauss_newton import Linearisation, descend
from polyode.inference.guesses import guess
from polyode.inference.measurement_noise import fit_scatter, with_hidden_sizes
from polyode.inference.noise import FLOOR
from polyode.inference.problem import Problem
from polyode.inference.screen import MOST_VALUES, Screen
from polyode.inference.settling import settle, without_memory
from polyode.models.units import root_mean_square
from polyode.selection.agenda import budget, is_explained
from polyode.selection.criterion import Criterion
from polyode.selection.state import FitState, Incumbent, Task
from polyode.solvers.shooting.multistart import Minima, refine

NUDGE = 0.8  # short of 1, so that the data's noise is averaged a little
SAMPLED_RUNS = 8  # at the least


def from_guess(problem: Problem, state: FitState, task: Task) -> FitState:
    """Multiple shooting from the smoothed data. That settles most models whose states are all measured."""
    x = problem.states_along(problem.smooth).cpu().numpy()
    return fit_constants(problem, state, replace(task, fit=_stochastic(problem, guess(problem), x).fit))


def screen(problem: Problem, state: FitState, task: Task) -> FitState:
    """Queues a full fit from each of the best distinct minima.

    Long runs are first screened with nudging, and short ones without. The other way follows if that fit is poor.
    """
    best, model = state.best, problem.model
    if best and state.linearised(problem, best.fit).shortfall < problem.tuning.equal:
        plain = best.fit.noise.deterministic and follows(problem, best.fit.noise)
        if is_explained(problem, best.fit) or (plain and task.number):
            return state
    nudged = model.measured > 0 and (problem.samples.longest >= problem.tuning.short) != task.number
    if model.measured and not task.number:
        state = state.queued(replace(task, number=1))
    search = Screen(problem, NUDGE * nudged, by_logs=not task.number)
    sample = replace(search, problem=_some_runs(problem))
    for theta in reversed(_finalists(sample, sample.minima(budget(sample.problem)))):
        constants, x = search.solution(theta if sample.problem is problem else search.with_constants(theta))
        if np.isfinite(x[:, : len(model.states)]).all():
            state = state.queued(
                Task("constants", fit=(_stochastic if nudged else _deterministic)(problem, constants, x).fit)
            )
    return state


def _some_runs(problem: Problem) -> Problem:
    """Of a large population, whose basin a few hundred values show as well as all do."""
    runs = max(SAMPLED_RUNS, MOST_VALUES * len(problem.data) // problem.count)
    if not problem.model.differing or 2 * runs > len(problem.data):
        return problem
    data = problem.data.select(np.linspace(0, len(problem.data) - 1, runs).round().astype(int))
    return replace(
        Problem.build(data, problem.shown.model, problem.method, problem.samples.device), meter=problem.meter
    )


def without_slip(problem: Problem, state: FitState, task: Task) -> FitState:
    """In a short table, a wild value pulls the fit so near that it passes for noise. So the worst is tried without."""
    if not (state.best and state.best.fit.noise.white and problem.method.outliers):
        return state
    point, samples = state.linearised(problem, state.best.fit), problem.samples
    z = (point.measurements.residual * samples.estimated).abs()
    if z.max() < problem.tuning.suspect or problem.count > problem.tuning.few * len(point.fit.theta):
        return state
    noise = point.fit.noise
    excess = (z == z.max()) * 1e4 / point.weights.observation.square().clamp(min=1e-100)
    excess = excess if noise.excess is None else excess + noise.excess
    # A wild value can also make the noise seem to grow.
    plain = replace(noise, level=noise.scatter, growth=0 * noise.growth, size=None, excess=excess)
    aside = settle(estimate(descend(point.under(plain))))
    left_out = aside.fit.noise.excess is not None and bool((aside.fit.noise.excess * (z == z.max())).any())
    if left_out and _gain(aside, point) > -problem.tuning.margin:
        return replace(state, best=Incumbent(aside.result, Criterion(0.0)))
    return state


def fit_constants(problem: Problem, state: FitState, task: Task) -> FitState:
    assert task.fit is not None
    point = settle(descend(Linearisation.at(problem, task.fit), 40))
    if problem.memoryless and point.cost < np.inf and not point.fit.noise.white:
        point = without_memory(point) or point
    return _weighed(state, point)


def _weighed(state: FitState, point: Linearisation) -> FitState:
    """With the point's fit as the best, or as one of its equals."""
    problem, fit, best = point.problem, point.result, state.best
    # A fit with process noise is not converged as far.
    same = problem.tuning.equal * (1 if fit.noise.deterministic else 1 + 0.01 * problem.count)
    gain = _gain(point, state.linearised(problem, best.fit)) if best else np.inf
    alike = best and np.allclose(fit.theta, best.fit.theta, rtol=problem.tuning.distinct, atol=0)
    if gain > same and fit.deviance < np.inf:
        best = Incumbent(fit, Criterion(0.0))
    elif best and gain > -same:
        nearer = not alike and gain > -same / 2 and _is_nearer_guesses(problem, fit.theta, best.fit.theta)
        winner, loser = (fit, best.fit) if nearer or gain > (0 if alike else same / 2) else (best.fit, fit)
        equals = loser.theta[None] if best.equals is None else np.vstack([best.equals, loser.theta])
        best = Incumbent(winner, Criterion(0.0), equals=equals)
    return replace(state, best=best, kept=point if best and best.fit is fit else state.kept)


def _is_nearer_guesses(problem: Problem, theta: np.ndarray, other: np.ndarray) -> bool:
    """Of two solutions that fit alike, the user's guesses choose. With none, one of far more natural size wins."""
    guesses, own = problem.guesses, slice(len(theta))
    if guesses.given.any():
        values = np.where(guesses.given, guesses.values, np.nan)[own]
        first, second = (np.nansum(np.abs(x - values) / (np.abs(x) + np.abs(values) + FLOOR)) for x in (theta, other))
        return bool(first < second)
    first, second = (np.abs(x / guesses.sizes[own]).max(initial=0) for x in (theta, other))
    return bool(problem.tuning.unnatural * first < second)


def _finalists(search: Screen, minima: Minima) -> list[np.ndarray]:
    """The lowest distinct minima. Of those that are as low as each other, the nearest to the guesses comes first."""
    problem, constants = search.problem, slice(len(search.problem.model.constants))
    lag = minima.cost - minima.cost.min()
    order = np.lexsort([lag, search.strayed(minima.theta), np.floor(lag / problem.tuning.equal * 2)])
    u = search.space.coordinates(minima.theta)[:, constants]
    chosen: list[int] = []
    for k in order[lag[order] < problem.tuning.margin + 0.1 * problem.count]:
        if all(np.abs(u[k] - u[other]).max(initial=0) > problem.tuning.distinct for other in chosen):
            chosen.append(k)
    theta = minima.theta[chosen[: problem.tuning.finalists]]
    return list(refine(search.objective, search.space, theta, 30).theta) if len(theta) else []


def _stochastic(problem: Problem, theta: np.ndarray, columns: np.ndarray) -> Linearisation:
    """With as much process noise as the states change, which keeps the problem nearly linear."""
    x = columns[:, : len(problem.model.states)]
    noise = first_noise(problem, root_mean_square(problem.samples.rises(x), FLOOR) * problem.has_process_noise)
    noise = with_hidden_sizes(problem, noise, problem.samples.tensor(np.nan_to_num(columns, posinf=0, neginf=0)))
    return Linearisation.fresh(problem, np.arange(0), theta, problem.samples.tensor(x), noise)


def _deterministic(problem: Problem, theta: np.ndarray, columns: np.ndarray) -> Linearisation:
    """On one solution through each run, with the noise that it leaves."""
    if problem.method.objective != "latent":
        return _stochastic(problem, theta, columns)
    samples, states = problem.samples, len(problem.model.states)
    fitted = samples.tensor(np.nan_to_num(columns, posinf=0, neginf=0))
    off = problem.errors.off(samples, samples.at_rows(fitted))[0]
    noise = fit_scatter(problem, first_noise(problem, np.zeros(states)), fitted, off, np.ones(columns.shape[1]))
    if noise.excess is not None:  # only the spikes that the screen left out: any other must earn its place
        excess = noise.excess * samples.at_rows(samples.tensor(problem.smooth.suspects))
        noise = replace(noise, excess=excess if excess.any() else None)
    return Linearisation.fresh(problem, np.arange(0), theta, fitted[:, :states], noise)


def _gain(new: Linearisation, old: Linearisation) -> float:
    """In deviance, with the penalty for signs. Exact solutions are compared by their misfit, whatever their starts."""
    problem, points = new.problem, (new, old)
    if new.cost == np.inf:
        return -np.inf
    if problem.memoryless and new.fit.noise.white != old.fit.noise.white:
        white = new if new.fit.noise.white else old
        if (white.fit.noise.relative(problem) < 1).all():
            return np.inf if white is new else -np.inf
    exact, signs = all(map(_is_one_solution, points)) and not problem.model.differing, np.sign(guess(problem))

    def score(point: Linearisation) -> float:
        held = point.weights.continuity[problem.samples.predicted]
        of_states = point.reduction.logdet - 2 * float(held.log().sum()) if exact else 0.0
        return point.result.deviance - of_states + problem.tuning.margin * (point.fit.theta * signs < 0).any()

    return score(old) - score(new)


def _is_one_solution(point: Linearisation) -> bool:
    """Whether the breaks in its continuity are a negligible part of its cost."""
    gaps = point.continuity.gap * point.continuity.weight
    return point.fit.noise.deterministic and float(gaps.square().sum()) < 0.1 * point.cost
