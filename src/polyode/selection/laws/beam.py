"""A beam search for one equation's terms, with the constants of its laws tuned by variable projection.

Single moves do not lead out of a polynomial that mimics a law, so a thorough search builds the equation from nothing.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import combinations
from math import comb, log

import numpy as np
from jaxtyping import Float
from scipy.linalg.lapack import dgels

from polyode.inference.problem import Problem
from polyode.models.laws import LAWS
from polyode.selection.criterion import Criterion
from polyode.selection.laws.site import Columns
from polyode.selection.laws.terms import Form, Inner, Term, Use
from polyode.solvers.least_squares import triangular

STEPS = 6  # of Gauss-Newton in the constants
DEPENDENT = 1e-11  # a column with less of its squared length outside a form's adds nothing to it


def law_penalty(problem: Problem, number: int) -> float:
    """For naming a law. Its terms and its constants pay besides, as any others do."""
    return problem.tuning.law_penalty + LAWS[number].rarity


class Penalties:
    """The criterion's penalty, nearly as the model will pay it once its laws are features."""

    def __init__(self, problem: Problem, criterion: Criterion, equations: int) -> None:
        self.problem, tuning, width = problem, problem.tuning, len(problem.model.states + problem.model.inputs)
        degrees, per_term = range(int(problem.model.exponents.sum(axis=1).max()) + 4), float(criterion.per_term)
        self.of_term = per_term + 2 * log(equations)
        self.of_monomial = [2 * log(comb(width + k, k)) + k for k in degrees]  # by degree, as is the next
        self.of_highest = [tuning.cubic_penalty * (k > 2) + tuning.higher_penalty * max(k - 3, 0) for k in degrees]
        self.of_use = [law_penalty(problem, k) + per_term * len(law.constants) for k, law in enumerate(LAWS)]

    def of_first(self, degree: int) -> float:
        """For the first monomial of its degree."""
        return self.of_monomial[degree] + self.of_highest[degree]

    def of_terms(self, terms: Sequence[Term]) -> float:
        degrees, count = [term.degree for term in set(terms)], self.problem.count
        total = len(terms) * self.of_term + sum(self.of_monomial[k] for k in degrees)
        total += sum(self.of_use[use.number] for use in {use for term in terms for use in term.uses})
        return (total + self.of_highest[max(degrees, default=0)]) * count / max(count - len(terms) - 1, 0.5)


class Beam:
    """The forms of one equation that have been scored. The other equations keep their terms, but not their values."""

    def __init__(self, columns: Columns, penalties: Penalties, misfit: Callable, others: Sequence[Form]) -> None:
        self.columns, self.penalties, self.misfit, self.tuning = columns, penalties, misfit, penalties.problem.tuning
        self.other_terms = tuple(term for form in others for term in form.terms)
        self.shared: Inner = {use: values for form in others for use, values in form.inner.items()}
        self.found: dict[tuple[Term, ...], Form] = {}
        self.bases: dict[tuple[Term, ...], np.ndarray] = {}  # what each form can fit with small changes of constants
        self.grown: set[tuple[Term, ...]] = set()
        self.penalty = cache(self._penalty)

    def _penalty(self, terms: tuple[Term, ...]) -> float:
        """Another equation's law is not quite free, or two that share a poor law would hold each other to it."""
        borrowed = {use for term in terms for use in term.uses if use in self.shared}
        again = sum(self.penalties.of_use[use.number] for use in borrowed) / 2
        return self.penalties.of_terms(terms + self.other_terms) + again

    def ranked(self) -> list[Form]:
        return sorted(self.found.values(), key=lambda form: form.score)

    def around(self, form: Form) -> None:
        """Scores the forms that have one other term in place of none, one, two or all of this one's."""
        form = self.tuned(replace(form, terms=tuple(sorted(form.terms))))
        pairs = [pair for pair in combinations(form.terms, 2) if _are_akin(*pair)]
        fewer = [self.tuned(form.without(*gone)) for gone in [*zip(form.terms), *pairs, form.terms]]
        fewer.sort(key=lambda each: each.score)
        self.shrink(self.grow([form, *fewer[: 2 * self.tuning.beam]], self.tuning.tuned // 3)[:2])

    def from_nothing(self) -> None:
        level, record, idle = [self.tuned(Form((), {}))], np.inf, 0
        for _ in range(self.tuning.longest):
            grown = self.grow(level, self.tuning.tuned)
            with_laws = [form for form in grown if form.inner][: self.tuning.beam]
            level = with_laws + [form for form in grown if not form.inner][: self.tuning.beam // 2]
            self.shrink(with_laws[:3])
            best = min((form.score for form in grown), default=np.inf)
            record, idle = min(record, best), 0 if best < record else idle + 1
            if idle > 1 or not level:
                break
        for _ in range(2):
            leaders = [form for form in self.ranked() if form.inner][:3]
            fewer = [self.tuned(form.without(term)) for form in leaders for term in form.terms]
            self.shrink(self.grow(fewer, self.tuning.tuned)[:3])

    def shrink(self, forms: Iterable[Form]) -> None:
        """Drops terms for as long as that pays."""
        for form in forms:
            while form.terms:
                smaller = min((self.tuned(form.without(term)) for term in form.terms), key=lambda each: each.score)
                if smaller.score >= form.score:
                    break
                form = smaller

    def grow(self, forms: Sequence[Form], most: int) -> list[Form]:
        """The most promising forms with one more term than one of these, the best first."""
        forms = list({f.terms: f for f in forms if f.score < np.inf and f.terms not in self.grown}.values())
        self.grown.update(form.terms for form in forms)
        offers = sorted((offer for form in forms for offer in self._offers(form)), key=lambda offer: offer.score)
        unique = {offer.terms: offer for offer in reversed(offers)}
        offers = sorted(unique.values(), key=lambda offer: offer.score)
        chosen = [offer for offer in offers if offer.inner][:most] + [o for o in offers if not o.inner][: most // 4]
        return sorted(map(self.tuned, chosen), key=lambda form: form.score)

    def tuned(self, form: Form) -> Form:
        """With its best coefficients and constants, and its score."""
        known = self.found.get(form.terms)
        if known and not form.score < known.score - 1:  # an offer may promise more, from other constants
            return known
        moving = [use for use, values in form.inner.items() if len(values) and use not in self.shared]
        best, basis = self._solved(form, moving)
        for _ in range(STEPS if len(basis) > len(form.terms) and best.score < np.inf else 0):
            cells, squares = _fitted(basis, self.columns.target)
            if not self.misfit(squares) + self.penalty(form.terms) < best.score - 0.2:
                break
            cells = cells[len(form.terms) :] / max(1, np.abs(cells[len(form.terms) :]).max() / 1.5)
            trial, slopes = self._solved(self._moved(best, moving, cells), moving)
            if not trial.score < best.score:
                trial, slopes = self._solved(self._moved(best, moving, cells / 3), moving)
            gain = best.score - trial.score
            if gain > 0:
                best, basis = trial, slopes
            if not gain > 0.2:
                break
        if known and known.score <= best.score:
            return known
        self.found[form.terms], self.bases[form.terms] = best, basis
        return best

    def _moved(self, form: Form, moving: list[Use], cells: np.ndarray) -> Form:
        inner, first = dict(form.inner), 0
        for use in moving:
            if grid := self.columns.site.arguments[use.arguments[0]].grids.get(use.number):
                inner[use] = grid.moved(inner[use], cells[first : first + len(grid.cell)])
            first += len(inner[use])
        return Form(form.terms, inner)

    def _solved(self, form: Form, moving: list[Use]) -> tuple[Form, Float[np.ndarray, "term+constant row"]]:
        """The form with its best coefficients; and its columns, followed by the fit's slopes in the constants."""
        parts, target = self.columns.of(form.terms, form.inner), self.columns.target
        self.penalties.problem.meter.count(25 + 10 * len(moving), 30 * len(parts) * len(target))
        design = np.array([part[0] for part in parts]).reshape(len(parts), len(target))
        coefficients, squares = _fitted(design, target)
        slopes = []
        for use in moving:
            own = [c * part[1:] for term, part, c in zip(form.terms, parts, coefficients) if use in term.uses]
            slopes.append(sum((each for each in own if len(each)), np.zeros((len(form.inner[use]), len(target)))))
        score = float(self.misfit(squares)) + self.penalty(form.terms) if np.isfinite(squares) else np.inf
        return Form(form.terms, form.inner, coefficients, score), np.concatenate([design, *slopes])

    def _offers(self, form: Form) -> list[Form]:
        """The best additions to a form, scored as if all the constants could move a little."""
        columns, basis = self.columns, self.bases[form.terms]
        basis = basis[np.abs(basis).max(axis=1) > 0]
        if len(basis) + 4 > min(len(columns.target), self.penalties.problem.count) or not np.isfinite(basis).all():
            return []
        basis = np.linalg.qr(basis.T)[0]
        rest = columns.target - basis @ (columns.target @ basis)
        frame, inner = np.c_[basis, rest], self.shared | form.inner

        reused = [term for use, values in inner.items() if len(values) for term in columns.with_law(use)]
        terms = [*self._fixed, *reused]
        design = np.concatenate([columns.plain[: len(self._fixed)], *(p[:1] for p in columns.of(tuple(reused), inner))])
        along, lengths = design @ frame, np.einsum("ij,ij->i", design, design)
        gains = along[:, -1] ** 2 / np.maximum(lengths - (along[:, :-1] ** 2).sum(axis=1), DEPENDENT * lengths + 1e-300)
        misfits = self.misfit(np.maximum(rest @ rest - np.fmax(gains, 0), 0))
        unpaid = np.array([use not in inner for use in self._fixed_uses], dtype=float)
        rough = (
            misfits
            + np.r_[self._fixed_penalties + self._holds @ unpaid, [self.penalties.of_first(t.degree) for t in reused]]
        )
        order = [j for j in np.argsort(rough).tolist() if terms[j] not in form.terms]
        half = self.tuning.offers // 2
        picks = [j for j in order if not terms[j].uses][:half] + [j for j in order if terms[j].uses][:half]
        offers = [(terms[j], {use: inner.get(use, np.zeros(0)) for use in terms[j].uses}, misfits[j]) for j in picks]
        offers += self._new_laws(form, frame)
        grown = [(tuple(sorted((*form.terms, term))), own, misfit) for term, own, misfit in offers]
        return [Form(terms, form.inner | own, score=misfit + self.penalty(terms)) for terms, own, misfit in grown]

    def _new_laws(self, form: Form, frame: Float[np.ndarray, "row basis+1"]) -> list[tuple[Term, Inner, float]]:
        """The best laws with constants to add, each moved from its grid point by a clipped step of Gauss-Newton."""
        columns, (entries, lengths, penalties) = self.columns, self._dictionary
        if not entries:
            return []
        self.penalties.problem.meter.count(150, 60 * len(entries) * frame.shape[1])
        shapes = [columns.site.arguments[k].dictionary[1] for k, _ in columns.blocks]
        along = np.concatenate([own @ block for own, block in zip(shapes, columns.smooth @ frame)], axis=1)
        (p0, p1, p2), inside = along[:, :, -1], along[:, :, :-1]
        g00, g01, g02, g11, g12, g22 = (
            length - np.einsum("ek,ek->e", inside[a], inside[b]) for length, (a, b) in zip(lengths, _PAIRS)
        )
        # The normal equations in a law's column and its two slopes, with the column eliminated.
        tiny = DEPENDENT * (lengths[0] + lengths[3] + lengths[5]) + 1e-300
        g00 = np.maximum(g00, tiny)
        s11, s12, s22 = g11 - g01**2 / g00 + tiny, g12 - g01 * g02 / g00, g22 - g02**2 / g00 + tiny
        q1, q2, determinant = p1 - g01 * p0 / g00, p2 - g02 * p0 / g00, s11 * s22 - s12**2
        c1, c2 = (s22 * q1 - s12 * q2) / determinant, (s11 * q2 - s12 * q1) / determinant
        d1, d2 = np.nan_to_num(np.array([c1, c2]) * g00 / (p0 - g01 * c1 - g02 * c2)).clip(-0.6, 0.6)
        length = g00 + 2 * (d1 * g01 + d2 * g02 + d1 * d2 * g12) + d1**2 * g11 + d2**2 * g22
        gains = (p0 + d1 * p1 + d2 * p2) ** 2 / np.maximum(length, tiny)
        misfits = self.misfit(np.maximum(frame[:, -1] @ frame[:, -1] - np.fmax(gains, 0), 0))
        found: dict[Term, tuple[Term, Inner, float]] = {}
        for j in np.argsort(misfits + penalties)[: 10 * self.tuning.offers].tolist():
            k, factor, (number, power, values) = entries[j]
            use = Use(number, (k,), self._copy + (Use(number, (k,), self._copy) in form.inner))
            term = Term(tuple(sorted(factor + (k,) * power)), (use,))
            if term not in found and use not in form.inner:
                grid = columns.site.arguments[k].grids[number]
                found[term] = term, {use: grid.moved(values, np.array([d1[j], d2[j]])[: len(values)])}, misfits[j]
            if len(found) == self.tuning.offers:
                break
        return list(found.values())

    @cached_property
    def _copy(self) -> int:
        """Tells this equation's new laws from the same laws, with other constants, in other equations.

        An equation may have a law twice, and the second then has the next number.
        """
        return 1 + max((use.copy for use in self.shared), default=-1)

    @cached_property
    def _dictionary(self) -> tuple[list, Float[np.ndarray, "pair entry"], Float[np.ndarray, " entry"]]:
        """Every law on its grid, times every factor: the entries, their columns' inner products and penalties."""
        entries, lengths = [], [np.zeros((len(_PAIRS), 0))]
        for (k, factor), block in zip(self.columns.blocks, self.columns.smooth):
            own, shapes = self.columns.site.arguments[k].dictionary
            shapes = shapes @ triangular(block.T).T
            entries += [(k, factor, entry) for entry in own]
            lengths.append(np.array([np.einsum("en,en->e", shapes[a], shapes[b]) for a, b in _PAIRS]))
        steps, uses = [self.penalties.of_first(k) for k in range(4)], self.penalties.of_use
        penalties = [steps[len(factor) + power + 1] + uses[number] for _, factor, (number, power, _) in entries]
        return entries, np.concatenate(lengths, axis=1), np.array(penalties)

    @cached_property
    def _fixed(self) -> list[Term]:
        """The terms that can be added with no constant; those of the present form that have some come after them."""
        return [term for term in self.columns.fixed if not any(use.law.constants for use in term.uses)]

    @cached_property
    def _fixed_penalties(self) -> Float[np.ndarray, " term"]:
        return np.array([self.penalties.of_first(term.degree) for term in self._fixed])

    @cached_property
    def _fixed_uses(self) -> list[Use]:
        return sorted({use for term in self._fixed for use in term.uses})

    @cached_property
    def _holds(self) -> Float[np.ndarray, "term use"]:
        """The penalty of each law in each term."""
        held = [[u in term.uses for u in self._fixed_uses] for term in self._fixed]
        return np.reshape(held, (len(self._fixed), len(self._fixed_uses))) * [
            self.penalties.of_use[u.number] for u in self._fixed_uses
        ]


_PAIRS = ((0, 0), (0, 1), (0, 2), (1, 1), (1, 2), (2, 2))


def _are_akin(one: Term, other: Term) -> bool:
    """Whether one law could stand for both: they differ in the powers of a single variable, or hold a law already."""
    differing = {k for k in {*one.monomial, *other.monomial} if one.monomial.count(k) != other.monomial.count(k)}
    return len(differing) == 1 or bool(one.uses or other.uses)


def _fitted(columns: Float[np.ndarray, "column row"], target: Float[np.ndarray, " row"]) -> tuple[np.ndarray, float]:
    """Least squares, straight from LAPACK since it is called thousands of times. A slight ridge keeps the rank full."""
    if not len(columns):
        return np.zeros(0), target @ target
    size = np.sqrt(np.einsum("ij,ij->i", columns, columns)) + 1e-300
    design = np.concatenate([columns / size[:, None], 1e-9 * np.eye(len(size))], axis=1)
    solved = dgels(design.T, np.concatenate([target, 0 * size]))[1]
    return solved[: len(size)] / size, solved[len(size) :] @ solved[len(size) :]
