"""What the estimator and the command both add to a finished fit, by simulating it."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from polyode.data.trajectories import Trajectories
from polyode.models.events import dose_at
from polyode.models.field import NumpyField
from polyode.models.variables import start_times
from polyode.results.equations import Doubt, Equations
from polyode.results.notation import digits
from polyode.results.scoring import Score, score
from polyode.solvers.adaptive.integration import Effort

# Evaluations, and growth past the data's size. The first look takes a few milliseconds, for some twenty periods of an
# orbit. Only a forecast that outgrows it gets the second, which tells a blow-up from steady growth.
LOOKS = ((1200, 3.0), (50_000, 1e20))
# An alternative with less evidence is simulated from its own fitted starts. Refining them would take longer than the
# fit did, and would not make it a rival.
BEATEN = -20.0


def review(equations: Equations, data: Trajectories) -> Equations:
    """Adds the span and the digest of the data, and a doubt if the forecast blows up within as long again."""
    digest, data = equations.digest or _digest(data), data.select([0]).joined_by(equations.interpolation)
    first, last = float(start_times(equations, data)[0]), float(data.times[0][-1])
    signal = data.inputs[0] if data.inputs else None
    dosed = bool(dose_at(equations, last, signal).any())
    equations = replace(equations, span=(first, last), ends_in_dose=dosed, digest=digest)
    if equations.ends is None:
        return equations
    t, start = np.array([last, 2 * last - first]), equations.ends[:1]
    size = max(np.nanmax(np.abs(data.values[0]), initial=0), np.abs(start).max()) or 1.0
    field = NumpyField(equations.of_run(0))
    for evaluations, growth in LOOKS:
        effort = Effort(1e-4, evaluations, min(growth * size, Effort.bound))
        _, reached = equations.transition.solve(field, start, t, signal, effort)
        if np.isinf(reached[0]) or effort.exhausted:
            return equations
    when = digits(reached[0], abs(reached[0] - last) / 20)
    message = (
        f"The forecast blows up, or leaves the model's domain, near {equations.time} = {when}. "
        "Do not trust these equations beyond the data."
    )
    return replace(equations, doubts=(*equations.doubts, Doubt("blow-up", message)))


def _digest(data: Trajectories) -> str:
    """The same for any names, order or grouping of the same values. Readers of text differ in a number's last bit."""
    values = np.concatenate([*data.values, *(data.limits or ())]).ravel()
    mantissas, powers = np.frexp(np.sort(values[np.isfinite(values)]) + 0.0)
    return hashlib.sha256(mantissas.astype("<f4").tobytes() + powers.astype("<i2").tobytes()).hexdigest()[:16]


def with_ladder(equations: Equations, fitted: Score, rungs: Sequence[Equations], data: Trajectories) -> Equations:
    """Adds the simulation error, from its score `fitted`, and the alternatives by size, of which `equations` is one."""
    chosen = replace(equations, simulation_error=fitted.error, alternatives=(), ensemble=())
    distinct = {rung.support(): rung for rung in reversed(rungs)}
    others = [
        replace(
            review(replace(rung, digest=equations.digest), data),
            probability=equations.probability if rung.variables == equations.variables else None,
            simulation_error=score(rung, data, fitted, refine=rung.evidence > BEATEN).error,
        )
        for form, rung in distinct.items()
        if form != equations.support()
    ]
    return replace(
        chosen,
        ensemble=equations.ensemble,
        alternatives=tuple(sorted([chosen, *others], key=lambda rung: (rung.size, -rung.evidence))),
    )
