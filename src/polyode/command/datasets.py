"""From the `data` group to a data set."""

from collections.abc import Collection
from dataclasses import fields, replace
from typing import Any

from polyode.command.options import build
from polyode.command.schema import Data, Test
from polyode.data.systems import System
from polyode.data.trajectories import Trajectories
from polyode.datasets import Dataset
from polyode.errors import InputError


def load(options: Data, seed: int, doses: Collection[str] = ()) -> tuple[Dataset, Any]:
    """With the `TrajectoryDataModule` that holds it, if the target gave one."""
    made = build(options, seed=seed, **({} if options.kind == "own" else {"options": options, "doses": doses}))
    module = made if hasattr(made, "train_dataloader") else None
    dataset = Dataset(made) if isinstance(made, Trajectories) else getattr(module, "dataset", made)
    if not isinstance(dataset, Dataset):
        raise InputError(f"data._target_ must give a TrajectoryDataModule or a Dataset, not a {type(made).__name__}.")
    return dataset.holding_out(options.validation.tail, options.validation.trajectories), module


def read_or_simulate(options: Data, seed: int, doses: Collection[str] = ()) -> Dataset:
    return from_file(options, doses) if options.kind == "file" else simulated(options, seed)


def given(options: Any, kind: Any) -> dict[str, Any]:
    """The options that are set, among the fields of the dataclass `kind`."""
    values = {field.name: getattr(options, field.name, None) for field in fields(kind)}
    return {name: value for name, value in values.items() if value is not None}


def from_file(options: Data, doses: Collection[str] = ()) -> Dataset:
    from polyode.io.tables.table import TableOptions, read_table

    table = TableOptions(**given(options, TableOptions), doses=doses)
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
    lines = [*system.equations, *(f"{name} = {value}" for name, value in (system.constants or {}).items())]
    return Dataset(train, [summary, *(f"  {line}" for line in lines)], system=system)
