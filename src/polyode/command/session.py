"""The part of a job that needs torch: the training, with its callbacks, and then the results."""

import math
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from polyode.command import gallery, metrics, ranks
from polyode.command import terminal as terminals
from polyode.command.assembly import assemble
from polyode.command.folder import CHECKPOINT, EQUATIONS, EXPANSION, REPORT, RunFolder
from polyode.command.outcome import Outcome, show
from polyode.command.plan import Plan
from polyode.command.process import Interrupt, environment
from polyode.command.schema import EXPORTS
from polyode.command.terminal import Terminal
from polyode.inference.device import find_device
from polyode.io import storage
from polyode.io.exports import export
from polyode.io.report import write_report
from polyode.lightning.callbacks import AfterStep, Checkpoint, Periodic, Stepwise, StopWhen
from polyode.lightning.discover import train
from polyode.lightning.loggers import FolderLog, WandbLog
from polyode.lightning.module import Fit
from polyode.results.equations import Equations

CURVE_POINTS = 500
BAR_SECONDS = 0.1


class Session:
    def __init__(self, plan: Plan, folder: RunFolder, terminal: Terminal, sweep_name: str | None) -> None:
        self.plan, self.settings, self.folder, self.terminal = plan, plan.settings, folder, terminal
        self.device = find_device(self.settings.trainer.accelerator, self.settings.trainer.devices)
        self.fit = assemble(plan, self.device)
        self.others = gallery.compared_models(plan)
        self.history: list[tuple[int, Any]] = []  # the model at some steps, for an animation
        self.log = self._open_log(sweep_name)

    def _open_log(self, sweep_name: str | None) -> FolderLog:
        logger = self.settings.logger
        if logger.name != "wandb":
            return FolderLog(self.folder.path)
        run = {"project": logger.project, "entity": logger.entity, "group": logger.group or sweep_name}
        with environment(WANDB_ERROR_REPORTING="false", **({"WANDB_MODE": "offline"} if logger.offline else {})):
            return WandbLog(self.folder.path, asdict(self.settings), **run)

    def run(self, interrupt: Interrupt) -> float:
        summary = None
        try:
            seconds = self._train(interrupt)
            interrupt.lift()
            summary = self._report(Outcome.of(self.plan, self.fit), seconds)
        finally:
            self.log.close(
                summary, [self.folder / name for name in (EQUATIONS, CHECKPOINT) if (self.folder / name).exists()]
            )
        self.terminal.styled([(f"Run folder: {self.folder}", "")])
        return metrics.to_minimise(summary)

    def _train(self, interrupt: Interrupt) -> float:
        options, checkpoint = self.settings.callbacks, Checkpoint(self.folder / CHECKPOINT)
        callbacks: list[AfterStep] = [Stepwise(CURVE_POINTS, self._log_loss), checkpoint]
        callbacks.append(StopWhen(lambda: interrupt.received is not None))
        if options.every_seconds is not None:
            callbacks.append(Periodic(options.every_seconds, self._log_current))
        if self.settings.figures.animate:
            callbacks.append(Stepwise(gallery.FRAMES, lambda fit: self.history.append((fit.steps, fit.current()))))
        with ranks.other_ranks(self.settings), self.terminal.progress(options.progress) as bar:
            callbacks.append(Periodic(BAR_SECONDS, lambda fit: bar(*fit.status())))
            start = time.perf_counter()
            try:
                train(self.fit, self.device, callbacks)
            except (SystemExit, RuntimeError):  # Lightning's answer to SIGTERM, or another process's
                if interrupt.received is None:
                    raise
            seconds = time.perf_counter() - start
        checkpoint.save(self.fit)
        if interrupt.received is not None:
            terminals.error(
                f"Stopped. To resume, repeat the command with ckpt_path={Path(str(self.folder), CHECKPOINT)}"
            )
            raise SystemExit(128 + interrupt.received)
        return seconds

    def _log_loss(self, fit: Fit) -> None:
        if math.isfinite(loss := fit.status()[2]):
            self.log.metrics({"loss" if fit.state is None else "gauss_newton_loss": loss}, fit.steps)

    def _log_current(self, fit: Fit) -> None:
        model = fit.current()
        if isinstance(model, Equations):
            self.log.equations(model, fit.steps)
        if model is not None and self.settings.figures.enabled and self.plan.dataset.labels is None:
            self.log.image(f"training/step_{fit.steps}.png", gallery.extrapolation(self.plan, model), fit.steps)

    def _report(self, outcome: Outcome, seconds: float) -> dict[str, Any]:
        """The equations are saved and shown before anything is drawn."""
        model, steps = outcome.model, self.fit.steps
        if isinstance(model, Equations):
            storage.save(model, self.folder / EQUATIONS)
            self.log.equations(model, steps)
        if outcome.unpruned is not None:
            storage.save(outcome.unpruned, self.folder / EXPANSION)
        summary = metrics.measure(self.plan, self.fit, outcome) | {"training_seconds": seconds}
        self.folder.write_metrics(summary)
        show(self.terminal, outcome, summary)
        for name in self.settings.exports:
            assert isinstance(model, Equations)
            export(model, name, self.folder / "exports" / EXPORTS[name])
        images = gallery.draw(self.plan, outcome, self.others, self.history) if self.settings.figures.enabled else {}
        for name, content in images.items():
            self.log.image(name, content, steps)
        stills = {name.removesuffix(".png"): content for name, content in images.items() if name.endswith(".png")}
        reading = self.plan.dataset.reading
        title = Path(self.settings.data.path or "").name  # a report gets passed on, and the folders are private
        write_report(self.folder / REPORT, model, outcome.score, stills, reading, title)
        return summary
