"""What a job will fit, worked out before torch is imported so that mistakes in it show at once."""

from dataclasses import asdict, dataclass, replace
from math import comb
from typing import Any

from polyode.command.datasets import Dataset, as_segments, given
from polyode.command.schema import Settings
from polyode.data.trajectories import Trajectories
from polyode.errors import InputError
from polyode.experiments.function import Function, of_inputs_alone
from polyode.models.build import build_model
from polyode.models.given import given_model
from polyode.models.model import Model
from polyode.models.monomials import MAX_TERMS
from polyode.models.prior import Prior
from polyode.models.transitions import Map, Transition

FIXED_DEGREE = 3  # what "auto" means for a network that is built before the data can choose
RESUMED_WITH = ("seed", "features", "order", "structure", "prior", "model", "solver", "objective", "optimizer")


@dataclass(frozen=True)
class Plan:
    settings: Settings
    dataset: Dataset
    data: Trajectories  # as the training takes them
    model: Model
    pruned: bool  # Gauss-Newton fits or prunes it, which it cannot for a network that has no listed terms
    degree: int  # of a π-net

    @classmethod
    def of(cls, settings: Settings, dataset: Dataset) -> "Plan":
        data = as_segments(dataset.train) if dataset.static else dataset.train
        prior = Prior(**given(settings.prior, Prior))
        degree, normal = settings.model.degree, settings.model.init == "normal"
        fixed = degree if isinstance(degree, int) else FIXED_DEGREE
        knowledge: dict[str, Any] = {"features": settings.features, "order": settings.order, "prior": prior}
        transition = Function() if dataset.static else Map() if settings.discrete else Transition()
        if settings.first_order:
            model = replace(given_model(data, **knowledge)[0], transition=transition)
            # Terms that were asked about must be listed, so `build_model` gets to refuse too many of them.
            asked = settings.structure or settings.exports or any(vars(settings.prior).values())
            narrow = normal and comb(len(model.variables) + fixed, fixed) > MAX_TERMS and not asked
            if settings.model.name == "mlp" or dataset.labels is not None or narrow:
                return cls(settings, dataset, data, model, False, fixed)
        degree = fixed if settings.first_order or normal else degree
        model = build_model(data, degree, structure=settings.structure, transition=transition, **knowledge)
        if model.constants and (settings.first_order or normal):
            raise InputError("Constants inside features need optimizer=gauss_newton and model.init=monomials.")
        return cls(settings, dataset, data, of_inputs_alone(model) if dataset.static else model, True, fixed)

    def parameters(self) -> dict[str, Any]:
        """Those of the `PolyODE` that would make this fit."""
        plain = asdict(self.settings)
        prior = {name: value for name, value in plain["prior"].items() if value}
        solver = plain["solver"]["name"].replace("torchdyn", "auto")
        named = {name: plain[name] for name in ("order", "structure", "discrete")} | {
            "features": plain["features"] or None
        }
        return named | {"degree": plain["model"]["degree"], "solver": solver, "prior": prior or None}

    def identity(self) -> dict[str, Any]:
        """What must be the same for a checkpoint to resume this job."""
        plain = asdict(self.settings)
        discrete = self.settings.discrete or None  # as it is in a checkpoint from before there were maps
        return {"data": self.dataset.digest(), "discrete": discrete, **{name: plain[name] for name in RESUMED_WITH}}
