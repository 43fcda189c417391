"""Reproduce the published experiments, their figures and their tables.

    python scripts/reproduce.py                       everything
    python scripts/reproduce.py 'gauss_newton/*'      only the runs whose names match; --list shows the names
    python scripts/reproduce.py --docs nothing        no run; refresh docs/ from the runs already made

Each run is the command with the arguments that --list shows, in its own folder under outputs/reproduce.
"""

import argparse
import json
import re
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from fnmatch import fnmatch
from pathlib import Path
from statistics import median
from typing import Any

from PIL import Image

from polyode.command.arguments import quoted
from polyode.command.launch import launch

ROOT = Path(__file__).parents[1]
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
IMAGES = {
    "gauss_newton/quartic_4": ["fit.png"],
    "gauss_newton/lotka_volterra_2": ["forecast.png", "fields.png"],
    "gauss_newton/damped_oscillator_3": ["forecast.png", "fields.png"],
    "gauss_newton/van_der_pol_3": ["forecast.png", "fields.png", "orbit.png"],
    "gauss_newton/reaction_2": ["forecast.png"],
    "gauss_newton/trigonometric_15": ["fields.png", "field_error.png"],
    "adam/van_der_pol_3": ["expansion.png"],
    "tutorial/windows_converged": ["fields.png", "trajectory.gif", "learning.gif"],
    "tutorial/moons": ["paths.png", "boundary.png"],
}


def metrics(home: Path, name: str) -> dict[str, Any]:
    path = home / name / "metrics.json"
    return json.loads(path.read_bytes()) if path.exists() else {}


def best_seed(home: Path, stem: str) -> str:
    """By the error on the training data."""
    return min((f"{stem}_seed{k}" for k in SEEDS), key=lambda run: metrics(home, run).get("simulation_error", 1e9))


def runs(home: Path) -> Iterator[tuple[str, list[str]]]:
    """Names and arguments. Each is worked out when its turn comes, since figures draw on the runs before them."""

    def beside(*names: str) -> str:
        folders = (quoted(str(home / name)) for name in names if metrics(home, name))
        return f"figures.compare=[{','.join(folders)}]"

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
            mlps = [best_seed(home, f"mlp/quartic_{activation}") for activation in ACTIVATIONS]
            yield f"gauss_newton/{stem}", [*job, beside(*mlps)]
        else:
            yield f"adam/{stem}", [*job, "optimizer=adam"]
            yield f"gauss_newton/{stem}", [*job, beside(f"mlp/{name}")]
            yield f"gauss_newton/{stem}_coarse", [*job, "data.method=RK45", "data.tolerance=1e-7", NO_FIGURES]
    for degree in TRIGONOMETRIC:
        job = ["experiment=trigonometric", f"model.degree={degree}", beside("mlp/trigonometric")]
        yield f"gauss_newton/trigonometric_{degree}", job
    for name, arguments in TUTORIAL.items():
        yield f"tutorial/{name}", arguments.split()


def time_epochs() -> dict[str, float]:
    """Seconds for an epoch of the tutorial's ten windows: ours in one batch, and torchdyn's one at a time."""
    import torch
    from torchdyn.numerics import odeint

    from polyode.data.systems import System
    from polyode.fields.mlp import MLP
    from polyode.fields.variables import VariableMap
    from polyode.fitting.descent.first_order import Descent, Schedule
    from polyode.fitting.descent.flows import TableauFlow
    from polyode.fitting.descent.objectives import Windows
    from polyode.fitting.samples import Samples
    from polyode.knowledge.build import variables_of

    data = System(["x' = y", "y' = y - x**2*y - x"], [[1, 0]], 15, 500, sigma=0.05, method="euler").sample()
    variables = variables_of(data)
    samples, network = Samples.of(data, variables), MLP(2, 2, [20, 20], "relu", "xavier_uniform", gain=0.03)
    flow = TableauFlow(network, VariableMap(variables, samples.units), samples.segments, "euler", 1)
    windows = Windows.of(flow, samples, 50, 10)
    descent = Descent(windows, Schedule(10**6, 5e-4, decoupled=True, clip=1))

    linear, relu = torch.nn.Linear, torch.nn.ReLU
    field = torch.nn.Sequential(linear(2, 20), relu(), linear(20, 20), relu(), linear(20, 2)).double()
    optimizer, t, x = torch.optim.AdamW(field.parameters(), 5e-4), *map(torch.tensor, (*data.times, *data.values))

    def one_at_a_time() -> None:
        for rows in (slice(first, first + 50) for first in windows.first.tolist()):
            optimizer.zero_grad()
            _, path = odeint(lambda t, x: field(x), x[rows][:1], t[rows], "euler")
            (path[:, 0] - x[rows]).square().mean().backward()
            torch.nn.utils.clip_grad_norm_(field.parameters(), 1)
            optimizer.step()

    def seconds(epoch: Callable[[], None]) -> float:
        start = time.process_time()
        epoch()
        return time.process_time() - start

    epochs = {"batched": lambda: descent.step(torch.arange(10)), "torchdyn": one_at_a_time}
    return {name: median(seconds(epoch) for _ in range(15)) for name, epoch in epochs.items()}


def tables(home: Path) -> dict[str, list[list[str]]]:
    """Each table's rows, the heading first."""

    def cell(run: str, key: str, style: str = ".1f") -> str:
        found = metrics(home, run)
        return "" if key not in found else "∞" if found[key] is None else format(found[key], style)

    def pruned(run: str) -> str:
        return cell(run, "correct_digits") + ("" if metrics(home, run).get("exact_terms", True) else " (wrong terms)")

    headings = "experiment, degree, published, Adam, Gauss-Newton, pruned refit, seconds, pruned at 1e-7"
    digits = [headings.split(", ")]
    for name, degrees in PUBLISHED.items():
        for degree, published in degrees.items():
            run, adam = f"gauss_newton/{name}_{degree}", f"adam/{name}_{degree}"
            networks = [cell(r, "network_digits") for r in (best_seed(home, adam) if name == "quartic" else adam, run)]
            refit = [pruned(run), cell(run, "seconds"), pruned(f"{run}_coarse")]
            digits.append([f"`{name}`", str(degree), str(published or ""), *networks, *refit])

    keys = ("loss", "simulation_error", "field_error", "field_error_wide")
    mlps = [["MLP", "final loss", "simulation error", "field error on the data", "on three times their extent"]]
    for run in [*(best_seed(home, f"mlp/quartic_{a}") for a in ACTIVATIONS), *(f"mlp/{name}" for name in SYSTEMS)]:
        mlps.append([f"`{run.removeprefix('mlp/')}`", *(cell(run, key, ".2g") for key in keys)])

    keys = ("field_error", "field_error_wide", "network_field_error", "network_field_error_wide")
    trigonometric = [["degree", "terms kept", "pruned, on the data", "off them", "unpruned, on", "off", "seconds"]]
    for degree in TRIGONOMETRIC:
        run = f"gauss_newton/trigonometric_{degree}"
        errors = (cell(run, key, ".2g") for key in keys)
        trigonometric.append([str(degree), cell(run, "terms", "d"), *errors, cell(run, "seconds")])

    tutorial = [["run", "field error on the clean samples", "test accuracy"]]
    for name, arguments in TUTORIAL.items():
        scores = (cell(f"tutorial/{name}", key, ".3f") for key in ("field_error", "test_accuracy"))
        tutorial.append([f"`{arguments}`", *scores])

    speed = [["an epoch of ten windows", "seconds"]]
    for key, words in {"batched": "in one batch", "torchdyn": "one at a time on torchdyn"}.items():
        speed.append([words, cell("speed", key, ".4f")])
    return {"digits": digits, "mlps": mlps, "trigonometric": trigonometric, "tutorial": tutorial, "speed": speed}


def markdown(rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]])


def update_docs(home: Path) -> None:
    """The images, with few colours so that they are small, and the table after each `<!-- name -->`."""
    (ROOT / "docs/images").mkdir(exist_ok=True)
    for run, files in IMAGES.items():
        for source in (home / run / "figures" / file for file in files):
            target = ROOT / "docs/images" / f"{Path(run).name}_{source.name}"
            if source.suffix == ".gif":
                shutil.copy(source, target)
            else:
                Image.open(source).convert("RGB").quantize(64, Image.Quantize.FASTOCTREE).save(target, optimize=True)
    page = ROOT / "docs/experiments.md"
    text = page.read_text(encoding="utf-8")
    for name, rows in tables(home).items():
        text = re.sub(rf"(<!-- {name} -->\n)(\|.*\n)*", rf"\g<1>{markdown(rows)}\n", text)
    page.write_text(text, encoding="utf-8")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*"], help="of the names of runs, or speed")
    parser.add_argument("--list", action="store_true", help="show the runs, and make none")
    parser.add_argument("--docs", action="store_true", help="refresh the figures and tables in docs/")
    options, home, failed = parser.parse_args(), ROOT / "outputs/reproduce", []

    def wanted(name: str) -> bool:
        return any(fnmatch(name, pattern) for pattern in options.patterns)

    def save(name: str, values: dict[str, Any]) -> None:
        (home / name).mkdir(parents=True, exist_ok=True)
        (home / name / "metrics.json").write_text(json.dumps(values, indent=2), encoding="utf-8")

    for name, arguments in (run for run in runs(home) if wanted(run[0])):
        print(f"{name}: polyode {' '.join(arguments)}", flush=True)
        if not options.list:
            shutil.rmtree(home / name, ignore_errors=True)
            start = time.perf_counter()
            if launch([*arguments, f"hydra.run.dir={quoted(str(home / name))}"]):
                failed.append(name)
            else:
                save(name, metrics(home, name) | {"seconds": time.perf_counter() - start})
    if options.list:
        return 0
    if wanted("speed"):
        save("speed", time_epochs())
    print("\n\n".join(map(markdown, tables(home).values())))
    if failed:
        print(f"Failed: {', '.join(failed)}", file=sys.stderr)
    elif options.docs:
        update_docs(home)
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
