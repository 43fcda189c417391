"""Equations, images and results, for whichever loggers there are. Lightning's loggers share no call for these."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pytorch_lightning.loggers import CSVLogger, Logger, TensorBoardLogger, WandbLogger

from polyode.errors import InputError
from polyode.results import text
from polyode.results.equations import Equations


def folder_of(loggers: Sequence[Logger]) -> Path | None:
    """A CSV logger's, which takes text and images as files."""
    return next((Path(logger.log_dir) for logger in loggers if isinstance(logger, CSVLogger)), None)


def log_equations(loggers: Sequence[Logger], folder: Path | None, equations: Equations, step: int) -> None:
    lines = text.lines(equations)
    if folder is not None:
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / "equations.log").open("a", encoding="utf-8") as file:
            file.write("\n".join([f"step {step}", *lines, "", ""]))
    for logger in loggers:
        if isinstance(logger, TensorBoardLogger):  # which reads Markdown, where indented text stays as it is
            logger.experiment.add_text("equations", "\n".join(f"    {line}" for line in lines), step)
        elif isinstance(logger, WandbLogger):
            from polyode.results.tables import summary

            logger.log_metrics({"equations": "\n".join(lines)}, step)  # type: ignore[dict-item]
            logger.log_table("terms", dataframe=summary(equations), step=step)


def log_image(loggers: Sequence[Logger], folder: Path | None, name: str, content: bytes, step: int) -> None:
    """`name` is that of a PNG or GIF file, under figures/."""
    key = Path(name).parts[0].partition(".")[0]
    if folder is not None:
        (path := folder / "figures" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    for logger in loggers:
        if isinstance(logger, WandbLogger) and name.endswith(".gif"):
            logger.log_video(key, [io.BytesIO(content)], step, format=["gif"])
        elif isinstance(logger, TensorBoardLogger | WandbLogger):
            from PIL import Image

            image = Image.open(io.BytesIO(content)).convert("RGB")
            if isinstance(logger, WandbLogger):
                logger.log_image(key, [image], step)
            else:
                logger.experiment.add_image(key, np.array(image), step, dataformats="HWC")


def start(loggers: Sequence[Logger], settings: dict[str, Any]) -> None:
    for logger in loggers:
        try:
            if not isinstance(logger, CSVLogger):  # config.yaml is beside its file
                logger.log_hyperparams(settings)
        except Exception as error:
            if not (isinstance(logger, WandbLogger) and type(error).__module__.startswith("wandb")):
                raise
            raise InputError(f"wandb did not start: {error} Run wandb login, or set logger.offline=true.") from None


def finish(loggers: Sequence[Logger], summary: Mapping[str, Any] | None, model_files: Sequence[Path]) -> None:
    """A run that did not finish has no summary."""
    for logger in loggers:
        if isinstance(logger, WandbLogger):
            import wandb

            if wandb.run is not None and summary is not None:
                wandb.run.summary.update(dict(summary))
                artifact = wandb.Artifact(f"model-{wandb.run.id}", type="model")
                for path in filter(Path.exists, model_files):
                    artifact.add_file(str(path))
                wandb.run.log_artifact(artifact)
            wandb.finish(exit_code=int(summary is None))  # or a sweep's next job would log into this run
        elif summary is not None:
            if not isinstance(logger, CSVLogger):  # metrics.json is beside its file
                logger.log_metrics({k: v for k, v in summary.items() if isinstance(v, int | float)}, summary["steps"])
            logger.finalize("success")
