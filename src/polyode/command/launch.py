"""Hydra's part: composing the settings, launching one job or a sweep, and the exit status."""

import math
import os
import secrets
import signal
import sys
import traceback
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, cast

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from polyode.command import options, rules, sweep, terminal
from polyode.command.arguments import CONF, explained, for_hydra
from polyode.command.folder import RunFolder
from polyode.command.process import environment
from polyode.errors import InputError

USER_ERRORS = (InputError, OSError, HydraException, OmegaConfBaseException)


def launch(arguments: Sequence[str]) -> int:
    """Run the command, and return its exit status."""
    token = secrets.token_hex(3)
    OmegaConf.register_new_resolver("token", lambda: token, replace=True)
    options.store_defaults()
    Folders.missing, Folders.sweep, status = [], None, 1
    with ExitStack() as stack:
        stack.enter_context(environment(HYDRA_FULL_ERROR="1"))  # errors then come here, to be worded
        stack.callback(setattr, sys, "argv", sys.argv)
        stack.callback(Folders.remove_unused)
        try:
            sys.argv = ["polyode", *for_hydra(arguments)]
            hydra.main(str(CONF), "config", version_base="1.3")(task)()
            status = 0
        except USER_ERRORS as error:
            terminal.error(explained(error))
        except KeyboardInterrupt:
            status = 128 + signal.SIGINT
        except SystemExit as stop:
            status = int(stop.code or 0)
    if Folders.sweep is not None and not sweep.summarise(Folders.sweep):
        return status or 1
    return status


def task(config: DictConfig) -> float:
    """One job. It returns the error that a sweeper should minimise; in a sweep, a failure is infinitely bad."""
    context = HydraConfig.get()
    overrides = cast(list[str], OmegaConf.to_container(context.overrides.task, resolve=False))
    folder = RunFolder(Path(context.runtime.output_dir))
    typed = [override.partition("=")[0].lstrip("+") for override in overrides]
    if context.mode != RunMode.MULTIRUN:
        try:
            return start(config, folder, typed) or 0.0
        except USER_ERRORS as error:
            terminal.error(explained(error))
            raise SystemExit(1) from None  # before Hydra adds words of its own
    home = Path(context.sweep.dir)
    record = partial(sweep.record, home, context.job.num, folder.path, overrides)
    record("unfinished")
    try:
        metric = start(config, folder, typed, sweep_name=home.absolute().name)
    except Exception as error:  # the other runs go on, and the table tells of this one
        if not isinstance(error, USER_ERRORS):
            (folder.path / "traceback.txt").write_text(traceback.format_exc(), encoding="utf-8")
        record("failed", error=explained(error))
        return math.inf
    if metric is not None:
        record("finished", metric)
    return math.inf if metric is None else metric


def start(config: DictConfig, folder: RunFolder, typed: Sequence[str], sweep_name: str | None = None) -> float | None:
    settings = options.read(config, typed)
    rules.check(settings, () if sweep_name else typed)  # in a sweep, a key may be meant for other runs
    from polyode.command.job import run  # NumPy and the rest wait until the arguments are known to be good

    runtime = HydraConfig.get().runtime
    homes = [source.path for source in runtime.config_sources if source.provider == "command-line"]
    with options.importable(settings, [*homes, runtime.cwd]):
        return run(settings, folder, sweep_name)


class Folders(Callback):
    """Hydra makes a run's folder before the job can refuse its input. This notes what it is about to make."""

    missing: ClassVar[list[Path]] = []
    sweep: ClassVar[Path | None] = None

    def on_run_start(self, config: DictConfig, **kwargs: Any) -> None:
        folder = Path(config.hydra.run.dir).absolute()
        Folders.missing = [path for path in (folder, *folder.parents) if not os.path.exists(path)]

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        folder = Path(config.hydra.sweep.dir)
        if (folder / sweep.RECORDS).exists():
            terminal.error(f"{folder} holds an earlier sweep. Give hydra.sweep.dir a new folder, or leave it unset.")
            raise SystemExit(1)  # Hydra would turn an error raised here into a warning
        Folders.sweep = folder

    @classmethod
    def remove_unused(cls) -> None:
        for path in cls.missing:
            with suppress(OSError):  # it is not empty
                path.rmdir()
