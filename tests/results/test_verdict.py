from dataclasses import replace

import numpy as np
import pytest
from models import dosed_runs, equations, lorenz, predation, sampled

from polyode.command.outcome import SCORES, Outcome, show
from polyode.command.terminal import Terminal
from polyode.io.report import write_report
from polyode.results.equations import Doubt, Noise
from polyode.results.findings import SET_ASIDE
from polyode.results.scoring import score
from polyode.results.verdict import verdict

DATA = sampled(predation(), [[1, 1]], np.linspace(0, 10, 100), noise=0.05)
STILL = equations("xy", {("x", (1, 0)): 3})


@pytest.mark.parametrize(
    ("model", "kinds", "trust", "words"),
    [
        (predation(), [], "high", "can trust"),
        (predation(), ["outliers", "rivals"], "limited", "other answers"),
        (predation(), ["unexplained"], "limited", "approximation"),
        (STILL, ["unexplained"], "none", "Do not trust"),
        (STILL, ["rivals"], "none", "Do not trust"),
        (STILL, [], "limited", "predict little"),
    ],
)
def test_trust_follows_the_gravest_doubt_and_the_score(model, kinds, trust, words):
    model = replace(model, doubts=tuple(Doubt(kind, "") for kind in kinds))
    judged = verdict(model, score(model, DATA))
    assert judged.trust == trust and words in judged.headline


def test_a_value_set_aside_does_not_count_against_the_model():
    values = DATA.values[0].copy()
    values[50, 1] *= 100
    model = predation(noise=Noise(np.ones(2), np.zeros(2), np.zeros(2), np.array([[0, 50, 1]])))
    fitted = score(model, replace(DATA, values=(values,)))
    assert fitted.r2 < 0.6 and "99.8% of the variance in the values that were kept" in verdict(model, fitted).reason


def test_chaos_is_no_reason_for_distrust():
    judged = verdict(lorenz(), score(lorenz(), sampled(lorenz(), [[-8, 8, 27]], np.linspace(0, 30, 900), 0.05)))
    assert judged.trust == "high" and "Over short windows they explain 99" in judged.reason


def test_the_terminal_and_the_page_open_with_the_verdict(capsys, tmp_path):
    noise = Noise(np.zeros(1), np.full(1, 0.1), np.zeros(1), np.array([[0, 1, 0]]), kinds=("log",))
    findings = "The errors of c are log-normal.", f"{SET_ASIDE}c at t = 1."
    model = replace(dosed_runs(), noise=noise, findings=findings, doubts=(Doubt("rivals", "Another solution."),))
    show(Terminal(), Outcome(model), {}, SCORES)
    write_report(tmp_path / "report.html", model, None, {})
    order = ["Trust the fitted curves", "Another solution.", "Next", "-k*a", "of its log between runs", *findings]
    for text in (capsys.readouterr().out, (tmp_path / "report.html").read_text(encoding="utf-8").replace("−", "-")):
        places = [text.index(part) for part in order]
        assert places == sorted(places)
