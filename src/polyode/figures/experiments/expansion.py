"""A π-net's full expansion, with the terms that pruning drops in red."""

from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure

from polyode.figures.style import Plot, plain

COLUMNS = 110  # characters in a line
POINTS = 8
CHARACTER, LINE = 0.602 * POINTS / 72, 1.6 * POINTS / 72  # inches, in DejaVu Sans Mono
RED = "#CC3311"


def expansion_figure(equations: Sequence[Sequence[tuple[str, bool]]]) -> Figure:
    """Each equation is pieces of text, each with whether it is dropped. What stays is also bold."""
    placed, line = [], 0.0
    for pieces in equations:
        column, line = 1, line + 1.4
        for text, dropped in pieces:
            if column + len(text) > COLUMNS:
                column, line = 5, line + 1
            placed.append((column, line, text, dropped))
            column += len(text)
    figure = Plot(figsize=(COLUMNS * CHARACTER, (line + 1) * LINE))
    for column, row, text, dropped in placed:
        style: dict[str, Any] = {"color": RED} if dropped else {"weight": "bold"}
        figure.text(
            column / COLUMNS, 1 - row / (line + 1), plain(text), family="DejaVu Sans Mono", size=POINTS, **style
        )
    return figure
