"""Equations for other programs, all printed from `Equations.sympy()`."""

import os
import re
from pathlib import Path

from polyode.data.names import unknown
from polyode.errors import InputError
from polyode.io.exports import code, sbml
from polyode.io.storage import write_atomically
from polyode.results import text
from polyode.results.equations import Equations

FORMATS = ("python", "torch", "latex", "julia", "matlab", "sbml")
EXPORTABLE = {"flow": FORMATS, "map": FORMATS[:-1]}  # by transition


def export(equations: Equations, format: str, path: str | os.PathLike | None = None) -> str:
    """The source text, which also goes to `path` if there is one."""
    if format not in FORMATS:
        raise InputError(unknown("format", format, FORMATS))
    if format not in (possible := EXPORTABLE.get(equations.transition.kind, ("latex",))):
        raise InputError(f"This model is not a differential equation. It exports as {', '.join(possible)}.")
    if format == "matlab":  # where a function is called by its file's name
        name = Path(path).stem if path else "rhs"
        if not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name):
            raise InputError("MATLAB cannot call a file of that name. Use a letter, then letters, digits or _.")
        source = code.matlab(equations, name)
    else:
        writers = {"python": code.python, "torch": code.torch, "julia": code.julia, "sbml": sbml.document}
        source = text.latex(equations) + "\n" if format == "latex" else writers[format](equations)
    if path is not None:
        write_atomically(path, source)
    return source
