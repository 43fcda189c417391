"""A fitted point as the search for laws sees it: variables along the solver's stages, and equations to rewrite.

Adding a function g to an equation moves the whitened residuals by W g, where W is linear: a quadrature against the
solver's adjoint, and then the elimination of the states.
"""

from collections import Counter
from functools import cached_property
from itertools import chain, combinations

import numpy as np
import sympy
import torch
from jaxtyping import Float
from torch import Tensor

from polyode.inference.elimination import eliminate
from polyode.inference.gauss_newton import Linearisation
from polyode.models.laws import LAWS, Range
from polyode.selection.laws.terms import NODES, Argument, Form, Inner, Term, Use
from polyode.solvers.least_squares import projected

WIDEST = 4  # variables in one equation's laws and their factors; with more, the three that it uses most
FEWEST_VALUES = 4  # of an input, or any function of it is a polynomial


class Site:
    """An equation is a direction of the candidates: one state's rate, or a flow that keeps the conserved totals."""

    def __init__(self, point: Linearisation, numbers: list[int]) -> None:
        """`numbers` are those of the laws that may be used."""
        self.point, self.numbers, problem = point, numbers, point.problem
        model, terms, path, fit = problem.model, problem.terms, point.path, point.fit
        self.z = terms.variables(path.points, path.drive, point.field.constants).T.cpu().numpy()
        self.names, self.unit = model.states + model.inputs, problem.units.variables
        directions, equation_of = np.unique(terms.direction.round(9), axis=0, return_inverse=True)
        self.directions, self.equation_of = directions, equation_of.ravel()

        # The laws that the model has already and may lose, and the same by their place among its variables.
        self.laws = [law for law in problem.variant.laws if set(law[2]) <= terms.users_of_constants.keys()]
        self.in_features: dict[int, Use] = {}
        inner: Inner = {}
        for number, arguments, constants in self.laws:
            use = Use(number, tuple(map(self.names.index, arguments)), len(inner))
            use = use if constants else use._replace(copy=0)
            self.in_features[model.variables.index(use.law.feature(arguments, constants))] = use
            inner[use] = np.array([point.field.constants[name] for name in constants])
        own = {name for _, _, constants in self.laws for name in constants}
        self.held = [name not in own for name in model.constants]

        self.forms: dict[int, Form] = {}
        for equation in range(len(directions)):
            places = np.flatnonzero(self.equation_of[fit.active] == equation)
            if len(places) or len(directions) <= len(model.states):
                found = tuple(self.term(column) for column in fit.active[places])
                values = fit.theta[places] / [self.feature_unit(column) for column in fit.active[places]]
                self.forms[equation] = Form(found, {u: inner[u] for term in found for u in term.uses}, values)

    def term(self, candidate: int) -> Term:
        factors = self._factors(candidate)
        uses = sorted(self.in_features[k] for k in factors if k in self.in_features)
        return Term(tuple(k for k in factors if k not in self.in_features), tuple(uses))

    def feature_unit(self, candidate: int) -> float:
        """A law is in the user's units here, and scaled in a candidate."""
        return float(np.prod([self.unit[k] for k in self._factors(candidate) if k in self.in_features]))

    def _factors(self, candidate: int) -> list[int]:
        exponents = self.point.problem.model.exponents[self.point.problem.terms.monomial[candidate]]
        return np.repeat(np.arange(len(exponents)), exponents).tolist()

    @cached_property
    def arguments(self) -> dict[int, Argument]:
        states, found = self.point.fit.x.T.cpu().numpy(), {}
        for k, (scaled, unit) in enumerate(zip(self.z[: len(self.names)], self.unit)):
            known = states[k] if k < len(states) else scaled
            varies = np.ptp(known) > 1e-6 and self.names[k] not in self.point.problem.model.differing
            if varies and len(np.unique(known.round(9))) >= FEWEST_VALUES:
                found[k] = Argument(scaled * unit, Range(known.min() * unit, known.max() * unit), unit, self.numbers)
        return found

    def profile(self, term: Term, inner: Inner) -> Float[np.ndarray, " point"]:
        values = self.z[list(term.monomial)].prod(axis=0)
        for use in term.uses:
            values = values * use.law(self._argument(use), inner.get(use, ()))
        return values

    def _argument(self, use: Use) -> Float[np.ndarray, " point"]:
        first, *others = (self.arguments[k].points for k in use.arguments)
        return first - sum(others)

    def variables_of(self, equation: int) -> list[int]:
        """If a law holds a variable, the terms that stand in for it hold that variable too."""
        if len(self.names) <= WIDEST:
            return list(range(len(self.names)))
        counts = Counter(np.flatnonzero(self.directions[equation]).tolist() * 2)
        for term in self.forms[equation].terms:
            counts.update([*term.monomial, *(k for use in term.uses for k in use.arguments * 9)])
        return sorted([k for k, _ in counts.most_common() if k < len(self.names)][: WIDEST - 1])

    def fixed_terms(self, equation: int) -> list[Term]:
        """Those with no constant inside: monomials, laws alone or times a variable, and laws times a sine."""
        problem, variables = self.point.problem, self.variables_of(equation)
        others = [
            k for k in range(len(self.z)) if k in self.in_features or (k < len(self.names) and k not in variables)
        ]
        columns = problem.terms.up_to(3)
        exponents = problem.model.exponents[problem.terms.monomial[columns]]
        wanted = (self.equation_of[columns] == equation) & ~exponents[:, others].any(axis=1)
        wanted &= ~problem.terms.featured[columns] | (problem.terms.unknowns.degree[columns] < 3)
        varying = [k for k in variables if k in self.arguments]
        uses = [Use(n, (k,)) for k in varying for n in self.arguments[k].numbers if not LAWS[n].constants]
        for use in (Use(n, pair) for n in self.numbers if LAWS[n].of_difference for pair in combinations(varying, 2)):
            difference = self._argument(use)
            uses += [use] * use.law.applies_to(Range(difference.min(), difference.max()))
        given = {v for k, v in enumerate(problem.model.variables) if k not in self.in_features}
        hidden = set(range(problem.model.measured, len(problem.model.states)))  # these are in no unit of angle
        uses = [use for use in uses if use.law.domain != "angular" or not hidden & set(use.arguments)]
        uses = sorted(use for use in uses if self.feature(use, ()) not in given)
        sines = {use for use in uses if use.law.domain == "angular" and not use.law.of_difference}
        return [
            *map(self.term, columns[wanted]),
            *(Term((), (use,)) for use in uses),
            *(Term((k,), (use,)) for use in uses for k in variables if use.law.times_x or (k,) != use.arguments),
            *(Term((), pair) for pair in combinations(uses, 2) if sines & set(pair)),
        ]

    def feature(self, use: Use, constants: tuple[str, ...]) -> sympy.Expr:
        return use.law.feature([self.names[k] for k in use.arguments], constants)

    def jacobian(self, equation: int, profiles: Float[np.ndarray, "column point"]) -> Tensor:
        """(node, state, column): of the segments' ends, when each profile is added to the equation."""
        path, tensor = self.point.path, self.point.problem.samples.tensor
        self.point.problem.meter.count(30, profiles.size * (2 + path.end.shape[1]))
        if not len(profiles):
            return path.none
        direction = tensor(self.directions[equation]).expand(len(profiles), -1)
        profiles = np.nan_to_num(profiles, posinf=0, neginf=0)
        return path.parameter_jacobian(direction, tensor(profiles), tensor(np.arange(len(profiles))))

    def directions_of(self, form: Form) -> Float[np.ndarray, "column point"]:
        """How an equation can change without a change of form: by each term, and by each constant of a law."""
        found = [self.profile(term, form.inner) for term in form.terms]
        for use, values in form.inner.items():
            for step in 1e-20j * np.diag(np.abs(values) + (values == 0)):
                moved = [self.profile(term, form.inner | {use: values + step}).imag for term in form.terms]
                found.append(1e20 * form.coefficients @ np.array(moved))
        return np.reshape(found, (-1, self.z.shape[1]))

    def monomials_of(self, equation: int) -> Float[np.ndarray, "column point"]:
        plain = [self.profile(term, {}) for term in self.fixed_terms(equation) if not term.uses]
        return np.reshape(plain, (-1, self.z.shape[1]))

    def regression(self, own: Tensor, free: list[Tensor]) -> tuple[np.ndarray, np.ndarray]:
        """The design of the columns `own` and its target, once the `free` ones have explained what they can."""
        point, active = self.point, len(self.point.fit.active)
        present = point.parameter_jacobian[:, :, :active] @ point.problem.samples.tensor(point.fit.theta[:active, None])
        jacobian = torch.cat([own, present, *free, point.parameter_jacobian[:, :, active:]], dim=2)
        width, columns = own.shape[2], jacobian.shape[2]
        point.problem.meter.count_elimination(len(jacobian) * jacobian.shape[1], jacobian.shape[1], columns)
        triangle = eliminate(point.problem.samples, point.measurements, point.continuity, jacobian).triangle
        triangle = np.nan_to_num(triangle, posinf=0, neginf=0)
        held = triangle[:, width + 1 : -1][:, [True] * sum(part.shape[2] for part in free) + self.held]
        return projected(triangle[:, :width], triangle[:, width] - triangle[:, -1], held)


class Columns:
    """Every term that one equation may have, as a column of a regression.

    A law with constants is a weighted sum of a block of columns: its argument's cardinal functions, times a factor.
    """

    def __init__(self, site: Site, equation: int, own: Form, free: list[Tensor], narrow: bool) -> None:
        """If `narrow`, a term with a law has the same variables as one of the equation's `own`, or a difference."""
        self.site, variables, used = site, site.variables_of(equation), [term.variables for term in own.terms]
        self.blocks = {
            (k, factor): number
            for number, (k, factor) in enumerate(
                (k, factor)
                for k in variables
                if k in site.arguments and site.arguments[k].grids
                for factor in [(), *((other,) for other in variables if other != k)]
                if not narrow or {k, *factor} in used
            )
        }
        terms = site.fixed_terms(equation)
        if narrow:
            terms = [t for t in terms if not t.uses or t.variables in used or t.uses[0].law.of_difference]
        fixed = dict.fromkeys([*terms, *(term for term in own.terms if not self._block(term))])
        self.fixed = {term: number for number, term in enumerate(fixed)}
        # A block at a time: a profile is far longer than its column, with a value for each stage of each substep.
        chunks = (list(fixed)[first : first + NODES] for first in range(0, len(fixed), NODES))
        profiles = chain(
            (np.array([site.profile(term, own.inner) for term in chunk]) for chunk in chunks),
            (site.arguments[k].cardinal * site.z[list(factor)].prod(axis=0) for k, factor in self.blocks),
        )
        jacobian = torch.cat([site.point.path.none, *(site.jacobian(equation, each) for each in profiles)], dim=2)
        design, self.target = site.regression(jacobian, free)
        self.plain: Float[np.ndarray, "term row"] = np.ascontiguousarray(design.T[: len(fixed)])
        self.smooth = np.ascontiguousarray(design.T[len(fixed) :]).reshape(-1, NODES, len(design))

    def _block(self, term: Term) -> tuple[int, tuple[int, ...]] | None:
        if len(term.uses) != 1:
            return None
        use = term.uses[0]
        key = use.arguments[0], tuple(k for k in term.monomial if k != use.arguments[0])
        return key if key in self.blocks and use.number in self.site.arguments[key[0]].grids else None

    def with_law(self, use: Use) -> list[Term]:
        """The terms in which a law with constants may stand."""
        k = use.arguments[0]
        factors = [factor for argument, factor in self.blocks if argument == k]
        found = [
            Term(tuple(sorted(factor + own)), (use,)) for factor in factors for own in [(), (k,)][: 1 + use.law.times_x]
        ]
        return [term for term in found if self._block(term)]

    def of(self, terms: tuple[Term, ...], inner: Inner) -> list[Float[np.ndarray, "1+constant row"]]:
        """Each term's column, and then its change for one cell of each of its law's constants."""
        shapes: dict[Use, np.ndarray] = {}
        found = []
        for term in terms:
            if (place := self.fixed.get(term)) is not None:
                found.append(self.plain[place, None])
                continue
            use, block = term.uses[0], self._block(term)
            assert block is not None
            argument = self.site.arguments[block[0]]
            if use not in shapes:
                shapes[use] = argument.shapes(use.number, inner[use])
            values = shapes[use]
            if own := len(term.monomial) - len(block[1]):
                values = values * (argument.nodes / argument.unit) ** own
            found.append(values @ self.smooth[self.blocks[block]])
        return found
