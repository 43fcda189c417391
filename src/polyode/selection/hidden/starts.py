"""Where the search for an inferred state's equation starts. Each kind of start finds what the other misses."""

from collections.abc import Iterable, Iterator

import numpy as np
from jaxtyping import Bool

from polyode.inference.estimation import first_noise
from polyode.inference.gauss_newton import Linearisation, descend
from polyode.inference.guesses import guess
from polyode.inference.noise import FLOOR
from polyode.inference.problem import Problem
from polyode.models.units import root_mean_square
from polyode.selection.starts import dense_start, sparse_start, with_hidden

Mask = Bool[np.ndarray, " candidate"]

DRAINS = (1.0, 5.0)  # rates, over the pace of the measured states
TRIALS = 6  # steps, after which the better of them is kept


def regressions(problem: Problem) -> Iterator[Linearisation]:
    """The inferred states account for all of the rates that they enter, and a sparse regression follows them."""
    tuning, curves, met = problem.tuning, [problem.smooth], set()
    if (problem.smooth.level > tuning.faint * problem.spread).any():
        curves.append(problem.interpolant)
    for curve in (with_hidden(problem, curve) for curve in curves):
        for degree in range(tuning.first_degree, 0, -1):
            if len(columns := problem.terms.up_to(degree)) <= tuning.working_set or degree < 3:
                point = sparse_start(problem, columns, curve)
                if point.fit.subset not in met:
                    met.add(point.fit.subset)
                    yield point
        if all(problem.model.exponents[j].sum() == 1 for _, j in problem.entries.values()):
            yield dense_start(problem, problem.terms.up_to(1), curve)


def flows(problem: Problem) -> Iterator[Linearisation]:
    """Each inferred state drains through its entry, as an amount does, and is fed by the inputs alone."""
    terms, own = problem.terms, _in_equations(problem, problem.entries)
    exponents, x = problem.model.exponents, problem.smooth.values
    factors = np.prod(x[:, None] ** exponents[[j for _, j in problem.entries.values()], : x.shape[1]], axis=2)
    if (factors.min(axis=0) > -problem.tuning.signed * factors.max(axis=0)).all():
        drains = np.any(
            [_in_equations(problem, [k]) & (terms.monomial == j) for k, (_, j) in problem.entries.items()], 0
        )
        fed = own & (terms.unknowns.degree == 1) & exponents[terms.monomial, x.shape[1] :].any(axis=1)
        for lowest in (1, 0):  # without a constant, and with one
            yield from _drained(problem, drains, fed, lowest)


def filters(problem: Problem) -> Iterator[Linearisation]:
    """Each inferred state decays, and is fed by every quadratic term in the measured states and the inputs."""
    terms, own = problem.terms, _in_equations(problem, problem.entries)
    exponents, equation = problem.model.exponents[terms.monomial], terms.direction.argmax(axis=1)
    decays = own & (exponents.sum(axis=1) == 1) & (exponents[np.arange(len(own)), equation] == 1)
    fed = own & (terms.unknowns.degree <= 2) & ~exponents[:, list(problem.entries)].any(axis=1)
    if fed.sum() < problem.count / problem.tuning.fewest_per_term:
        yield from _drained(problem, decays, fed, 1)


def _drained(problem: Problem, drains: Mask, fed: Mask, lowest: int) -> list[Linearisation]:
    """With these terms for the inferred states, linear ones where they enter, and a regression's elsewhere.

    Once the rate of draining is given, that is nearly a linear problem, so it needs no guess of the inferred states.
    """
    terms, inferred, degree = problem.terms, list(problem.entries), problem.terms.unknowns.degree
    plain = ~problem.model.exponents[terms.monomial][:, inferred].any(axis=1) & ~_in_equations(problem, inferred)
    entered, values = _in_equations(problem, [i for i, _ in problem.entries.values()]), np.zeros(len(degree))
    if len(others := np.flatnonzero(plain & ~entered & (degree <= 2))):
        rest = sparse_start(problem, others, problem.smooth).fit
        values[rest.active] = rest.theta[: len(rest.active)]
    linear = plain & entered & (degree >= lowest) & (degree <= 1)
    active = np.union1d(np.flatnonzero(drains | fed | linear | (values != 0)), terms.up_to(-1))
    place = terms.direction.argmax(axis=1) - inferred[0]  # in a chain of hidden states
    rates = abs(terms.offset[problem.entries[inferred[0]]]) * problem.tuning.rate_ratio**place
    rises = root_mean_square(problem.samples.rises(problem.smooth.values), FLOOR)
    noise, x = first_noise(problem, rises * problem.has_process_noise), problem.states_along(problem.smooth)
    points = []
    for factor in DRAINS:
        theta = np.r_[(values - factor * rates * drains)[active], guess(problem)]
        if (point := Linearisation.fresh(problem, active, theta, x, noise)).cost < np.inf:
            points.append(descend(point.moved(0 * theta), TRIALS))
    return sorted(points, key=lambda point: point.result.deviance)[:1]


def _in_equations(problem: Problem, states: Iterable[int]) -> Mask:
    return np.isin(problem.terms.direction.argmax(axis=1), list(states))
