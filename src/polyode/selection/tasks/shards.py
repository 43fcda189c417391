"""The tasks that extend a fit on one shard of large data to all the shards, in bounded memory."""

from dataclasses import replace

import numpy as np

from polyode.inference.estimation import first_noise
from polyode.inference.gauss_newton import Fit, Linearisation, descend
from polyode.inference.posterior import last_state, outlier_rows, run_limits
from polyode.inference.problem import Problem
from polyode.inference.settling import settle
from polyode.selection.criterion import selection_of
from polyode.selection.state import FitState, Incumbent, Task, Totals
from polyode.solvers.least_squares import least_squares, triangular
from polyode.solvers.subsets.search import best_subsets
from polyode.terms.scaled import Columns

RIVAL_COLUMNS = 12  # of the candidates that came nearest to belonging, this many are weighed on all the data


def accumulate(problem: Problem, state: FitState, task: Task) -> FitState:
    """Fits one more shard, and adds its linear problem to the totals by QR."""
    assert state.best is not None
    fit, totals = state.best.fit, state.totals
    if totals is None:
        columns, states = _columns(problem, state.best), len(problem.units.states)
        limits = np.full((2, len(problem.data), states), np.nan)
        totals = Totals(
            columns,
            np.zeros((0, len(problem.terms.signs(columns)) + 1)),
            0,
            limits,
            np.zeros((states, states)),
            np.zeros((0, 2), int),
        )
        point = Linearisation.at(problem, fit)
    else:
        point = _along(problem.shard(task.number), fit)
    shard, reduction = point.problem, point.reduced(totals.columns)
    if not np.isfinite(reduction.logdet):
        return replace(state, totals=replace(totals, failed=totals.failed + 1))
    design = reduction.triangle[:, :-1]
    target = design[:, problem.terms.places(fit.active, totals.columns)] @ fit.theta - reduction.triangle[:, -1]
    limits = run_limits(shard, point.fit)
    totals = replace(
        totals,
        triangle=triangular(np.r_[totals.triangle, np.c_[design, target]]),
        count=totals.count + shard.count,
        limits=np.where(np.isnan(limits), totals.limits, limits),
        outliers=np.r_[totals.outliers, outlier_rows(shard, point.fit)],
    )
    if np.isfinite(limits[1, 0]).all():
        totals = replace(totals, last_covariance=last_state(point)[2])
    return replace(state, totals=totals)


def _along(shard: Problem, fit: Fit) -> Linearisation:
    """The states and the noise of another shard, under this fit's field."""
    loose = first_noise(shard, fit.noise.total / 3 * shard.has_process_noise)
    point = descend(
        Linearisation.fresh(shard, fit.active, fit.theta, shard.states_along(shard.smooth), loose).held(), 1
    )
    if point.cost < np.inf:
        point = settle(point.under(replace(fit.noise.along(point.fit.x), excess=loose.excess)), rounds=2)
    return point


def combine(problem: Problem, state: FitState, task: Task) -> FitState:
    """Chooses the terms and their values on the totals. They are so near each shard's that the problem is linear."""
    assert state.best is not None and state.totals is not None
    best, totals = state.best, state.totals
    columns, design, target = totals.columns, totals.triangle[:, :-1], totals.triangle[:, -1]
    own, ranked = np.searchsorted(columns, best.fit.active), best.ranked
    # A systematic error is the same in every shard, and interleaved shards see the same memory of the noise.
    noise = best.fit.noise
    alike = len(problem.shards) if noise.keep_white else 1 if noise.white else problem.stride
    per_term = best.criterion.per_term + np.log(totals.count / problem.count)
    criterion = replace(best.criterion, per_term=per_term, inflation=best.criterion.inflation * alike)
    if problem.terms.searched and not noise.keep_white:  # more of such an error shows no more terms
        scoring = criterion.scoring(problem, columns, lambda squares: squares, totals.count)
        scores = best_subsets(selection_of(problem, design, target, scoring), [tuple(own.tolist())])
        own = np.array(next(iter(scores)), dtype=int)
        ranked = {tuple(columns[list(subset)].tolist()): score for subset, score in scores.items()}
    theta = least_squares(
        design[:, problem.terms.places(columns[own], columns)], target, limits=problem.terms.limits(columns[own])
    )
    fit = replace(best.fit, active=columns[own], theta=theta)
    return replace(state, best=replace(best, fit=fit, criterion=criterion, ranked=ranked))


def _columns(problem: Problem, best: Incumbent) -> Columns:
    active = best.fit.active.tolist()
    met = dict.fromkeys([*active, *(c for subset in sorted(best.ranked, key=best.ranked.__getitem__) for c in subset)])
    return np.array(sorted(list(met)[: len(active) + RIVAL_COLUMNS]), dtype=int)
