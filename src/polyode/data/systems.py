"""Systems simulated from their equations."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float

from polyode.data.names import as_list, free_time_name, listing, unknown
from polyode.data.signals import as_floats
from polyode.data.trajectories import MAX_MAGNITUDE, Trajectories, check_size
from polyode.errors import InputError

if TYPE_CHECKING:
    import sympy

METHODS = ("DOP853", "RK45", "RK23", "Radau", "BDF", "LSODA", "euler")  # SciPy's, or one Euler step a sample
# A solution may take this many evaluations of the field, and this many more for each time asked for.
BUDGET, BUDGET_PER_TIME = 500_000, 100
MIN_TOLERANCE = 100 * np.finfo(float).eps  # the least that SciPy takes


@dataclass(frozen=True)
class System:
    """Equations such as `"x' = -y"`, with the starts, times and noise of their samples. `t` is time."""

    equations: Sequence[str]
    starts: Sequence[Sequence[float]]
    t_end: float = 10.0
    points: int = 200
    times: Sequence[float] | None = None  # in place of `points` even steps from 0 to `t_end`
    noise: float = 0.0  # as a share of each state's standard deviation
    sigma: float = 0.0  # in the states' own units
    method: str = "DOP853"
    tolerance: float = 1e-13  # relative
    constants: Mapping[str, float] | None = None  # the values of names in the equations

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(unknown("method", self.method, METHODS))
        if not MIN_TOLERANCE <= self.tolerance < 1:
            raise InputError(f"The tolerance must lie between {MIN_TOLERANCE:.1e} and 1, not {self.tolerance}.")
        if not (0 <= self.noise < np.inf and 0 <= self.sigma < np.inf):
            raise InputError("noise and sigma must be finite, and not negative.")
        starts = self._starts
        if starts.ndim != 2 or starts.shape[1] != len(self.rates) or not np.isfinite(starts).all():
            raise InputError(f"Each start needs one number for each of {listing(self.names)}.")
        check_size(len(starts) * (self.points if self.times is None else len(self.times)), len(self.names))
        t = self._times
        if t.ndim != 1 or len(t) < 2 or not np.isfinite(t).all() or (np.diff(t) <= 0).any():
            raise InputError("A system needs at least two times that increase. Check t_end and points, or times.")

    @cached_property
    def _starts(self) -> Float[np.ndarray, "trajectory state"]:
        return np.atleast_2d(as_floats(self.starts, "starts"))

    @cached_property
    def _times(self) -> Float[np.ndarray, " time"]:
        return np.linspace(0, self.t_end, max(0, self.points)) if self.times is None else as_floats(self.times, "times")

    @cached_property
    def _sides(self) -> dict[str, str]:
        """Each state's rate as text. A second-order equation in x adds the state x' after the others."""
        from polyode.symbolic import first_order

        if not as_list(self.equations):
            raise InputError("""A system needs equations, such as "x' = -x".""")
        return first_order(as_list(self.equations))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._sides)

    @property
    def time_name(self) -> str:
        return free_time_name(self.names)

    @cached_property
    def rates(self) -> tuple["sympy.Expr", ...]:
        import sympy

        from polyode.symbolic import parse

        constants, names = self.constants or {}, (*self.names, self.time_name)
        if not (isinstance(constants, Mapping) and all(isinstance(v, int | float) for v in constants.values())):
            raise InputError("A system's constants are names with numbers, as in {mu: 5}.")
        rates = [parse(side, (*names, *map(str, constants))) for side in self._sides.values()]
        values = {sympy.Symbol(str(name)): sympy.Number(value) for name, value in constants.items()}
        for symbol in values:
            if symbol.name in names or not sympy.Tuple(*rates).has(symbol):
                raise InputError(f'The equations have no constant "{symbol}". Remove it, or check its name.')
        return tuple(rate.xreplace(values) for rate in rates)

    def terms(self) -> dict[tuple[int, tuple[int, ...]], float] | None:
        """{(equation, exponents): coefficient}, or None if the rates are not polynomials of the states."""
        import sympy

        states = [sympy.Symbol(name) for name in self.names]
        if not all(rate.is_polynomial(*states) and rate.free_symbols <= set(states) for rate in self.rates):
            return None
        terms = (sympy.Poly(rate, *states).terms() for rate in self.rates)
        return {(i, powers): float(c) for i, row in enumerate(terms) for powers, c in row if float(c)}

    def _evaluators(self) -> list[Callable]:
        from polyode.symbolic import evaluator

        return [evaluator(rate, np) for rate in self.rates]

    def field(self, x: Float[np.ndarray, "*point state"], t: float = 0.0) -> Float[np.ndarray, "*point state"]:
        x = np.asarray(x, dtype=float)
        values = dict(zip(self.names, np.moveaxis(x, -1, 0))) | {self.time_name: t}
        return np.stack([np.broadcast_to(rate(values), x.shape[:-1]) for rate in self._evaluators()], axis=-1)

    def solve(self, x0: Sequence[float], t: Float[np.ndarray, " time"]) -> Float[np.ndarray, "time state"]:
        """The solution that is `x0` at `t[0]`."""
        from scipy.integrate import solve_ivp

        rates, names = self._evaluators(), (self.time_name, *self.names)
        calls, budget, reached = 0, BUDGET + BUDGET_PER_TIME * len(t), t[0]

        def failure(cause: str, fix: str = "Change the start, or end earlier") -> InputError:
            return InputError(f"The solution from {np.asarray(x0).tolist()} {cause} near t = {reached:.4g}. {fix}.")

        def field(time: float, x: np.ndarray) -> list[float]:
            nonlocal calls, reached
            calls, reached = calls + 1, time
            if calls > budget or (self.method == "LSODA" and np.abs(x).max() > MAX_MAGNITUDE):  # it never gives up
                raise ValueError
            values = dict(zip(names, (time, *x.tolist())))
            return [rate(values) for rate in rates]

        floor = 1e-3 * self.tolerance * (np.abs(x0).max() or 1)
        with np.errstate(all="ignore"):
            if not np.isfinite(field(t[0], np.asarray(x0, dtype=float))).all():
                raise failure("has an undefined rate")
            x = np.full((len(t), len(rates)), np.nan)
            if self.method == "euler":
                x[0] = x0
                for k, step in enumerate(np.diff(t)):
                    x[k + 1] = x[k] + step * np.array(field(t[k], x[k]))
                reached = t[np.isfinite(x).all(axis=1)][-1]
            else:
                with suppress(ValueError):  # from the field, or from a Jacobian that is not finite
                    y = solve_ivp(field, (t[0], t[-1]), x0, self.method, t, rtol=self.tolerance, atol=floor).y
                    x[: np.shape(y)[-1]] = np.transpose(y)
        if calls > budget:
            raise failure("takes too many steps", "If the system is stiff, use the method Radau; or end earlier")
        if not (np.abs(x) < MAX_MAGNITUDE).all():
            raise failure("blows up or is undefined")
        return x

    def sample(self, seed: int = 0) -> Trajectories:
        """A noisy trajectory from each start."""
        clean = [self.solve(start, self._times) for start in self._starts]
        spread = np.hypot(self.noise * np.concatenate(clean).std(axis=0), self.sigma)
        rng = np.random.default_rng(seed)
        values = tuple(x + spread * rng.standard_normal(x.shape) for x in clean)
        return Trajectories((self._times,) * len(clean), values, self.names, self.time_name)
