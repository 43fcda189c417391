"""The figures that every fit gets."""

from typing import Any

from matplotlib.figure import Figure

from polyode.data.trajectories import Trajectories
from polyode.figures.fit import fit_figure, residual_figure
from polyode.figures.ladder import ladder_figure
from polyode.figures.phase import phase_figure
from polyode.results.equations import Equations
from polyode.results.scoring import Score
from polyode.results.starts import Simulator


def overview(model: Simulator, data: Trajectories, score: Score, **options: Any) -> dict[str, Figure]:
    """Those of "fit", "residuals", "phase" and "ladder" that apply. `options` are `fit_figure`'s."""
    figures = {"fit": fit_figure(model, data, score, **options), "residuals": residual_figure(data, score)}
    # A phase portrait shows measured states. A dose would be a line across it, or an infinite rate.
    if model.hidden < len(model.states) and not getattr(model, "doses", None):
        figures["phase"] = phase_figure(model, data, score)
    if isinstance(model, Equations) and len(model.alternatives) > 1:
        figures["ladder"] = ladder_figure(model)
    return figures
