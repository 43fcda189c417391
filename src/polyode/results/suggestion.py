"""The start of the next run that would best tell the rival models apart.

For each candidate start, each rival predicts the run as a Gaussian: its simulation, with the spread that its uncertain
coefficients, an imprecise start and the noise give. Two rivals of probabilities p and q are then confused with a chance
of at most √(pq) exp(-B), where B is the Bhattacharyya distance between their predictions. The sum of these is least
at the suggested start.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from jaxtyping import Float

from polyode.data.signals import Signal
from polyode.errors import InputError
from polyode.models.events import dose_at, with_observations
from polyode.models.simulation import as_inputs, as_times, solve_with_doses
from polyode.results.equations import Equations
from polyode.results.forecast import with_estimates_as_states
from polyode.solvers.adaptive.inputs import RESTART, knots
from polyode.solvers.adaptive.integration import Effort

RIVALS, LEAST = 6, -10.0  # the most models that are compared, and the least log odds of one
CANDIDATES = 64
BATCH = 100_000  # values integrated at once; large models get fewer candidates
TIMES, MOST_ROWS = 24, 300  # at which predictions are compared, and the rows of the run that they stand for
BEYOND = 0.5  # of each state's range in the data, that a start may lie outside it
ASTRAY = 10.0  # a run that grows to this many times the data's size has blown up
NUDGE = 0.1  # standard deviations, for derivatives by differences
FINEST = 1e-4  # of a state's size: the least noise that is reckoned with


@dataclass(frozen=True)
class Prediction:
    """In units of the noise, which adds the identity to the covariance root rootᵀ."""

    mean: Float[np.ndarray, "start value"]
    root: Float[np.ndarray, "start value direction"]


def suggest(equations: Equations, t: Any = None, u: Any = None) -> Float[np.ndarray, " measured"]:
    """The measured states at the start of a run at the times `t`, under the inputs `u`."""
    if equations.span is None or equations.starts is None or equations.covariance is None or equations.noise is None:
        raise InputError("Only a model that was fitted to data, with intervals, can suggest a run.")
    if not equations.measured:
        raise InputError("No state of this model is measured, so there is no start to choose.")
    first, last = equations.span
    rows = as_times(np.arange(first, last, equations.noise.step or (last - first) / TIMES) if t is None else t)
    signal, rows = as_inputs(equations, u, rows), rows[:MOST_ROWS]
    times = rows[np.unique(np.linspace(0, len(rows) - 1, TIMES).round().astype(int))]
    rivals = _rivals(equations)
    low, high = _region(equations, rows, signal)
    width = max(each.size + len(each.constants) + len(each.states) for each, _ in rivals)
    starts = _candidates(low, high, int(np.clip(BATCH // width**2, 4, CANDIDATES)))
    sizes = np.maximum(np.abs(low), np.abs(high))
    runs = [_runs(equations, rival, starts, times, signal, high - low, sizes) for rival, _ in rivals]

    tame = np.stack([np.isfinite(each).all(axis=(1, 2, 3)) for each in runs])
    usable = tame[0]
    if not usable.any():
        raise InputError("The model blows up from every start that was tried. Give a shorter span of times t.")
    typical = np.nan_to_num(runs[0][usable, 0])
    noise = equations.noise.std(typical) + FINEST * np.abs(typical).max(axis=(0, 1))
    gained = equations.noise.process_parts(noise.shape[-1])[0] ** 2 * (times[-1] - times[0])
    noise = np.sqrt(noise**2 * len(times) / len(rows) + gained) + 1e-300
    predictions = [_prediction(np.nan_to_num(each[usable]) / noise[:, None]) for each in runs]
    if len(rivals) == 1:  # the run that says most about its coefficients
        return starts[usable][_log_volume(predictions[0].root).argmax()]
    confusions = []
    for i, j in combinations(range(len(rivals)), 2):
        # A run that blows up is unlike any that does not. Nothing is known to tell two such runs apart.
        one, other = tame[[i, j]][:, usable]
        distance = np.where(
            one & other, bhattacharyya(predictions[i], predictions[j]), np.where(one | other, np.inf, 0)
        )
        confusions.append((rivals[i][1] + rivals[j][1]) / 2 - distance)
    return starts[usable][np.logaddexp.reduce(confusions).argmin()]


def bhattacharyya(a: Prediction, b: Prediction) -> Float[np.ndarray, " start"]:
    """d Σ⁻¹ d / 8 + log(det Σ / √(det Σa det Σb)) / 2, where d is the difference in means and Σ = (Σa + Σb) / 2."""
    root, apart = np.concatenate([a.root, b.root], axis=2) / np.sqrt(2), (a.mean - b.mean)[:, :, None]
    axes, singular, _ = np.linalg.svd(root, full_matrices=False)
    along = axes.mT @ apart
    squares = np.square(apart - axes @ along).sum(axis=(1, 2)) + (along[:, :, 0] ** 2 / (1 + singular**2)).sum(axis=1)
    return squares / 8 + (_log_volume(root) - (_log_volume(a.root) + _log_volume(b.root)) / 2) / 2


def _log_volume(root: np.ndarray) -> Float[np.ndarray, " start"]:
    """log det(I + root rootᵀ)."""
    return np.log1p(np.linalg.svd(root, compute_uv=False) ** 2).sum(axis=1)


def _rivals(equations: Equations) -> list[tuple[Equations, float]]:
    """The chosen model and the likeliest others, each with the log of its weight."""
    own, members = equations.support(), sorted(equations.ensemble, key=lambda member: -member.evidence)
    forms = {rung.support(): (rung, rung.evidence) for rung in equations.alternatives if rung.covariance is not None}
    for member in members:
        if not member.support() > own:  # the band gives larger models more weight than their evidence
            forms.setdefault(member.support(), (member, member.evidence - members[0].evidence))
    others = sorted(
        (pair for form, pair in forms.items() if form != own and pair[1] > LEAST), key=lambda pair: -pair[1]
    )
    return [(equations, 0.0), *others[: RIVALS - 1]]


def _region(equations: Equations, t: np.ndarray, signal: Signal | None) -> Float[np.ndarray, "2 measured"]:
    """The range of the fitted runs. A saved model holds no data, so they are simulated."""
    assert equations.starts is not None
    mean = np.r_[list(equations.terms().values()), list(equations.constants.values())]
    starts = np.c_[equations.starts, np.tile(mean, (len(equations.starts), 1))]
    paths = _solved(equations, starts, t, signal, Effort.bound)[:, :, : len(equations.states)]
    ends = equations.starts if equations.ends is None else equations.ends
    x = np.vstack([*paths[np.isfinite(paths).all(axis=(1, 2))], equations.starts, ends])[:, : equations.measured]
    return np.array([x.min(axis=0), x.max(axis=0)])


def _candidates(low: np.ndarray, high: np.ndarray, count: int) -> Float[np.ndarray, "start measured"]:
    """A Latin hypercube around the data's range. An amount, which kept its sign there, keeps it."""
    room, slack = BEYOND * (high - low), 0.02 * (high - low)
    lowest = np.where(low > -slack, np.maximum(low - room, np.maximum(low, slack) / 2), low - room)
    highest = np.where(high < slack, np.minimum(high + room, np.minimum(high, -slack) / 2), high + room)
    shares = np.random.default_rng(0).permuted(np.tile(np.linspace(0, 1, count), (len(low), 1)), axis=1)
    return lowest + shares.T * (highest - lowest)


def _runs(
    chosen: Equations,
    model: Equations,
    starts: Float[np.ndarray, "start measured"],
    t: np.ndarray,
    signal: Signal | None,
    ranges: np.ndarray,
    sizes: np.ndarray,
) -> Float[np.ndarray, "start 1+direction time column"]:
    """A rival's run from each start, and then with a nudge along each direction in which it is uncertain."""
    assert model.covariance is not None and chosen.starts is not None
    own = (model.starts if model.starts is not None else chosen.starts)[0]
    mean = np.r_[own, list(model.terms().values()), list(model.constants.values())]
    states, measured, stds = len(own), model.measured, np.nan_to_num(model.stds(), posinf=0)
    free = np.flatnonzero(stds)  # what the data cannot identify stays at its estimate
    variances, axes = np.linalg.eigh(model.covariance[np.ix_(free, free)] / np.outer(stds[free], stds[free]))
    nudges = np.zeros((1 + states + len(free), len(mean)))
    nudges[1 : 1 + states, :states] = np.diag(NUDGE * np.r_[ranges, np.abs(own[measured:])])
    nudges[1 + states :, states + free] = (axes * np.sqrt(variances.clip(0))).T * stds[free]
    points = np.tile(mean, (len(starts), 1))
    points[:, :measured] = starts
    points = (points[:, None] + NUDGE * nudges).reshape(-1, len(mean))
    bound = Effort.bound if model.hidden else max(ASTRAY * sizes.max(), 2 * np.abs(points).max())
    paths = _solved(model, points, t, signal, bound)[:, :, :states]
    paths[(np.abs(paths[:, :, :measured]) > ASTRAY * np.where(sizes > 0, sizes, np.inf)).any(axis=2)] = np.nan
    constants = dict(zip(model.constants, points.T[states + model.size :, :, None]))
    columns = with_observations(model, paths, t, signal, constants)[:, :, np.isin(model.outputs, model.columns)]
    return columns.reshape(len(starts), len(nudges), len(t), -1)


def _solved(model: Equations, points: np.ndarray, t: np.ndarray, signal: Signal | None, bound: float) -> np.ndarray:
    """From points that hold the states, the coefficients and the constants."""
    states, points = len(model.states), points.copy()
    constants = dict(zip(model.constants, points.T[states + model.size :, :, None]))
    points[:, :states] += dose_at(model, t[0], signal, constants)
    effort = Effort(1e-7, 20_000 + RESTART * len(knots(signal)), bound)
    field = with_estimates_as_states(model, list(model.terms()))
    return solve_with_doses(field, model, points, t, signal, effort, constants)[0]


def _prediction(runs: Float[np.ndarray, "start 1+direction time column"]) -> Prediction:
    values = runs.reshape(*runs.shape[:2], -1)
    return Prediction(values[:, 0], (values[:, 1:] - values[:, :1]).mT / NUDGE)
