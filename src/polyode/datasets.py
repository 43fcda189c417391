"""What is trained on, what is held out, and the truth if it is known."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from polyode.data.systems import System
from polyode.data.trajectories import Trajectories
from polyode.errors import InputError
from polyode.models.given import given_model
from polyode.models.model import Model
from polyode.models.prior import Prior
from polyode.models.transitions import Map, Transition
from polyode.models.units import Units
from polyode.models.variables import is_fitted


@dataclass(frozen=True)
class Dataset:
    """Data that are no time series subclass this, and override `runs` and whichever methods follow it."""

    train: Trajectories
    reading: Sequence[str] = ()  # how the data were read or made
    tail: Trajectories | None = None
    held_out: Trajectories | None = None  # whole trajectories
    test: Trajectories | None = None
    system: System | None = None

    def holding_out(self, share: float = 0.0, count: int = 0) -> Self:
        """For validation: the last `share` of each trajectory, or the last `count` trajectories."""
        runs = len(self.train)
        if share and count:
            raise InputError("Hold out either a tail or whole trajectories, not both.")
        if count >= runs:
            raise InputError(f"Holding out {count} of {runs} trajectories leaves none. Use data.validation.tail=0.2.")
        if share:
            head, tail = self.train.split_tail(share)
            note = f"Held out the last {share:.0%} of each trajectory."
            return replace(self, train=head, tail=tail, reading=[*self.reading, note])
        if count:
            kept, held_out = self.train.select(range(runs - count)), self.train.select(range(runs - count, runs))
            note = f"Held out the last {count} of {runs} trajectories."
            return replace(self, train=kept, held_out=held_out, reading=[*self.reading, note])
        return self

    def digest(self) -> str | tuple[float, ...]:
        """Tells these training data from any others.

        A simulation's last digits depend on the processor. So its digest is some sums, which must only nearly agree.
        """
        arrays = (*self.train.times, *self.train.values, *(signal.values for signal in self.train.inputs))
        if self.system:
            return tuple(float(np.linalg.norm(array.ravel() * np.arange(1, array.size + 1))) for array in arrays)
        digest = hashlib.sha256()
        for array in arrays:
            digest.update(array.tobytes())
        return digest.hexdigest()

    def given(
        self, features: Sequence[str] = (), prior: Prior | Mapping[str, Any] | None = None, discrete: bool = False
    ) -> tuple[Model, Sequence[int], list[int]]:
        """For a network: the known terms, the variables that it takes, and the equations that it completes."""
        data, prior = self.runs()[0], Prior.of(prior)
        for name in ("bounds", "start_time", "doses", "varying", "separate"):
            if getattr(prior, name) or getattr(prior, name) == 0:
                raise InputError(f"prior.{name} needs optimizer=gauss_newton.")
        model, incomplete, count = given_model(data, features, 1, prior)
        if model.observations:
            raise InputError("A network is trained on the states themselves. Observations need optimizer=gauss_newton.")
        if any(is_fitted(model, start) for start in model.start_formulas.values()):
            raise InputError(
                "A network's training fits no start. A start with a constant needs optimizer=gauss_newton."
            )
        if model.hidden:
            raise InputError("Unmeasured states need objective=latent, optimizer=gauss_newton and model=pinet.")
        if not incomplete.any():
            raise InputError("""prior.equations leaves no network to train. Mark its place, as in "x' = -x + ?".""")
        model = replace(model, transition=(Map() if discrete else Transition()).fitted_to(data.steps))
        return self.adapted(model), self.variables(count), incomplete.nonzero()[0].tolist()

    def runs(self) -> tuple[Trajectories, Trajectories | None]:
        """The training and validation data, as the training takes them."""
        return self.train, self.tail or self.held_out

    def adapted(self, model: Model) -> Model:
        """The model that suits these data, from the one for a time series."""
        return model

    def variables(self, count: int) -> Sequence[int]:
        """Those that a network takes, among the `count` states, inputs and features."""
        return range(count)

    def units(self, model: Model) -> Units:
        """The scales in which a network is trained."""
        return Units.of(self.runs()[0], model)
