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
from polyode.models.prior import Prior
from polyode.models.variables import names_in
from polyode.results.notation import PLAIN
from polyode.selection.agenda import is_exact
from polyode.selection.neighbourhood import Neighbourhood
from polyode.selection.state import STARTS, FitState, Task
from polyode.solvers.subsets.moves import Subset
from polyode.symbolic import derivative, split, unparse
from polyode.terms.scaled import Columns, ScaledTerms, Theta

FEWEST = 3  # runs, among which a spread can be estimated
TRIED = 3  # terms, of those that promise most
MOST_AT_ONCE = 6
RATIOS = 10.0 ** np.arange(-1, 7)  # of the variance between runs to that with which one run shows a coefficient


def varying_terms(problem: Problem, state: FitState) -> list[FitState]:
    """A hidden state's further terms may be mimicking a difference between runs, so its shortest model goes first."""
    states = [state]
    if problem.variant.inferred and "runs" not in problem.variant.kinds:
        same = [each for each in state.finished if each.variant and each.variant.kinds == problem.variant.kinds]
        states.insert(0, min(state, *same, state, key=lambda each: len(each.leader.theta) if each.leader else np.inf))
    unique = {id(each): each for each in states}.values()
    return [begun for each in unique for begun in _varied(problem.under(each.variant), each)]


def _varied(problem: Problem, state: FitState) -> list[FitState]:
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
    point = point.with_free_starts()
    columns = np.union1d(fit.active, problem.terms.up_to(2, plain=True)[: int(problem.tuning.dense_columns)])
    # A term that the model lacks must also pay for its mean.
    price = state.best.criterion.per_term * ~np.isin(columns, fit.active) + 2 * np.log(len(columns))
    near = Neighbourhood(point, columns, point.reduced(columns), state.best.criterion)
    gains = _gains(near) - price - np.log(len(problem.data))
    # The gains are those about this model. With the variation, another may be best, so the runners-up are tried too.
    best = [j for j in np.argsort(-gains)[:TRIED] if gains[j] > gains.max() / 2 - 2 * problem.tuning.margin]
    choices: list[Subset] = [(int(columns[j]),) for j in best]
    # Runs that differ in their pace or their size do so in several coefficients at once.
    held = [int(column) for column in fit.active if gains[np.searchsorted(columns, column)] > 0]
    choices += [tuple(held)] * (1 < len(held) <= MOST_AT_ONCE)
    return [_begun(near, choice) for choice in choices if gains.max() > 0]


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


def _begun(near: Neighbourhood, candidates: Subset) -> FitState:
    """The search with these candidates as known terms, whose coefficients are varying constants."""
    problem, criterion = near.point.problem, near.criterion
    active, theta = near.solved(tuple(sorted({*near.point.fit.subset, *candidates})))
    model, request, places = problem.shown.model, problem.variant.request, {}
    prior, taken = request.prior, (*names_in(model), *model.outputs, *model.constants)
    for candidate, name in zip(candidates, (name for k in count(1) if (name := f"k{k}") not in taken)):
        guess = float(theta[np.searchsorted(active, candidate)] * problem.terms.theta_unit[candidate])
        # A coefficient that the runs agree on needing keeps its sign, and so differs by factors, as rates do.
        sign = np.sign(guess) if candidate in near.point.fit.active else problem.terms.unknowns.signs[candidate]
        prior, places[name] = _with_varying(prior, problem.shown, candidate, name, guess, sign)
    naming = criterion.penalty(problem, np.array(candidates)) - criterion.per_term * len(candidates)
    variant = problem.variant.changed(
        "runs",
        f"the model in which the runs differ in {' and '.join(places.values())}",
        naming - problem.tuning.any_term_penalty + 2 * float(np.log(len(active) + 1)),  # and that it is these that vary
        f"The runs differ: each has its own {', and '.join(map(', the coefficient of '.join, places.items()))}.",
        request=replace(request, prior=prior),
    )
    point, degree = _carried(near.point, active, theta, problem.under(variant)), max(problem.terms.degree(active), 2)
    first, top = Task("noise", degree, fit=point.result), degree + 1
    agenda = first, Task("dense start", 2, priority=STARTS), Task("widen", top, priority=STARTS)
    return FitState(agenda[bool(point.cost == np.inf) :], point.result, variant=variant)


def _with_varying(
    prior: Prior, terms: ScaledTerms, candidate: int, name: str, guess: float, sign: float
) -> tuple[Prior, str]:
    """The prior with this candidate written into its equation, and the words for that place."""
    model, monomial = terms.model, int(terms.monomial[candidate])
    state = model.states[int(np.abs(terms.direction[candidate]).argmax())]
    added = unparse(sympy.Symbol(name) * model.monomial(monomial))
    own = (state[:-1], 2) if state.endswith("'") and model.rate_of else (state, 1)
    lefts = [derivative((split(text, "=", model.outputs) or ("",))[0], model.outputs) for text in prior.equations]
    equations = [f"{text} + {added}" if left == own else text for text, left in zip(prior.equations, lefts)]
    equations += [unparse(sympy.Symbol(own[0])) + "'" * own[1] + f" = {added} + ?"] * (own not in lefts)
    prior = replace(
        prior,
        equations=equations,
        guesses={**prior.guesses, name: guess},
        varying=(*prior.varying, name),
        positive=(*prior.positive, *[name] * bool(sign > 0)),
        negative=(*prior.negative, *[name] * bool(sign < 0)),
    )
    term = PLAIN.monomial(model.variables, model.exponents[monomial].tolist()) or "the constant term"
    return prior, f"{term} in {model.transition.left_side(PLAIN, state, model.time)}"


def _carried(point: Linearisation, active: Columns, theta: Theta, new: Problem) -> Linearisation:
    """These parameters in the variant's problem, with every run at the mean."""
    old, keys, places = point.problem, _keys(point.problem), {key: c for c, key in enumerate(_keys(new))}
    pairs = sorted((places[keys[c]], value) for c, value in zip(active, theta) if keys[c] in places)
    more = len(new.model.varying) - len(old.model.varying)
    constants = new.model.constants | old.terms.constants(theta)
    theta = np.array([*(value for _, value in pairs), *constants.values()])
    x = new.samples.tensor(
        np.insert(point.fit.x.cpu().numpy(), [old.own.start + len(old.model.varying)] * more, 0.0, axis=1)
    )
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
