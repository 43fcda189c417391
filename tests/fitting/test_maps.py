import runpy
from pathlib import Path

import numpy as np
import pytest
from cases import doubts, fit, named, noisy
from commands import run

from polyode import PolyODE, Prior, load

MAPS = {
    "logistic": (lambda x: [3.8 * x * (1 - x)], [0.3], {"x: x": 3.8, "x: x^2": -3.8}),
    "Hénon": (
        lambda x, y: [1 - 1.4 * x**2 + y, 0.3 * x],
        [0.1, 0.1],
        {"x: 1": 1, "x: y": 1, "x: x^2": -1.4, "y: x": 0.3},
    ),
}


def orbit(name, rows=200):
    step, start, _ = MAPS[name]
    path = [start]
    while len(path) < rows:
        path.append(step(*path[-1]))
    return np.array(path)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", MAPS)
def test_a_chaotic_map_is_found_simulated_saved_and_exported(name, seed, tmp_path):
    x, t = orbit(name), 1990 + 2.0 * np.arange(200)
    model = fit(noisy(x, 0.01, seed), t, PolyODE(discrete=True), feature_names=list("xy")[: x.shape[1]])
    assert named(model) == pytest.approx(MAPS[name][2], rel=0.01) and doubts(model) <= {"rivals"}
    model.save(tmp_path / "map.json")
    model = load(tmp_path / "map.json")
    assert model.discrete and model.simulate(x[0], t[[0, 1, 3]]) == pytest.approx(x[[0, 1, 3]], abs=0.02)
    model.export("python", tmp_path / "map.py")
    assert runpy.run_path(tmp_path / "map.py")["rhs"](0, x[0]) == pytest.approx(model.simulate(x[0], t[:2])[1])
    band = model.forecast(t[-1] + [2, 4])
    assert (np.abs(band.values - orbit(name, 202)[200:]) < band.high - band.low).all()


def test_a_given_map_is_fitted_across_missing_rows():
    kept, prior = np.arange(60) % 7 != 3, Prior(equations=["x' = r*x*(1 - x)"])
    x = noisy(orbit("logistic", 60), 0.01)[kept]
    model = fit(x, np.flatnonzero(kept), PolyODE(discrete=True, prior=prior), feature_names=["x"])
    assert model.equations_.constants == pytest.approx({"r": 3.8}, rel=0.005)


def test_uneven_times_are_refused():
    with pytest.raises(ValueError, match="whole steps"):
        PolyODE(discrete=True).fit(orbit("logistic", 5), [0, 1, 2, 3.5, 4.5])


def test_the_command_finds_a_map(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.savetxt("a.csv", np.c_[np.arange(200), noisy(orbit("Hénon"), 0.01)], delimiter=",", header="t,x,y", comments="")
    assert run("a.csv discrete=true exports=[julia,latex]")["terms"] == 4
    assert "y(k+1) = 0.3" in capsys.readouterr().out and "discrete map" in Path("run/exports/model.jl").read_text()
