import numpy as np
import pytest
import sympy
from models import equations

import polyode
from polyode import PolyODE, Prior
from polyode.data.systems import System
from polyode.errors import InputError
from polyode.io import storage
from polyode.models.laws import LAWS, Range
from polyode.selection.laws.terms import Argument
from polyode.symbolic import unparse

pytestmark = pytest.mark.filterwarnings("ignore::polyode.errors.DoubtWarning")


def fitted(sides, starts, end, rows=100, noise=0.01, units=1.0, seen=None, **options):
    data = System(sides, starts, end, rows, tolerance=1e-10).sample()
    rng, spread = np.random.default_rng(0), np.concatenate(data.values).std(axis=0)
    runs = [(units * (x + noise * spread * rng.standard_normal(x.shape)))[:, :seen] for x in data.values]
    return PolyODE(**options).fit(runs, list(data.times), feature_names=data.names[:seen])


def terms(model):
    return sorted(zip(model.summary()["equation"], model.summary()["term"]))


ENZYME = ["s' = -2*s/(3 + s)"], [[20], [4]], 14


@pytest.fixture(scope="module")
def enzyme():
    return fitted(*ENZYME)


def test_a_saturation_is_found_with_an_interval_and_printed_with_its_numbers(enzyme):
    assert enzyme.equations(2) == ["-2 s/(3 + s)"] and not enzyme.equations_.doubts
    (row,) = enzyme.constants().itertuples()
    assert row.constant == "K" and row.low < 3 < row.high < 1.2 * row.low
    assert r"\frac{s}{3 + s}" in enzyme.latex(2)
    assert enzyme.forecast(np.linspace(14, 60, 5)).values.min() > -1e-6


def test_the_ladder_has_the_best_polynomial_and_is_saved(enzyme, tmp_path):
    enzyme.save(tmp_path / "model.json")
    loaded = polyode.load(tmp_path / "model.json")
    assert loaded.sympy() == enzyme.sympy()
    polynomials = [rung for rung in loaded.alternatives() if rung.sympy()["s"].is_polynomial() and rung.size > 1]
    assert polynomials and all(rung.evidence < -3 for rung in polynomials)


@pytest.mark.parametrize(
    ("sides", "starts", "end", "expected"),
    [
        (["x' = 2/(1 + (x/1.5)^4) - 0.3*x"], [[0], [9]], 10, [("x", "1/(1 + (x/K)^n)"), ("x", "x")]),
        (["x' = 0.7*x*log(8/x)"], [[0.2], [20]], 8, [("x", "x log(K/x)")]),
        (["x' = 2 - 0.1*exp(1.3*x)"], [[-2], [4]], 5, [("x", "1"), ("x", "exp(a*x)")]),
        (["h' = -0.8*sqrt(h)"], [[9], [6]], 5.5, [("h", "sqrt(h)")]),
        (["x' = v", "v' = -3*x - 0.4*v*abs(v)"], [[3, 0]], 12, [("v", "v abs(v)"), ("v", "x"), ("x", "v")]),
        (
            ["b' = 0.9*b*s/(1.5 + s)", "s' = -2*b*s/(1.5 + s)"],
            [[0.1, 8], [0.5, 3]],
            8,
            [("b", "b s/(K + s)"), ("s", "b s/(K + s)")],
        ),
        (
            ["a' = 1 - 0.7*sin(a - b)", "b' = 2.5 + 0.7*sin(a - b)"],
            [[0, 1]],
            15,
            [("a", "1"), ("a", "sin(a - b)"), ("b", "1"), ("b", "sin(a - b)")],
        ),
    ],
)
def test_laws_are_found(sides, starts, end, expected):
    model = fitted(sides, starts, end, noise=0.003)
    if "(x/K)^n" in expected[0][1]:  # a repression, or a constant less an activation
        assert model.constants()["value"].tolist() == pytest.approx([1.5, 4], rel=0.05)
    assert terms(model) == expected


@pytest.mark.parametrize("units", [1e-7, 1e6])
@pytest.mark.parametrize("system", [ENZYME, (["x' = x - 0.2*x^1.7"], [[0.1], [30]], 10)])
def test_laws_do_not_depend_on_units(system, units):
    plain, scaled = fitted(*system, noise=0.003), fitted(*system, noise=0.003, units=units)
    assert terms(scaled) == terms(plain) and len(plain.constants()) == 1
    t = np.linspace(0, 5, 6)
    np.testing.assert_allclose(scaled.simulate([15 * units], t) / units, plain.simulate([15], t), rtol=1e-3)


def test_a_law_of_an_input():
    t, rng = np.arange(120.0), np.random.default_rng(1)
    u = np.repeat(rng.uniform(0, 10, 12), 10)
    x = np.zeros(120)
    for k in range(119):
        x[k + 1] = x[k] * np.exp(-0.2) + 5 * (1 - np.exp(-0.2)) * u[k] / (2 + u[k])
    model = PolyODE().fit(x + 0.01 * rng.standard_normal(120), t, u, ["x"], input_names=["u"])
    assert terms(model) == [("x", "u/(K + u)"), ("x", "x")]


def test_a_missing_term_may_be_a_law():
    prior = Prior(equations=["x' = v", "v' = -c*v + ?"])
    model = fitted(["x' = v", "v' = -0.3*v - 5*sin(x)"], [[2.6, 0]], 8, prior=prior)
    assert terms(model) == [("v", "sin(x)"), ("v", "v"), ("x", "v")]
    assert model.constants()["value"].tolist() == pytest.approx([0.3], rel=0.05)


def test_a_law_may_stand_beside_a_velocity_that_was_not_measured():
    model = fitted(["x' = v", "v' = -0.3*v - 5*sin(x)"], [[2.6, 0]], 8, seen=1, order=2, laws=["sine"])
    assert model.equations(1)[1] == "-0.3 x' - 5 sin(x)"


@pytest.mark.parametrize("options", [{"laws": ()}, {"degree": 3}, {"structure": "populations"}, {"laws": ["sign"]}])
def test_laws_can_be_left_out(options):
    assert fitted(*ENZYME, **options).sympy()["s"].is_polynomial()


def test_an_unknown_law_is_refused():
    with pytest.raises(InputError, match="saturation"):
        fitted(*ENZYME, laws=["saturated"])


def test_a_polynomial_stays_one():
    model = fitted(["x' = 0.8*x - 0.1*x^2"], [[0.3], [14]], 10, noise=0.03)
    assert terms(model) == [("x", "x"), ("x", "x^2")]


def test_rival_laws_share_the_probability_and_the_band():
    model = fitted(["s' = -2*s/(3 + s)"], [[20]], 12, rows=30, noise=0.02)
    assert len({member.features for member in model.equations_.ensemble}) > 1
    assert "rivals" in [doubt.kind for doubt in model.equations_.doubts]
    assert model.summary()["probability"].min() < 0.9
    band = model.forecast([16.0])
    truth = System(["s' = -2*s/(3 + s)"], [[20]], 16, 2).sample().values[0][-1]
    assert band.low[0] < truth < band.high[0]


def test_a_tank_that_empties_stays_empty():
    t = np.linspace(0, 20, 41)
    levels = equations("h", {("h", (0, 1)): -0.5}, ["sqrt(h)"]).simulate([9], t)[:, 0]
    np.testing.assert_allclose(levels, np.maximum(3 - t / 4, 0) ** 2, atol=1e-7)


def test_dry_friction_sticks():
    # Each half swing loses 2 × 0.3, and the block stays where the spring pulls less than the friction holds.
    block = equations("xv", {("x", (0, 1, 0)): 1, ("v", (1, 0, 0)): -1, ("v", (0, 0, 1)): -0.3}, ["sign(v)"])
    path = block.simulate([2, 0], np.pi * np.array([0, 1, 2, 3, 4, 30]))
    np.testing.assert_allclose(path[:, 0], [2, -1.4, 0.8, -0.2, -0.2, -0.2], atol=1e-3)


@pytest.mark.parametrize("number", [k for k, law in enumerate(LAWS) if law.constants])
def test_a_law_and_its_slopes_are_interpolated(number):
    points = np.linspace(0.5, 4, 50)
    argument, law = Argument(points, Range(0.5, 4), 1.0, [number]), LAWS[number]
    grid = argument.grids[number]
    values = grid.values[len(grid.values) // 2 - 1]
    value, slope = (argument.shapes(number, values) @ argument.cardinal)[:2]
    np.testing.assert_allclose(value, law(points, values), atol=1e-3 * np.abs(value).max())
    moved = law(points, grid.moved(values, 1e-6 * np.eye(len(values))[0]))
    np.testing.assert_allclose(slope, (moved - law(points, values)) / 1e-6, atol=1e-2 * np.abs(slope).max())
    assert law.feature(["a"], ["u", "v"]).free_symbols <= set(sympy.symbols("a u v"))


@pytest.mark.parametrize("number", range(len(LAWS)))
def test_every_law_is_saved_and_exported(number, tmp_path):
    law = LAWS[number]
    constants = {constant.name: 1.7 for constant in law.constants}
    feature = unparse(law.feature("xy"[: 1 + law.of_difference], list(constants)))
    storage.save(equations("xy", {("x", (0, 1, 1)): -2.0}, [feature], constants=constants), tmp_path / "law.json")
    model, names = polyode.load(tmp_path / "law.json"), {}
    exec(model.export("python"), names)
    expected = -2 * 0.4 * law(0.9 - 0.4 * law.of_difference, list(constants.values()))
    assert names["rhs"](0.0, [0.9, 0.4])[0] == pytest.approx(expected)
    assert model.predict([0.9, 0.4])[0] == pytest.approx(expected)
    assert ("1.7" in model.latex()) == bool(constants)
    assert all(model.export(kind) for kind in ("torch", "julia", "matlab", "sbml"))
