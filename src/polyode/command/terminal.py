"""All that the command prints. Users' text is never read as markup."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

Pieces = Sequence[tuple[str, str]]  # text and its style


def printable(text: str, encoding: str | None) -> str:
    """Without control characters, and with escapes for what the terminal cannot show."""
    text = "".join(c if c.isprintable() or c == "\n" else " " for c in text)
    return text.encode(encoding or "utf-8", "backslashreplace").decode(encoding or "utf-8")


def error(message: str) -> None:
    print(printable(f"polyode: {message}", sys.stderr.encoding), file=sys.stderr)


class Terminal:
    def __init__(self, quiet: bool = False) -> None:
        from rich.console import Console

        self.console = Console(quiet=quiet, soft_wrap=True, markup=False, emoji=False, highlight=False)

    def styled(self, pieces: Pieces) -> None:
        from rich.text import Text

        self.console.print(Text.assemble(*((printable(text, self.console.encoding), style) for text, style in pieces)))

    def paragraph(self, lines: Iterable[str], style: str = "") -> None:
        if text := "\n".join(lines):
            self.styled([(text + "\n", style)])

    def table(self, rows: Sequence[Sequence[str]]) -> None:
        """The first row is the heading. No cell is ever cut short."""
        widths = [max(map(len, column)) for column in zip(*rows)]
        heading, *lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
        self.styled([(heading, "dim")])
        self.paragraph(lines)

    @contextmanager
    def progress(self, wanted: bool) -> Iterator[Callable[[str, float, float], None]]:
        """Gives a function of the stage, the share of it done, and the loss. The bar is gone afterwards."""
        from rich.progress import BarColumn, Progress, TimeElapsedColumn

        columns = ("{task.description}", BarColumn(), "{task.fields[loss]}", TimeElapsedColumn())
        shown = wanted and self.console.is_terminal and not self.console.quiet
        bar = Progress(*columns, console=self.console, transient=True, refresh_per_second=4)
        task = bar.add_task("starting", total=1, loss="")
        with bar if shown else nullcontext():
            yield lambda stage, share, loss: bar.update(
                task, description=stage, completed=min(share, 0.999), loss=f"loss {loss:.3g}"
            )
