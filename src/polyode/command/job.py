"""One job: read, train, report."""

from polyode.command import datasets
from polyode.command.folder import RunFolder
from polyode.command.process import Interrupt
from polyode.command.schema import Settings
from polyode.command.terminal import Terminal
from polyode.errors import InputError
from polyode.imports import heavy_imports


def run(settings: Settings, folder: RunFolder, sweep_name: str | None = None) -> float:
    """Each stage imports what it needs, so that a mistake in the file is told before the slow imports."""
    terminal = Terminal(quiet=sweep_name is not None)
    dataset = datasets.load(settings.data, settings.seed)
    terminal.paragraph(dataset.reading)

    from polyode.command.plan import Plan

    plan = Plan.of(settings, dataset)
    with Interrupt() as interrupt:
        folder.claim(settings)
        with heavy_imports():
            from polyode.command.session import Session

        try:
            session = Session(plan, folder, terminal, sweep_name)
        except InputError:
            folder.release()
            raise
        return session.run(interrupt)
