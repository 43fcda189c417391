"""Variants that join an input's samples in another way."""

from dataclasses import replace

import numpy as np

from polyode.data.names import listing
from polyode.inference.gauss_newton import Linearisation, descend
from polyode.inference.problem import Problem
from polyode.inference.variant import Variant
from polyode.models.units import root_mean_square
from polyode.selection.agenda import first_tasks, is_exact, is_explained
from polyode.selection.state import FitState, Task

OTHER = {"hold": "cubic", "cubic": "hold"}
WORDS = {"hold": "held from each row to the next", "cubic": "joined by a smooth curve between rows"}


def other_joins(problem: Problem, state: FitState) -> list[FitState]:
    best, found = state.best, []
    assert best is not None
    for variant in [] if is_exact(problem, best.fit) else rejoined(problem):
        if best.flawed and _half_step(problem) < best.fit.noise.relative(problem).max() / 5:
            continue  # the join is not what the model lacks
        if is_explained(problem, best.fit):
            same = descend(Linearisation.at(problem.under(variant), best.fit), 6, 3.0)
            if not same.result.deviance < best.fit.deviance + problem.tuning.far:  # so no other model would gain
                continue
        # A given model's constants hardly move, so they need no second global search.
        refit = Task("constants", fit=replace(best.fit, noise=best.memory or best.fit.noise))
        agenda = first_tasks(problem.under(variant)) if problem.terms.searched else (refit,)
        found.append(FitState(agenda, variant=variant))
    return found


def _half_step(problem: Problem) -> float:
    """What the fastest input moves by in half a row, as a share of its spread. Two joins differ by about that."""
    samples = [u(u.times) for u in problem.data.inputs]
    steps = np.concatenate([np.diff(u, axis=0) for u in samples])
    return float((root_mean_square(steps, 0.0) / (np.concatenate(samples).std(axis=0) + 1e-300)).max() / 2)


def rejoined(problem: Problem) -> list[Variant]:
    """An input that changes in most rows may be a sequence of steps, or a fast but smooth signal."""
    signals = problem.data.inputs
    if not signals or signals[0].function or "inputs" in problem.variant.kinds:
        return []
    changes = np.concatenate([np.diff(u(u.times), axis=0) != 0 for u in signals])
    rules, found = signals[0].interpolation, []
    for rule, other in OTHER.items():
        if busy := [k for k in signals[0].guessed if rules[k] == rule and changes[:, k].mean() > 0.5]:
            said = f"{listing([problem.model.inputs[k] for k in busy])} {WORDS[other]}"
            variant = problem.variant.changed(
                "inputs", f"the model with {said}", finding=f"The data fit best with {said}."
            )
            joins = tuple(other if k in busy else own for k, own in enumerate(rules))
            found.append(replace(variant, interpolation=joins))
    return found
