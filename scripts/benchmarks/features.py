"""Each kind of fit and all that follows it, in Python and through the command, on a small table and a large one."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from benchmarks.odebench import with_noise
from benchmarks.scale import TOLERANCE, load_libraries
from benchmarks.timing import duration, heading, python, row, timed
from polyode import PolyODE
from polyode.data.systems import System
from polyode.figures.style import png

SIZES, STEP, NOISE = (300, 30_000), 0.1, 0.02


@dataclass(frozen=True)
class Use:
    equations: list[str]
    start: list[float]
    options: dict[str, Any] = field(default_factory=dict)
    inputs: tuple[str, ...] = ()  # states that the fit is given as inputs
    unseen: tuple[str, ...] = ()  # and those that it is not given

    def table(self, samples: int, noise: float = NOISE) -> pd.DataFrame:
        data = System(self.equations, [self.start], STEP * (samples - 1), samples, tolerance=TOLERANCE).sample()
        clean, noisy = (
            pd.DataFrame(x, columns=data.names) for (x,) in (data.values, with_noise(data.values, noise, 0))
        )
        return noisy.assign(t=data.times[0], **clean[list(self.inputs)]).drop(columns=list(self.unseen))

    def overrides(self) -> list[str]:
        keys = {**self.options, "data.inputs": self.inputs}
        keys |= {f"prior.{name}": value for name, value in keys.pop("prior", {}).items()}
        return [f"{name}={json.dumps(value)}" for name, value in keys.items() if value]


REPRESSORS = ["a' = 4/(1 + c^3) - a", "b' = 4/(1 + a^3) - b", "c' = 4/(1 + b^3) - c"]
USES = {
    "no options: Rössler": Use(["x' = -y - z", "y' = x + 0.2*y", "z' = 0.2 + z*(x - 5.7)"], [1, 1, 0]),
    "a sampled input: Duffing": Use(
        ["x' = v", "v' = u - 0.4*v - x - 0.3*x^3", "u' = cos(1.2*t) + 0.2*cos(0.37*t)"], [1, 0, 0], inputs=("u",)
    ),
    "order 2: Van der Pol": Use(["x'' = (1 - x^2)*x' - x"], [2, 0], {"order": 2}, unseen=("x'",)),
    "reactions: Lotka's": Use(["a' = a - 0.5*a*b", "b' = 0.5*a*b - 0.8*b"], [1, 1], {"structure": "reactions"}),
    "a given model: three repressors": Use(
        REPRESSORS, [1, 0.5, 2], {"prior": {"equations": [e.replace("4", "v").replace("3", "n") for e in REPRESSORS]}}
    ),
    "the same, with no options": Use(REPRESSORS, [1, 0.5, 2]),
}


def features(sizes: tuple[int, ...] = SIZES) -> None:
    load_libraries()
    heading("use", "samples", "`fit`", "`score`", "`alternatives`", "`plot`", "the command")
    for name, use in USES.items():
        for samples in sizes:
            row(name, f"{samples:,}", *map(duration, _seconds(use, use.table(samples))))


def _seconds(use: Use, table: pd.DataFrame) -> list[float]:
    model = PolyODE(**use.options)
    with TemporaryDirectory() as folder:
        table.to_csv(Path(folder, "table.csv"), index=False)
        steps = (
            lambda: model.fit(table, "t", list(use.inputs) or None),
            model.score,
            model.alternatives,
            lambda: png(model.plot()),
            lambda: python("-m", "polyode.cli", "table.csv", *use.overrides(), folder=Path(folder)),
        )
        return [timed(step)[0] for step in steps]
