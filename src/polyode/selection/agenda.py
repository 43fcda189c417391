"""Which starts a search makes, in what order, and which it can spare."""

from polyode.inference.gauss_newton import Fit
from polyode.inference.noise import FLOOR
from polyode.inference.problem import Problem
from polyode.inference.settling import follows
from polyode.selection.criterion import signal_to_noise
from polyode.selection.neighbourhood import WORKING_SET
from polyode.selection.starts import LONG
from polyode.selection.state import Incumbent, Task

FIRST_DEGREE = 3  # most known models are at most cubic
LAST_START = 5  # above this degree, a search is only widened
REACH = 2  # degrees searched above the highest in use, since odd or even powers may be missing
DENSE_COLUMNS = 110  # a dense fit of more costs more than it finds
CLEAR = 0.07  # with noise above this share of the spread, a wrong model can also leave white residuals
PRECISE = 3e3  # a short model this sharp leaves only a solver's error, white or not
FEW = 60  # among so few measurements even a wrong model leaves white residuals, and starts are cheap
CONFIRMATIONS = 2  # further starts that must lead to the same model before the rest are spared


def search_agenda(problem: Problem) -> tuple[Task, ...]:
    """Starts in order of promise, each followed by a look at higher degrees."""
    terms, top = problem.terms, int(problem.terms.unknowns.degree.max(initial=0))
    starts = _starts(problem, top, plain=False)
    if terms.featured.any() and not terms.featured.all():
        # Features mimic powers closely, and among so many a polynomial model is easily missed.
        starts[1:1] = _starts(problem, min(top, FIRST_DEGREE), plain=True)[:4]
    if (problem.smooth.level > CLEAR * problem.spread).any():
        # The smoother takes coarsely sampled dynamics for noise, and no search leads back from there.
        starts += [start._replace(interpolating=True) for start in _starts(problem, min(top, FIRST_DEGREE), False)[:4]]
    starts.append(Task("empty start", starts[0].number))
    return tuple(task for start in starts for task in (start, Task("widen", top)))


def _starts(problem: Problem, top: int, plain: bool) -> list[Task]:
    sizes = [len(problem.terms.up_to(degree, plain)) for degree in range(min(top, LAST_START) + 1)]
    first = min(top, FIRST_DEGREE)
    while first > 2 and sizes[first] > WORKING_SET:
        first -= 1
    usual, starts = list(range(max(first - 1, 1), first + 1)) or [0], []
    for degrees in [usual, *([k] for k in range(1, len(sizes)) if k not in usual)]:
        starts += [Task("sparse start", k, plain) for k in reversed(degrees)]
        starts += [Task("dense start", k, plain) for k in degrees if sizes[k] <= min(DENSE_COLUMNS, problem.count)]
    return starts


def worth_starting(problem: Problem, best: Incumbent, start: Task) -> bool:
    """Whether this start might still beat the best model so far."""
    degree = start.number
    if start.interpolating:
        return not is_explained(problem, best.fit) and best.fit.noise.total.max() > problem.interpolant.level.min()
    precise = signal_to_noise(problem, best.fit.noise) > PRECISE and len(best.fit.active) <= LONG * len(problem.spread)
    if precise and not best.rivalled:
        return False
    if not (is_white(best.fit) and follows(problem, best.fit.noise)) or problem.count < FEW:
        # Sparse starts can agree on one mistake, so a small dense one is always made.
        spared = start.kind != "dense start" or degree >= FIRST_DEGREE
        confirmed = spared and _is_faint(problem, best.fit) and best.confirmations >= CONFIRMATIONS
        return not confirmed and degree <= reach(problem, best.fit)
    used = problem.terms.degree(best.fit.active)
    settled = (is_explained(problem, best.fit) and not best.rivalled) or best.confirmations >= CONFIRMATIONS
    return not settled and min(used, 2) <= degree <= max(used, FIRST_DEGREE)


def reach(problem: Problem, fit: Fit) -> int:
    """The highest degree worth searching from this fit."""
    unknowns = problem.terms.unknowns
    if not unknowns.open_degree:
        return int(unknowns.degree.max(initial=0))
    return max(problem.terms.degree(fit.active) + REACH, FIRST_DEGREE)


def is_white(fit: Fit) -> bool:
    """Whether the residuals are white noise, or rounding error."""
    return fit.noise.deterministic or fit.noise.total.max() < 30 * FLOOR


def is_explained(problem: Problem, fit: Fit) -> bool:
    return is_white(fit) and _is_faint(problem, fit)


def _is_faint(problem: Problem, fit: Fit) -> bool:
    return bool((fit.noise.total < CLEAR * problem.spread)[problem.measured].all())
