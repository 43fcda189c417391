"""What each further term buys."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from polyode.figures.style import COLOURS, legend, new_figure
from polyode.results.equations import Equations


def ladder_figure(equations: Equations) -> Figure:
    """The evidence and the simulation error of each alternative, against its number of terms."""
    rungs = equations.alternatives
    sizes = np.array([rung.size for rung in rungs])
    chosen = np.array([rung.terms() == equations.terms() for rung in rungs])
    evidence = np.array([rung.evidence for rung in rungs])
    errors = np.array([rung.simulation_error for rung in rungs], dtype=float)
    figure, grid = new_figure(1, 2, size=(7.0, 3.2))
    left, right = grid[0]
    left.set_yscale("symlog", linthresh=10)
    right.set_yscale("log" if np.nanmax(errors[errors < np.inf], initial=0) > 30 * np.nanmin(errors) > 0 else "linear")
    key = {}
    for axes, values, label in [(left, evidence, "evidence (log odds)"), (right, errors, "simulation error")]:
        key["chosen"] = axes.plot(sizes[chosen], values[chosen], "*", color=COLOURS[1], markersize=12, zorder=3)[0]
        key["alternative"] = axes.plot(sizes[~chosen], values[~chosen], "o", color=COLOURS[0], markersize=5)[0]
        axes.set(xlabel="terms", ylabel=label, xlim=(sizes.min() - 0.5, sizes.max() + 0.5))
        axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
        # Plain numbers: the first use of mathematical text costs a third of a second.
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}".replace("-", "−")))
        axes.yaxis.set_minor_locator(NullLocator())
    left.set_ylim(top=max(np.nanmax(evidence), 0) + 3)
    if (lost := sizes[np.isinf(errors)]).size:
        top = {"transform": right.get_xaxis_transform(), "clip_on": False}
        key["blows up"] = right.plot(lost, np.ones(len(lost)), "^", color="black", markersize=5, **top)[0]
    legend(figure, key)
    return figure
