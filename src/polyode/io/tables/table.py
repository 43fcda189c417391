"""A table in a file, as `Trajectories`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from polyode.data.names import as_list, quote
from polyode.data.options import ColumnOptions
from polyode.data.trajectories import Trajectories

if TYPE_CHECKING:
    from polyode.data.table import Reading


@dataclass(frozen=True)
class TableOptions(ColumnOptions):
    """How to read a file. What is left as None is found from it."""

    path: str | Path
    names: Sequence[str] | None = None  # of all the columns, in place of the header
    sheet: str | None = None


def read_table(options: TableOptions, like: Trajectories | None = None) -> tuple[Trajectories, "Reading"]:
    """With `like`, the table is a test record: its states and inputs take the names that they have there, in order."""
    from polyode.data.table import read_frame
    from polyode.io.tables.frames import file_frame

    path, names = Path(options.path).expanduser(), list(map(str, as_list(options.names)))
    stepped, across = options.step is not None, options.layout == "rows"
    frame, decimal, form = file_frame(path, options.sheet, names, options.decimal, stepped, across)
    options = replace(options, decimal=decimal)
    if like:
        options = replace(
            options,
            inputs=options.inputs or like.input_names,
            time_unit=options.time_unit or like.time_unit,
            interpolation=like.inputs[0].interpolation if like.inputs else options.interpolation,
        )
    reading = read_frame(frame, options, check=not like, like=like)
    return reading.data, replace(reading, file=f"Read {quote(path.name)}: {', '.join([f'{len(frame):,} rows', *form])}")
