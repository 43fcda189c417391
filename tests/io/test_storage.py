import json
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from models import absorption, dosed_runs, odd, pendulum, predation

from polyode.errors import InputError
from polyode.io import storage
from polyode.results import tables, text
from polyode.results.equations import Doubt, Noise

STORED = Path(__file__).with_name("format_1.json")
DOSED = storage.to_text(dosed_runs())


def complete():
    model = replace(
        absorption(),
        covariance=np.diag([1e-4, 1e-4, 1e-4, 1e-2, np.inf, 1e-3, 0]),
        freedom=12.0,
        probability=np.ones((2, 2)),
        starts=np.array([[0.0, 4]]),
        ends=np.array([[1.0, 0.01]]),
        noise=Noise(np.array([0.1]), np.zeros(1), np.zeros(1), np.array([[0, 3, 0]])),
        doubts=(Doubt("unidentified", "The data cannot identify K."),),
        reactions={"gut -> c": (1.5, 0.1)},
        span=(0.0, 4.0),
        time_unit="h",
        simulation_error=0.1,
    )
    return replace(model, alternatives=(replace(model, evidence=-3.0, simulation_error=np.inf), model))


def assert_same(a, b):
    for field in fields(a):
        first, second = getattr(a, field.name), getattr(b, field.name)
        if field.name == "alternatives" or isinstance(first, Noise):
            for pair in zip(first, second, strict=True) if isinstance(first, tuple) else [(first, second)]:
                assert_same(*pair)
        else:
            np.testing.assert_equal(first, second, field.name)


@pytest.mark.parametrize("model", [predation(), pendulum(), odd(), complete(), dosed_runs()])
def test_round_trip_in_strict_json(model, tmp_path):
    storage.save(model, tmp_path / "equations.json")
    json.loads((tmp_path / "equations.json").read_bytes(), parse_constant=pytest.fail)
    assert_same(model, storage.load(tmp_path))


def test_a_stored_file_of_format_1_loads():
    assert_same(complete(), storage.load(STORED))


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    storage.save(predation(), tmp_path / "m.json")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(InputError, match="No space"):
        storage.save(pendulum(), tmp_path / "m.json")
    assert [path.name for path in tmp_path.iterdir()] == ["m.json"]
    assert storage.load(tmp_path / "m.json").states == ("x", "y")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 1', '"format": 9', "format 9"),
        ('"c/(K + c)"]', '"__import__(1)"]', "__import__"),
        ("[0, 0, 0, 1]", "[0, 0, 0, 1000000]", "0 to 100"),
        ('"coefficient": 1.5', '"coefficient": NaN', "finite"),
        ('"hidden": 1', '"hidden": 2', "measured"),
        ("{", "[" * 100_000, "Cannot load"),
    ],
    ids=range(6),
)
def test_damage_is_named(old, new, message, tmp_path):
    (tmp_path / "m.json").write_text(STORED.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        storage.load(tmp_path / "m.json")


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | st.sampled_from(["c", "inf", "K"]),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(st.lists(st.integers(0, 99), min_size=1, max_size=4), VALUES, st.booleans())
def test_any_damage_gives_a_usable_model_or_a_clear_error(tmp_path_factory, route, value, old):
    document = node = json.loads(STORED.read_text() if old else DOSED)
    for step in route:
        if isinstance(node, dict | list) and node:
            parent, key = node, list(node)[step % len(node)] if isinstance(node, dict) else step % len(node)
            node = parent[key]
    parent[key] = value
    path = tmp_path_factory.getbasetemp() / "damaged.json"
    path.write_text(json.dumps(document))
    try:
        model = storage.load(path)
    except InputError as error:
        assert len(str(error)) < 500
    else:
        assert len(tables.summary(model)) == model.size and len(tables.ladder(model.alternatives)) == len(
            model.alternatives
        )
        assert text.lines(model) and text.latex(model)
