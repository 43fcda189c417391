"""What a job will fit, worked out before torch is imported so that mistakes in it show at once."""

from dataclasses import asdict, dataclass
from math import comb
from typing import Any

from polyode.command.datasets import Dataset, as_segments, given
from polyode.command.schema import Settings
from polyode.data.trajectories import Trajectories
from polyode.models.build import candidates, variables_of
from polyode.models.model import Formula, Library, Variables
from polyode.models.monomials import MAX_TERMS
from polyode.models.prior import Prior

FIXED_DEGREE = 3  # what "auto" means for a network that is built before the data can choose
RESUMED_WITH = ("seed", "features", "order", "structure", "prior", "model", "solver", "objective", "optimizer")


@dataclass(frozen=True)
class Plan:
    settings: Settings
    dataset: Dataset
    data: Trajectories  # as the training takes them
    variables: Variables
    model: Library | Formula | None  # what Gauss-Newton fits or prunes; None for a network that has no listed terms
    degree: int  # of a π-net

    @classmethod
    def of(cls, settings: Settings, dataset: Dataset) -> "Plan":
        data = as_segments(dataset.train) if dataset.static else dataset.train
        prior = Prior(**given(settings.prior, Prior))
        degree, normal = settings.model.degree, settings.model.init == "normal"
        fixed = degree if isinstance(degree, int) else FIXED_DEGREE
        knowledge: dict[str, Any] = {"features": settings.features, "order": settings.order, "prior": prior}
        if settings.first_order:
            variables = variables_of(data, **knowledge)
            # Terms that were asked about must be listed, so `candidates` gets to refuse too many of them.
            asked = settings.structure or settings.exports or any(vars(settings.prior).values())
            narrow = normal and comb(len(variables) + fixed, fixed) > MAX_TERMS and not asked
            if settings.model.name == "mlp" or dataset.labels is not None or narrow:
                return cls(settings, dataset, data, variables, None, fixed)
        degree = fixed if settings.first_order or normal else degree
        model = candidates(data, degree, structure=settings.structure, static=dataset.static, **knowledge)
        return cls(settings, dataset, data, model.variables, model, fixed)

    def identity(self) -> dict[str, Any]:
        """What must be the same for a checkpoint to resume this job."""
        plain = asdict(self.settings)
        return {"data": self.dataset.digest(), **{name: plain[name] for name in RESUMED_WITH}}
