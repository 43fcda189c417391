"""The look that all figures share. Neither pyplot nor matplotlib's global settings are touched."""

import io
import textwrap
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from polyode.data.trajectories import Trajectories

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")  # Okabe and Ito's, for the colour-blind
GREY = "#666666"
DPI = 130
MAX_POINTS = 3000  # in one series; more only blot the page
MAX_PANELS = 6
LETTERS = 15  # in an inch, at the smaller size of a label
# In inches. Fixed margins halve the time that matplotlib's layout engines take to draw a figure.
LEFT, RIGHT, TOP, BOTTOM = 0.85, 0.2, 0.5, 0.55


class Plot(Figure):
    """Shows itself in a notebook, which a figure made without pyplot does not."""

    def _repr_png_(self) -> bytes:
        return png(self)


def new_figure(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (7.0, 4.0), **options: Any
) -> tuple[Figure, np.ndarray]:
    """A figure, and its axes as a (row, column) array."""
    width, height = size
    figure = Plot(figsize=size, dpi=DPI)
    margins = {"left": LEFT / width, "right": 1 - RIGHT / width, "top": 1 - TOP / height, "bottom": BOTTOM / height}
    grid = figure.subplots(rows, columns, squeeze=False, gridspec_kw={**margins, "wspace": 0.35}, **options)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=9)
        axes.locator_params(nbins=6)
        axes.ticklabel_format(axis="y", scilimits=(-3, 4), useMathText=False)
    return figure, grid


def respace(figure: Figure, **margins: float) -> None:
    """`subplots_adjust` does not move a grid that was given margins of its own."""
    for axes in figure.axes:
        if place := axes.get_subplotspec():
            place.get_gridspec().update(**margins)  # type: ignore[attr-defined]
            axes.set_subplotspec(place)


def time_panels(names: tuple[str, ...], data: Trajectories) -> tuple[Figure, np.ndarray]:
    """A panel for each of the first states, against time: logarithmic, if the samples are spaced so."""
    shown = names[:MAX_PANELS]
    figure, grid = new_figure(len(shown), size=(7.0, TOP + BOTTOM + max(2.6, 1.5 * len(shown))), sharex=True)
    for axes, name in zip(grid.flat, shown):
        label(axes, "y", name)
    label(axes, "x", data.time_name + (f" ({data.time_unit})" if data.time_unit else ""))
    note(axes, f"the first {len(shown)} of {len(names)} states" * (len(shown) < len(names)))
    t = np.unique(data.times[0])
    if t[0] >= 0 and np.median(t) < t[-1] / 30:
        axes.set_xscale("log", nonpositive="mask")
    return figure, grid[:, 0]


def label(axes: Axes, axis: str, name: str) -> None:
    """A long name is set smaller and on two lines, and then cut short, so that it keeps to its own axis."""
    room = int(LETTERS * (axes.bbox.width if axis == "x" else axes.bbox.height) / DPI)
    lines = textwrap.wrap(name, room) or [""]
    lines = lines if len(lines) < 3 else [lines[0], "…" + name[1 - room :]]  # the end often holds the unit
    getattr(axes, f"set_{axis}label")(plain("\n".join(lines)), fontsize=8 if len(name) > 0.8 * room else 10)


def note(axes: Axes, *notes: str) -> None:
    """Says what the figure leaves out, after the name of the horizontal axis."""
    if text := "; ".join(filter(None, notes)):
        axes.set_xlabel(f"{axes.get_xlabel()}    ({text})")


def set_logarithmic(axes: Axes, data: np.ndarray, *curves: np.ndarray) -> None:
    """The vertical axis, with the limits of `limits` and plain numbers."""
    logs = [np.log(values[values > 0]) for values in (data, *curves)]
    low, high = limits(*logs)
    low = max(low, logs[0].min() - 0.3 * np.ptp(logs[0]) - 0.1)  # a curve that starts at zero has no lowest point
    axes.set_yscale("log", nonpositive="clip")
    axes.set_ylim(np.exp(low), np.exp(high))
    steps = (1, 2, 5) if high - low < np.log(300) else (1,)
    axes.yaxis.set_major_locator(LogLocator(subs=steps) if high - low > np.log(8) else MaxNLocator(5))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.yaxis.set_minor_formatter(NullFormatter())


def plain(text: str) -> str:
    """Text that matplotlib will not read as mathematics."""
    return text.replace("$", r"\$")


def points(axes: Axes, x: np.ndarray, y: np.ndarray, colour: str, **options: Any) -> Artist:
    """Data, thinned if there are many, and the more, the smaller and paler."""
    measured = np.flatnonzero(np.isfinite(x + y))
    if len(measured) > MAX_POINTS:  # at random, since a stride may beat against an oscillation
        measured = np.random.default_rng(0).choice(measured, MAX_POINTS, replace=False)
    size = float(np.clip(40 / np.sqrt(len(measured) + 1), 1.5, 4.5))
    style = {"marker": "o", "markersize": size, "markeredgewidth": 0.6, "alpha": 0.15 + size / 7, **options}
    return axes.plot(x[measured], y[measured], linestyle="none", color=colour, **style)[0]


def limits(data: np.ndarray, *curves: np.ndarray) -> tuple[float, float]:
    """All the data, and as much of the curves as leaves the data readable."""
    data, everything = (a[np.isfinite(a)] for a in (data, np.concatenate([data, *curves])))
    if not len(data):
        return 0.0, 1.0
    reach = np.ptp(data) or abs(data[0]) or 1.0
    low, high = max(everything.min(), data.min() - reach), min(everything.max(), data.max() + 1.5 * reach)
    margin = 0.05 * (high - low if high - low > 1e-9 * abs(high) else abs(high) or 1.0)
    return low - margin, high + margin


def legend(figure: Figure, entries: Mapping[str, Artist]) -> None:
    """Above the panels, where it hides nothing."""
    labels = [plain(name if len(name) <= 22 else f"{name[:11]}…{name[-10:]}") for name in entries]
    crowded = sum(len(name) + 6 for name in labels) > 14.5 * figure.get_figwidth()
    figure.legend(
        entries.values(), labels, loc="upper center", ncols=-(-len(labels) // (1 + crowded)), frameon=False,
        fontsize=8, columnspacing=1.2, handlelength=1.8, handletextpad=0.5, borderaxespad=0.1, labelspacing=0.2,
    )  # fmt: skip


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # a name in a script that the font lacks
        figure.savefig(buffer, format="png", dpi=DPI, pil_kwargs={"compress_level": 3})
    return buffer.getvalue()
