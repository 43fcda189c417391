"""Changes to the process's own state that last only as long as a job."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn


@contextmanager
def environment(**variables: str) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)


class Interrupt:
    """While it is entered, Ctrl-C or SIGTERM is only noted, so that training can stop between steps.

    A second one stops the process at once. Under submitit, which ignores SIGTERM and requeues the job on SIGUSR2,
    that signal is held back in the same way.
    """

    def __init__(self) -> None:
        self.received: int | None = None
        self.before: dict[int, Any] = {}
        self.during: dict[int, Any] = {}

    def __enter__(self) -> "Interrupt":
        if threading.current_thread() is threading.main_thread():
            warning = getattr(signal, "SIGUSR2", None)
            ending = warning if warning and callable(signal.getsignal(warning)) else signal.SIGTERM
            self.before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, ending)}
            self.during = self.before | dict.fromkeys((signal.SIGINT, ending), self._note)
        self.hold()
        return self

    def __exit__(self, *details: object) -> None:
        self.lift()

    def hold(self) -> None:
        for number, handler in self.during.items():
            signal.signal(number, handler)

    def lift(self) -> None:
        for number, handler in self.before.items():
            signal.signal(number, handler)

    def exit(self) -> NoReturn:
        """With the status of the signal, which another process of the job may have been the one to receive."""
        self.lift()
        if self.received not in (None, signal.SIGINT, signal.SIGTERM):
            signal.raise_signal(self.received or 0)
        raise SystemExit(128 + (self.received or signal.SIGTERM))

    def _note(self, number: int, frame: object) -> None:
        if self.received is not None:
            raise SystemExit(128 + number)
        self.received = number
