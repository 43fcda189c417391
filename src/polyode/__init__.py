"""Differential equations from measured time series."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from polyode.imports import heavy_imports

if TYPE_CHECKING:
    from polyode.errors import DoubtWarning, ReadingWarning
    from polyode.estimator import PolyODE, compare, load
    from polyode.models.prior import Prior

__all__ = ["DoubtWarning", "PolyODE", "Prior", "ReadingWarning", "compare", "load"]

# Imported on first use, so that the command's help does not wait for SciPy and SymPy.
_HOMES = {
    "DoubtWarning": "errors",
    "PolyODE": "estimator",
    "Prior": "models.prior",
    "ReadingWarning": "errors",
    "compare": "estimator",
    "load": "estimator",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'polyode' has no attribute {name!r}")
    with heavy_imports(home := f"polyode.{_HOMES[name]}"):
        return getattr(import_module(home), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
