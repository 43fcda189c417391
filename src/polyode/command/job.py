"""One job: read, train, report."""

import os

from polyode.command import datasets, ranks
from polyode.command.folder import RunFolder
from polyode.command.process import Interrupt
from polyode.command.schema import Settings
from polyode.command.terminal import Terminal
from polyode.errors import InputError
from polyode.imports import heavy_imports
from polyode.models.prior import Prior


def run(settings: Settings, folder: RunFolder, sweep_name: str | None = None) -> float | None:
    """The error to minimise. Of several processes only the first has one, and it alone prints and writes.

    Each stage imports what it needs, so that a mistake in the file is told before the slow imports.
    """
    first = ranks.is_first(settings.trainer)
    terminal = Terminal(quiet=sweep_name is not None or not first)
    if settings.data.is_petab:
        from polyode.command import petab

        return petab.run(settings, folder, terminal) if first else None
    dataset, datamodule = datasets.load(settings.data, settings.seed, Prior(doses=settings.prior.doses).dose_inputs)
    terminal.paragraph(dataset.reading)

    from polyode.command.plan import Plan

    requeued = (sweep_name is not None or "SLURM_RESTART_COUNT" in os.environ) and folder.holds(settings)
    plan = Plan.of(folder.resuming(settings) if requeued else settings, dataset, datamodule)
    with Interrupt() as interrupt:
        if claimed := first and not requeued:
            folder.claim(settings)
        with heavy_imports():
            from polyode.command.session import Session

        try:
            return Session(plan, folder, terminal, sweep_name, interrupt).run()
        except InputError:
            if claimed:
                folder.release()
            raise
