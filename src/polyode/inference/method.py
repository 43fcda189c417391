"""How a Gauss-Newton fit is to be done."""

from dataclasses import dataclass

from polyode.errors import InputError
from polyode.inference.tuning import Tuning
from polyode.solvers.tableaus import TABLEAUS

SOLVERS = ("auto", *TABLEAUS)


@dataclass(frozen=True)
class Method:
    objective: str = "latent"  # or "segments", which start from the measured values
    solver: str = "auto"
    substeps: int | None = None  # for every segment; None leaves them to error control
    shared_noise: bool = False  # one noise level, in the user's units, for all states
    outliers: bool = True  # lone wild values may be set aside
    tuning: Tuning = Tuning()

    def __post_init__(self) -> None:
        if self.objective not in ("latent", "segments"):
            raise InputError(f"Gauss-Newton takes the objective latent or segments, not {self.objective!r}.")
        if self.solver not in ("auto", *TABLEAUS):  # which a user may have added to
            raise InputError(f"There is no solver {self.solver!r}. Use one of {', '.join(SOLVERS)}.")
        if self.substeps is not None and self.substeps < 1:
            raise InputError("substeps must be at least 1. Leave it unset for error control.")
