"""Changes of an inferred state's coordinates, h → h + c φ, where φ is a monomial in the other states.

They leave the measured states as they are, so the data cannot tell them apart, but they change the number of terms.
Each new coefficient is a polynomial in c, and the changes worth trying are at its roots.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import comb

import numpy as np
from jaxtyping import Float, Int
from numpy.polynomial import polynomial

from polyode.models.monomials import monomial_exponents
from polyode.selection.hidden.sketch import Place, Sketch

CANCELLED = 0.3  # a coefficient under this share of the parts that sum to it may be zero but for their errors


@dataclass(frozen=True)
class Shift:
    sketch: Sketch
    state: int
    powers: Int[np.ndarray, " variable"]  # of φ
    places: list[Place]
    series: Float[np.ndarray, "power place"]  # each new coefficient, in powers of c
    sizes: Float[np.ndarray, "power place"]  # the same, from the absolute values of its parts

    @classmethod
    def of(cls, sketch: Sketch, state: int, powers: np.ndarray) -> "Shift":
        """The new state g = h + c φ has the rate h' + c ∇φ · f, and h = g - c φ is put into every equation."""
        unit, parts = np.eye(len(powers), dtype=int), []
        for (i, m), value in sketch.terms.items():
            parts.append((i, np.array(m), 0, value))
            if powers[i]:
                parts.append((state, m + powers - unit[i], 1, powers[i] * value))
        sums: dict[Place, np.ndarray] = defaultdict(lambda: np.zeros((2, 2 + max(m[state] for _, m in sketch.terms))))
        for i, exponents, order, value in parts:
            for k in range(exponents[state] + 1):
                part = value * comb(exponents[state], k) * (-1) ** k
                sums[i, tuple((exponents + k * (powers - unit[state])).tolist())][:, order + k] += part, abs(part)
        return cls(sketch, state, powers, list(sums), *np.stack(list(sums.values()), axis=2))

    @property
    def opened(self) -> list[Place]:
        """The terms that it adds to the model."""
        return [place for place in self.places if place not in self.sketch.terms]

    def roots(self) -> list[float]:
        """The values of c that remove one of the model's terms."""
        roots = (polynomial.polyroots(polynomial.polytrim(each)) for each in self.series.T if each[0])
        return [root.real for each in roots for root in each if abs(root.imag) < CANCELLED * abs(root)]

    def by(self, c: float, negligible: float) -> Sketch:
        """Without the terms whose parts cancel to within this share."""
        values, sizes = polynomial.polyval(c, self.series), polynomial.polyval(abs(c), self.sizes)
        terms = {place: v for place, v, size in zip(self.places, values, sizes) if abs(v) > negligible * size}
        x = self.sketch.x.copy()
        x[:, self.state] += c * np.prod(x ** self.powers[: x.shape[1]], axis=1)
        return replace(self.sketch, terms=terms, x=x)


def shifts(sketch: Sketch, degree: int) -> Iterator[Shift]:
    states, variables = sketch.x.shape[1], len(sketch.entries[0][1])
    for state in sketch.inferred:
        for powers in np.insert(monomial_exponents(states - 1, degree), state, 0, axis=1):
            yield Shift.of(sketch, state, np.pad(powers, (0, variables - states)))


def other_forms(sketch: Sketch, degree: int) -> Iterator[tuple[Sketch, Sketch]]:
    """The forms that may have no more terms: each without those that nearly cancel, and with them."""
    for shift in shifts(sketch, degree):
        for c in shift.roots():
            short = shift.by(c, CANCELLED)
            if len(short.terms) <= len(sketch.terms) and short.terms.keys() >= set(sketch.entries):
                yield short, shift.by(c, 1e-9)


def gauge(sketch: Sketch, degree: int) -> list[Place]:
    """Terms to rule out, so that the same model in other coordinates does not pass for a rival.

    That loses nothing: a model with one of these terms can be shifted into one without it.
    """
    barred: list[Place] = []
    for shift in sorted(shifts(sketch, degree), key=lambda shift: len(shift.opened)):
        if 0 < len(shift.opened) <= 2 and not set(shift.opened) & set(barred):
            barred.append(min(shift.opened))
    return barred
