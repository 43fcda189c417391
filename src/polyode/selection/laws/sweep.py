"""Whole models with laws: each equation is searched in turn, while the others keep their best forms so far."""

from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np

from polyode.inference.noise import misfit
from polyode.selection.criterion import Criterion, inflation_of
from polyode.selection.laws.beam import Beam, Penalties
from polyode.selection.laws.site import Columns, Site
from polyode.selection.laws.terms import Form, Inner, Term, Use

Forms = dict[int, Form]  # by equation

TRUSTED = 1e-3  # the linear problem is believed down to this share of the point's own sum of squares
INTERPOLATED = 1e-9  # and to this share of its target's, since laws are interpolated


def uses_in(forms: Forms) -> Inner:
    return {use: values for form in forms.values() for use, values in form.inner.items()}


def promising_forms(site: Site, flawed: bool, allowance: float) -> list[Forms]:
    """Models with laws that may beat the point or come close to it, the best first.

    A point that is not `flawed` leaves white residuals. An equation of it is searched in full only if it may be a
    truncated series, or if a law comes close within a move or two. No further equation is begun once the work passes
    the `allowance`.
    """
    point, problem = site.point, site.point.problem
    criterion = Criterion.of(problem, point.fit, inflation_of(problem, point.reduction) if flawed else 1.0)
    penalties, margin = Penalties(problem, criterion, len(site.directions)), problem.tuning.margin
    least, limit = TRUSTED * point.predicted(point.full_step), problem.meter.work + allowance

    def discounted(floor: float, squares: np.ndarray) -> np.ndarray | float:
        return misfit(problem, point.weights, squares + floor) / criterion.inflation

    forms, rivals = dict(site.forms), {}
    # Until its turn, a series may have any further monomials, or the first equation's law would have to mend it too.
    free = {
        k: site.jacobian(
            k, np.r_[site.directions_of(form), site.monomials_of(k)] if _is_series(form) else site.directions_of(form)
        )
        for k, form in forms.items()
    }
    queue, visits = sorted(forms, key=lambda k: -len(forms[k].terms)), 0
    while queue and problem.meter.work < limit and visits < 2 * len(forms):
        equation, visits = queue.pop(0), visits + 1
        own, others = forms[equation], [k for k in forms if k != equation]
        for narrow in [False] if flawed or _is_series(own) else [True, False]:
            columns = Columns(site, equation, own, [free[k] for k in others], narrow)
            floor = least + INTERPOLATED * columns.target @ columns.target
            beam = Beam(columns, penalties, partial(discounted, floor), [forms[k] for k in others])
            beam.around(own)
            ranked = beam.ranked()
            if not narrow:
                beam.from_nothing()
            elif not any(form.inner and form.score < ranked[0].score + margin for form in ranked):
                break
        best, *rest = beam.ranked()
        rivals[equation] = [(form.score - best.score, form) for form in rest if form.score < best.score + margin]
        forms[equation], free[equation] = best, site.jacobian(equation, site.directions_of(best))
        if {use[:2] for use in best.inner} != {use[:2] for use in own.inner}:
            queue += [k for k in others if k not in queue]
    swaps = sorted(((lag, k, form) for k in rivals for lag, form in rivals[k]), key=lambda swap: swap[0])
    models = [forms, *(forms | {k: form} for _, k, form in swaps)]
    return [each for model in models if uses_in(model) for each in (*_merged(model), model)]


def _is_series(form: Form) -> bool:
    return len(form.terms) > 2 and max(term.degree for term in form.terms) > 2


def _merged(forms: Forms) -> list[Forms]:
    """The model in which two equations share the constants of a law that they have with like values."""
    inner = uses_in(forms)
    same: dict[Use, Use] = {}
    for first, second in combinations(inner, 2):
        apart = not any(first in form.inner and second in form.inner for form in forms.values())
        if apart and first[:2] == second[:2] and np.allclose(inner[first], inner[second], rtol=0.5, atol=0):
            same[second] = same.get(first, first)

    def renamed(form: Form) -> Form:
        terms = tuple(Term(term.monomial, tuple(same.get(u, u) for u in term.uses)) for term in form.terms)
        uses: list[Use] = [use for term in terms for use in term.uses]
        return replace(form, terms=terms, inner={use: inner[use] for use in uses})

    return [{k: renamed(form) for k, form in forms.items()}] if same else []
