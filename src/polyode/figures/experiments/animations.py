"""GIFs of a field in the plane."""

import io
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from polyode.data.trajectories import Trajectories
from polyode.figures.experiments.comparisons import arrows, plane, simulated
from polyode.figures.experiments.regions import Region
from polyode.figures.style import COLOURS, new_figure, plain, png
from polyode.results.scoring import spaced

SIZE = (3.8, 3.6)
FRAME_MILLISECONDS = 120


def trajectory(model: Any, data: Trajectories, start: np.ndarray, t: np.ndarray, frames: int) -> bytes:
    """A point that moves over the field, and its trail."""
    figure, ((axes,),) = new_figure(size=SIZE)
    region, path = Region.named("data", np.concatenate(data.values)), simulated(model, start, t)
    arrows(axes, model, region)
    plane(axes, data, region)
    (trail,) = axes.plot([], [], "o-", color=COLOURS[0], markevery=[-1])

    def moments() -> Iterator[Figure]:
        for row in spaced(len(t), frames):
            trail.set_data(*path[: row + 1].T)
            axes.set_title(plain(f"{data.time_name} = {t[row]:.3g}"), fontsize=10)
            yield figure

    return gif(moments())


def learning(history: Sequence[tuple[int, Any]], data: Trajectories, frames: int) -> bytes:
    """The field of the model at each of some steps."""
    figure, ((axes,),) = new_figure(size=SIZE)
    region = Region.named("data", np.concatenate(data.values))
    plane(axes, data, region)

    def moments() -> Iterator[Figure]:
        for step, model in (history[k] for k in spaced(len(history), frames)):
            drawn = arrows(axes, model, region)
            drawn.set_color(COLOURS[0])
            axes.set_title(f"training step {step}", fontsize=10)
            yield figure
            drawn.remove()

    return gif(moments())


def gif(figures: Iterable[Figure]) -> bytes:
    """One palette serves all frames, so that each stores only what changed."""
    images = [Image.open(io.BytesIO(png(figure))).convert("RGB") for figure in figures]
    palette = images[-1].quantize(16, Image.Quantize.FASTOCTREE)
    first, *rest = (image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images)
    buffer = io.BytesIO()
    first.save(buffer, "GIF", save_all=True, append_images=rest, duration=FRAME_MILLISECONDS, loop=0)
    return buffer.getvalue()
