import io
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sympy
from models import absorption, lag, predation, sampled
from sklearn.base import clone

from polyode import DoubtWarning, PolyODE, Prior, load
from polyode.io import storage

T = np.linspace(0, 10, 200)
X = sampled(predation(), [[1, 1]], T, noise=0.01).values[0]


@pytest.fixture(scope="module")
def model():
    return PolyODE(degree=2).fit(X, T, feature_names=["x", "y"])


@pytest.fixture
def stored(tmp_path):
    def through_a_file(equations):
        storage.save(equations, tmp_path / "equations.json")
        return load(tmp_path)

    return through_a_file


def test_every_view_shows_the_same_model(model):
    table, names = model.summary(), model.get_feature_names()
    assert set(zip(table.equation, table.term)) == {("x", "x"), ("x", "x y"), ("y", "y"), ("y", "x y")}
    assert model.coefficients()[1, names.index("y")] == pytest.approx(-3, rel=0.02)
    assert model.sympy()["y"].coeff(sympy.Symbol("y")).subs("x", 0) == model.coefficients()[1, names.index("y")]
    assert model.equations(precision=2) == ["1.5 x - x y", "-3 y + x y"]
    model.print(2, file=(printed := io.StringIO()))
    assert printed.getvalue() == "dx/dt = 1.5 x - x y\ndy/dt = -3 y + x y\n"
    assert "<i>x</i>" in model._repr_html_() and model.latex() in model._repr_latex_()


def test_scores_forecasts_and_plots(model):
    assert model.score(X, T) == model.score() > 0.999
    assert model.simulation_error == pytest.approx(0.01, rel=0.15)
    future, truth = model.forecast([11, 12]), predation().simulate([1, 1], [0, 11, 12])[1:]
    assert (np.abs(future.values - truth) < future.high - future.low).all()
    assert model.plot()._repr_png_().startswith(b"\x89PNG")


def test_alternatives_are_models(model):
    ladder = model.alternatives()
    assert len(ladder) > 1 and list(ladder.table()["size"]) == sorted(rung.size for rung in ladder)
    assert max(ladder, key=lambda rung: rung.evidence).equations() == model.equations()
    assert ladder[-1].evaluate(X, T).error == pytest.approx(ladder[-1].simulation_error, rel=1e-3)
    # A hopeless model's own error is from a start that was not refined.
    assert ladder[0].evaluate(X, T).error <= ladder[0].simulation_error and ladder[0].size < 4


def test_saving_and_pickling_lose_nothing(model, tmp_path):
    model.save(tmp_path / "m.json")
    for twin in (load(tmp_path / "m.json"), pickle.loads(pickle.dumps(model))):
        pd.testing.assert_frame_equal(twin.summary(), model.summary())
        pd.testing.assert_frame_equal(twin.alternatives().table(), model.alternatives().table())
        np.testing.assert_array_equal(twin.forecast([12]).low, model.forecast([12]).low)
        assert twin.score(X, T) == model.score(X, T)


def test_parameters_follow_scikit_learn():
    twin = clone(PolyODE(3, features=["sin(x)"], prior=Prior(required=["x"]))).set_params(degree=2, prior=None)
    assert repr(twin) == "PolyODE(degree=2, features=['sin(x)'])"
    assert not hasattr(twin, "size") and twin._repr_html_() is None
    with pytest.raises(ValueError, match="not fitted"):
        twin.simulate([1], T)
    with pytest.raises(ValueError, match='Did you mean "degree"'):
        twin.set_params(degre=2)


def test_doubts_are_warnings_and_nothing_is_printed_or_written(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    with pytest.warns(DoubtWarning, match="blows up"):
        PolyODE(2).fit(1 / (12 - T), T)
    assert capfd.readouterr() == ("", "") and not list(tmp_path.iterdir())


def test_a_frame_is_matched_by_name(stored):
    model, frame = stored(predation()), pd.DataFrame({"y": X[:, 1], "other": 0.0, "t": T, "x": X[:, 0]})
    assert model.score(frame) == model.score(frame, "t") == model.score(X, T) > 0.999
    np.testing.assert_allclose(model.predict(frame)[:, 0], X[:, 0] * (1.5 - X[:, 1]))
    assert len(model.predict([X, X[:5]])[1]) == 5
    with pytest.raises(ValueError, match='lacks "x"'):
        model.score(frame[["y", "other"]], T)
    with pytest.raises(ValueError, match="no data"):
        model.plot()


def test_another_record_with_inputs_is_scored_and_drawn(stored):
    model, u = stored(lag()), np.sign(np.sin(T))
    frame = pd.DataFrame({"u": u, "x": model.simulate([2], T, u)[:, 0]})
    assert model.score(frame, T) == model.score(frame["x"].to_numpy(), T, u) == pytest.approx(1)
    np.testing.assert_allclose(model.predict(frame)[:, 0], 0.3 * (u - frame["x"]))
    assert model.plot(frame, T).axes[0].get_ylabel() == "x"


def test_constants_of_a_given_model(stored):
    assert stored(absorption()).constants()[["constant", "value"]].to_numpy().tolist() == [["ka", 1.5], ["K", 2.0]]


def test_loading_and_simulating_import_no_training_library(tmp_path):
    storage.save(predation(), tmp_path / "m.json")
    script = (
        "import sys, polyode; light = 'sympy' not in sys.modules; polyode.load(sys.argv[1]).simulate([1, 1], [0, 1]);"
        "print(light, {'torch', 'pytorch_lightning', 'hydra', 'matplotlib', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path / "m.json"], text=True) == "True set()\n"


def test_the_first_fit_leaves_the_garbage_collector_as_it_was():
    script = (
        "import gc, polyode; polyode.PolyODE(1).fit([8, 4.1, 2, 1.1, 0.5], 1.0);"
        "print(gc.isenabled(), gc.get_freeze_count())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "True 0\n"


def test_loading_keeps_the_parameters(tmp_path):
    model = PolyODE(2, features=["sin(x0)"], structure="populations", prior=Prior(positive=["x0': x0"]), solver="rk4")
    model.fit(X, T).save(tmp_path / "m.json")
    assert load(tmp_path / "m.json").get_params() == model.get_params()


def test_saving_and_pickling_leave_the_estimator_as_it_was(tmp_path):
    model = PolyODE(2).fit(X, T)
    before, equations = dict(vars(model)), model.equations_
    model.save(tmp_path / "m.json")
    pickle.dumps(model)
    assert all(value is before[name] for name, value in vars(model).items()) and model.equations_ is equations


def test_a_long_table_is_fitted_and_scored_by_its_keys():
    long = pd.DataFrame({"t": T, "x": X[:, 0], "y": X[:, 1]}).melt("t", var_name="kind", value_name="n")
    fitted = PolyODE(degree=2).fit(long, variable="kind", value="n", window=(None, 6))
    assert fitted.size == 4 and fitted.equations_.span[1] <= 6 and fitted.score(long) > 0.99


def test_print_suits_its_stream(stored):
    stream = io.TextIOWrapper(io.BytesIO(), "cp1252")
    stored(predation("α", "µ")).print(file=stream, flush=True)
    assert stream.buffer.getvalue().decode("cp1252").startswith("d\\u03b1/dt = 1.5 \\u03b1 - \\u03b1 µ")
