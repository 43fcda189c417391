"""From the `data` group to what is trained on, what is held out, and the truth if it is known."""

import hashlib
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from jaxtyping import Float

from polyode.command.schema import Data, Test
from polyode.data.signals import Signal
from polyode.data.systems import System
from polyode.data.trajectories import Trajectories
from polyode.errors import InputError


@dataclass(frozen=True)
class Dataset:
    train: Trajectories
    reading: list[str]  # how the data were read or made
    tail: Trajectories | None = None
    held_out: Trajectories | None = None  # whole trajectories
    test: Trajectories | None = None
    system: System | None = None
    static: bool = False  # `train` is one run, in which the state f is a function of the input x
    labels: Float[np.ndarray, " point"] | None = None  # `train` is one run of points to classify

    def digest(self) -> str:
        """Tells these training data from any others."""
        digest = hashlib.sha256()
        for array in (*self.train.times, *self.train.values, *(signal.values for signal in self.train.inputs)):
            digest.update(array.tobytes())
        return digest.hexdigest()


def load(options: Data, seed: int) -> Dataset:
    if options.name == "function":
        return function_values(options, seed)
    if options.name == "moons":
        return moons(options, seed)
    dataset = from_file(options) if options.name == "file" else simulated(options, seed)
    share, count, runs = options.validation.tail, options.validation.trajectories, len(dataset.train)
    if share:
        head, tail = dataset.train.split_tail(share)
        reading = [*dataset.reading, f"Held out the last {share:.0%} of each trajectory."]
        return replace(dataset, train=head, tail=tail, reading=reading)
    if count >= runs:
        raise InputError(f"Holding out {count} of {runs} trajectories leaves none. Use data.validation.tail=0.2.")
    if count:
        kept, held_out = dataset.train.select(range(runs - count)), dataset.train.select(range(runs - count, runs))
        reading = [*dataset.reading, f"Held out the last {count} of {runs} trajectories."]
        return replace(dataset, train=kept, held_out=held_out, reading=reading)
    return dataset


def given(options: Any, kind: Any) -> dict[str, Any]:
    """The options that are set, among the fields of the dataclass `kind`."""
    values = {field.name: getattr(options, field.name, None) for field in fields(kind)}
    return {name: value for name, value in values.items() if value is not None}


def from_file(options: Data) -> Dataset:
    from polyode.io.tables.table import TableOptions, read_table

    table = TableOptions(**given(options, TableOptions))
    train, reading = read_table(table)
    if options.test == Test():
        return Dataset(train, reading.lines())
    table = replace(table, errors="shared", exact_start=False, window=None)
    test, _ = read_table(replace(table, **given(options.test, Test)), like=train)
    return Dataset(train, [*reading.lines(), f"The test record has {sum(map(len, test.times))} rows."], test=test)


def simulated(options: Data, seed: int) -> Dataset:
    if options.errors not in (None, "shared"):
        raise InputError("data.errors describes a file. For a simulated system, set data.noise or data.sigma.")
    system = System(**given(options, System))
    train = system.sample(seed)
    noises = [f"{100 * system.noise:g}% noise"] * bool(system.noise)
    noises += [f"noise of σ = {system.sigma:g}"] * bool(system.sigma)
    starts = f"{len(train)} starts" if len(train) > 1 else "one start"
    summary = f"Simulated {len(train.times[0])} samples from {starts}, with {' and '.join(noises) or 'no noise'}:"
    return Dataset(train, [summary, *(f"  {equation}" for equation in system.equations)], system=system)


def function_values(options: Data, seed: int) -> Dataset:
    assert options.interval and options.points
    system = System([f"f' = {options.function}", "x' = 0"], [[0, 0]])  # whose first rate is the function
    x = np.linspace(options.interval[0], options.interval[1], options.points)
    with np.errstate(all="ignore"):
        f = system.field(np.stack([np.zeros_like(x), x], axis=1))[:, :1]
    if not (np.isfinite(f).all() and np.ptp(f) > 0):
        raise InputError("data.function must be a finite function of x on data.interval, and not a constant.")
    f = f + np.hypot(options.noise * f.std(), options.sigma) * np.random.default_rng(seed).standard_normal(f.shape)
    rows = np.arange(len(x), dtype=float)
    train = Trajectories(
        (rows,), (f,), ("f",), "row", input_names=("x",), inputs=(Signal(rows, x[:, None], ("hold",)),)
    )
    reading = [f"Took {len(x)} values of f = {options.function} on [{x[0]:g}, {x[-1]:g}]."]
    return Dataset(train, reading, system=system, static=True)


def as_segments(curve: Trajectories) -> Trajectories:
    """Each value of a function as the end of f' = f(x) after unit time from zero, which any solver finds exactly."""
    t, points = np.array([0.0, 1.0]), len(curve.times[0])
    values = tuple(np.stack([np.zeros_like(f), f]) for f in curve.values[0])
    inputs = tuple(Signal(t, np.stack([x, x]), ("hold",)) for x in curve.inputs[0].values)
    return replace(
        curve, times=(t,) * points, values=values, inputs=inputs, errors=(np.array([[0], [np.nan]]),) * points
    )


def moons(options: Data, seed: int) -> Dataset:
    """Two half circles, one shifted by (1, ½) and turned over, in random order."""
    assert options.points
    upper, lower = (np.linspace(0, np.pi, n) for n in (options.points // 2, options.points - options.points // 2))
    points = np.r_[np.c_[np.cos(upper), np.sin(upper)], np.c_[1 - np.cos(lower), 0.5 - np.sin(lower)]]
    labels = np.r_[np.zeros_like(upper), np.ones_like(lower)]
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(points))
    points = points[order] + options.sigma * rng.standard_normal(points.shape)
    train = Trajectories((np.arange(len(points), dtype=float),), (points,), ("x", "y"))
    reading = [f"Drew {len(points)} half-moon points with noise of σ = {options.sigma:g}, split 80/10/10."]
    return Dataset(train, reading, labels=labels[order])


def split(points: int) -> dict[str, slice]:
    """Of points to classify."""
    first, second = points * 8 // 10, points * 9 // 10
    return {"train": slice(first), "validation": slice(first, second), "test": slice(second, None)}
