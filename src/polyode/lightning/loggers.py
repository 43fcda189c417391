"""Where a run's curves, equations and figures go: its folder always, and Weights & Biases if asked."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pytorch_lightning.loggers import CSVLogger, WandbLogger

from polyode.errors import InputError
from polyode.results import text
from polyode.results.equations import Equations


class FolderLog:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.curves = CSVLogger(folder, name="curves")

    def metrics(self, values: Mapping[str, float], step: int) -> None:
        self.curves.log_metrics(dict(values), step)

    def equations(self, equations: Equations, step: int) -> None:
        with (self.folder / "equations.log").open("a", encoding="utf-8") as file:
            file.write("\n".join([f"step {step}", *text.lines(equations), "", ""]))

    def image(self, name: str, content: bytes, step: int) -> Path:
        """`name` is the file's, under figures/."""
        path = self.folder / "figures" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return path

    def close(self, summary: Mapping[str, Any] | None, model_files: Sequence[Path]) -> None:
        """A run that did not finish has no summary."""
        self.curves.save()


class WandbLog(FolderLog):
    def __init__(self, folder: Path, config: dict[str, Any], **run: str | None) -> None:
        """`run` holds the project, entity and group. To send nothing, wandb needs WANDB_MODE=offline at its import."""
        import wandb

        super().__init__(folder)
        quiet = wandb.Settings(silent=True, console="off")
        mode = os.environ.get("WANDB_MODE")  # wandb itself reads it only for a process's first run
        try:
            self.run = wandb.init(dir=folder, config=config, mode=mode, settings=quiet, **run)  # type: ignore[arg-type]
        except wandb.Error as error:
            raise InputError(f"wandb did not start: {error} Run wandb login, or set logger.offline=true.") from None
        self.run.define_metric("*", step_metric="trainer/global_step")
        self.logger = WandbLogger(experiment=self.run)

    def metrics(self, values: Mapping[str, float], step: int) -> None:
        super().metrics(values, step)
        self.logger.log_metrics(values, step)

    def equations(self, equations: Equations, step: int) -> None:
        from polyode.results.tables import summary

        super().equations(equations, step)
        self.logger.log_metrics({"equations": "\n".join(text.lines(equations))}, step)  # type: ignore[dict-item]
        self.logger.log_table("terms", dataframe=summary(equations), step=step)

    def image(self, name: str, content: bytes, step: int) -> Path:
        path = super().image(name, content, step)
        key = Path(name).parts[0].partition(".")[0]
        (self.logger.log_video if path.suffix == ".gif" else self.logger.log_image)(key, [str(path)], step)
        return path

    def close(self, summary: Mapping[str, Any] | None, model_files: Sequence[Path]) -> None:
        import wandb

        super().close(summary, model_files)
        if summary is not None:
            self.run.summary.update(dict(summary))
            artifact = wandb.Artifact(f"model-{self.run.id}", type="model")
            for path in model_files:
                artifact.add_file(str(path))
            self.run.log_artifact(artifact)
        self.run.finish(exit_code=int(summary is None))  # or the sweep's next job would log into this run
