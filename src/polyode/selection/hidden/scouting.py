"""Short searches that find where a hidden state enters, and then its sparsest coordinates."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from operator import attrgetter
from typing import TypeVar

import numpy as np
import sympy

from polyode.errors import InputError
from polyode.inference.gauss_newton import Linearisation
from polyode.inference.problem import Problem
from polyode.inference.samples import Samples
from polyode.inference.settling import settle
from polyode.inference.shards import excerpt
from polyode.models.build import model_for
from polyode.models.request import Request
from polyode.models.units import Units
from polyode.selection.agenda import budget, is_explained
from polyode.selection.hidden.coordinates import other_forms
from polyode.selection.hidden.forms import Realisation
from polyode.selection.hidden.sketch import Place
from polyode.selection.hidden.starts import filters, flows, regressions
from polyode.selection.state import FitState, Task
from polyode.selection.tasks import search
from polyode.symbolic import unparse
from polyode.terms.scaled import ScaledTerms

Entries = tuple[Place, ...]
Item = TypeVar("Item")

ROWS = 1200  # of the excerpt that is scouted
NO_MORE = -1  # a degree at which a search only drops terms
STEPS = {"first steps": search.first_steps, "noise": search.settle_start, "search": search.search}
BY_SCORE = attrgetter("score")


@dataclass(frozen=True)
class Scout:
    free: Problem  # the user's problem with the further states, and with no entries
    found: list[Realisation] = field(default_factory=list)
    simple: list[Realisation] = field(default_factory=list)  # those with flows and linear terms alone

    def request(self, entries: dict[Place, float], barred: Sequence[Place] = ()) -> Request:
        request = self.free.variant.request
        fixed = (*request.prior.fixed, *(f"{self._text(place)} = {float(c)!r}" for place, c in entries.items()))
        forbidden = (*request.prior.forbidden, *map(self._text, barred))
        return replace(request, prior=replace(request.prior, fixed=fixed, forbidden=forbidden))

    def explore(self, rounds: Iterable[Iterable[Entries]], work: float, rival: float) -> None:
        """Each round fits every start of its entries, within so much `work`, and searches on from the best.

        A further round needs a model that is better than the `rival` score, and yet does not explain the data.
        """
        limit, degree = self.free.meter.work + work, self.free.tuning.first_degree
        for entries in rounds:
            problems = list(islice(self._problems(entries), self.free.tuning.entries))
            points = (point for problem in self._within(problems, limit - 0.6 * work) for point in regressions(problem))
            self._go_on([form for point in points for form in _searched(point, 2, rounds=2)], limit)
            if not self._is_explained or self.found[0].problem.terms.degree(self.found[0].fit.active) < 2:
                self.simple.extend(simple := self._pruned(flows, problems, limit - work / 4))
                self._go_on(simple, limit - work / 4)
            if not self._is_explained:
                self._go_on(self._pruned(filters, problems, limit), limit)
            if self._is_explained or any(form.score > rival for form in self.found[:1]):
                break
        for best in self.found[:1]:
            if not any(form.sketch.entries == best.sketch.entries for form in self.simple):
                self.simple.extend(self._pruned(flows, [best.problem], limit))
            self._keep(form for point in self._reentered(best) for form in _searched(point, degree))
        leaders = {form.sketch.entries: form for form in reversed(self.found)}
        for form in sorted(leaders.values(), key=BY_SCORE)[: self.free.tuning.refined]:
            if not trails(form, min(self.found[0].score, rival)):
                self._keep(_in_other_coordinates(form, degree))

    @property
    def _is_explained(self) -> bool:
        return any(is_explained(form.problem, form.fit) for form in self.found[:1])

    def _keep(self, forms: Iterable[Realisation]) -> None:
        self.found[:] = sorted([*self.found, *(form for form in forms if form.has_dynamics)], key=BY_SCORE)

    def _within(self, items: list[Item], limit: float) -> Iterator[Item]:
        """The first two, and then as many as the work allows."""
        return (item for k, item in enumerate(items) if k < 2 or self.free.meter.work < limit)

    def _go_on(self, forms: list[Realisation], limit: float) -> None:
        """Searches on from the best of these."""
        self._keep(forms)
        for form in self._within(_distinct(forms)[: self.free.tuning.kept_starts], limit):
            if not (self._is_explained and trails(form, self.found[0].score)):
                self._keep(_searched(Linearisation.at(form.problem, form.fit), self.free.tuning.first_degree))

    def _pruned(self, start: Callable, problems: list[Problem], limit: float) -> list[Realisation]:
        """The best of these starts, and of those with linear entries, without the terms that they do not need."""
        begun = [Realisation(each, point.result) for each in self._within(problems, limit) for point in start(each)]
        begun.sort(key=lambda form: form.fit.deviance)
        linear = [form for form in begun if form.has_linear_entries]
        best = dict.fromkeys([*begun[:1], *linear[:1], *begun[1 : self.free.tuning.refined]])
        points = (Linearisation.at(form.problem, form.fit) for form in self._within(list(best), limit))
        return [form for point in points for form in _searched(point, NO_MORE) if form.has_dynamics]

    def _reentered(self, form: Realisation) -> Iterator[Linearisation]:
        """With another term as a state's entry. The old one is then optional, and may prove needless."""
        sketch, states = form.sketch, len(self.free.model.states)
        for k, state in enumerate(sketch.inferred):
            for i, m in sorted(sketch.terms.keys() - sketch.entries):
                if (
                    i < state
                    and m[state] == 1
                    and not any(m[state + 1 : states] + m[states + len(form.problem.model.inputs) :])
                ):
                    entries = (*sketch.entries[:k], (i, m), *sketch.entries[k + 1 :])
                    yield from map(replace(sketch, entries=entries).in_problem, self._problems([entries]))

    def _problems(self, entries: Iterable[Entries]) -> Iterator[Problem]:
        for each in entries:
            with suppress(InputError):  # the prior or the structure rules an entry out
                yield self._problem(each)

    def _problem(self, entries: Entries) -> Problem:
        """With these entries, on an excerpt of the data."""
        free, device = self.free, self.free.samples.device
        model = model_for(free.data, self.request(dict.fromkeys(entries, 1.0)), free.model.transition)
        units = Units.of(free.data, model)
        samples = Samples(excerpt(free.samples.rows, ROWS), free.data, model, units, device)
        terms = ScaledTerms(model, units, device)
        return replace(free, model=model, terms=terms, shown=terms, samples=samples)

    def _text(self, place: Place) -> str:
        variables, (state, exponents) = self.free.model.variables, place
        monomial = sympy.Mul(*(variable**power for variable, power in zip(variables, exponents)))
        return f"{unparse(variables[state])}': {unparse(monomial)}"


def trails(form: Realisation, score: float) -> bool:
    """Whether it is too far behind this score to be of interest."""
    return form.score > score + form.problem.tuning.far + form.problem.count / 10


def _distinct(forms: list[Realisation]) -> list[Realisation]:
    """The best fit of each model, the best first."""
    forms = sorted(forms, key=BY_SCORE, reverse=True)
    return sorted({(form.sketch.entries, form.fit.subset): form for form in forms}.values(), key=BY_SCORE)


def _in_other_coordinates(start: Realisation, degree: int) -> list[Realisation]:
    """The forms that changes of coordinates lead to, and searches from those, best first while any is near the best."""
    problem, margin = start.problem, start.problem.tuning.margin
    limit = problem.meter.work + 2 * problem.tuning.short_search * budget(problem)
    forms, seen, done = [start], {frozenset(start.sketch.terms)}, set()
    while problem.meter.work < limit:
        best, form = min(forms, key=BY_SCORE), min(forms, key=lambda form: (form in done, form.score))
        if form in done or form.score > best.score + margin:
            break
        done.add(form)
        if form is best and form is not start:
            found = _searched(Linearisation.at(problem, form.fit), degree)
            forms += [each for each in found if each.score < form.score - 1]
        for short, whole in other_forms(form.sketch, degree):
            if (terms := frozenset(short.terms)) not in seen and problem.meter.work < limit:
                seen.add(terms)
                forms.append(Realisation(problem, settle(short.in_problem(problem)).result))
                if not forms[-1].score < form.score + margin and whole.terms.keys() != terms:
                    forms += _searched(whole.in_problem(problem), NO_MORE)
        forms = [form for form in forms if form.has_dynamics]
    return forms[1:]


def _searched(point: Linearisation, degree: int, rounds: float = np.inf) -> list[Realisation]:
    """The best model that a short search from this point meets, if there is any."""
    problem = point.problem
    state = FitState(()) if point.cost == np.inf else FitState(()).moved_to(point, Task("first steps", degree))
    with problem.meter.allowing(problem.tuning.short_search * budget(problem) / (1 if rounds == np.inf else 5)):
        while state.agenda and (not state.best or (not problem.meter.spent and len(state.visited) < rounds)):
            task = state.agenda[0]
            state = STEPS[task.kind](problem, replace(state, agenda=state.agenda[1:]), task)
    return [Realisation(problem, state.best.fit)] if state.best else []
