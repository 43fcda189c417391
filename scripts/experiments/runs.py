"""The runs of the published experiments: their names, their arguments and their results."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from polyode.command.arguments import quoted

# Each experiment's degrees, with the correct digits that Fronk and Petzold publish for them.
PUBLISHED: dict[str, dict[int, int | None]] = {
    "quartic": {4: 7},
    "lotka_volterra": {2: 6, 3: 2, 4: 3},
    "damped_oscillator": {3: 5, 4: 5},
    "van_der_pol": {3: 7, 4: 7},
    "reaction": {2: None},
}
TRIGONOMETRIC = (4, 5, 6, 15)
SYSTEMS = ("lotka_volterra", "damped_oscillator", "van_der_pol", "trigonometric", "reaction")
SEEDS = range(5)  # of the quartic, whose best counts
ACTIVATIONS = ("tanh", "relu")
NO_FIGURES = "figures.enabled=false"
TUTORIAL = {
    "windows": "experiment=van_der_pol_windows",
    "windows_converged": "experiment=van_der_pol_windows_converged figures.animate=true",
    "moons": "experiment=moons",
    "moons_pinet": "experiment=moons model=pinet",
}


def metrics(home: Path, name: str) -> dict[str, Any]:
    path = home / name / "metrics.json"
    return json.loads(path.read_bytes()) if path.exists() else {}


def best_seed(home: Path, stem: str) -> str:
    """By the network's loss on the training data."""
    return min((f"{stem}_seed{k}" for k in SEEDS), key=lambda run: metrics(home, run).get("loss", 1e9))


def runs(home: Path) -> Iterator[tuple[str, list[str]]]:
    """Names and arguments. Each is worked out when its turn comes, since figures draw on the runs before them."""

    def beside(*names: str) -> str:
        folders = (quoted(str(home / name)) for name in names if metrics(home, name))
        return f"figures.compare=[{','.join(folders)}]"

    def after(name: str) -> list[str]:
        return ["optimizer=lbfgs", f"weights_from={quoted(str(home / name))}", "trainer.max_epochs=100", NO_FIGURES]

    for activation, seed in ((activation, seed) for activation in ACTIVATIONS for seed in SEEDS):
        options = ["model=mlp", f"model.activation={activation}", f"seed={seed}", NO_FIGURES]
        yield f"mlp/quartic_{activation}_seed{seed}", ["experiment=quartic", *options]
    for system in SYSTEMS:
        yield f"mlp/{system}", [f"experiment={system}", "model=mlp", "trainer.max_epochs=10000", NO_FIGURES]
    for name, degree in ((name, degree) for name, degrees in PUBLISHED.items() for degree in degrees):
        stem, job = f"{name}_{degree}", [f"experiment={name}", f"model.degree={degree}"]
        if name == "quartic":
            for seed in SEEDS:
                yield f"adam/{stem}_seed{seed}", [*job, "optimizer=adam", f"seed={seed}", NO_FIGURES]
            yield f"lbfgs/{stem}", [*job, *after(best_seed(home, f"adam/{stem}"))]
            mlps = [best_seed(home, f"mlp/quartic_{activation}") for activation in ACTIVATIONS]
            yield f"gauss_newton/{stem}", [*job, beside(*mlps)]
        else:
            yield f"adam/{stem}", [*job, "optimizer=adam"]
            yield f"lbfgs/{stem}", [*job, *after(f"adam/{stem}")]
            yield f"gauss_newton/{stem}", [*job, beside(f"mlp/{name}")]
            yield f"gauss_newton/{stem}_coarse", [*job, "data.method=RK45", "data.tolerance=1e-7", NO_FIGURES]
    for degree in TRIGONOMETRIC:
        job = ["experiment=trigonometric", f"model.degree={degree}", beside("mlp/trigonometric")]
        yield f"gauss_newton/trigonometric_{degree}", job
    for name, arguments in TUTORIAL.items():
        yield f"tutorial/{name}", arguments.split()
