"""Another way to describe the same data, which a fit proposes by itself."""

from dataclasses import dataclass, field, replace
from typing import Any

from polyode.models.request import Request


@dataclass(frozen=True, eq=False)
class Variant:
    """It asks for nothing that a user could not: another model, other noise, or other joins between an input's rows."""

    request: Request
    kinds: tuple[str, ...] = ()  # the proposers that led to it, in order
    method: dict[str, Any] = field(default_factory=dict)  # fields of `Method` that differ from the user's
    interpolation: tuple[str, ...] = ()
    laws: tuple[tuple[int, tuple[str, ...], tuple[str, ...]], ...] = ()  # number in `LAWS`, arguments and constants
    penalty: float = 0.0  # minus twice the log of its prior odds against what the user asked for
    label: str = "the plain model"  # as a doubt names it
    findings: tuple[str, ...] = ()  # said to the user, if it is chosen: one for each of `kinds`, or ""
    penalties: tuple[float, ...] = ()  # the part of `penalty` that each of `kinds` brought
    inferred: tuple[str, ...] = ()  # the states that it adds

    def changed(self, kind: str, label: str, penalty: float = 0.0, finding: str = "", **changes: Any) -> "Variant":
        """With these fields changed by a proposer of this kind, at a further penalty."""
        kinds, findings = (*self.kinds, kind), (*self.findings, finding)
        changes["penalties"] = (*self.penalties, penalty)
        return replace(self, kinds=kinds, label=label, penalty=self.penalty + penalty, findings=findings, **changes)

    def without(self, kinds: set[str], request: Request) -> "Variant":
        """With this request in place of the one that proposers of these kinds made, and without their penalties."""
        variant = Variant(request, method=self.method, interpolation=self.interpolation)
        for kind, penalty, finding in zip(self.kinds, self.penalties, self.findings):
            variant = variant if kind in kinds else variant.changed(kind, self.label, penalty, finding)
        return variant
