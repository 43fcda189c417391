"""The command, when the chosen model has more states than the table."""

from pathlib import Path

import numpy as np
from commands import refusal, run

from polyode import load


def test_a_hidden_state_is_scored_drawn_saved_and_exported():
    t = np.linspace(0, 12, 60)
    c = 6 * (np.exp(-0.25 * t) - np.exp(-1.2 * t)) + 0.01 * np.random.default_rng(0).standard_normal(60)
    np.savetxt("dose.csv", np.c_[t, c], delimiter=",", header="t,c", comments="")
    metrics = run("dose.csv data.validation.tail=0.2 laws=[] exports=[python]")
    assert list(load("run").sympy()) == ["c", "h"]
    assert 0 < metrics["validation_error"] < 0.3
    assert "h is inferred" in Path("run/report.html").read_text("utf-8")


def test_a_number_needs_gauss_newton(capsys):
    assert "optimizer=gauss_newton" in refusal(capsys, "model=mlp hidden=1")
