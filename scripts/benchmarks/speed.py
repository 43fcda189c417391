"""Times beside the peers', on one thread of one core. It needs Linux; docs/speed.md gives each part's method."""

import os
from importlib import import_module

# Each part's module. Only those that are wanted are imported, since each brings its own peers.
PARTS = {
    "digits": "digits",
    "fresh": "digits",
    "adam": "adam",
    "windows": "windows",
    "simulate": "usage",
    "startup": "usage",
    "features": "features",
    "networks": "networks",
    "scale": "scale",
    "loads": "awkward_loads",
    "narrow": "narrow",
    "gpu": "gpu",
}


def speed(names: list[str]) -> None:
    """With no names, every part but the GPU's."""
    if unknown := set(names) - set(PARTS):
        raise SystemExit(f"There is no part {', '.join(sorted(unknown))}. Choose from {', '.join(PARTS)}.")
    # Before NumPy and torch are imported, and for every process started from this one. JAX heeds only the affinity.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1", JAX_PLATFORMS="cpu")
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    for name in names or [name for name in PARTS if name != "gpu"]:
        print(f"\n{name}\n")
        getattr(import_module(f"benchmarks.{PARTS[name]}"), name)()
