"""The known models of real measurements, from the files as they were published."""

import pytest
from cases import doubts, fit, named

from polyode import PolyODE, Prior
from polyode.io.tables.table import TableOptions, read_table

COMPETITION = {"C: C", "C: C^2", "C: C A", "A: A", "A: C A", "A: A^2"}
LOTKA_VOLTERRA = {"Hare: Hare": 0.55, "Hare: Lynx Hare": -0.028, "Lynx: Lynx": -0.84, "Lynx: Lynx Hare": 0.026}


@pytest.fixture
def arrays(measured):
    def read(file, names=None, **options):
        data, _ = read_table(TableOptions(str(measured(file)), names=options.pop("columns", None), **options))
        inputs = (
            {"u": [signal.values for signal in data.inputs], "input_names": data.input_names} if data.inputs else {}
        )
        return {"x": list(data.values), "t": list(data.times), "feature_names": names or data.names, **inputs}

    return read


def pendulum(arrays, states):
    return arrays("real_pend_h_1.txt", columns=["trial", "t", "o", "v"], states=states)


@pytest.mark.parametrize("degree", [2, "auto"])
def test_gause(arrays, degree):
    data = arrays("gause_1934_science_f02_03.csv", ["C", "A"], time="Day", group="Treatment")
    assert named(fit(model=PolyODE(degree), **data)).keys() == COMPETITION


@pytest.mark.parametrize("degree", [3, "auto"])
def test_pendulum(arrays, degree):
    found = named(fit(model=PolyODE(degree, laws=()), **pendulum(arrays, ["o", "v"])))
    found.pop("v: 1", None)
    assert found == pytest.approx({"o: v": 1.049, "v: o": -1.278, "v: o^3": 0.187, "v: v": -0.0124}, rel=0.05)


def test_pendulum_from_its_angle(arrays):
    found = named(fit(model=PolyODE(order=2, features=["sin(o)"]), **pendulum(arrays, ["o"])))
    found.pop("o': 1", None)
    assert found == pytest.approx({"o: o'": 1, "o': sin(o)": -1.356, "o': o'": -0.012}, rel=0.05)


def test_lynx_and_hare(arrays):
    model = fit(**arrays("hudson-bay-lynx-hare.csv"))
    assert model.simulation_error <= 0.25 and "rivals" in doubts(model)
    four = next(rung for rung in model.alternatives() if rung.size == 4)
    assert named(four) == pytest.approx(LOTKA_VOLTERRA, rel=0.15)


def test_lynx_and_hare_as_populations(arrays):
    model = fit(model=PolyODE(structure="populations"), **arrays("hudson-bay-lynx-hare.csv"))
    assert named(model).keys() >= LOTKA_VOLTERRA.keys()


def test_pinene_cannot_be_decided(arrays):
    assert "rivals" in doubts(fit(**arrays("alpha_pinene.csv")))


def test_pinene_with_its_scheme(arrays):
    scheme = ["p' = -(k1 + k2)*p", "d' = k1*p", "a' = k2*p - (k3 + k4)*a + k5*m", "y' = k3*a", "m' = k4*a - k5*m"]
    data = arrays("alpha_pinene.csv", list("pdaym"))
    model = fit(model=PolyODE(prior=Prior(equations=scheme)), errors="shared", exact_start=True, **data)
    published = {"k1": 5.93e-5, "k2": 2.96e-5, "k3": 2.05e-5, "k4": 27.5e-5, "k5": 4.00e-5}
    assert model.equations_.constants == pytest.approx(published, rel=0.02)


def test_theophylline(arrays):
    prior = Prior(equations=["gut' = -ka*gut", "conc' = k*gut - ke*conc"], starts={"gut": "Dose"})
    data = arrays("Theoph.csv", time="Time", group="Subject", states=["conc"], inputs=["Dose"])
    model = fit(model=PolyODE(prior=prior), **data)
    constants = model.equations_.constants
    assert sorted([constants["ka"], constants["ke"]]) == pytest.approx([0.080, 1.49], rel=0.15)


def test_tanks(arrays):
    prior = Prior(equations=["h' = uEst - a*h", "y' = b*h - c*y + d"])
    train, test = (arrays("tanque.csv", ["y"], step=4, states=[f"y{k}"], inputs=[f"u{k}"]) for k in ("Est", "Val"))
    assert fit(model=PolyODE(prior=prior), **train).evaluate(test["x"], test["t"], test["u"]).error <= 0.30


def test_influenza_has_a_hidden_state_and_sir_on_its_ladder(arrays):
    model = fit(model=PolyODE(), **arrays("bsflu.csv", time="day", states=["B"]))
    assert model.equations_.hidden == 1 and model.score() > 0.95
    assert {"B: B", "B: B h", "h: B h"} in [set(named(rung)) for rung in model.alternatives()]


def test_theophylline_has_a_second_compartment_and_no_better_alternative(arrays):
    model = fit(model=PolyODE(), **arrays("Theoph.csv", time="Time", group="Subject", states=["conc"]))
    assert named(model)["conc: conc"] == pytest.approx(-0.083, rel=0.1) and model.equations_.hidden == 1
    assert max(rung.evidence for rung in model.alternatives()) < 1
