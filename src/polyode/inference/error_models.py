"""How a measurement scatters about its fitted value: which forms each column may take, and their residuals."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from polyode.data.names import quote, unknown
from polyode.errors import InputError
from polyode.inference.method import Method
from polyode.inference.samples import Samples
from polyode.models.model import Model

STEADY = (1.0, 0.3, 0.1, 0.01, 1e-3, 1e-4)  # the shares of a typical value's variance that do not grow
LEAST_RATIO = 0.02  # of a fitted value to its measurement. Below it, the log goes on as a straight line


@dataclass(frozen=True)
class ErrorModels:
    """Under each form, a scaled value x has a variance in proportion to steady + (1 - steady) |x|^power."""

    steady: Float[np.ndarray, "form column"]
    power: Float[np.ndarray, " form"]
    allowed: Bool[np.ndarray, "form column"]
    named: Bool[np.ndarray, " column"]  # the user chose its form
    logged: Bool[np.ndarray, " column"]  # its errors are log-normal

    @classmethod
    def of(cls, samples: Samples, model: Model, method: Method) -> "ErrorModels":
        by_column = method.noise if isinstance(method.noise, Mapping) else dict.fromkeys(model.columns, method.noise)
        for name in set(by_column) - set(model.columns):
            raise InputError("In noise: " + unknown("column", name, model.columns))
        kinds = np.array([by_column.get(name, "auto") for name in model.outputs])
        units, y = (
            samples.units.columns,
            np.where(samples.telling.cpu().numpy() & (samples.rows.error != 0), samples.rows.y, np.nan),
        )
        lowest = np.fmin.reduce(y, initial=np.inf)
        whole = (lowest >= 0) & (lowest < np.inf) & ~(np.abs(y * units - np.round(y * units)) > 1e-6).any(axis=0)
        for name in np.array(model.outputs)[(kinds == "log") & (lowest <= 0)].tolist():
            raise InputError(
                f'{quote(name)} has a value that is not above 0, so its noise cannot be "log". '
                "Write one that is under a detection limit as <limit."
            )
        for name in np.array(model.outputs)[(kinds == "counts") & ~whole].tolist():
            raise InputError(f'{quote(name)} holds values that are not counts, so its noise cannot be "counts".')

        auto, relative = (kinds == "auto") & (not method.shared_noise), np.isin(kinds, ("proportional", "log"))
        smallest = np.fmin.reduce(np.where(y == 0, np.nan, np.abs(y)), initial=1.0)
        forms = [(1.0, 2, np.isin(kinds, ("auto", "additive"))), *((share, 2, auto) for share in STEADY[1:])]
        forms += [(np.clip(smallest / 30, 1e-8, 0.01) ** 2, 2, relative)]
        forms += [(np.minimum(0.5 / units, 0.5), 1, (kinds == "counts") | (auto & whole))]
        steady, power, allowed = zip(*(form for form in forms if form[2].any()))
        shares = np.array([np.broadcast_to(share, len(kinds)) for share in steady])
        return cls(shares, np.array(power, dtype=float), np.array(allowed), kinds != "auto", kinds == "log")

    def logged_at(self, samples: Samples) -> Bool[Tensor, "row column"]:
        return samples.tensor(self.logged) & (samples.y > 0)

    def off(self, samples: Samples, fitted: Float[Tensor, "row column"]) -> tuple[Tensor, Tensor | float]:
        """Each fitted value less its measurement y, and the slope of that in the fitted value.

        Under log errors it is y log(fitted / y), whose standard deviation is σ y. So every form's likelihood is a
        density of y itself, and they compare.
        """
        if not self.logged.any():
            return fitted - samples.y, 1.0
        logged = self.logged_at(samples)
        ratio = fitted / torch.where(logged, samples.y, 1.0)
        curved = ratio.clamp(min=LEAST_RATIO)
        off = samples.y * (curved.log() + ratio / curved - 1)
        return torch.where(logged, off, fitted - samples.y), torch.where(logged, 1 / curved, 1.0)


def censored(residual: Tensor) -> tuple[Tensor, Tensor]:
    """For a fitted value so many standard deviations above a limit that its measurement lies under: the root of
    -2 log Φ(-residual), which least squares then takes as it does any other, and its slope.
    """
    z = residual.clamp(min=-8.0)
    log_chance = torch.special.log_ndtr(-z)
    root = (-2 * log_chance).sqrt()
    return root, (-(z**2) / 2 - log_chance).exp() / (np.sqrt(2 * np.pi) * root)
