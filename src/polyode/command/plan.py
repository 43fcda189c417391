"""What a job will fit, worked out before torch is imported so that mistakes in it show at once.

This is where the settings become the arguments of `build_model` and of `Method`.
"""

import json
from dataclasses import asdict, dataclass
from math import comb, isclose
from typing import Any

from polyode.command import datasets
from polyode.command.options import GROUPS, plain
from polyode.command.schema import Settings
from polyode.datasets import Dataset
from polyode.errors import InputError
from polyode.models.build import build_model
from polyode.models.model import Model
from polyode.models.monomials import MAX_TERMS
from polyode.models.prior import Prior
from polyode.models.transitions import Map, Transition

FIXED_DEGREE = 3  # what "auto" means for a network that is built before the data can choose
FREE_ON_RESUMING = ("ckpt_path", "exports", "trainer", "logger", "callbacks", "report", "figures")


@dataclass(frozen=True)
class Plan:
    settings: Settings
    dataset: Dataset
    datamodule: Any  # the user's own, if there is one
    prior: Prior
    model: Model
    pruned: bool  # Gauss-Newton fits or prunes it, which it cannot for a network that has no listed terms
    degree: int  # of a π-net

    @classmethod
    def of(cls, settings: Settings, dataset: Dataset, datamodule: Any = None) -> "Plan":
        prior = Prior(**datasets.given(settings.prior, Prior))
        degree, normal = settings.model.degree, settings.model.init == "normal"
        fixed = degree if isinstance(degree, int) else FIXED_DEGREE
        if settings.first_order:
            model, variables, _ = dataset.given(settings.features, prior, settings.discrete)
            # Terms that were asked about must be listed, so `build_model` gets to refuse too many of them.
            asked = settings.structure or settings.exports or any(vars(settings.prior).values())
            narrow = normal and comb(len(variables) + fixed, fixed) > MAX_TERMS and not asked
            if settings.model.kind != "pinet" or not settings.prune or narrow:
                return cls(settings, dataset, datamodule, prior, model, False, fixed)
        model = build_model(
            dataset.runs()[0],
            fixed if settings.first_order or normal else degree,
            features=settings.features,
            order=settings.order,
            structure=settings.structure,
            prior=prior,
            transition=Map() if settings.discrete else Transition(),
        )
        if model.constants and normal and not settings.first_order:
            raise InputError("With constants inside features, Gauss-Newton needs model.init=monomials.")
        return cls(settings, dataset, datamodule, prior, dataset.adapted(model), True, fixed)

    def method(self, solver: str) -> dict[str, Any]:
        """The arguments of `Method`. Where Gauss-Newton only prunes, it replaces an objective that it cannot take."""
        settings = self.settings
        return {
            "objective": "segments" if settings.objective.kind == "segments" else "latent",
            "solver": solver,
            "laws": settings.laws,
            "substeps": settings.solver.substeps,
            "shared_noise": settings.data.errors == "shared",
            "noise": settings.noise,
            "outliers": settings.outliers,
            "hidden": settings.hidden,
        }

    def parameters(self) -> dict[str, Any]:
        """Those of the `PolyODE` that would make this fit."""
        settings = self.settings
        return {
            "degree": settings.model.degree,
            "features": settings.features or None,
            "prior": {name: value for name, value in asdict(settings.prior).items() if value or value == 0} or None,
            "solver": settings.solver.name if settings.solver.kind == "a tableau" else "auto",
            **{
                name: getattr(settings, name)
                for name in ("laws", "order", "structure", "discrete", "hidden", "noise", "outliers", "tuning")
            },
        }

    def identity(self) -> dict[str, Any]:
        """What must be the same for a checkpoint to resume this job."""
        kept = {name: value for name, value in plain(self.settings).items() if name not in FREE_ON_RESUMING}
        for name in kept.keys() & GROUPS.keys():
            kept[name]["own"] = json.dumps(getattr(self.settings, name).own, sort_keys=True, default=str)
        weighing = {name: kept["data"].get(name) for name in ("errors", "exact_start", "interpolation")}
        return kept | {"data": self.dataset.digest(), "the data's errors or inputs": weighing}

    def check_resumes(self, checkpoint: dict[str, Any]) -> None:
        """Compares its `identity` with this job's. A key that only one of the two versions has is not compared."""

        def differ(old: Any, new: Any) -> bool:
            if isinstance(old, tuple) and isinstance(new, tuple):  # the digest of a simulation
                return len(old) != len(new) or not all(map(isclose, old, new))
            both = isinstance(old, dict) and isinstance(new, dict)
            return any(old[key] != new[key] for key in old.keys() & new.keys()) if both else old != new

        if (saved := checkpoint.get("settings")) is None:
            raise InputError("This checkpoint was not written by the command. To start from it, use weights_from.")
        if "descent" in checkpoint and self.dataset.system:
            saved = saved | {"data": self.dataset.digest() if self._has_scales_of(checkpoint["model"]) else None}
        if changed := [name for name, value in self.identity().items() if differ(saved.get(name, value), value)]:
            raise InputError(
                f"The checkpoint was made with different settings for {', '.join(changed)}. Repeat the first "
                "run's arguments, which its config.yaml shows, and add ckpt_path."
            )

    def _has_scales_of(self, model: Any) -> bool:
        """Stands in for 0.1.0's digest, which holds only on its own processor. A search begins again, so needs none."""
        if not isinstance(model, dict):
            return True
        old, new = model["units"][0], self.dataset.units(self.model).states
        return len(old) == len(new) and all(map(isclose, old, new))
