"""What the data do not settle. Each doubt says what was seen, how large it is, and the likeliest remedy."""

from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Bool
from scipy.special import fdtrc

from polyode.inference.gauss_newton import Linearisation
from polyode.inference.problem import Problem
from polyode.models.variables import is_fitted
from polyode.results.equations import Doubt, Equations
from polyode.results.findings import place_of
from polyode.results.notation import PLAIN
from polyode.selection.averaging import Posterior, terms_of
from polyode.selection.state import FitState, Incumbent

APART = 5.0  # standard deviations between two values of a constant that are not one solution
NAMED = 4  # terms in one message
FLAWS = {  # by the kind of pattern: what is seen in the errors, and the remedy
    "past": ("follow a pattern in time", "A state or an input may be missing (for an oscillating signal, try order=2)"),
    "state": ("depend on the state", "A term may be missing that is of a higher degree, or is no polynomial"),
    "input": ("follow the inputs' past", "An input may act through a state that was not measured"),
    "run": ("differ from run to run", "A constant may differ between the runs (see prior.varying)"),
    "jumps": ("are mostly in a few steps", "Something may act at those times that is not among the inputs"),
}


def doubts_of(problem: Problem, state: FitState, equations: Equations, posterior: Posterior) -> tuple[Doubt, ...]:
    assert state.best is not None
    best = state.best
    rivals = (
        _rivals(problem, best, equations, posterior),
        _aliases(problem, best, equations),
        _second_solution(best, equations),
        _other_variant(problem, state),
    )
    poor = _no_terms(equations) or _contradicted_start(problem, best) or _explains_little(problem, best, equations)
    messages = {
        "unexplained": poor or _failed_shards(problem, state) or _flaw(problem, best),
        "rivals": " ".join(filter(None, rivals)),
        "unidentified": _unidentified(equations),
        "noise": _short_memory(problem, best),
        "outliers": _outliers(problem, equations),
        "unfinished": _unfinished(state) or _unconverged(problem, best),
    }
    return tuple(Doubt(kind, message) for kind, message in messages.items() if message)


def explained_shares(problem: Problem, best: Incumbent) -> np.ndarray:
    """Of each column's variance, that the model predicts one step ahead."""
    return 1 - best.fit.noise.relative(problem).clip(max=1) ** 2


def _no_terms(equations: Equations) -> str:
    if equations.size > len(equations.rate_of):
        return ""
    return (
        "No dynamics were found, so the equations have no terms. If the states change faster than the sampling, "
        "sample more often. Otherwise a state or an input may be missing (for an oscillating signal, try order=2)."
    )


def _explains_little(problem: Problem, best: Incumbent, equations: Equations) -> str:
    shares = explained_shares(problem, best)
    if shares.min() >= problem.tuning.explained:
        return ""
    name = PLAIN.name(problem.data.names[shares.argmin()])
    causes = ["the runs may differ"] * (len(problem.data) > 1) + ["an input or a state may be missing"]
    return (
        f"The model explains only {shares.min():.0%} of the variance of {name}. If it changes faster than the "
        f"sampling, sample more often. Otherwise {', or '.join(causes)}."
    )


def _contradicted_start(problem: Problem, best: Incumbent) -> str:
    """An F test of each measured state's declared starts against free ones: the noise's level can absorb their miss."""
    model, samples = problem.model, problem.samples
    fixed = [name for name, start in model.start_formulas.items() if not is_fitted(model, start)]
    for state in (i for i in range(model.measured) if model.states[i] in fixed):
        point, freed = Linearisation.at(problem, best.fit), samples.known_start.clone()
        freed[:, np.arange(freed.shape[1]) != state] = False
        weights = replace(point.weights, continuity=point.weights.continuity * torch.where(freed, 1e-8, 1.0))
        eased, count = replace(point, weights=weights), int(freed.sum())
        held, free = (each.predicted(each.full_step) + point.weights.quiet for each in (point, eased))
        freedom = problem.count - len(best.fit.theta) - count
        moved = eased.outcome()[0][:, : freed.shape[1]] - best.fit.x
        miss = float(moved[freed].square().mean().sqrt()) / problem.spread[state]
        chance = fdtrc(count, freedom, (held / free - 1) * freedom / count)
        if miss > problem.tuning.visible and chance < problem.tuning.false_alarm:
            return (
                f"The data contradict the given start of {PLAIN.name(model.states[state])}, by {100 * miss:.2g}% of "
                "its spread. If it holds before the first row, give prior.start_time; otherwise leave it to be fitted."
            )
    return ""


def _failed_shards(problem: Problem, state: FitState) -> str:
    if not (state.totals and state.totals.failed):
        return ""
    return (
        f"The model blows up, or is undefined, on {state.totals.failed} of the {len(problem.shards)} parts in which "
        "the data were fitted, and those were left out. Look in the data for a jump or for wild values."
    )


def _flaw(problem: Problem, best: Incumbent) -> str:
    misses, given = best.fit.noise.relative(problem), not problem.terms.searched
    if best.flaw:
        kind, column = best.flaw.kind, int(problem.measured[: best.flaw.column].sum())
    elif best.memory or (
        problem.method.objective == "segments" and best.criterion.inflation > problem.tuning.systematic
    ):
        kind, column = "past", int(misses.argmax())
    else:
        return ""
    degree = problem.terms.degree(best.fit.active)
    series = not given and degree >= min(problem.terms.unknowns.degree.max(), 4)
    stochastic = not best.fit.noise.deterministic and problem.method.objective == "latent"
    long = len(best.fit.active) > problem.tuning.long * len(misses)  # a solver's error leaves a short model
    if misses.max() < (problem.tuning.series if series or stochastic or long else problem.tuning.slight):
        return ""
    column = column if misses[column] > misses.max() / 3 else int(misses.argmax())
    seen, remedy = FLAWS[kind]
    if kind == "past" and len(problem.data) > 1 and not (problem.terms.searched or problem.model.differing):
        remedy = f"{FLAWS['run'][1]}, or a state or an input may be missing"
    remedy = FLAWS["state"][1] if series and misses.max() < problem.tuning.visible else remedy
    return (
        f"The {'given model' if given else 'best model'} misses {PLAIN.name(problem.data.names[column])} by "
        f"{100 * misses[column]:.2g}% of its spread{' in each step' * stochastic}, and its errors {seen}. {remedy}."
    )


def _short_memory(problem: Problem, best: Incumbent) -> str:
    noise, rows = best.fit.noise, problem.samples.longest
    if noise.white or best.flaw or rows >= problem.tuning.short or problem.method.objective != "latent":
        return ""
    miss = noise.relative(problem).max()
    return "" if miss < problem.tuning.series else (
        f"The errors, of {100 * miss:.2g}% of the spread, persist from row to row. In runs of {rows} rows, noise with "
        "memory cannot be told from a missing term or state. Longer runs would tell."
    )  # fmt: skip


def _outliers(problem: Problem, equations: Equations) -> str:
    """A lone wild value inside a run is a slip. One at its end, or several together, may be real."""
    assert equations.noise is not None
    outliers, data = equations.noise.outliers, problem.data
    for run, row, column in outliers.tolist():
        rows = np.flatnonzero(np.isfinite(data.values[run][:, column]))
        same = np.searchsorted(rows, outliers[(outliers[:, 0] == run) & (outliers[:, 2] == column), 1])
        place = np.searchsorted(rows, row)
        at_end, crowded = data.times[run][row] in data.times[run][rows[[0, -1]]], (np.abs(same - place) <= 1).sum() > 1
        if at_end or crowded or len(same) > max(1, len(rows) / 5):
            where = "at the end of its run" if at_end else "one of several together"
            return (
                f"{place_of(data, run, row, column)} was set aside as an outlier, but it is {where}, and may be real. "
                "Check it, and if it is, the model lacks what caused it; outliers=False keeps every value."
            )
    return ""


def _unfinished(state: FitState) -> str:
    if not state.cut_short:
        return ""
    return (
        "The search used up its budget of work, so this is only the best model that it met. "
        "A lower degree, fewer columns or prior knowledge would narrow it."
    )


def _unconverged(problem: Problem, best: Incumbent) -> str:
    """Under process noise the estimate is rightly not the least-squares one. Exact data leave only rounding."""
    noise = best.fit.noise
    exact = (noise.total / problem.spread).max() < problem.tuning.series / 100
    if problem.terms.searched or not noise.deterministic or exact:
        return ""
    if (gain := Linearisation.at(problem, best.fit).shortfall / 2) < 1:
        return ""
    return (
        f"The fit stopped short of a minimum: the log likelihood could still rise by about {gain:.2g}, so the "
        "constants and their intervals may be wrong. prior.guesses or prior.bounds would help it."
    )


def _rivals(problem: Problem, best: Incumbent, equations: Equations, posterior: Posterior) -> str:
    if not problem.terms.searched:
        return ""
    chosen, probability, tuning = equations.coefficients != 0, posterior.probabilities(problem), problem.tuning
    weak, likely = chosen & (probability < tuning.sure), ~chosen & (probability > tuning.possible)
    if not (weak.any() or likely.any()):
        return ""
    others = ~chosen & (probability >= min(tuning.possible, max(probability[~chosen].max(initial=0), 0.05)))
    parts = [f"{_named(equations, weak)} may not belong"] if weak.any() else []
    parts += [f"{_named(equations, others)} may be missing"] if others.any() else []
    return (
        f"Several models fit about equally well, and this one has a probability of "
        f"{posterior.models.get(best.fit.subset, 0):.2f}: {', and '.join(parts)}. The ladder of alternatives shows "
        "them, and a run from another start would help to tell them apart."
    )


def _other_variant(problem: Problem, state: FitState) -> str:
    """One that differs only in its noise or its inputs' joins has the same equations."""
    for other in [
        each for each in state.finished if problem.under(each.variant).variant.request != problem.variant.request
    ][:1]:
        if 1 / (1 + (odds := np.exp((state.score - other.score) / 2))) < problem.tuning.sure:
            label = problem.under(other.variant).variant.label
            return f"{label[0].upper()}{label[1:]} fits nearly as well, with odds of {odds:.2f}. The ladder shows it."
    return ""


def _aliases(problem: Problem, best: Incumbent, equations: Equations) -> str:
    """Where the data lie on a curve or surface, a term can be traded for others with no loss at all."""
    own, other = terms_of(problem, best.fit.subset), terms_of(problem, best.aliased)
    if not (best.aliased and (own & ~other).any()):
        return ""
    return (
        f"Several models fit equally well along these data, where {_named(equations, own & ~other)} can be traded for "
        f"{_named(equations, other & ~own) or 'a change in the other terms'}. The data lie on one curve or surface, "
        "as a single orbit or a conserved total does. A run from a different start would tell the models apart."
    )


def _second_solution(best: Incumbent, equations: Equations) -> str:
    """Another start may have found other constants that fit as well, as when two rates in series are swapped."""
    for theta in [] if best.equals is None else best.equals:
        stds, own = equations.stds()[equations.size :], best.fit.theta
        apart = np.abs(theta - own) > np.maximum(APART * stds, np.maximum(np.abs(theta), np.abs(own)) / 2)
        if apart.any():
            values = [f"{PLAIN.name(k)} = {v:.3g}" for k, v, far in zip(equations.constants, theta, apart) if far]
            return f"Another solution fits equally well, with {', '.join(values)}. prior.guesses chooses between them."
    return ""


def _unidentified(equations: Equations) -> str:
    lost = np.isinf(equations.stds())
    terms = np.zeros(equations.coefficients.shape, dtype=bool)
    terms[equations.coefficients != 0] = lost[: equations.size]
    constants = [PLAIN.name(name) for name, gone in zip(equations.constants, lost[equations.size :]) if gone]
    if not lost.any():
        return ""
    return (
        f"The data cannot identify {', '.join(constants) or _named(equations, terms)}: other values fit just as well. "
        "Give one of them a value, or measure more."
    )


def _named(equations: Equations, terms: Bool[np.ndarray, "state monomial"]) -> str:
    places, variables = np.argwhere(terms), equations.variables
    names = [
        f"{PLAIN.monomial(variables, equations.exponents[j].tolist()) or 'a constant'} in "
        f"{equations.transition.left_side(PLAIN, equations.states[i], equations.time)}"
        for i, j in places[:NAMED]
    ]
    names += [f"{len(places) - NAMED} more"] * (len(places) > NAMED)
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
