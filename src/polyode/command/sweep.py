"""A sweep's table and figure, from the record that each job leaves wherever it ran."""

import csv
import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from polyode.command.folder import RunFolder
from polyode.command.terminal import Terminal

RECORDS = ".jobs"
SHOWN = ("metric", "terms", "correct_digits", "test_", "training_seconds", "error")  # the starts of columns' names


def record(
    home: Path,
    number: int,
    folder: Path,
    overrides: Sequence[str],
    status: str,
    metric: float = math.inf,
    error: str = "",
) -> None:
    (home / RECORDS).mkdir(parents=True, exist_ok=True)
    settings = {key: value for key, _, value in (override.partition("=") for override in overrides)}
    entry = {"run": number, "settings": settings, "status": status, "metric": metric, "error": error}
    (home / RECORDS / f"{number}.json").write_text(json.dumps({**entry, "folder": str(folder)}), encoding="utf-8")
    if status != "unfinished":
        Terminal().styled([(f"Run {number} {status}: {' '.join(overrides)}", "dim")])


def summarise(home: Path) -> bool:
    """Write and show the table and the figure. True if every run finished."""
    jobs = sorted((json.loads(path.read_bytes()) for path in home.glob(f"{RECORDS}/*.json")), key=lambda j: j["run"])
    if not jobs:
        return True
    keys = dict.fromkeys(key for job in jobs for key in job["settings"])
    swept = [key for key in keys if len({job["settings"].get(key) for job in jobs}) > 1]
    rows = [row_of(job, swept) for job in jobs]
    columns = list(dict.fromkeys(column for row in rows for column in row))
    with (home / "sweep.csv").open("w", newline="", encoding="utf-8-sig") as file:
        cells: list[list[Any]] = [columns, *([row.get(column) for column in columns] for row in rows)]
        csv.writer(file).writerows([as_text(cell) for cell in line] for line in cells)

    from polyode.figures.experiments.sweep import sweep_figure
    from polyode.figures.style import png

    labels = [" ".join(f"{key}={row[key]}" for key in swept) or f"run {row['run']}" for row in rows]
    petab = "negative_log_likelihood" in columns
    metric = "negative log likelihood" if petab else "validation error, or training error if nothing is held out"
    figure = sweep_figure(labels, [job["metric"] for job in jobs], [job["status"] for job in jobs], metric)
    (home / "sweep.png").write_bytes(png(figure))

    filled = [column for column in columns if any(row.get(column) not in (None, "") for row in rows)]
    shown = ["run", *swept, "status", *(column for start in SHOWN for column in filled if column.startswith(start))]
    terminal = Terminal()
    terminal.styled([("", "")])
    terminal.table([shown, *([brief(row.get(column)) for column in shown] for row in rows)])
    terminal.styled([(f"Sweep folder: {home}", "")])
    return all(job["status"] == "finished" for job in jobs)


def row_of(job: dict[str, Any], swept: Sequence[str]) -> dict[str, Any]:
    row = {"run": job["run"], **{key: job["settings"].get(key) for key in swept}, "status": job["status"]}
    if job["status"] == "finished":
        row |= {"metric": job["metric"], **RunFolder(Path(job["folder"])).read_metrics()}
    return row | {"error": job["error"], "folder": job["folder"]}


def as_text(cell: Any) -> Any:
    """A spreadsheet takes text that starts with = + - or @ for a formula, unless an apostrophe comes first."""
    cell = "; ".join(cell) if isinstance(cell, list) else cell
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def brief(cell: Any) -> str:
    return "" if cell is None else f"{cell:.3g}" if isinstance(cell, float) else str(cell).partition("\n")[0]
