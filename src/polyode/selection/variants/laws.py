"""Variants with laws that are not polynomial. Each has its laws as features, and starts from the leader's states."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np

from polyode.data.names import free_names
from polyode.errors import InputError
from polyode.inference.gauss_newton import Linearisation
from polyode.inference.problem import Problem
from polyode.inference.settling import settle
from polyode.inference.variant import Variant
from polyode.models.laws import LAWS
from polyode.results.notation import PLAIN
from polyode.selection.agenda import budget, is_exact, is_white
from polyode.selection.laws.beam import law_penalty
from polyode.selection.laws.site import Site
from polyode.selection.laws.sweep import Forms, promising_forms, uses_in
from polyode.selection.laws.terms import LEAST, Term, Use
from polyode.selection.starts import sparse_start
from polyode.selection.state import FitState, Incumbent, Task
from polyode.symbolic import unparse


def with_laws(problem: Problem, state: FitState) -> list[FitState]:
    """In the best model that is not enlarged, unless a hidden state has explained the data."""
    assert state.best is not None
    if state.inferred and (state.best.is_white or problem.method.hidden != "auto"):
        return []
    everyone = (state, *state.finished)
    plain = next(each for each in everyone if not each.is_enlarged)
    return _proposed(problem.under(plain.variant), replace(plain, finished=everyone))


def enlarged_with_laws(problem: Problem, state: FitState) -> list[FitState]:
    return _proposed(problem, state) if state.is_enlarged else []


def _proposed(problem: Problem, state: FitState) -> list[FitState]:
    best, numbers = state.best, _allowed(problem)
    assert best is not None
    # A series of degree four or five may follow a law as closely as a solver does, and so may a law in a longer form.
    plain = problem.terms.degree(best.fit.active) < 4 and not problem.variant.laws
    unfinished = state.cut_short and problem.model.measured > problem.tuning.widest  # its monomials are yet to be found
    if not numbers or unfinished or (plain and is_exact(problem, best.fit)):
        return []
    tried = [problem.variant, *(other.variant for other in state.finished if other.variant)]
    found: list[FitState] = []
    for point in (points := _points(problem, best)):
        site, flawed = Site(point, numbers), best.flawed or not is_white(point.fit)
        models = promising_forms(site, flawed, budget(problem) / (len(points) if flawed else 4))
        found += islice(_untried(site, models, tried), problem.tuning.law_proposals)
    return found


def _points(problem: Problem, best: Incumbent) -> list[Linearisation]:
    """To search about. A flawed model keeps closer to the true states with its noise's memory, and shows the law's
    course better without. A long polynomial's terms may cancel along the data and be huge beside them. The linear
    problem about it then holds for no other model, so a short one is taken too.
    """
    fit = replace(best.fit, noise=replace(best.fit.noise, keep_white=False))
    points = [Linearisation.at(problem, fit)]
    if best.memory:
        points.insert(0, settle(Linearisation.at(problem, replace(fit, noise=best.memory)), rounds=2))
    if len(fit.active) > problem.tuning.long * len(problem.model.states) and problem.measured.all():
        start = sparse_start(problem, problem.terms.up_to(2, plain=True), problem.smooth)
        points.insert(0, settle(start))
    return [point for point in points if point.cost < np.inf]


def _untried(site: Site, models: list[Forms], tried: list[Variant]) -> Iterator[FitState]:
    """The states that begin those models' variants that are not among `tried`, to which they are added."""
    for rank, forms in enumerate(models):
        variant, names = _variant(site, forms)
        # A family's laws are mostly one law written in several ways, so only the very best may repeat a family.
        if _outline(variant, rank > 0) not in [_outline(other, rank > 0) for other in tried]:
            tried.append(variant)
            with suppress(InputError):  # too many candidates, or a law that is undefined at some measurement
                yield from _started(site, forms, variant, names)


def _allowed(problem: Problem) -> list[int]:
    """The laws' numbers. An explicit degree, order or structure asks for a polynomial."""
    asked, request = problem.method.laws, problem.under(None).variant.request
    plain = request.degree != "auto" or request.order != 1 or request.structure
    if not problem.terms.searched or problem.terms.unknowns.reactions or (asked == "auto" and plain):
        return []
    return [number for number, law in enumerate(LAWS) if asked == "auto" or law.family in asked]


def _outline(variant: Variant, by_family: bool) -> tuple:
    """Variants with the same outline are not both worth fitting."""
    laws = sorted((LAWS[number].family if by_family else number, arguments) for number, arguments, _ in variant.laws)
    return laws, [kind for kind in variant.kinds if kind != "laws"]


def _variant(site: Site, forms: Forms) -> tuple[Variant, dict[Use, tuple[str, ...]]]:
    """The leader's variant with these laws in place of its own, and the names of their constants."""
    problem, inner = site.point.problem, uses_in(forms)
    old, request = problem.variant, problem.variant.request
    gone = {name for _, _, constants in site.laws for name in constants}
    gone |= {unparse(LAWS[number].feature(arguments, constants)) for number, arguments, constants in site.laws}
    taken = {*site.names, problem.model.time, *problem.model.constants.keys() - gone}
    names = {use: tuple(_claimed(each.name, taken) for each in use.law.constants) for use in sorted(inner)}
    guesses = {name: value for name, value in request.prior.guesses.items() if name not in gone}
    guesses |= {name: float(value) for use in names for name, value in zip(names[use], inner[use])}
    positive = [name for name in request.prior.positive if name not in gone]
    for use in names:
        positive += [n for n, each in zip(names[use], use.law.constants) if each.logarithmic and not each.either_sign]
    features = [site.feature(use, names[use]) for use in names]
    request = replace(
        request,
        features=(*(text for text in request.features if text not in gone), *map(unparse, features)),
        prior=replace(request.prior, guesses=guesses, positive=positive),
    )
    penalty = sum(law_penalty(problem, use.number) for use in names)
    penalty -= sum(law_penalty(problem, number) for number, _, _ in site.laws)
    laws = tuple((use.number, tuple(site.names[k] for k in use.arguments), names[use]) for use in names)
    laws = (*(law for law in old.laws if law not in site.laws), *laws)
    label = f"the model with {' and '.join(map(PLAIN.expression, features))}"
    return old.changed("laws", label, penalty, request=request, laws=laws), names


def _claimed(stem: str, taken: set[str]) -> str:
    taken.add(name := next(free_names(stem, taken)))
    return name


def _started(site: Site, forms: Forms, variant: Variant, names: dict[Use, tuple[str, ...]]) -> list[FitState]:
    """The state that begins the variant at these forms, unless it is undefined there."""
    old, fit = site.point.problem, site.point.fit
    problem = old.under(variant)
    model, terms, values = problem.model, problem.terms, {}
    for equation, form in forms.items():
        along = (terms.direction.round(9) == site.directions[equation]).all(axis=1)
        for term, value in zip(form.terms, form.coefficients):
            exponents, unit = _exponents(site, problem, term, names)
            for column in np.flatnonzero(along & (model.exponents == exponents).all(axis=1)[terms.monomial])[:1]:
                values[column] = value * unit * (value * terms.unknowns.signs[column] >= 0)
    active = np.array(sorted(values), dtype=int)
    constants = old.terms.constants(fit.theta)
    constants |= {name: model.constants[name] for own in names.values() for name in own}
    theta = np.array([*(values[column] for column in active), *(constants[name] for name in model.constants)])
    x = fit.x.clone()
    for k in {use.arguments[0] for use in names if use.law.domain == "unsigned"} & set(range(x.shape[1])):
        x[:, k] = x[:, k].abs().clamp(min=LEAST)  # noise may have taken it out of the law's domain
    point = Linearisation.fresh(problem, active, theta, x, fit.noise)
    degree = max(terms.degree(active), problem.tuning.first_degree)
    begun = FitState((Task("first steps", degree),), current=point.result, variant=variant)
    return [begun] if point.cost < np.inf else []


def _exponents(site: Site, problem: Problem, term: Term, names: dict[Use, tuple[str, ...]]) -> tuple[np.ndarray, float]:
    """A term's exponents in another problem's variables, and the factor by which that problem scales it down."""
    old, variables = site.point.problem, problem.model.variables
    factors = [old.model.variables[k] for k in term.monomial] + [site.feature(use, names[use]) for use in term.uses]
    places = np.array([variables.index(factor) for factor in factors], dtype=int)
    unit = problem.units.variables[places].prod() / site.unit[list(term.monomial)].prod()
    return np.bincount(places, minlength=len(variables)), float(unit)
