"""What the estimator and the command both add to a finished fit, by simulating it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from polyode.data.trajectories import Trajectories
from polyode.models.field import NumpyField
from polyode.results.equations import Doubt, Equations
from polyode.results.notation import digits
from polyode.results.scoring import Score, score
from polyode.solvers.adaptive.integration import Effort

# Evaluations, and growth past the data's size. The first look takes a few milliseconds, for some twenty turns of an
# orbit. Only a forecast that outgrows it gets the second, which tells a blow-up from steady growth.
LOOKS = ((1200, 3.0), (50_000, 1e20))


def review(equations: Equations, data: Trajectories) -> Equations:
    """Adds the span of the data, and a doubt if the forecast blows up within as long again."""
    data, (first, last) = data.joined_by(equations.interpolation), data.times[0][[0, -1]].tolist()
    equations = replace(equations, span=(first, last))
    if equations.ends is None:
        return equations
    t, start = np.array([last, 2 * last - first]), equations.ends[:1]
    size = max(np.nanmax(np.abs(data.values[0]), initial=0), np.abs(start).max()) or 1.0
    field, signal = NumpyField(equations), data.inputs[0] if data.inputs else None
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


def with_ladder(equations: Equations, fitted: Score, rungs: Sequence[Equations], data: Trajectories) -> Equations:
    """Adds the simulation error, from its score `fitted`, and the alternatives by size, of which `equations` is one."""
    chosen = replace(equations, simulation_error=fitted.error, alternatives=(), ensemble=())
    others = [
        replace(review(rung, data), probability=equations.probability, simulation_error=score(rung, data, fitted).error)
        for rung in rungs
        if rung.terms().keys() != equations.terms().keys()
    ]
    return replace(
        chosen,
        ensemble=equations.ensemble,
        alternatives=tuple(sorted([chosen, *others], key=lambda rung: (rung.size, -rung.evidence))),
    )
