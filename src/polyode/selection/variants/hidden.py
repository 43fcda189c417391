"""Variants with one more state than the leader, which was not measured.

For each way that the state could enter an equation, a short search finds its own equation. The best models are then
put into their sparsest coordinates, and begin the variants.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from polyode.data.names import free_names
from polyode.errors import InputError
from polyode.inference.estimation import follows
from polyode.inference.method import MOST_HIDDEN
from polyode.inference.posterior import root_with_free_starts
from polyode.inference.problem import Problem
from polyode.inference.shards import excerpt
from polyode.inference.variant import Variant
from polyode.models.monomials import monomial_exponents
from polyode.models.prior import Prior
from polyode.models.variables import names_in
from polyode.results.notation import PLAIN
from polyode.selection.agenda import budget, first_tasks, is_faint
from polyode.selection.hidden.coordinates import gauge
from polyode.selection.hidden.forms import Realisation, preferred
from polyode.selection.hidden.scale import factors, rescaled
from polyode.selection.hidden.scouting import NO_MORE, ROWS, Entries, Scout, trails
from polyode.selection.hidden.sketch import Place
from polyode.selection.state import STARTS, FitState, Incumbent, Task
from polyode.selection.variants.inputs import rejoined

OVERLAID = {"laws", "runs"}


def missing_states(problem: Problem, state: FitState) -> list[FitState]:
    """Where a column's changes are hardly explained at all, a state is likelier than a law, and is tried before it."""
    if not _is_lost(problem, state):
        return []
    return _driven_at_second_order(problem, state) or _with_more_states(problem, state)


def _driven_at_second_order(problem: Problem, state: FitState) -> list[FitState]:
    """How a fast input runs between rows cannot be told without the missing state, nor that state's equation without
    it. So the simplest such model is fitted under either join. A general search follows, from whichever model leads.
    """
    root, request = problem.under(None), problem.variant.request
    if not (problem.method.hidden == "auto" and _is_open(root) and request == root.variant.request):
        return []
    tried = any(other.variant and other.variant.inferred for other in state.finished)
    if tried or request.prior != Prior() or root.model.measured > MOST_HIDDEN or not root.data.inputs:
        return []
    base = problem.variant.without({"inputs"}, request)
    variant = _at_second_order(
        replace(base, interpolation=()), root, problem.tuning.hidden_penalty * root.model.measured
    )
    others = rejoined(root.under(variant))
    return [FitState(first_tasks(root.under(each)), variant=each) for each in others and [*others, variant]]


def _at_second_order(base: Variant, root: Problem, penalty: float = 0.0) -> Variant:
    rates = tuple(name + "'" for name in root.data.names)
    shown = ", ".join(PLAIN.name(name) + "'" for name in root.data.names)
    finding = f"Second order: the data need a further state, which is inferred as the rate {shown}."
    request = replace(root.variant.request, order=2)
    return base.changed("hidden", "a second-order equation", penalty, finding, request=request, inferred=rates)


def hidden_states(problem: Problem, state: FitState) -> list[FitState]:
    """Unless `missing_states` has made the same search."""
    put_off = problem.data.inputs and any(problem.under(other.variant).model.rate_of for other in state.finished)
    searched = _is_lost(problem, state) and not put_off
    return [] if searched else _with_more_states(problem, state)


def _is_lost(problem: Problem, state: FitState) -> bool:
    assert state.best is not None
    fit = state.best.fit
    moved = problem.terms.coefficients(fit.active, fit.theta)[: problem.model.measured].any(axis=1)
    pruned = state.best.memory is not None  # it had terms, and followed the data, before its flaw was allowed for
    return not ((moved.all() or pruned) and follows(problem, fit.noise))


def _with_more_states(problem: Problem, state: FitState) -> list[FitState]:
    root, have, wanted = problem.under(None), len(problem.variant.inferred), problem.method.hidden
    if have >= (MOST_HIDDEN if wanted == "auto" else int(wanted)) or (wanted == "auto" and not _is_open(root)):
        return []
    # A law, or a constant that differs between runs, may only be mimicking a state. So the search starts without them.
    everyone = [(problem.under(each.variant), each.best) for each in (state, *state.finished) if each.best]
    bare = [
        pair for pair in everyone if len(pair[0].variant.inferred) == have and not OVERLAID & {*pair[0].variant.kinds}
    ]
    (_, leader), (plain, best) = everyone[0], (bare or everyone)[0]
    supple = len(plain.model.states) == 1 or bool(problem.model.differing)
    mimics = supple and len(leader.fit.theta) > problem.tuning.mimic * len(plain.model.states)
    if wanted == "auto" and not (_leaves_room(problem, leader) or (mimics and _leaves_room(plain, best))):
        return []
    # A form that was fitted to an excerpt has no score that compares with the leader's.
    whole = wanted == "auto" and excerpt(problem.samples.rows, ROWS) is problem.samples.rows
    base = problem.variant.without({"hidden", *OVERLAID}, root.variant.request)
    rival = state.score - base.penalty if whole else np.inf
    work, begun = budget(problem) * (1 if best.flaw or wanted != "auto" else problem.tuning.unflawed), []
    for names in (_names(root, states) for states in range(have + 1, MOST_HIDDEN + 1)):
        prior = replace(base.request.prior, equations=(*base.request.prior.equations, *(f"{h}' = ?" for h in names)))
        scout = Scout(problem.under(replace(base, request=replace(base.request, prior=prior))))
        scout.explore(_entries(plain, best, scout.free), work, rival)
        begun += [_begun(scout, form, names) for form in _worth_fitting(scout, rival)]
        # One more state may be of no use without the second.
        if any(form.score < rival for form in scout.found) or not best.flaw or len(names) == wanted:
            break
    if not begun and wanted != "auto":
        raise InputError(f"No model with that many hidden states could be fitted. Leave out hidden={wanted}.")
    return begun


def _names(root: Problem, states: int) -> tuple[str, ...]:
    taken = {*names_in(root.model), *root.model.constants}
    return tuple(islice(free_names("h", taken), states))


def _worth_fitting(scout: Scout, score: float) -> list[Realisation]:
    """The best model and its close rivals. Then, for the ladder, the simplest: linear rates, and any better flow."""
    forms, chosen = scout.found, []
    best = min((form.score for form in forms), default=np.inf)
    while forms := [form for form in forms if form.score < best + 2 * scout.free.tuning.margin]:
        chosen.append(last := preferred(forms))
        forms = [form for form in forms if form.sketch.entries != last.sketch.entries and not form.predicts_as(last)]
    linear = [form for form in scout.simple if form.has_linear_entries]
    for form in (min(each, key=lambda form: form.score) for each in (linear, scout.simple) if each):
        if not any(form.predicts_as(other) for other in chosen):
            chosen.append(form)
    return [form for form in chosen if not trails(form, min(score, best))]


def eligible(problem: Problem, states: list[FitState]) -> list[FitState]:
    """Where the user gives the number of hidden states, a variant with fewer gives way whatever its evidence.

    Along a few precise runs, a further state can mimic any law, and ever more closely. So once a model keeps close to
    the data, one with more states must leave white noise.
    """
    states = [state for state in states if _has_dynamics(problem.under(state.variant), state)]
    counts = [state.inferred for state in states]
    if problem.method.hidden != "auto":
        return [state for state, own in zip(states, counts) if own == max(counts)]
    enough = min((own for state, own in zip(states, counts) if _keeps_close(problem, state)), default=MOST_HIDDEN)
    return [state for state, own in zip(states, counts) if own <= enough or (state.best and state.best.is_white)]


def _keeps_close(problem: Problem, state: FitState) -> bool:
    """Whether one solution stays within a slight miss of the data, even if the misses of all its steps add up."""
    assert state.best is not None
    problem, noise = problem.under(state.variant), state.best.fit.noise
    miss = noise.relative(problem).max()
    return bool(miss * (1 if noise.deterministic else problem.samples.longest) < problem.tuning.slight)


def _has_dynamics(problem: Problem, state: FitState) -> bool:
    """An inferred state whose equation is empty is only noise."""
    assert state.best is not None
    model, fit = problem.shown.model, state.best.fit
    table = problem.terms.coefficients(fit.active, fit.theta)
    return all(table[model.states.index(name)].any() for name in problem.variant.inferred)


def unidentified_penalty(problem: Problem, state: FitState) -> float:
    """An inferred state whose terms the data cannot identify is mostly a free constant in each run."""
    if not (state.best and state.inferred) or problem.model.rate_of:
        return 0.0
    flat = root_with_free_starts(state.linearised(problem, state.best.fit), 1.0)[1]
    return problem.tuning.idle_penalty if flat.size else 0.0


def check_hidden(problem: Problem) -> None:
    """Refuses a number of hidden states that cannot be added."""
    if problem.method.hidden not in ("auto", 0) and (obstacle := _obstacle(problem)):
        raise InputError(f"Hidden states cannot be added {obstacle}. Leave out hidden={problem.method.hidden}.")


def _obstacle(root: Problem) -> str:
    request, model = root.variant.request, root.model
    obstacles = {
        "to a whole model": not root.terms.searched,
        "to a model that has some already, as at order 2": model.hidden,
        "to reactions or under conserved totals": request.structure == "reactions" or request.prior.conserved,
        "beside observations, or constants that differ between runs": model.observations or model.differing,
        "to a map": model.transition.carry,
        "under the objective segments": root.method.objective != "latent",
    }
    return next(filter(obstacles.get, obstacles), "")


def _is_open(root: Problem) -> bool:
    """Whether the user left the kind of model open. Among many states, there are too many entries to try."""
    request, narrow = root.variant.request, root.model.measured <= root.tuning.widest
    return request.degree == "auto" and narrow and not (request.structure or _obstacle(root))


def _leaves_room(problem: Problem, best: Incumbent) -> bool:
    """Whether a model with another state could be likelier than this one."""
    fit, tuning = best.fit, problem.tuning
    miss = fit.noise.relative(problem).max()
    if not best.is_white:
        if miss > tuning.visible or not fit.noise.deterministic:
            return True
    elif problem.samples.longest < tuning.short and not is_faint(problem, fit):
        return True  # so few residuals pass for white, whatever they are
    # Along a few runs, a polynomial in one state can follow any monotonic curve.
    return len(problem.model.states) == 1 and len(fit.active) > problem.tuning.mimic


def _entries(problem: Problem, best: Incumbent, free: Problem) -> Iterator[list[Entries]]:
    """The new state, times a monomial in the others, in an equation: first up to degree 1, and then of degree 2.

    It comes beside the leader's inferred states, or beside plain rates in their place. The worst fit is tried first.
    """
    states, unit = len(free.model.states), np.eye(len(free.model.variables), dtype=int)

    def place(equation: int, state: int, powers: np.ndarray) -> Place:
        return equation, tuple((unit[state] + powers[:state] @ unit[:state]).tolist())

    own = tuple(place(i, k, problem.model.exponents[j]) for k, (i, j) in problem.entries.items())
    plain = tuple(place(i, k, 0 * unit[0]) for k, (i, _) in problem.entries.items())
    noise = best.memory or best.fit.noise
    equations = np.argsort(-(noise.total / problem.spread)[: states - 1], kind="stable").tolist()
    if states > len(own) + free.model.measured + 1:  # two at once: in a chain, or as the rates of two columns
        first = place(worst := next(i for i in equations if i < states - 2), states - 2, 0 * unit[0])
        yield [
            (first, place(i, states - 1, 0 * unit[0])) for i in dict.fromkeys([states - 2, *equations]) if i != worst
        ]
        return
    monomials = monomial_exponents(states - 1, 2)
    for degrees in ((0, 1), (2,)):
        yield [
            (*earlier, place(equation, states - 1, powers))
            for powers in monomials[np.isin(monomials.sum(axis=1), degrees)]
            for earlier in dict.fromkeys([plain, own])
            for equation in equations
            if powers.sum() < 2 or powers[equation]
        ]


def _begun(scout: Scout, form: Realisation, names: tuple[str, ...]) -> FitState:
    """The variant of this form, with its coordinates fixed, and a search that starts from it."""
    free, sketch, degree = scout.free, form.sketch, form.problem.tuning.first_degree
    asked = free.under(None).variant.request
    if form.is_second_order and asked.prior == Prior() and not asked.structure:
        variant = _at_second_order(free.variant, free.under(None))
    else:
        values = rescaled(form.problem, factors(form.problem, form.fit))
        entries = {place: values[at] for place, at in zip(sketch.entries, form.problem.entries.values())}
        request = scout.request(entries, gauge(sketch, degree))
        label = f"a model with {('a hidden state', 'hidden states')[len(names) > 1]}"
        variant = free.variant.changed("hidden", label, finding=_of_states(names), request=request, inferred=names)
    problem = free.under(variant)
    point = sketch.in_problem(problem)
    penalty = Realisation(problem, point.fit).penalty
    variant = replace(variant, penalty=variant.penalty + penalty)
    top = int(problem.terms.unknowns.degree.max())
    agenda: tuple[Task, ...] = Task("first steps", min(degree, top)), Task("widen", top, priority=STARTS)
    if form in scout.simple and form.score > scout.found[0].score + 1:  # a search would only lead to the best again
        agenda = (Task("first steps", NO_MORE),)
    return FitState(agenda, point.result, variant=variant)


def _of_states(names: tuple[str, ...]) -> str:
    subject, its = (f"{names[0]} is", "Its") if len(names) == 1 else (f"{' and '.join(names)} are", "Their")
    return (
        f"Hidden state: {subject} inferred, not measured. {its} scale is arbitrary, and adding a constant or a "
        "function of the other states would fit as well: these coordinates give the fewest terms."
    )
