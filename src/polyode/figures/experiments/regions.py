"""Parts of the plane on which fields are drawn and compared."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

ZOOMS = {"data": 1.2, "wide": 3.0}  # times the extent of the data


@dataclass(frozen=True)
class Region:
    low: Float[np.ndarray, " 2"]
    high: Float[np.ndarray, " 2"]

    @classmethod
    def named(cls, name: str, data: Float[np.ndarray, "point 2"]) -> "Region":
        """One of ZOOMS, or a half-width about zero."""
        if name not in ZOOMS:
            return cls(np.full(2, -float(name)), np.full(2, float(name)))
        low, high = np.nanmin(data, axis=0), np.nanmax(data, axis=0)
        reach = ZOOMS[name] * (high - low) / 2
        return cls((low + high) / 2 - reach, (low + high) / 2 + reach)

    def grid(self, size: int) -> Float[np.ndarray, "y x 2"]:
        return np.stack(np.meshgrid(*np.linspace(self.low, self.high, size).T), axis=-1)


def field_error(rates: Float[np.ndarray, "*point state"], truth: Float[np.ndarray, "*point state"]) -> float:
    """RMS(f̂ - f) / RMS(f)."""
    return float(np.linalg.norm(rates - truth) / np.linalg.norm(truth))
