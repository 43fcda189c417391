"""Variants in which a term's coefficient differs from run to run."""

from dataclasses import replace
from itertools import count

import numpy as np
import sympy
import torch
from jaxtyping import Float

from polyode.inference.estimation import first_noise, white_estimate
from polyode.inference.gauss_newton import Linearisation, descend
from polyode.inference.problem import Problem
from polyode.models.variables import names_in
from polyode.results.notation import PLAIN
from polyode.selection.agenda import is_exact
from polyode.selection.neighbourhood import Neighbourhood
from polyode.selection.state import STARTS, FitState, Task
from polyode.symbolic import derivative, split, unparse
from polyode.terms.scaled import Columns, Theta

FEWEST = 3  # runs, among which a spread can be estimated
TRIED = 3  # terms, of those that promise most
RATIOS = 10.0 ** np.arange(-1, 7)  # of the variance between runs to that with which one run shows a coefficient


def varying_terms(problem: Problem, state: FitState) -> list[FitState]:
    """Of the model's terms and the simple ones that it lacks, those whose variation would explain most."""
    assert state.best is not None
    fit, request = state.best.fit, problem.variant.request
    tied = request.structure == "reactions" or request.prior.conserved
    if len(problem.data) < FEWEST or not problem.terms.searched or tied or len(problem.shards) > 1:
        return []
    if is_exact(problem, fit) or problem.method.objective != "latent":
        return []
    point = Linearisation.at(problem, fit)
    point = point if fit.noise.white else descend(white_estimate(point)[0], 3, 3.0)
    columns = np.union1d(fit.active, problem.terms.up_to(2, plain=True)[: int(problem.tuning.dense_columns)])
    # A term that the model lacks must also pay for its mean.
    price = state.best.criterion.per_term * ~np.isin(columns, fit.active) + 2 * np.log(len(columns))
    near = Neighbourhood(point, columns, point.reduced(columns), state.best.criterion)
    gains = _gains(near) - price - np.log(len(problem.data))
    # The gains are those about this model. With the variation, another may be best, so the runners-up are tried too.
    best = [j for j in np.argsort(-gains)[:TRIED] if gains[j] > gains.max() / 2 - 2 * problem.tuning.margin]
    return [_begun(near, int(columns[j])) for j in best if gains.max() > 0]


def _gains(near: Neighbourhood) -> Float[np.ndarray, " column"]:
    """In deviance, if each candidate's coefficient were drawn for each run: a linear mixed model about the fit."""
    point, problem, columns, reduction = near.point, near.point.problem, near.columns, near.reduction
    if not np.isfinite(reduction.logdet):
        return np.zeros(len(columns))
    samples, last = problem.samples, reduction.triangle.shape[1] - 1
    sums = np.zeros((len(problem.data), 2, len(columns)))
    for part, runs in ((reduction.measurements, samples.rows.trajectory), (reduction.continuity, samples.trajectory)):
        design = part[:, :, : len(columns)]
        products = torch.stack([design.square().sum(1), (design * part[:, :, last : last + 1]).sum(1)], dim=1)
        np.add.at(sums, runs, products.cpu().numpy())
    information, pull = sums.swapaxes(0, 1)
    variance = RATIOS[:, None, None] / (information.mean(axis=0) + 1e-300)
    explained = (pull**2 * variance / (1 + variance * information)).sum(axis=1)
    squares = point.predicted() + point.weights.quiet
    gain = explained if problem.absolute else -problem.count * np.log((1 - explained / squares).clip(1e-12))
    return (gain - np.log1p(variance * information).sum(axis=1)).max(axis=0)


def _begun(near: Neighbourhood, candidate: int) -> FitState:
    """The search with this candidate as a known term, whose coefficient is a varying constant."""
    problem = near.point.problem
    active, theta = near.solved(tuple(sorted({*near.point.fit.subset, candidate})))
    guess = float(theta[np.searchsorted(active, candidate)] * problem.terms.theta_unit[candidate])
    model, request = problem.shown.model, problem.variant.request
    prior, state = request.prior, model.states[int(np.abs(problem.terms.direction[candidate]).argmax())]
    name = next(name for k in count(1) if (name := f"k{k}") not in (*names_in(model), *model.outputs, *model.constants))
    term = model.monomial(int(problem.terms.monomial[candidate]))
    added, order = unparse(sympy.Symbol(name) * term), 1 + (state.endswith("'") and bool(model.rate_of))
    lefts = [derivative((split(text, "=", model.outputs) or ("",))[0], model.outputs) for text in prior.equations]
    own = (state[: len(state) + 1 - order], order)
    equations = [f"{text} + {added}" if left == own else text for text, left in zip(prior.equations, lefts)]
    equations += [f"{unparse(sympy.Symbol(own[0]))}{chr(39) * order} = {added} + ?"] * (own not in lefts)
    sign = problem.terms.unknowns.signs[candidate]
    prior = replace(
        prior,
        equations=equations,
        guesses={**prior.guesses, name: guess},
        varying=(*prior.varying, name),
        positive=(*prior.positive, *[name] * bool(sign > 0)),
        negative=(*prior.negative, *[name] * bool(sign < 0)),
    )
    monomial = PLAIN.monomial(model.variables, model.exponents[problem.terms.monomial[candidate]].tolist())
    place = f"{monomial or 'the constant term'} in {model.transition.left_side(PLAIN, state, model.time)}"
    naming = (
        near.criterion.penalty(problem, np.array([candidate]))
        - near.criterion.per_term
        - problem.tuning.any_term_penalty
    )
    variant = problem.variant.changed(
        "runs",
        f"the model in which {place} differs between the runs",
        naming + 2 * float(np.log(len(active) + 1)),  # the term, and that it is this one which varies
        f"The runs differ: each has its own {name}, the coefficient of {place}.",
        request=replace(request, prior=prior),
    )
    point, degree = _carried(near.point, active, theta, problem.under(variant)), max(problem.terms.degree(active), 2)
    agenda = Task("noise", degree), Task("dense start", 2, priority=STARTS), Task("widen", degree + 1, priority=STARTS)
    return FitState(agenda[bool(point.cost == np.inf) :], point.result, variant=variant)


def _carried(point: Linearisation, active: Columns, theta: Theta, new: Problem) -> Linearisation:
    """These parameters in the variant's problem, with every run at the mean."""
    old, keys, places = point.problem, _keys(point.problem), {key: c for c, key in enumerate(_keys(new))}
    pairs = sorted((places[keys[c]], value) for c, value in zip(active, theta) if keys[c] in places)
    constants = new.model.constants | old.terms.constants(theta)
    theta = np.array([*(value for _, value in pairs), *constants.values()])
    x = new.samples.tensor(np.insert(point.fit.x.cpu().numpy(), old.own.start + len(old.model.varying), 0.0, axis=1))
    noise = first_noise(
        new, np.pad(point.fit.noise.total[: old.own.start], (0, len(new.model.differing))) * new.has_process_noise
    )
    return Linearisation.fresh(new, np.array([c for c, _ in pairs], dtype=int), theta, x, noise)


def _keys(problem: Problem) -> list[tuple[int, ...]]:
    """Each candidate's state and exponents."""
    terms = problem.shown
    return list(
        map(tuple, np.c_[np.abs(terms.direction).argmax(axis=1), terms.model.exponents[terms.monomial]].tolist())
    )
