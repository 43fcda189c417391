"""What a fit inferred besides the equations, in plain words."""

import numpy as np

from polyode.data.trajectories import Trajectories
from polyode.results.equations import Noise
from polyode.results.notation import PLAIN

SET_ASIDE = "Set aside as outliers: "  # opens the finding that names them


def place_of(data: Trajectories, run: int, row: int, column: int) -> str:
    """Of one value."""
    where = f" in run {data.labels[run] if data.labels else run}" if len(data) > 1 else ""
    return f"{PLAIN.name(data.names[column])} at {PLAIN.name(data.time_name)} = {data.times[run][row]:.10g}{where}"


def noise_findings(noise: Noise, states: tuple[str, ...], data: Trajectories) -> list[str]:
    findings, names = [], [PLAIN.name(name) for name in data.names]
    if (parts := noise.process_parts(len(states))).any():
        sizes = ", ".join(
            f"{PLAIN.name(state)} by {f'{100 * share:.2g}% of its value' if share else f'{size:.2g}'}"
            for state, size, share in zip(states, *parts)
            if size
        )
        findings.append(f"Process noise: in one unit of time, chance moves {sizes} (standard deviations).")
    if noise.correlation_time is not None and noise.correlation_time.any():
        times = ", ".join(f"{name} for {time:.2g}" for name, time in zip(names, noise.correlation_time) if time)
        findings.append(f"Correlated sensor noise: the errors persist, in units of time, in {times}.")
    for name, kind, level, growth in zip(names, () if parts.any() else noise.kinds, noise.level, noise.growth):
        if kind in ("log", "proportional", "mixed"):
            form = "log-normal" if kind == "log" else "relative"
            floor = f", and never under {level:.2g}" * (kind == "mixed")
            findings.append(f"The errors of {name} are {form}: about {100 * growth:.2g}% of the value{floor}.")
        elif kind == "counts":
            findings.append(
                f"The errors of {name} are those of counts, with {growth**2:.2g} times a Poisson's variance."
            )
    if len(noise.outliers):
        places = (place_of(data, *place) for place in noise.outliers[np.lexsort(noise.outliers.T[::-1])].tolist())
        findings.append(f"{SET_ASIDE}{'; '.join(places)}.")
    return findings
