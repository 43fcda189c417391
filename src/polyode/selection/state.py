"""All that changes during a fit, as a value that a checkpoint can hold."""

from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from polyode.inference.gauss_newton import Fit, Linearisation
from polyode.inference.innovations import Pattern
from polyode.inference.noise import NoiseModel
from polyode.inference.problem import Problem
from polyode.inference.stepping import Stepping
from polyode.inference.variant import Variant
from polyode.models.prior import Prior
from polyode.models.request import Request
from polyode.selection.criterion import Criterion
from polyode.solvers.subsets.moves import Subset

# Priorities in the queue. A search that gains quickly goes on; one that gains slowly waits for the other starts.
NOW, STARTS, SLOW, CLOSING = 0.0, 1.0, 2.0, 4.0


@dataclass(frozen=True)
class Task:
    kind: str
    number: int = 0  # a degree, or a count of the tasks of this kind before it
    plain: bool = False  # leave the features out
    interpolating: bool = False  # start from the interpolant, in place of the smoothed data
    priority: float = NOW  # the lowest goes first
    fit: Fit | None = None  # to go on from


@dataclass(frozen=True)
class Incumbent:
    """The best fit so far, with what the search found around it."""

    fit: Fit
    criterion: Criterion
    ranked: dict[Subset, float] = field(default_factory=dict)  # scores of the models nearby, its own included
    degree: int = -1  # up to which they have been searched
    rivalled: bool = False  # some other form of model comes close
    confirmations: int = 0  # other starts that led to it
    equals: Float[np.ndarray, "solution constant"] | None = None  # of a given model, from starts that fit as well
    aliased: Subset = ()  # a model that differs in form, and not along the data
    flaw: Pattern | None = None  # what the final model leaves unexplained
    memory: NoiseModel | None = None  # the noise with its memory, if the flawed model was then refitted without

    @property
    def flawed(self) -> bool:
        return bool(self.flaw or self.memory)

    @property
    def is_white(self) -> bool:
        return self.fit.noise.white and not self.flawed


@dataclass(frozen=True)
class Totals:
    """What the shards of large data add up to, linearised at one model."""

    columns: Int[np.ndarray, " column"]
    triangle: Float[np.ndarray, "row parameter+1"]  # R of the weighted design and target
    count: int
    limits: Float[np.ndarray, "2 trajectory state"]  # the first and last states
    last_covariance: Float[np.ndarray, "state state"]  # of the first trajectory's last state
    outliers: Int[np.ndarray, "outlier 2"]
    failed: int = 0  # shards on which the model is not finite, and which are left out


@dataclass(frozen=True)
class FitState:
    agenda: tuple[Task, ...]  # the queue, in order of priority
    current: Fit | None = None  # the fit that was made last
    best: Incumbent | None = None
    tried: dict[Subset, float] = field(default_factory=dict)  # deviances of the models refitted in full
    visited: tuple[Subset, ...] = ()  # the models whose neighbours have been scored
    unpruned: Float[Tensor, "state monomial"] | None = None  # a trained network's scaled coefficients
    weights: Float[Tensor, " weight"] | None = None  # of a network that Gauss-Newton trains
    totals: Totals | None = None
    steps: int = 0
    work: float = 0.0
    cut_short: bool = False  # the budget of work ran out
    variant: Variant | None = None  # that all the above is of; None for the problem as the user gave it
    score: float = np.inf  # of its best model: minus twice the log of its posterior probability
    finished: tuple["FitState", ...] = ()  # the other variants, the best first
    waiting: tuple["FitState | str", ...] = ()  # variants not yet begun, and the names of proposers not yet asked
    spent: float = 0.0  # the work of the variants before this one
    kept: Linearisation | None = None  # the current fit's; it only saves work, and no checkpoint holds it

    def queued(self, task: Task) -> "FitState":
        """With a task ahead of the others of its priority."""
        return replace(self, agenda=tuple(sorted([task, *self.agenda], key=lambda each: each.priority)))

    def moved_to(self, point: Linearisation, then: Task) -> "FitState":
        return replace(self, current=point.result, kept=point).queued(replace(then, fit=point.result))

    def linearised(self, problem: Problem, fit: Fit | None = None) -> Linearisation:
        """By default, the current fit. It is not counted as work, so that a resumed fit counts the same."""
        fit, work = fit or self.current, problem.meter.work
        assert fit is not None
        point = self.kept if self.kept and self.kept.result is fit else Linearisation.at(problem, fit)
        point.reduction  # noqa: B018
        problem.meter.work = work
        return point

    @property
    def inferred(self) -> int:
        """The number of states that its variant adds."""
        return len(self.variant.inferred) if self.variant else 0

    @property
    def is_enlarged(self) -> bool:
        """Whether its variant adds states, or constants that differ between runs. Either may be mimicking a law."""
        return self.variant is not None and bool({"hidden", "runs"} & set(self.variant.kinds))

    @property
    def done(self) -> bool:
        return not self.agenda

    @property
    def stage(self) -> str:
        return self.agenda[0].kind if self.agenda else "done"

    @property
    def progress(self) -> float:
        return self.steps / (self.steps + len(self.agenda))

    @property
    def leader(self) -> Fit | None:
        return self.best.fit if self.best else self.current

    @property
    def loss(self) -> float:
        """The mean squared noise, in scaled units, that the leading model leaves."""
        return float(np.mean(self.leader.noise.total**2)) if self.leader else np.nan

    def to_plain(self) -> dict[str, Any]:
        """Tensors and plain containers, which load with `weights_only=True`."""
        return _plain(replace(self, kept=None))

    @staticmethod
    def from_plain(plain: dict[str, Any], device: torch.device | str = "cpu") -> "FitState":
        return _restored(plain, torch.device(device))


_KINDS = (FitState, Task, Incumbent, Totals, Fit, NoiseModel, Stepping, Criterion, Pattern, Variant, Request, Prior)


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return {"kind": type(value).__name__, "fields": {f.name: _plain(getattr(value, f.name)) for f in fields(value)}}
    if isinstance(value, np.ndarray):
        return {"kind": "array", "values": torch.tensor(value)}
    if isinstance(value, dict):
        return {"kind": "dict", "items": _plain(tuple(value.items()))}
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    return value.item() if isinstance(value, np.generic) else value


def _restored(plain: Any, device: torch.device) -> Any:
    if isinstance(plain, tuple):
        return tuple(_restored(item, device) for item in plain)
    if not isinstance(plain, dict):
        return plain.to(device) if isinstance(plain, Tensor) else plain
    if plain["kind"] == "array":
        return plain["values"].cpu().numpy()
    if plain["kind"] == "dict":
        return dict(_restored(plain["items"], device))
    kind = next(kind for kind in _KINDS if kind.__name__ == plain["kind"])
    return kind(**{name: _restored(value, device) for name, value in plain["fields"].items()})
