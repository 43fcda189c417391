"""What a finished fit amounts to, and how the terminal tells it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from polyode.command.terminal import Terminal
from polyode.results import text
from polyode.results.equations import Equations
from polyode.results.notation import digits
from polyode.results.scoring import Score
from polyode.results.verdict import verdict

if TYPE_CHECKING:
    from polyode.lightning.trained import TrainedNetwork

MAX_TABLE = 40  # terms; the report lists any number
MAX_EXPANSION = 300  # terms; expansion.json holds any number
COLOURS = {"high": "green", "limited": "yellow", "none": "red"}  # by the verdict's trust
SCORES = {
    "r2": "R²",
    "simulation_error": "simulation error",
    "window_error": "over short windows",
    "one_step_error": "one step ahead",
    "validation_error": "validation error",
    "test_error": "test error",
    "field_error": "field error",
    "correct_digits": "correct digits",
    "network_digits": "before pruning",
}


@dataclass(frozen=True)
class Outcome:
    model: "Equations | TrainedNetwork"
    score: Score | None = None  # on the training data
    unpruned: Equations | None = None
    module: Any = None  # the NeuralODE, if one was trained

    def expansion(self) -> list[list[tuple[str, bool]]]:
        """The π-net's equations in pieces, each with whether pruning dropped it; nothing if they are too long."""
        if self.unpruned is None or not isinstance(self.model, Equations) or self.unpruned.size > MAX_EXPANSION:
            return []
        return text.expansion(self.unpruned, self.model)


def show(terminal: Terminal, outcome: Outcome, metrics: Mapping[str, Any], scores: Mapping[str, str]) -> None:
    """The verdict, the equations, what else was inferred, the values set aside, and the scores."""
    if isinstance(outcome.model, Equations):
        judged = verdict(outcome.model, outcome.score)
        lines = [(judged.headline, f"bold {COLOURS[judged.trust]}")] + [(f"Why: {judged.reason}", "")] * bool(
            judged.reason
        )
        lines += [(f"Doubt: {doubt.message}", "yellow") for doubt in outcome.model.doubts]
        terminal.styled([(f"{line}\n", style) for line, style in [*lines, (f"Next: {judged.advice}", "")]])
    if expansion := outcome.expansion():
        terminal.styled([("The π-net in full, with the terms that pruning drops in red:", "dim")])
        for pieces in expansion:
            terminal.styled([(piece, "red" if dropped else "") for piece, dropped in pieces])
        terminal.styled([("", "")])
    if isinstance(outcome.model, Equations):
        terminal.paragraph(text.lines(outcome.model), "bold")
        if 0 < outcome.model.size <= MAX_TABLE and not (outcome.model.written or outcome.model.reactions):
            terminal.table(term_rows(outcome.model))
        terminal.paragraph(outcome.model.findings)
    elif (known := outcome.model.known).size:
        rows = outcome.model.field.rows
        terminal.paragraph((line + " + network" * (i in rows) for i, line in enumerate(text.lines(known))), "bold")
    shown = [f"{words} {worded(metrics[name])}" for name, words in scores.items() if name in metrics]
    terminal.styled([(", ".join(shown), "")])


def worded(value: float) -> str:
    return f"{value:.4g}" if math.isfinite(value) else "infinite (the simulation blows up)"


def term_rows(equations: Equations) -> list[list[str]]:
    names, rows = text.monomials(equations), [["equation", "term", "coefficient (95%)", "probability"]]
    for (i, j), std in zip(np.argwhere(equations.coefficients), equations.stds()):
        margin = digits(float(text.half_width(equations, std)), precision=2)
        spread = " (not identified)" if std == np.inf else f" ± {margin}" if std > 0 else ""
        chance = "" if equations.probability is None else f"{equations.probability[i, j]:.2f}"
        if i not in equations.rate_of:  # which only defines x'
            left = equations.states[i] + "'" * (not equations.transition.carry)
            rows.append([left, names[j], digits(equations.coefficients[i, j], std) + spread, chance])
    return rows
