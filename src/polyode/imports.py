"""Importing SymPy, SciPy, torch and Lightning, which is most of a short fit's time."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def heavy_imports(last: str = "pytorch_lightning") -> Iterator[None]:
    """They make a million objects that last, which the garbage collector would search again and again for nothing.

    `last` is the module whose presence shows that they are over.
    """
    if last in sys.modules or not gc.isenabled() or gc.get_freeze_count():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # and back: this moves them to the oldest generation unsearched, and leaves nothing frozen
        gc.unfreeze()
        gc.enable()
