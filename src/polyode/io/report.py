"""report.html: one page that needs no network and runs no script."""

import base64
import os
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

import numpy as np

from polyode.io.storage import write_atomically
from polyode.results.equations import Equations
from polyode.results.notation import HTML, digits
from polyode.results.scoring import Score
from polyode.results.starts import Simulator
from polyode.results.text import RATE_BOUNDS, half_width, interval, sides

CAPTIONS = {
    "fit": ("Fit and forecast", "Data as points; the model, simulated from the fitted start, as lines."),
    "residuals": ("Residuals", "Data less simulation. A pattern means that the model misses something, or chaos."),
    "phase": ("Phase portrait", "The data and the simulation in the space of the states."),
    "ladder": ("Alternatives", "The best model of each size, and close rivals."),
}
STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1a1a1a; background: white; max-width: 56rem; margin: 2rem auto;
  padding: 0 1rem; overflow-wrap: break-word }
h1 { font-size: 1.6rem } h2 { font-size: 1.2rem; margin-top: 2.2rem; border-bottom: 1px solid #ddd }
img { max-width: 100% } figure { margin: 1rem 0 } figcaption, .note { color: #555; font-size: .9rem }
.scroll { overflow-x: auto } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .25rem .9rem .25rem 0; border-bottom: 1px solid #eee; vertical-align: top }
.doubt { background: #fff4e0; border-left: 4px solid #e69f00; padding: .5rem .8rem }
.model { font-size: 1.25rem } sup { line-height: 0 }
"""


def typeset(equations: Equations) -> str:
    """The equations as HTML that stands alone, for this page and for a notebook."""
    style = "font-family: 'STIX Two Text', Cambria, Georgia, serif; padding-left: 2em; text-indent: -2em"
    return "".join(f'<div style="{style}">{left} = {right}</div>' for left, right in sides(equations, notation=HTML))


def write_report(
    path: str | os.PathLike,
    model: Simulator,
    score: Score | None,
    images: Mapping[str, bytes],
    reading: Sequence[str] = (),
    title: str = "",
) -> None:
    """`images` are PNG files by the names of `figures.overview`, and `reading` says how the table was read."""
    title = escape(title or "polyode")
    equations = model if isinstance(model, Equations) else None
    parts = [f"<h1>{title}</h1>", *(_verdict(equations) if equations else ["<p>A neural network: no equations.</p>"])]
    parts += _scores(score) if score else []
    for name, image in images.items():
        heading, caption = map(escape, CAPTIONS.get(name, (name.replace("_", " ").capitalize(), "")))
        source = "data:image/png;base64," + base64.b64encode(image).decode()
        parts.append(f'<h2>{heading}</h2><figure><img alt="{heading}" src="{source}"><figcaption>{caption}')
        parts.append("</figcaption></figure>")
    if equations and len(equations.alternatives) > 1:
        parts += ["" if list(images)[-1:] == ["ladder"] else "<h2>The ladder</h2>", *_ladder(equations)]
    if equations and equations.noise:
        parts += _noise(equations)
    if reading:
        parts += ["<h2>How the data were read</h2><ul>", *(f"<li>{escape(line)}</li>" for line in reading), "</ul>"]
    head = (
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; """
        f"""style-src 'unsafe-inline'"><title>{title}</title><style>{STYLE}</style>"""
    )
    body = "\n".join(parts)
    write_atomically(path, f'<!DOCTYPE html>\n<html lang="en"><head>{head}</head><body>\n{body}\n</body></html>\n')


def _verdict(equations: Equations) -> list[str]:
    parts = [f"<h2>Equations</h2><div class=model>{typeset(equations)}</div>"]
    if equations.time_unit:
        parts.append(f"<p class=note>Time is in {escape(equations.time_unit)}.</p>")
    parts += [f"<p class=doubt>{escape(doubt.message)}</p>" for doubt in equations.doubts]
    stds, limits, variables = equations.stds(), equations.limits(), equations.variables
    chances = [] if equations.probability is None else equations.probability[equations.coefficients != 0]
    terms = [
        [HTML.name(state), HTML.monomial(variables, exponents) or "1", *_estimate(equations, value, std, limits[k])]
        + [f"{chance:.2f}" for chance in chances[k : k + 1]]
        for k, (((state, exponents), value), std) in enumerate(zip(equations.terms().items(), stds))
    ]
    if terms:
        headings = ["equation", "term", "coefficient", "95% interval", "probability that it belongs"]
        parts += ["<h2>Terms</h2>", _table(headings[: len(terms[0])], terms)]
    named = enumerate(equations.constants.items(), equations.size)
    constants = [[HTML.name(name), *_estimate(equations, value, stds[k], limits[k])] for k, (name, value) in named]
    reactions = [
        [escape(name), *_estimate(equations, *rate, RATE_BOUNDS)] for name, rate in equations.reactions.items()
    ]
    for heading, rows in {"constant": constants, "reaction": reactions}.items():
        if rows:
            parts += [f"<h2>{heading.title()}s</h2>", _table([heading, "value", "95% interval"], rows)]
    return parts


def _scores(score: Score) -> list[str]:
    values = [HTML.number(digits(score.r2, precision=4)), _error(score.error), _error(score.window_error)]
    return [
        "<h2>How well it reproduces the data</h2>",
        _table(["R²", "simulation error", "error over short windows"], [values]),
        "<p class=note>An error is the RMSE over each state's standard deviation, averaged, from a fitted start.</p>",
    ]


def _estimate(equations: Equations, value: float, std: float, bounds: Any) -> list[str]:
    half = float(half_width(equations, std))
    middle, low, high = (HTML.number(digits(end, std)) for end in (value, *interval(equations, value, std, bounds)))
    middle += " (at its bound)" * (value in bounds)
    span = f"{low} to {high}" if low != high else f"± {HTML.number(digits(half, precision=1))}"
    return [middle, "" if np.isnan(std) else "not identified" if np.isinf(std) else span if std else "fixed"]


def _ladder(equations: Equations) -> list[str]:
    rows = [
        [
            f"<b>{rung.size} (chosen)</b>" if rung.terms() == equations.terms() else str(rung.size),
            HTML.number(digits(rung.evidence, precision=3)),
            _error(rung.simulation_error),
            typeset(rung),
        ]
        for rung in equations.alternatives
    ]
    note = "<p class=note>Evidence is the natural log of a model's odds against the chosen one: −3 is 1 to 20.</p>"
    return [_table(["terms", "evidence", "simulation error", "equations"], rows), note]


def _error(error: float | None) -> str:
    return "" if error is None else "blows up" if error == np.inf else HTML.number(digits(error, precision=3))


def _noise(equations: Equations) -> list[str]:
    assert equations.noise
    noise = equations.noise
    rows = [
        [HTML.name(state), *(HTML.number(digits(value, precision=2)) for value in values)]
        + [str(np.count_nonzero(noise.outliers[:, 2] == i))]
        for i, (state, *values) in enumerate(zip(equations.states, noise.level, noise.growth, noise.process_noise))
    ]
    headings = ["state", "constant noise", "noise as a share of the value", "process noise in unit time", "outliers"]
    return ["<h2>Noise</h2>", _table(headings, rows)]


def _table(headings: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    """The cells are HTML already."""
    head = "".join(f"<th>{heading}</th>" for heading in headings)
    body = "\n".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in rows)
    return f"<div class=scroll><table><tr>{head}</tr>\n{body}</table></div>"
