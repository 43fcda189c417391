"""The tables and the figures of docs/experiments.md, from the runs."""

import re
import shutil
from pathlib import Path

from PIL import Image

from experiments.runs import ACTIVATIONS, PUBLISHED, SYSTEMS, TRIGONOMETRIC, TUTORIAL, best_seed, metrics

DOCS = Path(__file__).parents[2] / "docs"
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


def tables(home: Path) -> dict[str, list[list[str]]]:
    """Each table's rows, the heading first."""

    def cell(run: str, key: str, style: str = ".1f") -> str:
        found = metrics(home, run)
        return "" if key not in found else "∞" if found[key] is None else format(found[key], style)

    def pruned(run: str) -> str:
        return cell(run, "correct_digits") + ("" if metrics(home, run).get("exact_terms", True) else " (wrong terms)")

    headings = "experiment, degree, published, Adam, then L-BFGS, Gauss-Newton, pruned refit, seconds, pruned at 1e-7"
    digits = [headings.split(", ")]
    for name, degrees in PUBLISHED.items():
        for degree, published in degrees.items():
            run, adam = f"gauss_newton/{name}_{degree}", f"adam/{name}_{degree}"
            adam = best_seed(home, adam) if name == "quartic" else adam
            networks = [cell(each, "network_digits") for each in (adam, f"lbfgs/{name}_{degree}", run)]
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

    return {"digits": digits, "mlps": mlps, "trigonometric": trigonometric, "tutorial": tutorial}


def markdown(rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]])


def update_docs(home: Path) -> None:
    """The images, with few colours so that they are small, and the table after each `<!-- name -->`."""
    (DOCS / "images").mkdir(exist_ok=True)
    for run, files in IMAGES.items():
        for source in (home / run / "figures" / file for file in files):
            target = DOCS / "images" / f"{Path(run).name}_{source.name}"
            if source.suffix == ".gif":
                shutil.copy(source, target)
            else:
                Image.open(source).convert("RGB").quantize(64, Image.Quantize.FASTOCTREE).save(target, optimize=True)
    page = DOCS / "experiments.md"
    text = page.read_text(encoding="utf-8")
    for name, rows in tables(home).items():
        text = re.sub(rf"(<!-- {name} -->\n)(\|.*\n)*", rf"\g<1>{markdown(rows)}\n", text)
    page.write_text(text, encoding="utf-8")
