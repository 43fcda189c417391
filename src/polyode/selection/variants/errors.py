"""The variant whose errors are log-normal."""

from dataclasses import replace

import numpy as np

from polyode.inference.estimation import white_estimate
from polyode.inference.gauss_newton import Linearisation, descend
from polyode.inference.problem import Problem
from polyode.selection.agenda import first_tasks, is_exact
from polyode.selection.criterion import evidence_score
from polyode.selection.state import FitState, Task


def log_errors(problem: Problem, state: FitState) -> list[FitState]:
    """The other forms of error are weighed at each fit's residuals. This one can move the fit too far for that."""
    assert state.best is not None
    fit, y = state.best.fit, np.where(problem.samples.estimated.cpu().numpy(), problem.samples.rows.y, np.nan)
    low, high = np.fmin.reduce(y, initial=np.inf), np.fmax.reduce(y, initial=0)
    wide = (low > 0) & (high > problem.tuning.least_range * low) & ~problem.errors.named
    if not wide.any() or problem.method.shared_noise or problem.method.objective != "latent" or is_exact(problem, fit):
        return []
    names, given = np.array(problem.model.outputs)[wide].tolist(), problem.method.noise
    noise = ({} if isinstance(given, str) else dict(given)) | dict.fromkeys(names, "log")
    penalty = float(np.log(problem.count))  # as one more parameter of the noise
    variant = problem.variant.changed(
        "errors", "the model with log errors", penalty, method=problem.variant.method | {"noise": noise}
    )
    point = Linearisation.at(problem.under(variant), replace(fit, noise=replace(fit.noise, excess=None, counted=None)))
    for _ in range(2):
        point = descend(white_estimate(point)[0].restepped(), 4, 1.0)
    near = evidence_score(point.problem, point.result) + variant.penalty < state.score + problem.tuning.margin
    if problem.terms.searched:
        return [FitState((Task("noise", state.best.degree),), point.result, variant=variant)] * bool(near)
    if not (near or state.best.flaw):  # a flaw in the small values is what the wrong weights leave
        return []
    return [
        FitState(
            first_tasks(point.problem),
            best=replace(state.best, fit=point.result, equals=None, flaw=None, memory=None),
            variant=variant,
        )
    ]
