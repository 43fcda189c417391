"""PySINDy under many settings, so that its best single one can be chosen with the answers in hand."""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np
import pysindy as ps

THRESHOLDS = (0.001, 0.003, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 3.0)
RIDGES = (0.05, 1e-6)
DERIVATIVES = {
    "difference": lambda: ps.FiniteDifference(),
    "difference, order 4": lambda: ps.FiniteDifference(order=4),
    "smoothed": lambda: ps.SmoothedFiniteDifference(),
    "smoothed, window 21": lambda: ps.SmoothedFiniteDifference(smoother_kws={"window_length": 21, "polyorder": 4}),
}


def fits(
    t: np.ndarray,
    runs: list[np.ndarray],
    variables: Callable[[np.ndarray], np.ndarray],
    degree: int,
    columns: Callable[[np.ndarray], np.ndarray] | None = None,
) -> Iterator[tuple[tuple, np.ndarray, np.ndarray]]:
    """200 fits of a polynomial in `variables(x)`: the setting, the monomials' exponents, and the coefficients.

    `columns` picks among the monomials by their exponents.
    """
    values = [variables(x) for x in runs]
    library = ps.PolynomialLibrary(degree=degree).fit(values[0])
    kept = slice(None) if columns is None else columns(library.powers_)
    design = np.concatenate([np.asarray(library.transform(z)) for z in values])
    problems = {name: (design, np.concatenate([make()(x, t) for x in runs])) for name, make in DERIVATIVES.items()}
    np.random.seed(0)  # the weak form draws its test functions from NumPy's global generator
    weak = ps.WeakPDELibrary(ps.PolynomialLibrary(degree=degree), spatiotemporal_grid=t, K=200).fit(values)
    rates = np.concatenate([np.asarray(weak.convert_u_dot_integral(x)) for x in runs])
    problems["weak"] = np.concatenate([np.asarray(part) for part in weak.transform(values)]), rates
    for name, threshold, ridge, normalise in product(problems, THRESHOLDS, RIDGES, (False, True)):
        optimizer = ps.STLSQ(threshold=threshold, alpha=ridge, normalize_columns=normalise)
        optimizer.fit(problems[name][0][:, kept], problems[name][1])
        yield (name, threshold, ridge, normalise), library.powers_[kept], np.asarray(optimizer.coef_)


def default_fit(t: np.ndarray, runs: list[np.ndarray], degree: int) -> ps.SINDy:
    return ps.SINDy(feature_library=ps.PolynomialLibrary(degree=degree)).fit(runs, t=[t] * len(runs))
