"""equations.json: strict JSON that is checked, never evaluated, when it is read."""

import json
import math
import os
import uuid
from pathlib import Path
from typing import Any

import numpy as np

from polyode.errors import InputError
from polyode.io.decoding import decode
from polyode.io.migrations import FORMAT
from polyode.results.equations import Equations
from polyode.results.text import lines, monomials
from polyode.symbolic import unparse

FILE_NAME = "equations.json"
AS_THEY_ARE = (
    "inputs", "interpolation", "time", "time_unit", "hidden", "rate_of", "known_starts", "constants",
    "reactions", "span", "freedom", "evidence", "simulation_error", "parameters", "findings", "start_time", "varying",
    "separate", "between", "factors", "labels", "log_likelihood", "log_evidence", "ends_in_dose", "digest",
)  # fmt: skip
ARRAYS = ("probability", "bounds", "covariance", "starts", "start_stds", "ends", "own", "own_stds")
MAX_BYTES = 2**29  # far above the file of a forty-state model with its ladder


def save(equations: Equations, path: str | os.PathLike) -> None:
    write_atomically(path, to_text(equations))


def load(path: str | os.PathLike) -> Equations:
    """From a file, or from the run folder that holds it."""
    path = Path(path) / FILE_NAME if Path(path).is_dir() else Path(path)
    try:
        if not path.is_file():
            raise InputError("there is no such file")
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"it is larger than {MAX_BYTES >> 20} MiB")
        return from_text(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot load {path}: {str(error).rstrip('.')}. Give a run folder, or a file that save() wrote."
        ) from None


def to_text(equations: Equations) -> str:
    document = {"format": FORMAT, **_encode(equations)}
    document |= {key: list(map(_encode, getattr(equations, key))) for key in ("alternatives", "ensemble")}
    return _layout(_plain(document)) + "\n"


def from_text(text: str | bytes) -> Equations:
    try:
        return decode(json.loads(text))
    except (ValueError, OverflowError, RecursionError) as error:
        raise InputError(str(error)) from None


def write_atomically(path: str | os.PathLike, text: str | bytes) -> None:
    """Readers find the old file or the whole new one, whatever happens."""
    target = Path(path).resolve()
    draft = target.parent / f".{uuid.uuid4().hex}.tmp"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("xb") as file:
                file.write(text.encode() if isinstance(text, str) else text)
                file.flush()
                os.fsync(file.fileno())
            if target.is_file():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Name a file in a folder you can write to.") from None


def _encode(equations: Equations) -> dict[str, Any]:
    names = monomials(equations)
    return {
        "text": lines(equations),
        "states": equations.states,
        "variables": [*equations.states, *equations.inputs, *map(unparse, equations.features)],
        "terms": [
            {"equation": equations.states[i], "term": names[j], "exponents": equations.exponents[j], "coefficient": c}
            for (i, j), c in zip(np.argwhere(equations.coefficients), equations.terms().values())
        ],
        "written": [" ".join(text.splitlines()).replace("\t", " ") for text in equations.written],
        "observations": {name: unparse(side) for name, side in equations.observations.items()},
        "doses": {state: unparse(amount) for state, amount in equations.doses.items()},
        "formulas": [
            {"equation": state, "exponents": exponents, "formula": unparse(formula)}
            for (state, exponents), formula in equations.formulas.items()
        ],
        **{key: getattr(equations, key) for key in AS_THEY_ARE},
        "transition": {"kind": equations.transition.kind, **vars(equations.transition)},
        "doubts": [vars(doubt) for doubt in equations.doubts],
        "noise": equations.noise and vars(equations.noise),
        "monomials": equations.exponents,
        **{key: getattr(equations, key) for key in ARRAYS},
    }


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist() if np.isfinite(value).all() else _plain(value.tolist())
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def _layout(value: Any, indent: str = "") -> str:
    """A line for each key of a model, and for each of its terms and lines of text."""
    inner = indent + "  "
    if isinstance(value, dict) and "terms" in value and isinstance(value["terms"], list) and "monomials" in value:
        items = [f'"{key}": {_layout(item, inner)}' for key, item in value.items()]
        return "{\n" + ",\n".join(inner + item for item in items) + f"\n{indent}}}"
    if isinstance(value, list) and any(isinstance(v, dict) or (isinstance(v, str) and " = " in v) for v in value):
        return "[\n" + ",\n".join(inner + _layout(item, inner) for item in value) + f"\n{indent}]"
    return json.dumps(value, ensure_ascii=False, allow_nan=False)
