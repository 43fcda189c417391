"""Medians of times taken in turn, so that a change in the machine's load falls on all rivals alike."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import median
from typing import Any


def processor_time() -> float:
    """Of this process and those that it has waited for. Unlike the time that passes, it leaves out other programs'."""
    spent = os.times()
    return time.process_time() + spent.children_user + spent.children_system


clock = processor_time


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = clock()
    result = work()
    return clock() - start, result


def medians(rivals: Mapping[str, Callable[[], Any]], repeats: int, calls: int = 1) -> dict[str, float]:
    """Seconds for a call. Each rival makes `calls` in a row, and does so `repeats` times."""
    rounds = [[[timed(work)[0] for _ in range(calls)] for work in rivals.values()] for _ in range(repeats)]
    return {name: median(seconds for turn in turns for seconds in turn) for name, turns in zip(rivals, zip(*rounds))}


def python(*arguments: object, status: int = 0, folder: Path = Path(__file__).parents[1]) -> str:
    """What a new interpreter prints. By default it runs where it can import `benchmarks`."""
    run = subprocess.run([sys.executable, *map(str, arguments)], cwd=folder, capture_output=True, text=True)
    if bool(run.returncode) != bool(status):
        raise RuntimeError(f"{arguments} ended with status {run.returncode}:\n{run.stderr}")
    return run.stdout


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def heading(*cells: str) -> None:
    row(*cells)
    row(*["---"] * len(cells))


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.3g} ms"
    return f"{seconds:.3g} s" if seconds < 999.5 else f"{seconds:,.0f} s"


def times(ratio: float) -> str:
    return f"{ratio:,.0f}×" if ratio >= 10 else f"{ratio:.1f}×" if ratio >= 1.1 else f"{ratio:.2f}×"
