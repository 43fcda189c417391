"""How far to trust a fit, why, and what to do next, in plain words."""

from dataclasses import dataclass

import numpy as np

from polyode.results.equations import Equations
from polyode.results.scoring import Score

POOR = 0.5  # an R² under which the equations miss more than they explain
GOOD = 0.9  # under this R², the verdict says what the model can still predict

# By the kind of doubt, the gravest first: how far to trust the equations, and what to do.
JUDGEMENTS = {
    "unexplained": (
        "Treat these equations as an approximation: the data hold more than they explain.",
        "Look at the residuals for what is missed, try the doubt's remedy, and fit again.",
    ),
    "unfinished": (
        "Treat these equations as provisional: the search did not finish.",
        "Narrow the search with fewer columns, a lower degree or what you already know, and fit again.",
    ),
    "rivals": (
        "Trust the fitted curves, but not each term or value: the data allow other answers.",
        "Compare the alternatives with what you know of the system, or measure a run from another start.",
    ),
    "unidentified": (
        "Trust the fitted curves, but not every number: the data cannot fix them all.",
        "Replace an unidentified constant by a known value, or measure another state.",
    ),
    "blow-up": (
        "Trust these equations only within the data: their forecast breaks down.",
        "Measure for longer or over a wider range, or add what you know to limit the states.",
    ),
    "noise": (
        "Use these equations with care: what they take for noise may be a missing term or state.",
        "Measure a longer run, and fit again.",
    ),
    "outliers": (
        "Use these equations with care: they leave out values that may be real.",
        "Check those values against your records. If they are real, fit again with every value kept.",
    ),
}
SOUND = (
    "You can trust these equations over the range of the data: no check raised a doubt.",
    "Before you rely on them outside that range, test them on a run that they were not fitted to.",
)
FAILED = "Do not trust these equations: they miss most of what the data do."
NOISY = (
    "Use these equations with care: no check raised a doubt, but they predict little of the data.",
    "Look at the fit. If the rest is noise, more runs or more precise measurements would test them.",
)


@dataclass(frozen=True)
class Verdict:
    trust: str  # "high", "limited" or "none"
    headline: str
    reason: str  # what the scores show; the doubts are the other reasons
    advice: str


def verdict(equations: Equations, score: Score | None) -> Verdict:
    """From the doubts, and from the score on the training data."""
    kinds = {doubt.kind for doubt in equations.doubts}
    headline, advice = next((words for kind, words in JUDGEMENTS.items() if kind in kinds), SOUND)
    if score is None:
        return Verdict("limited" if kinds else "high", headline, "", advice)
    kept = "the values that were kept" if score.without_outliers is not score else "the data"
    score = score.without_outliers
    # Chaos and process noise take even the true model's simulation away from the data, but not at once.
    error = score.window_error if score.one_step_error is None else score.one_step_error
    near = 1 - error**2
    reason = (
        f"Simulated from the start, they explain {_share(score.r2)} of the variance in {kept}."
        if np.isfinite(score.r2)
        else "Simulated from the start, they blow up."
    )
    if score.r2 < GOOD and near > max(POOR, (1 + score.r2) / 2):
        how = "Over short windows" if score.one_step_error is None else "One step ahead"
        reason += f" {how} they explain {_share(near)}."
        if not kinds:
            cause = "chaos or a small error in a rate" if score.one_step_error is None else "process noise"
            reason += f" That gap is what {cause} leaves, so do not expect a long forecast to hold."
    poor = not max(score.r2, near) > POOR
    if (kinds and poor) or ("unexplained" in kinds and not score.r2 > POOR):
        return Verdict("none", FAILED, reason, advice)
    if poor:
        return Verdict("limited", NOISY[0], reason, NOISY[1])
    return Verdict("limited" if kinds else "high", headline, reason, advice)


def _share(r2: float) -> str:
    return "none" if r2 < 0.005 else "over 99.9%" if r2 > 0.999 else f"{r2:.1%}" if r2 > 0.99 else f"{r2:.0%}"
