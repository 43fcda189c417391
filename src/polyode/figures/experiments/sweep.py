"""The runs of a sweep, compared."""

import math
from collections.abc import Sequence

from matplotlib.figure import Figure

from polyode.figures.style import COLOURS, new_figure, plain, respace

MAX_LABELS = 60  # more runs than this are only numbered
MAX_LABEL = 70  # characters


def sweep_figure(labels: Sequence[str], errors: Sequence[float], statuses: Sequence[str], metric: str) -> Figure:
    """A row for each run. One with no finite error says why."""
    labels = [label if len(label) <= MAX_LABEL else f"…{label[-MAX_LABEL:]}" for label in labels]
    margin = 0.5 + 0.075 * max(map(len, labels))
    figure, ((axes,),) = new_figure(size=(margin + 4.5, 1.4 + 0.24 * min(len(labels), MAX_LABELS)))
    respace(figure, left=margin / figure.get_figwidth())
    finite = [error for error in errors if math.isfinite(error)]
    signed = min(finite, default=0) < 0
    for row, (error, status) in enumerate(zip(errors, statuses)):
        if math.isfinite(error):
            axes.plot(error if signed else max(error, 1e-17), row, "o", color=COLOURS[2 if error == min(errors) else 0])
        else:
            words = "blows up" if status == "finished" else status
            axes.text(1, row, words, transform=axes.get_yaxis_transform(), ha="right", va="center", color=COLOURS[1])
    if len(labels) <= MAX_LABELS:
        axes.set_yticks(range(len(labels)), map(plain, labels))
    if finite and not signed and max(finite) > 10 * min(finite):
        axes.set_xscale("log")
    axes.set(xlabel=metric, ylim=(len(labels) - 0.5, -0.5))
    axes.grid(axis="y", color="#eeeeee")
    return figure
