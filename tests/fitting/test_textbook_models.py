"""Accepted models, written as textbooks write them, on the files as they were published."""

import numpy as np
import pandas as pd
import pytest
from cases import fit

from polyode import PolyODE, Prior

pytestmark = pytest.mark.filterwarnings("ignore::polyode.errors.ReadingWarning")


@pytest.fixture
def fitted(measured):
    def fit_file(file, t, column, how=None, noise="auto", **prior):
        table = pd.read_csv(measured(file), sep=None, engine="python")
        return fit(table, t, PolyODE(prior=Prior(**prior), noise=noise), feature_names=[column], **how or {})

    return fit_file


def assert_within(model, **expected):
    """Each constant's reference value, with its standard error."""
    for name, (value, error) in expected.items():
        assert model.equations_.constants[name] == pytest.approx(value, abs=error)


def test_theophylline_as_nlme_has_it(fitted):
    model = fitted(
        "Theoph.csv", "Time", "conc", {"u": ["Dose"], "group": "Subject"}, "additive",
        equations=["gut' = -ka*gut", "blood' = ka*gut - ke*blood", "conc = blood*ke/CL"],
        starts={"gut": "Dose", "blood": 0}, varying=["ka", "CL"], positive=["ka", "ke", "CL"], guesses={"ka": 1},
    )  # fmt: skip
    found = model.equations_
    assert list(found.constants.values()) == pytest.approx(np.exp([-3.227, 0.466, -2.455]), rel=0.01)
    assert found.between == pytest.approx({"ka": 0.644, "CL": 0.167}, rel=0.03)
    assert model.log_likelihood == pytest.approx(-177.02, abs=0.1)


def test_orange_trees_as_nlme_has_them(fitted):
    equations = ["s' = s*(1 - s)/scale", "circumference = K*s"]
    how = {"group": "Tree"}
    model = fitted(
        "Orange.csv", "age", "circumference", how, "additive", equations=equations, starts={"s": "s0"}, varying=["K"]
    )
    assert_within(model, K=(191.05, 2), scale=(344.2, 3))
    assert model.equations_.between["K"] == pytest.approx(31.5, rel=0.03)
    assert model.log_likelihood == pytest.approx(-131.58, abs=0.1)


def test_indomethacin(fitted):
    model = fitted(
        "Indometh.csv", "time", "conc", {"group": "Subject"},
        equations=["conc' = -(k10 + k12)*conc + k21*p", "p' = k12*conc - k21*p"],
        starts={"conc": "c0", "p": 0}, start_time=0,
    )  # fmt: skip
    assert_within(model, k10=(0.901, 0.02), k12=(0.608, 0.02), k21=(0.335, 0.01))
    assert model.equations_.noise.kinds == ("log",)


def test_phenobarbital(fitted):
    how = {"u": ["dose", "Wt"], "group": "Subject"}
    model = fitted(
        "Phenobarb.csv", "time", "conc", how, equations=["a' = -CL/V*a", "conc = a/(V*Wt)"], doses={"a": "dose"}
    )
    assert_within(model, CL=(0.00494, 0.00028), V=(0.999, 0.05))


def test_the_glucose_test(fitted):
    equations = ["glucose' = -SG*(glucose - 92) - X*glucose", "X' = -p2*X + p3*(insulin - 11)"]
    how = {"u": ["insulin"], "window": (8, None)}
    model = fitted("glucose_insulin.csv", "time", "glucose", how, "additive", equations=equations, starts={"X": 0})
    assert_within(model, SG=(0.019, 0.008), p2=(0.021, 0.010), p3=(1.7e-5, 0.8e-5))


def test_baranyis_growth(fitted):
    model = fitted(
        "antibiotic.txt", "time", "value", {"group": "variable", "where": {"conc": 0}},
        equations=["value' = mu*Q/(1 + Q)*value*(1 - value/K)", "Q' = mu*Q"], starts={"Q": "Q0", "value": "y0"},
    )  # fmt: skip
    assert_within(model, mu=(0.859, 0.021), K=(0.460, 0.02))


def test_influenza(fitted):
    model = fitted(
        "bsflu.csv",
        "day",
        "B",
        noise="additive",
        equations=["S' = -b*S*B/763", "B' = b*S*B/763 - g*B"],
        starts={"S": "763 - I0", "B": "I0"},
    )
    assert_within(model, b=(1.786, 0.11), g=(0.460, 0.02))


def test_algae_and_rotifers_are_coupled_under_process_noise(measured):
    table = pd.read_csv(measured("blasius_C1.csv")).to_numpy()
    model = fit(table[:, 1:3], table[:, 0], PolyODE(laws=(), hidden=0), feature_names=["a", "r"])
    usual = np.nanmedian(table[:, 1:3], axis=0)
    by_algae, by_rotifers = model.equations_.rates(usual * (1 + 0.1 * np.eye(2))) - model.equations_.rates(usual)
    assert by_rotifers[0] < 0 < by_algae[1] and "Process noise" in model.equations_.findings[0]
