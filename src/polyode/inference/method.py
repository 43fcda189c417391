"""How a Gauss-Newton fit is to be done."""

from collections.abc import Mapping
from dataclasses import dataclass

from polyode.data.names import unknown
from polyode.errors import InputError
from polyode.inference.tuning import Tuning
from polyode.models.laws import checked_laws
from polyode.solvers.tableaus import TABLEAUS

SOLVERS = ("auto", *TABLEAUS)
NOISES = ("auto", "additive", "proportional", "log", "counts")
MOST_HIDDEN = 2


@dataclass(frozen=True)
class Method:
    objective: str = "latent"  # or "segments", which start from the measured values
    solver: str = "auto"
    substeps: int | None = None  # for every segment; None leaves them to error control
    shared_noise: bool = False  # one noise level, in the user's units, for all states
    noise: str | Mapping[str, str] = "auto"  # the form of the measurement errors, of all columns or by column
    outliers: bool = True  # lone wild values may be set aside
    laws: str | tuple[str, ...] = "auto"  # or the names of those to try
    hidden: int | str = "auto"  # how many unmeasured states to add; on "auto", those that the evidence pays for
    tuning: Tuning = Tuning()

    def __post_init__(self) -> None:
        object.__setattr__(self, "laws", checked_laws(self.laws))
        if self.objective not in ("latent", "segments"):
            raise InputError(f"Gauss-Newton takes the objective latent or segments, not {self.objective!r}.")
        if self.hidden != "auto" and (isinstance(self.hidden, bool) or self.hidden not in range(MOST_HIDDEN + 1)):
            raise InputError(f'hidden must be "auto" or a whole number from 0 to {MOST_HIDDEN}, not {self.hidden!r}.')
        if self.solver not in ("auto", *TABLEAUS):  # which a user may have added to
            raise InputError(f"There is no solver {self.solver!r}. Use one of {', '.join(SOLVERS)}.")
        for kind in self.noise.values() if isinstance(self.noise, Mapping) else [self.noise]:
            if kind not in NOISES:
                raise InputError(unknown("kind of noise", kind, NOISES))
            if self.shared_noise and kind not in NOISES[:2]:
                raise InputError(f'Shared errors are additive, so the noise cannot be "{kind}".')
        if self.substeps is not None and self.substeps < 1:
            raise InputError("substeps must be at least 1. Leave it unset for error control.")
