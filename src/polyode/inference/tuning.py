"""The constants that steer a fit. Scores and penalties are in units of deviance: twice the natural log of odds."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from math import inf
from numbers import Integral, Real
from typing import Any

from polyode.data.names import unknown
from polyode.errors import InputError


@dataclass(frozen=True)
class Tuning:
    """None needs changing for a fit. They are here so that an experiment can sweep them, or switch a rule off."""

    # The prior on a model's terms.
    effect: float = 0.04  # a term that belongs typically moves a state by this share of its spread
    any_term_penalty: float = 6.0  # the data may be pure noise
    cubic_penalty: float = 6.0  # most known models are quadratic. It applies, like the next, if the degree is open
    higher_penalty: float = 4.0  # for the fourth degree, and again for the fifth
    law_penalty: float = 6.0  # for each law that is no polynomial, beside its rarity among laws
    small_library: float = 10.0  # monomials up to degree 2. With more variables an equation is no longer
    offset: float = 5.0  # a variable whose mean is this many times its spread is on a scale with an arbitrary zero
    fewest_independent: float = 20.0  # residuals count as this many, however alike, or a law's clean data get no terms
    fewest_per_term: float = 4.0  # and as this many for each term
    hidden_penalty: float = 6.0  # for each state that was not measured, besides its terms and its starts
    idle_penalty: float = 30.0  # if it only says that runs differ, as real ones do, or its terms are not identified

    # The noise.
    white: float = 1.7  # standard errors of autocorrelation, beyond which noise with memory is tried
    fadings: float = 8.0  # times that a correlated error must fade in a run, or it is a misfit and no sensor's noise
    most_growth: float = 0.4  # an error of more than this share of the value is a poor model's, not a measurement's
    least_level: float = 0.03  # a measurement error is at least this share of the process noise
    spike: float = 5.0  # a value this many local steps from its neighbours' median is left out of the first smoothing
    astray: float = 0.4  # a solution that misses the data by this share of their spread no longer follows them
    faint: float = 0.07  # above this share of the spread, noise can hide a wrong model, or be misread dynamics
    memory_prior: float = 0.4  # the prior probability of correlated sensor noise or of process noise
    gradual: float = 5.0  # the factor by which the process noise is lowered, where it cannot be dropped at once
    suspect: float = 2.0  # standard deviations, past which a short table's worst value is tried as an outlier
    least_range: float = 5.0  # a column within this factor cannot tell relative errors from additive ones
    ruled_out: float = 14.0  # a kind of noise that is this much worse has no part in the intervals

    # The search.
    budget: float = 4.0  # of work, about in seconds for a small table. It grows with the table
    variants: float = 6.0  # times that budget, for all the variants together
    trailing: float = 0.1  # of that budget, for one step of a search that is behind the best model
    first_degree: int = 3  # of the first starts
    reach: float = 2  # degrees searched above the highest in use, since odd or even powers may be missing
    trusted: float = 60.0  # samples' worth of trust in the regression that starts a search: its errors are correlated
    long: float = 5.0  # terms an equation. More in a start are likely to be large ones that cancel
    dense_columns: float = 110  # a start with every term, if there are no more than this
    working_set: float = 300  # more candidates than this are first screened equation by equation
    refits: float = 4  # of the proposals of one round
    margin: float = 6.0  # the linear problem misjudges a close rival's score by up to about this
    far: float = 60.0  # a score this much worse than the best is not made up by a better noise model alone
    catch_up: float = 0.1  # a search that is far behind must expect to make up this share of its lag in one round
    confirmations: float = 2  # further starts that must lead to the same model before the rest are spared
    precise: float = 3e3  # a short model leaves only a solver's error, if the noise is this far under a `visible` miss
    computed: float = 100.0  # data whose noise is this far under it may come from a solver, and hold its artefacts
    artefact: float = 30.0  # times such data's error, under which a term's effect may be an artefact
    equal: float = 2.0  # deviances this close fit equally
    screening: float = 300  # samples' worth of trust in the regression that shortlists candidates, since refits decide

    # A given model's constants.
    starts: float = 4.0  # times (unknowns + 2)²: so many starts in vain end the screen of a given model's constants
    sign_penalty: float = 2.0  # for each value: against the signs as written, the screen must leave 1/e of the misfit
    finalists: int = 3  # the minima of a screen that are fitted in full
    few: float = 60  # among fewer values, a given model's wrong constants or a wild value may pass for noise
    unnatural: float = 10.0  # a solution whose constant is this many times further above its natural size loses a tie
    distinct: float = 0.5  # minima are distinct if a constant differs by this much in its log
    vague: float = 10.0  # the standard deviation of a constant's log about its guess: over four decades

    # Laws.
    beam: int = 10  # forms with laws that are kept of each size, and half as many without
    offers: int = 8  # laws with constants that are offered to each form, and half as many of each other kind of term
    tuned: int = 24  # of the additions to those forms, the ones whose constants are tuned
    longest: int = 6  # terms in an equation that is built from nothing
    law_proposals: int = 3  # models with laws, from each leader, that are fitted in full

    # Hidden states.
    widest: float = 10  # measured states, beside which a hidden one is sought unasked
    entries: int = 24  # places for the new state that are tried in one round
    kept_starts: int = 4  # of their starts, those whose search goes on
    refined: int = 2  # entries whose coordinates are searched
    short_search: float = 0.1  # of the budget, for one short search
    unflawed: float = 0.25  # of the budget, for all of them, where noise accounts for the leader's residuals
    mimic: float = 2  # a model with more parameters than this for each state may be mimicking a hidden one
    signed: float = 0.1  # an entry whose factor falls below zero by this share of its peak is no flow
    rate_ratio: float = 3.0  # of two hidden states' first rates: equal ones could not be told apart
    steady: float = 0.03  # of a state's variation in a run, that a conserved sum with it may keep
    dip: float = 0.01  # of its peak, that an estimated amount may fall below zero

    # Runs that differ.
    varied: int = 3  # terms that are tried as varying, of those that promise most
    most_varying: float = 6  # terms that may vary at once

    # Doubts and bands.
    sure: float = 0.9  # a chosen term that is less probable is in doubt
    possible: float = 0.3  # and so is the absence of one that is more probable
    structure: float = 10.0  # by this much a description with no structure must beat the model, to raise a doubt
    visible: float = 0.01  # a systematic miss under this share of the spread is put down to no missing mechanism
    slight: float = 0.001  # and one under this share raises no doubt
    explained: float = 0.6  # a model that explains less of a state's variance raises one
    short: float = 40  # rows in a run, under which noise with memory cannot be told from a missing mechanism
    unseen: float = 0.3  # the share of a band's draws that have one more simple term, which the data could hide
    systematic: float = 2.0  # under the objective "segments", residuals inflated less than this pass for noise
    series: float = 1e-5  # a miss down to this share of the spread counts, if the model looks like a truncated series
    false_alarm: float = 0.003  # the chance that a right start is doubted
    least_odds: float = 1e-3  # a variant that is less likely has no part in probabilities and bands

    def __post_init__(self) -> None:
        for field in fields(self):
            name, value = field.name, getattr(self, field.name)
            if not (isinstance(value, Real) and 0 <= float(value) <= inf):
                raise InputError(f"tuning.{name} must be a number that is not negative.")
            if field.type is int and not (isinstance(value, Integral) and int(value) > 0):
                raise InputError(f"tuning.{name} must be a whole number above 0.")
        for name, least in {"budget": 0, "starts": 0, "gradual": 1}.items():
            if not least < getattr(self, name) < inf:
                raise InputError(f"tuning.{name} must be finite, and above {least}.")

    @classmethod
    def of(cls, given: Mapping[str, Any] | None) -> "Tuning":
        names = [field.name for field in fields(cls)]
        for name in set(given or ()) - set(names):
            raise InputError(unknown("tuning constant", name, names))
        return cls(**(given or {}))
