"""What a finished fit amounts to, and how the terminal tells it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from polyode.command.plan import Plan
from polyode.command.terminal import Terminal
from polyode.lightning.module import Fit
from polyode.lightning.objectives import Classification
from polyode.lightning.trained import TrainedNetwork
from polyode.results import review, text
from polyode.results.equations import Equations
from polyode.results.notation import digits
from polyode.results.scoring import Score, score

MAX_TABLE = 40  # terms; the report lists any number
MAX_EXPANSION = 300  # terms; expansion.json holds any number
SCORES = {
    "r2": "R²",
    "simulation_error": "simulation error",
    "window_error": "over short windows",
    "validation_error": "validation error",
    "test_error": "test error",
    "field_error": "field error",
    "correct_digits": "correct digits",
    "network_digits": "before pruning",
    "validation_accuracy": "validation accuracy",
    "test_accuracy": "test accuracy",
}


@dataclass(frozen=True)
class Outcome:
    model: Equations | TrainedNetwork
    score: Score | None = None  # on the training data; a classifier has none
    unpruned: Equations | None = None
    head: np.ndarray | None = None  # a classifier's

    @classmethod
    def of(cls, plan: Plan, fit: Fit) -> "Outcome":
        data = plan.dataset.train
        if fit.problem is None:
            assert fit.network is not None
            network = fit.network.frozen()
            if isinstance(fit.objective, Classification):
                return cls(network, head=fit.objective.head.detach().cpu().numpy())
            return cls(network, score(network, data))
        chosen, *ladder = fit.conclusions()
        chosen = replace(chosen, parameters=plan.parameters())
        fitted = score(chosen, data)
        return cls(review.with_ladder(review.review(chosen, data), fitted, ladder, data), fitted, fit.unpruned())

    def expansion(self) -> list[list[tuple[str, bool]]]:
        """The π-net's equations in pieces, each with whether pruning dropped it; nothing if they are too long."""
        if self.unpruned is None or not isinstance(self.model, Equations) or self.unpruned.size > MAX_EXPANSION:
            return []
        return text.expansion(self.unpruned, self.model)

    def logits(self, points: np.ndarray) -> np.ndarray:
        return self.paths(points, np.array([0.0, 1.0]))[:, -1] @ self.head

    def paths(self, points: np.ndarray, t: np.ndarray) -> np.ndarray:
        assert isinstance(self.model, TrainedNetwork)
        return self.model.carry(points, t)


def show(terminal: Terminal, outcome: Outcome, metrics: Mapping[str, Any]) -> None:
    if expansion := outcome.expansion():
        terminal.styled([("The π-net in full, with the terms that pruning drops in red:", "dim")])
        for pieces in expansion:
            terminal.styled([(piece, "red" if dropped else "") for piece, dropped in pieces])
        terminal.styled([("", "")])
    if isinstance(outcome.model, Equations):
        terminal.paragraph(text.lines(outcome.model), "bold")
        if 0 < outcome.model.size <= MAX_TABLE and not (outcome.model.constants or outcome.model.reactions):
            terminal.table(term_rows(outcome.model))
        terminal.paragraph((f"Doubt: {doubt.message}" for doubt in outcome.model.doubts), "yellow")
    scores = [f"{words} {worded(metrics[name])}" for name, words in SCORES.items() if name in metrics]
    terminal.styled([(", ".join(scores), "")])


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
