"""The job for a PEtab problem, whose own files say what is fitted and how. It needs no torch."""

import time
from dataclasses import replace
from pathlib import Path

from polyode.command.folder import EQUATIONS, REPORT, RunFolder
from polyode.command.outcome import SCORES, Outcome, show
from polyode.command.schema import EXPORTS, Settings
from polyode.command.terminal import Terminal
from polyode.errors import InputError
from polyode.inference.petab import PetabFit
from polyode.inference.tuning import Tuning
from polyode.io import storage
from polyode.io.exports import export
from polyode.io.petab.problem import read_problem
from polyode.io.report import write_report
from polyode.results import review, text
from polyode.results.scoring import score


def run(settings: Settings, folder: RunFolder, terminal: Terminal) -> float:
    """Gives the negative log likelihood."""
    path = Path(settings.data.path or "")
    problem = read_problem(path)
    data, fit = problem.data, PetabFit(problem, Tuning.of(settings.tuning))
    counts = {"measurement": problem.measurements, "condition": data, "estimated parameter": problem.parameters.names}
    sizes = [f"{len(each):,} {name}{'s' * (len(each) > 1)}" for name, each in counts.items()]
    terminal.paragraph(reading := [f"Read a PEtab problem: {', '.join(sizes)}."])
    folder.claim(settings)
    try:
        began = time.perf_counter()
        model = fit.equations(fit.minima(settings.seed))
        seconds = time.perf_counter() - began
    except (InputError, KeyboardInterrupt):
        folder.release()
        raise
    assert model.log_likelihood is not None
    best, fitted = -model.log_likelihood, score(model, data)
    model = replace(review.review(model, data), simulation_error=fitted.error)
    storage.save(model, folder / EQUATIONS)
    metrics = {"equations": text.lines(model), "constants": model.constants, "doubts": [d.kind for d in model.doubts]}
    scores = {"negative_log_likelihood": best, "r2": fitted.r2, "simulation_error": fitted.error}
    folder.write_metrics(metrics | scores | {"training_seconds": seconds})
    show(terminal, Outcome(model, fitted), scores, SCORES)
    terminal.styled([(f"Negative log likelihood {best:.3f}", "")])
    for name in settings.exports:
        export(model, name, folder / "exports" / EXPORTS[name])
    images = {}
    if settings.figures.enabled:
        from polyode.figures.fit import fit_figure, residual_figure
        from polyode.figures.style import png

        figures = {
            "fit": fit_figure(model, data, fitted, until=-float("inf")),
            "residuals": residual_figure(data, fitted),
        }
        images = {name: png(figure) for name, figure in figures.items()}
        for name, content in images.items():
            storage.write_atomically(folder / "figures" / f"{name}.png", content)
    write_report(folder / REPORT, model, fitted, images, reading, path.name)
    terminal.styled([(f"Run folder: {folder}", "")])
    return best
