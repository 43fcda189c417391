"""report.html: one page that needs no network and runs no script."""

import base64
import os
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from itertools import repeat
from typing import Any

import numpy as np

from polyode.errors import InputError
from polyode.io.storage import write_atomically
from polyode.results.equations import Equations
from polyode.results.findings import SET_ASIDE
from polyode.results.notation import HTML, digits
from polyode.results.scoring import Score
from polyode.results.starts import Simulator
from polyode.results.suggestion import suggest
from polyode.results.text import RATE_BOUNDS, half_width, interval, run_estimates, signed_sides, variation
from polyode.results.verdict import verdict
from polyode.results.written import events

CAPTIONS = {
    "fit": ("Fit and forecast", "Data as points; the model, simulated from the fitted start, as lines."),
    "residuals": (
        "Residuals",
        "What the model leaves over. A pattern means that the model misses something, or chaos.",
    ),
    "phase": ("Phase portrait", "The data and the simulation in the space of the states."),
    "ladder": ("Alternatives", "The best model of each size, and close rivals."),
}
MAX_RUNS = 200  # rows in the table of runs; `PolyODE.runs` has them all
ERRORS = {"log": "log-normal", "mixed": "additive and proportional"}  # the other kinds' names say it
STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1a1a1a; background: white; max-width: 56rem; margin: 2rem auto;
  padding: 0 1rem; overflow-wrap: break-word }
h1 { font-size: 1.6rem } h3 { font-size: 1rem; margin-bottom: .2rem }
h2 { font-size: 1.2rem; margin-top: 2.2rem; border-bottom: 1px solid #ddd }
img { max-width: 100% } figure { margin: 1rem 0 } figcaption, .note { color: #555; font-size: .9rem }
.scroll { overflow-x: auto } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .25rem .9rem .25rem 0; border-bottom: 1px solid #eee; vertical-align: top }
td > div { min-width: 14rem }
.verdict { border-left: 6px solid; padding: .2rem 1rem } .verdict > :first-child { font-size: 1.2rem; font-weight: 600 }
.trust-high { background: #e8f6f1; border-color: #009e73 } .trust-limited { background: #fff4e0; border-color: #e69f00 }
.trust-none { background: #fdece3; border-color: #d55e00 } summary { cursor: pointer; margin: .6rem 0 }
.model { font-size: 1.25rem } sup { line-height: 0 }
@media (max-width: 36rem) { table { font-size: .8rem } th, td { padding-right: .5rem } .model { font-size: 1.05rem } }
"""


def typeset(equations: Equations) -> str:
    """The equations as HTML that stands alone, for this page and for a notebook."""
    style = "font-family: 'STIX Two Text', Cambria, Georgia, serif; padding-left: 2em; text-indent: -2em"
    whole = '<span style="display: inline-block; text-indent: 0">{}</span>'  # so a line breaks between terms
    return "".join(
        f'<div style="{style}">{left} = {" ".join(whole.format(term.strip()) for term in terms)}</div>'
        for left, terms in signed_sides(equations, None, HTML)
    )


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
    parts = [f"<h1>{title}</h1>"]
    if equations:
        parts += [*_verdict(equations, score), *_equations(equations), *_inferred(equations)]
    else:
        parts.append("<p>A neural network: no equations.</p>")
    parts += _next_run(equations, score) if equations else []
    parts += _scores(score) if score else []
    for name, image in images.items():
        heading, caption = map(escape, CAPTIONS.get(name, (name.replace("_", " ").capitalize(), "")))
        source = "data:image/png;base64," + base64.b64encode(image).decode()
        parts.append(f'<h2>{heading}</h2><figure><img alt="{heading}" src="{source}"><figcaption>{caption}')
        parts.append("</figcaption></figure>")
    if equations and len(equations.alternatives) > 1:
        parts += ["" if list(images)[-1:] == ["ladder"] else "<h2>The ladder</h2>", *_ladder(equations)]
    if reading:
        parts += ["<h2>How the data were read</h2>", _list(reading)]
    head = (
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; """
        f"""style-src 'unsafe-inline'"><title>{title}</title><style>{STYLE}</style>"""
    )
    body = "\n".join(parts)
    write_atomically(path, f'<!DOCTYPE html>\n<html lang="en"><head>{head}</head><body>\n{body}\n</body></html>\n')


def _verdict(equations: Equations, score: Score | None) -> list[str]:
    judged = verdict(equations, score)
    points = [
        ("Why", judged.reason),
        *(("Doubt", doubt.message) for doubt in equations.doubts),
        ("Next", judged.advice),
    ]
    return [
        f'<div class="verdict trust-{judged.trust}"><p>{judged.headline}</p>',
        *(f"<p><b>{word}.</b> {escape(text)}</p>" for word, text in points if text),
        "</div>",
    ]


def _equations(equations: Equations) -> list[str]:
    parts = [f"<h2>Equations</h2><div class=model>{typeset(equations)}</div>"]
    parts += [f"<p>{escape(line)}</p>" for line in events(equations)]
    if equations.time_unit:
        parts.append(f"<p class=note>Time is in {escape(equations.time_unit)}.</p>")
    stds, limits, variables = equations.stds(), equations.limits(), equations.variables
    chances = [] if equations.probability is None else equations.probability[equations.coefficients != 0]
    terms = [
        [HTML.name(state), HTML.monomial(variables, exponents) or "1", *_estimate(equations, value, std, limits[k])]
        + [f"{chance:.2f}" for chance in chances[k : k + 1]]
        for k, (((state, exponents), value), std) in enumerate(zip(equations.terms().items(), stds))
    ]
    if terms and not equations.written:
        headings = ["equation", "term", "coefficient", "95% interval", "probability"]
        parts += ["<h3>Terms</h3>", _table(headings[: len(terms[0])], terms)]
        parts += ["<p class=note>The probability is that the term belongs in its equation.</p>"] * bool(len(chances))
    named = enumerate(equations.constants.items(), equations.size)
    constants = [[HTML.name(name), *_estimate(equations, value, stds[k], limits[k])] for k, (name, value) in named]
    reactions = [
        [escape(name), *_estimate(equations, *rate, RATE_BOUNDS)] for name, rate in equations.reactions.items()
    ]
    for row, name in zip(constants, equations.constants):
        row += [variation(equations, name)] * bool(equations.between)
    for heading, rows in {"constant": constants, "reaction": reactions}.items():
        if rows:
            headings = [heading, "value", "95% interval", "variation"]
            parts += [f"<h3>{heading.title()}s</h3>", _table(headings[: len(rows[0])], rows)]
    return parts


def _inferred(equations: Equations) -> list[str]:
    """What was found besides the equations, and then the values that were set aside."""
    findings = [finding for finding in equations.findings if not finding.startswith(SET_ASIDE)]
    parts = [_list(findings)] * bool(findings) + _noise(equations) + _runs(equations)
    parts = ["<h2>What else was inferred</h2>", *parts] if parts else []
    for finding in set(equations.findings) - set(findings):
        parts += ["<h2>Values set aside</h2>", f"<p>{escape(finding)}</p>"]
    return parts


def _runs(equations: Equations) -> list[str]:
    """Each run's own constants, and its fitted start."""
    estimates = {k: each for k, each in run_estimates(equations).items() if k not in equations.known_starts}
    if not estimates:
        return []
    count = next(iter(estimates.values())).shape[1]
    labels = equations.labels or [str(run) for run in range(count)]
    rows = [
        [escape(label), *(_with_interval(*each[:, run]) for each in estimates.values())]
        for run, label in zip(range(min(count, MAX_RUNS)), labels)
    ]
    headings = ["run", *(HTML.name(name) + " at the start" * (name in equations.states) for name in estimates)]
    shown = f" (the first {MAX_RUNS} of {count:,})" * (count > MAX_RUNS)
    return [
        f"<details{' open' * (count < 5)}><summary>Each run's own values, with 95% intervals{shown}</summary>",
        _table(headings, rows),
        "</details>",
    ]


def _with_interval(value: float, std: float, low: float, high: float) -> str:
    middle, *ends = (HTML.number(digits(number, std)) for number in (value, low, high))
    return middle + f" ({ends[0]} to {ends[1]})" * bool(np.isfinite(std) and ends[0] != ends[1])


def _next_run(equations: Equations, score: Score | None) -> list[str]:
    if not any(doubt.kind == "rivals" for doubt in equations.doubts):
        return []
    try:
        start = suggest(equations, u=score.runs[0].record.signal if score else None)
    except InputError:  # there is no start to choose
        return []
    values = (f"{HTML.name(name)} = {HTML.number(digits(x, precision=3))}" for name, x in zip(equations.states, start))
    return [f"<h2>The next run</h2><p>To tell the rival models apart, start it at {', '.join(values)}.</p>"]


def _scores(score: Score) -> list[str]:
    values = [HTML.number(digits(score.r2, precision=4)), _error(score.error), _error(score.window_error)]
    rows = [*zip(["R²", "simulation error", "error over short windows"], values)]
    rows += [("error one step ahead", _error(score.one_step_error))] * (score.one_step_error is not None)
    for name in ("log_likelihood", "log_evidence"):
        if (value := getattr(score.model, name, None)) is not None:
            rows.append((name.replace("_", " "), HTML.number(f"{value:.2f}")))
    return [
        "<h2>How well it reproduces the data</h2>",
        _table(["measure", "value"], rows),
        "<p class=note>An error is the RMSE over each column's standard deviation, averaged, from a fitted start.</p>",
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
    """Of the measurements. Process noise is among the findings."""
    if (noise := equations.noise) is None:
        return []
    rows = []
    for name, kind, level, growth in zip(equations.columns, noise.kinds or repeat(""), noise.level, noise.growth):
        size, share = (HTML.number(digits(value, precision=2)) for value in (level, 100 * growth))
        parts = [size] * (kind != "log") + [f"{share}% of the value"] * bool(growth or kind == "log")
        text = (
            f"{digits(growth, precision=2)} √value"
            if kind == "counts"
            else " and ".join(parts[kind == "proportional" :])
        )
        rows.append([HTML.name(name), ERRORS.get(kind, kind), text])
    return [_table(["column", "measurement errors", "standard deviation"], rows)]


def _list(lines: Iterable[str]) -> str:
    return "<ul>" + "".join(f"<li>{escape(line)}</li>" for line in lines) + "</ul>"


def _table(headings: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    """The cells are HTML already."""
    head = "".join(f"<th>{heading}</th>" for heading in headings)
    body = "\n".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in rows)
    return f"<div class=scroll><table><tr>{head}</tr>\n{body}</table></div>"
