"""Variants in which a term's coefficient differs from run to run."""

from contextlib import suppress
from dataclasses import replace
from itertools import compress, islice

import numpy as np
import sympy
import torch
from jaxtyping import Float

from polyode.data.names import free_names
from polyode.errors import InputError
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
RATIOS = 10.0 ** np.arange(-1, 7)  # of the variance between runs to that with which one run shows a coefficient


def varying_terms(problem: Problem, state: FitState) -> list[FitState]:
    """A hidden state's further terms may be mimicking a difference between runs, so its shortest model goes first."""
    states = [state]
    if state.inferred and "runs" not in problem.variant.kinds:
        same = [
            state,
            *(each for each in state.finished if each.variant and each.variant.kinds == problem.variant.kinds),
        ]
        shortest = min(same, key=lambda each: len(each.best.fit.theta) if each.best else np.inf)
        states = [state] if shortest is state else [shortest, state]
    return [begun for each in states for begun in _varied(problem.under(each.variant), each)]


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
    columns = np.union1d(fit.active, problem.terms.up_to(2, plain=True)[: int(min(problem.tuning.dense_columns, 1e6))])
    # A term that the model lacks must also pay for its mean.
    penalty = state.best.criterion.per_term * ~np.isin(columns, fit.active) + 2 * np.log(len(columns))
    near = Neighbourhood(point, columns, point.reduced(columns), state.best.criterion)
    alone, together = _gains(near)
    gains, pace = alone - penalty - np.log(len(problem.data)), together - np.log(len(problem.data))
    pace = pace if 1 < len(fit.active) <= problem.tuning.most_varying and not problem.model.differing else -np.inf
    if (most := max(gains.max(), pace)) <= 0:
        return []
    # The gains are those about this model. With the variation, another may be best, so the runners-up are tried too.
    least = most / 2 - 2 * problem.tuning.margin
    promising = np.argsort(-gains)[: problem.tuning.varied]
    choices: list[Subset] = [(int(columns[j]),) for j in promising if gains[j] > least]
    # Runs that differ in their size do so in several coefficients at once.
    held = [int(column) for column in fit.active if gains[np.searchsorted(columns, column)] > 0]
    choices += [tuple(held)] * (1 < len(held) <= problem.tuning.most_varying)
    found = []
    for choice, paced in [(fit.subset, True)] * bool(pace > least) + [(choice, False) for choice in choices]:
        with suppress(InputError):  # it would leave no term to search for
            found.append(_begun(near, choice, paced))
    return found


def _gains(near: Neighbourhood) -> tuple[Float[np.ndarray, " column"], float]:
    """In deviance, if each candidate's coefficient were drawn for each run: a linear mixed model about the fit.

    And the same for the runs' pace, which is one factor of all the model's terms.
    """
    point, problem, columns, reduction = near.point, near.point.problem, near.columns, near.reduction
    if not np.isfinite(reduction.logdet):
        return np.zeros(len(columns)), 0.0
    samples, last = problem.samples, reduction.triangle.shape[1] - 1
    sums = np.zeros((len(problem.data), 2, len(columns) + 1))
    present = samples.tensor(near.spread_out(point.fit.active, point.fit.theta)[: len(columns), None])
    for part, runs in ((reduction.measurements, samples.rows.trajectory), (reduction.continuity, samples.trajectory)):
        design = torch.cat([part[:, :, : len(columns)], part[:, :, : len(columns)] @ present], dim=2)
        products = torch.stack([design.square().sum(1), (design * part[:, :, last : last + 1]).sum(1)], dim=1)
        np.add.at(sums, runs, products.cpu().numpy())
    information, pull = sums.swapaxes(0, 1)
    variance = RATIOS[:, None, None] / (information.mean(axis=0) + 1e-300)
    explained = (pull**2 * variance / (1 + variance * information)).sum(axis=1)
    squares = point.predicted() + point.weights.quiet
    gain = explained if problem.absolute else -problem.count * np.log((1 - explained / squares).clip(1e-12))
    gains = (gain - np.log1p(variance * information).sum(axis=1)).max(axis=0)
    return gains[:-1], float(gains[-1])


def _begun(near: Neighbourhood, candidates: Subset, paced: bool) -> FitState:
    """The search with these candidates as known terms, whose coefficients are varying constants.

    If `paced`, the first constant is a factor of all the terms, and it alone varies.
    """
    problem, criterion, terms = near.point.problem, near.criterion, near.point.problem.shown
    active, theta = near.solved(tuple(sorted({*near.point.fit.subset, *candidates})))
    model, request, chosen = terms.model, problem.variant.request, np.array(candidates)
    prior, taken = request.prior, (*names_in(model), *model.outputs, *model.constants)
    names = list(islice(free_names("k", taken, "1"), len(chosen)))
    guesses = theta[np.searchsorted(active, chosen)] * problem.terms.theta_unit[chosen]
    # A coefficient that the runs agree on needing keeps its sign, and so differs by factors, as rates do.
    signs = np.where(np.isin(chosen, near.point.fit.active), np.sign(guesses), terms.unknowns.signs[chosen])
    coefficients, varying = [sympy.Symbol(name) for name in names], names[:1] if paced else names
    if paced:
        guesses[1:], signs[1:], coefficients[1:] = (
            guesses[1:] / guesses[0],
            0,
            [coefficients[0] * k for k in coefficients[1:]],
        )
    for candidate, coefficient in zip(candidates, coefficients):
        prior = _with_term(prior, terms, candidate, coefficient)
    prior = replace(
        prior,
        guesses={**prior.guesses, **dict(zip(names, guesses.tolist()))},
        varying=(*prior.varying, *varying),
        positive=(*prior.positive, *compress(names, signs > 0)),
        negative=(*prior.negative, *compress(names, signs < 0)),
    )
    places = [_in_words(terms, candidate) for candidate in candidates]
    owned = [f"{name}, the coefficient of {place}" for name, place in zip(varying, places)]
    naming = criterion.penalty(problem, chosen) - criterion.per_term * len(candidates)
    variant = problem.variant.changed(
        "runs",
        f"the model in which the runs differ in {'their pace' if paced else ' and '.join(places)}",
        naming - problem.tuning.any_term_penalty + 2 * float(np.log(len(active) + 1)),  # and that it is these that vary
        f"The runs differ: each has its own {', and '.join(owned)}{', with the rest in proportion' * paced}.",
        request=replace(request, prior=prior),
    )
    point, degree = _carried(near.point, active, theta, problem.under(variant)), max(problem.terms.degree(active), 2)
    agenda = Task("noise", degree), Task("dense start", 2, priority=STARTS), Task("widen", degree + 1, priority=STARTS)
    return FitState(agenda[bool(point.cost == np.inf) :], point.result, variant=variant)


def _with_term(prior: Prior, terms: ScaledTerms, candidate: int, coefficient: sympy.Expr) -> Prior:
    """With this candidate written into its equation."""
    model, state = terms.model, _state_of(terms, candidate)
    added = unparse(coefficient * model.monomial(int(terms.monomial[candidate])))
    own = (state[:-1], 2) if state.endswith("'") and model.rate_of else (state, 1)
    lefts = [derivative((split(text, "=", model.outputs) or ("",))[0], model.outputs) for text in prior.equations]
    equations = [f"{text} + {added}" if left == own else text for text, left in zip(prior.equations, lefts)]
    equations += [unparse(sympy.Symbol(own[0])) + "'" * own[1] + f" = {added} + ?"] * (own not in lefts)
    return replace(prior, equations=equations)


def _in_words(terms: ScaledTerms, candidate: int) -> str:
    model = terms.model
    term = PLAIN.monomial(model.variables, model.exponents[terms.monomial[candidate]].tolist()) or "the constant term"
    return f"{term} in {model.transition.left_side(PLAIN, _state_of(terms, candidate), model.time)}"


def _state_of(terms: ScaledTerms, candidate: int) -> str:
    return terms.model.states[int(np.abs(terms.direction[candidate]).argmax())]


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
