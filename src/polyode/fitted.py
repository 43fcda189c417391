"""What an estimator holds once it is fitted or loaded."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from polyode.data.trajectories import Trajectories
from polyode.results.equations import Equations
from polyode.results.review import with_ladder
from polyode.results.scoring import Score, score
from polyode.results.starts import Simulator


@dataclass(frozen=True)
class Fitted:
    """A model, with what takes time to work out from it. That is done once, when it is first asked for."""

    model: Simulator
    data: Trajectories | None = None
    rungs: Callable[[], list[Equations]] | None = None  # fits the alternatives

    @cached_property
    def score(self) -> Score:
        assert self.data is not None
        return score(self.model, self.data)

    @cached_property
    def with_ladder(self) -> Any:
        if not (self.rungs and self.data and isinstance(self.model, Equations)):
            return self.model
        return with_ladder(self.model, self.score, self.rungs(), self.data)

    def __getstate__(self) -> dict[str, Any]:
        """Without tensors, and with the samples of an input's function in its place."""
        data = self.data and replace(self.data, inputs=tuple(replace(u, function=None) for u in self.data.inputs))
        return {"model": self.model, "data": data, "rungs": None, "with_ladder": self.with_ladder}
