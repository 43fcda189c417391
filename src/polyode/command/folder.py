"""A run's folder."""

import json
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from polyode.command.options import plain
from polyode.command.schema import Settings
from polyode.errors import InputError

CONFIG, METRICS, CHECKPOINT, REPORT = "config.yaml", "metrics.json", "last.ckpt", "report.html"
EQUATIONS, EXPANSION = "equations.json", "expansion.json"


@dataclass(frozen=True)
class RunFolder:
    path: Path

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    def __str__(self) -> str:
        return str(self.path.relative_to(Path.cwd()) if self.path.is_relative_to(Path.cwd()) else self.path)

    def holds(self, settings: Settings) -> bool:
        """Whether a job with these settings began here."""
        try:
            return yaml.safe_load((self / CONFIG).read_bytes()) == plain(settings)
        except (OSError, yaml.YAMLError):
            return False

    def resuming(self, settings: Settings) -> Settings:
        """For a job that was requeued: from its own checkpoint, if it got that far."""
        return replace(settings, ckpt_path=str(self / CHECKPOINT)) if (self / CHECKPOINT).exists() else settings

    def claim(self, settings: Settings) -> None:
        """Write the resolved settings, unless that or the results would replace another run's, or the user's files."""
        resumed = settings.ckpt_path is not None and Path(settings.ckpt_path).resolve() in (
            self.path.resolve(),
            (self / CHECKPOINT).resolve(),
        )
        for name in (CONFIG, METRICS, CHECKPOINT, REPORT, EQUATIONS, EXPANSION, "figures", "exports"):
            if os.path.lexists(self / name) and not resumed:
                raise InputError(f"{self} already holds {name}. Give hydra.run.dir a new folder, or leave it unset.")
        with (self / CONFIG).open("w" if resumed else "x", encoding="utf-8") as file:
            yaml.safe_dump(plain(settings), file, allow_unicode=True, sort_keys=False)

    def release(self) -> None:
        """Undo the claim of a run that was refused before it made anything."""
        if not (self / CHECKPOINT).exists():
            (self / CONFIG).unlink()

    def write_metrics(self, metrics: Mapping[str, Any]) -> None:
        """As strict JSON, in which a number that is not finite is null."""
        strict = {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in metrics.items()}
        (self / METRICS).write_text(json.dumps(strict, indent=2) + "\n", encoding="utf-8")

    def read_metrics(self) -> dict[str, Any]:
        return json.loads((self / METRICS).read_bytes())
