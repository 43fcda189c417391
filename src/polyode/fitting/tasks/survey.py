"""The tasks that extend a fit on one piece of large data to all the pieces, in bounded memory."""

from dataclasses import replace

import numpy as np

from polyode.fitting.families import Columns, LibraryFamily
from polyode.fitting.latent.estimation import first_noise
from polyode.fitting.latent.gauss_newton import Fit, Point, descend
from polyode.fitting.latent.linear import least_squares, triangular
from polyode.fitting.latent.posterior import last_state, outlier_rows, run_limits
from polyode.fitting.latent.settling import settle
from polyode.fitting.problem import Problem
from polyode.fitting.state import Contender, FitState, Task, Totals
from polyode.fitting.terms.moves import Selection
from polyode.fitting.terms.subsets import best_subsets

RIVAL_COLUMNS = 12  # of the candidates that came nearest to belonging, this many are weighed on all the data


def survey(problem: Problem, state: FitState, task: Task) -> FitState:
    """Fits one more piece, and adds its linear problem to the totals by QR."""
    assert state.best is not None
    fit, totals = state.best.fit, state.totals
    if totals is None:
        columns, states = _columns(problem, state.best), len(problem.units.states)
        limits = np.full((2, len(problem.data), states), np.nan)
        totals = Totals(
            columns, np.zeros((0, len(columns) + 1)), 0, limits, np.zeros((states, states)), np.zeros((0, 2), int)
        )
        point = Point.at(problem, fit)
    else:
        point = _along(problem.piece(task.number), fit)
    piece, reduction = point.problem, point.reduced(totals.columns)
    if not np.isfinite(reduction.logdet):
        return replace(state, totals=totals)
    design = reduction.triangle[:, :-1]
    target = design[:, np.searchsorted(totals.columns, fit.active)] @ fit.theta - reduction.triangle[:, -1]
    limits = run_limits(piece, point.fit)
    totals = replace(
        totals,
        triangle=triangular(np.r_[totals.triangle, np.c_[design, target]]),
        count=totals.count + piece.count,
        limits=np.where(np.isnan(limits), totals.limits, limits),
        outliers=np.r_[totals.outliers, outlier_rows(piece, point.fit)],
    )
    if np.isfinite(limits[1, 0]).all():
        totals = replace(totals, last_covariance=last_state(point)[1])
    return replace(state, totals=totals)


def _along(piece: Problem, fit: Fit) -> Point:
    """The states and the noise of another piece, under this fit's field."""
    loose = first_noise(piece, fit.noise.total / 3 * piece.may_drift)
    point = descend(Point.fresh(piece, fit.active, fit.theta, piece.samples.tensor(piece.smooth.x), loose).held(), 1)
    if point.cost < np.inf:
        size = None if fit.noise.size is None else point.fit.x
        point = settle(point.under(replace(fit.noise, size=size, excess=loose.excess, rigid=fit.noise.tight)), rounds=2)
    return point


def pool(problem: Problem, state: FitState, task: Task) -> FitState:
    """Chooses the terms and their values on the totals. They are so near each piece's that the problem is linear."""
    assert state.best is not None and state.totals is not None
    best, totals = state.best, state.totals
    columns, design, target = totals.columns, totals.triangle[:, :-1], totals.triangle[:, -1]
    own, ranked = np.searchsorted(columns, best.fit.active), best.ranked
    # A systematic error is the same in every piece, and interleaved pieces see the same drift.
    noise = best.fit.noise
    alike = len(problem.pieces) if noise.rigid else 1 if noise.tight else problem.stride
    per_term = best.yardstick.per_term + np.log(totals.count / problem.count)
    yardstick = replace(best.yardstick, per_term=per_term, inflation=best.yardstick.inflation * alike)
    if isinstance(problem.family, LibraryFamily) and not noise.rigid:  # more of such an error shows no more terms
        scoring = yardstick.scoring(problem, columns, lambda squares: squares, totals.count)
        scores = best_subsets(Selection.of(design, target, scoring), [tuple(own.tolist())])
        own = np.array(next(iter(scores)), dtype=int)
        ranked = {tuple(columns[list(subset)].tolist()): score for subset, score in scores.items()}
    theta = least_squares(design[:, own], target, signs=problem.family.signs[columns[own]])
    fit = replace(best.fit, active=columns[own], theta=theta)
    return replace(state, best=replace(best, fit=fit, yardstick=yardstick, ranked=ranked))


def _columns(problem: Problem, best: Contender) -> Columns:
    active = best.fit.active.tolist()
    met = dict.fromkeys([*active, *(c for subset in sorted(best.ranked, key=best.ranked.__getitem__) for c in subset)])
    return np.array(sorted(list(met)[: len(active) + RIVAL_COLUMNS]), dtype=int)
