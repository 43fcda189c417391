"""The part of a job that needs torch: the training, and then the results."""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, Trainer
from pytorch_lightning.loggers import Logger
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from polyode.command import assembly, metrics, ranks, report
from polyode.command import terminal as terminals
from polyode.command.folder import CHECKPOINT, EQUATIONS, EXPANSION, REPORT, RunFolder
from polyode.command.options import build, plain
from polyode.command.outcome import Outcome, show
from polyode.command.plan import Plan
from polyode.command.process import Interrupt, environment
from polyode.command.schema import EXPORTS
from polyode.command.schema import Trainer as TrainerOptions
from polyode.command.supervision import History, Interrupted, Supervisor, quiet_lightning
from polyode.command.terminal import Terminal
from polyode.errors import InputError
from polyode.io import storage
from polyode.io.exports import export
from polyode.io.report import write_report
from polyode.lightning import NeuralODE, PolynomialODE, RejectBlowUps, checkpoints
from polyode.lightning.loggers import finish, log_equations, log_image, start
from polyode.results import review
from polyode.results.equations import Equations


class Session:
    """A network is trained first, if the optimizer is not Gauss-Newton. Gauss-Newton then fits or prunes the terms."""

    def __init__(
        self, plan: Plan, folder: RunFolder, terminal: Terminal, sweep_name: str | None, interrupt: Interrupt
    ) -> None:
        self.plan, self.settings, self.folder, self.terminal = plan, plan.settings, folder, terminal
        self.sweep_name, self.interrupt, self.first = sweep_name, interrupt, ranks.is_first(plan.settings.trainer)
        self.report: report.Report = build(self.settings.report, plan=plan)
        self.data, self.history = assembly.data_module(plan), History(report.FRAMES)
        self.network: NeuralODE | None = assembly.neural_ode(plan) if self.settings.first_order else None
        self.search: PolynomialODE | None = None if self.network else assembly.polynomial_ode(plan, None)
        draw = self.report.forecast if self.settings.figures.enabled else lambda model: None
        self.callbacks = assembly.callbacks(plan, folder=folder.path, at_end=False, draw=draw)
        self.notes: dict[str, Any] = {"settings": plan.identity(), "parameters": plan.parameters()}
        self.resumed = None if self.settings.ckpt_path is None else checkpoints.read(self.settings.ckpt_path)
        if self.resumed is not None:
            plan.check_resumes(self.resumed)
        self.loggers: list[Logger] = []
        self.counts: dict[str, Any] = {"steps": 0, "training_seconds": 0.0}

    def run(self) -> float | None:
        summary = None
        with ExitStack() as stack:
            stack.enter_context(quiet_lightning())
            if self.settings.logger.kind == "wandb":
                variables = {"WANDB_ERROR_REPORTING": "false", "WANDB_DATA_DIR": str(self.folder / "wandb")}
                variables |= {"WANDB_MODE": "offline"} if self.settings.logger.offline else {}
                stack.enter_context(environment(**variables))
            self.loggers = assembly.loggers(self.plan, self.folder, self.sweep_name)
            try:
                self._train()
                self.interrupt.lift()
                summary = self._results() if self.first else None
            except (MisconfigurationException, RuntimeError) as error:
                if isinstance(error, RuntimeError) and not str(error).startswith("Early stopping"):  # of its metric
                    raise
                raise InputError(str(error)) from None
            except Interrupted:
                if self.first:
                    path = Path(str(self.folder), CHECKPOINT)
                    terminals.error(f"Stopped. To resume, repeat the command with ckpt_path={path}")
            finally:
                if self.first:
                    finish(self.loggers, summary, [self.folder / name for name in (EQUATIONS, CHECKPOINT)])
        if summary is None:
            return self.interrupt.exit() if self.first else None
        self.terminal.styled([(f"Run folder: {self.folder}", "")])
        return metrics.to_minimise(summary)

    def _train(self) -> None:
        resumed, callbacks = self.resumed, [each for each in self.callbacks if not isinstance(each, RejectBlowUps)]
        if self.network is not None:
            resumed, callbacks = self._train_network(self.network), []
            if self.plan.pruned and self.first:
                self._prepare_pruning(self.network)
        elif resumed and "descent" in resumed:  # a search that 0.1.0 began is made again
            resumed = None
        if self.search is not None:
            self.search.stop = lambda: self.interrupt.received is not None
            self._fit(self.search, callbacks, resumed, max_epochs=-1, gradient_clip_val=None)

    def _train_network(self, network: NeuralODE) -> dict[str, Any] | None:
        """Gives the checkpoint from which the pruning resumes, if there is one.

        A checkpoint of the pruning holds the network's, whose training goes on only if it may now be longer.
        """
        options, resumed = self.settings.trainer, self.resumed
        self.notes["limits"] = (options.max_epochs, options.own.get("max_steps"))
        if resumed and "trained" in resumed and resumed["limits"] == self.notes["limits"]:
            self._fit(network, self.callbacks, resumed["trained"], limit_train_batches=0)  # which only restores it
            self.notes["trained"] = resumed["trained"]
        else:
            self._fit(network, self.callbacks, resumed and resumed.get("trained", resumed))
            resumed = None
        rejected = sum(each.rejected for each in self.callbacks if isinstance(each, RejectBlowUps))
        self.counts |= {"loss": network.whole_loss(), "rejected_steps": rejected}
        if not math.isfinite(self.counts["loss"]):
            raise InputError("The simulation blows up on the data. Check the known terms, or lower optimizer.lr.")
        return resumed

    def _prepare_pruning(self, network: NeuralODE) -> None:
        """It runs in one process, and the user's arguments of the `Trainer` are not meant for it."""
        self.notes["trained"] = self.notes.get("trained") or checkpoints.read(self.folder.path)
        self.search = assembly.polynomial_ode(self.plan, network.current())
        self.search.metric, self.search.steps = "pruning/loss", network.steps
        options = self.settings.trainer
        alone = TrainerOptions(options.TARGETS["lightning"], {"limit_val_batches": 0}, options.accelerator)
        self.plan = replace(self.plan, settings=replace(self.settings, trainer=alone))

    def _fit(self, module: Any, callbacks: Sequence[Callback], resumed: dict[str, Any] | None, **fixed: Any) -> None:
        with self.terminal.progress(self.settings.callbacks.progress) as bar:
            added = [self.history] if self.settings.figures.animate else []
            callbacks = [*callbacks, *added, Supervisor(self.folder / CHECKPOINT, self.interrupt, bar)]
            io = checkpoints.Checkpoints(self.notes, resumed)
            trainer: Trainer = assembly.trainer(self.plan, self.folder, self.loggers, callbacks, io, **fixed)
            path = None if resumed is None else checkpoints.file_of(self.settings.ckpt_path or "")
            if self.first and "trained" not in self.notes:
                start(self.loggers, plain(self.settings))
            with ranks.processes(trainer, self.settings, self.folder):
                began = time.perf_counter()
                trainer.fit(module, datamodule=self.data, ckpt_path=path)
                self.counts["training_seconds"] += time.perf_counter() - began
                self.counts["steps"] = module.steps
                if fixed.get("limit_train_batches") != 0:
                    trainer.save_checkpoint(self.folder / CHECKPOINT, weights_only=False)

    def _outcome(self) -> Outcome:
        if self.search is None:
            assert self.network is not None
            network = self.network.current()
            return Outcome(network, self.report.score(network), module=self.network)
        data, unpruned = self.plan.dataset.train, self.search.unpruned()
        chosen = replace(self.search.equations(), parameters=self.plan.parameters())
        if (fitted := self.report.score(chosen)) is not None:
            chosen = review.with_ladder(review.review(chosen, data), fitted, self.search.ladder(), data)
        if not self.search.state.done:
            self.terminal.paragraph(["The Trainer stopped the search early. This is the leading model."], "yellow")
        return Outcome(chosen, fitted, unpruned.expansion() if unpruned else None, self.network)

    def _results(self) -> dict[str, Any]:
        """The equations are saved and shown before anything is drawn."""
        outcome, steps = self._outcome(), self.counts["steps"]
        if isinstance(model := outcome.model, Equations):
            storage.save(model, self.folder / EQUATIONS)
            log_equations(self.loggers, self.folder.path, model, steps)
        if outcome.unpruned is not None:
            storage.save(outcome.unpruned, self.folder / EXPANSION)
        summary = self.report.metrics(outcome) | self.counts
        self.folder.write_metrics(summary)
        show(self.terminal, outcome, summary, self.report.scores)
        for name in self.settings.exports:
            assert isinstance(model, Equations)
            export(model, name, self.folder / "exports" / EXPORTS[name])
        images = self.report.images(outcome, self.history.models) if self.settings.figures.enabled else {}
        for name, content in images.items():
            log_image(self.loggers, self.folder.path, name, content, steps)
        stills = {name.removesuffix(".png"): content for name, content in images.items() if name.endswith(".png")}
        title = Path(self.settings.data.path or "").name  # a report gets passed on, and the folders are private
        write_report(self.folder / REPORT, model, outcome.score, stills, list(self.plan.dataset.reading), title)
        return summary
