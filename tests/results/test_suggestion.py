"""The start that best tells rivals apart."""

import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from cases import doubts, fit, named

from polyode import PolyODE, Prior
from polyode.data.systems import System
from polyode.io.report import write_report
from polyode.results.suggestion import Prediction, bhattacharyya

# From equal starts the two states stay equal, so nothing shows which of them drives x.
TWINS = ["x' = -0.8*y", "y' = -0.8*y"]


def runs(*starts):
    data = System(TWINS, starts, 4, 30, sigma=0.01).sample(1)
    return {"x": list(data.values), "t": list(data.times), "feature_names": data.names}


@cache
def undecided():
    return fit(model=PolyODE(1), **runs([2, 2]))


def test_the_distance_is_that_of_the_full_covariances():
    rng = np.random.default_rng(0)
    a, b = (Prediction(rng.standard_normal((1, 7)), rng.standard_normal((1, 7, k))) for k in (2, 3))
    one, two = (np.eye(7) + each.root[0] @ each.root[0].T for each in (a, b))
    apart, mean, det = (a.mean - b.mean)[0], (one + two) / 2, np.linalg.det
    expected = apart @ np.linalg.solve(mean, apart) / 8 + np.log(det(mean) / np.sqrt(det(one) * det(two))) / 2
    assert bhattacharyya(a, b) == pytest.approx([expected])


def test_the_suggested_run_settles_the_doubt():
    start = undecided().suggest()
    assert "rivals" in doubts(undecided()) and abs(start[0] - start[1]) > 0.3 and (start > 0).all()
    model = fit(model=PolyODE(1), **runs([2, 2], start))
    probability = model.summary()["probability"]
    assert (
        named(model).keys() == {"x: y", "y: y"}
        and probability.min() > 0.99 > undecided().summary()["probability"].max()
    )


def test_a_loaded_model_suggests_the_same_without_torch(tmp_path):
    undecided().save(tmp_path / "model.json")
    code = "import sys, polyode; print(*polyode.load('model.json').suggest()); assert 'torch' not in sys.modules"
    printed = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, check=True).stdout
    assert list(map(float, printed.split())) == pytest.approx(undecided().suggest())


def test_the_report_gives_it_where_rivals_remain(tmp_path):
    for model, wanted in ((undecided(), True), (fit(model=PolyODE(1), **runs([2, 2], [0, 3])), False)):
        write_report(tmp_path / "report.html", model.equations_, model.evaluate(), {})
        assert ("start it at" in (tmp_path / "report.html").read_text("utf-8")) == wanted


def test_with_no_rival_it_is_the_start_that_shows_most():
    """Under constant noise, a decay's rate shows best from the largest start."""
    t = np.linspace(0, 4, 30)
    x = 2 * np.exp(-t) + 0.01 * np.random.default_rng(0).standard_normal(30)
    assert fit(x, t, PolyODE(prior=Prior(equations=["x0' = -k*x0"])), feature_names=["x0"]).suggest() > 2
