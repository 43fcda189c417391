"""What a model is built from, as the user writes it."""

from dataclasses import dataclass, field

from polyode.models.prior import Prior


@dataclass(frozen=True)
class Request:
    """The arguments of `PolyODE` that describe a model. They are text and numbers, which a checkpoint can hold."""

    degree: int | str = "auto"
    features: tuple[str, ...] = ()
    order: int = 1
    structure: str | None = None
    prior: Prior = field(default_factory=Prior)
