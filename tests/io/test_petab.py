"""PEtab problems: a small one whose likelihood has a closed form, and those of the benchmark collection."""

import os
from pathlib import Path

import libsbml
import numpy as np
import pandas as pd
import pytest
import yaml
from commands import refusal, run
from scipy.optimize import minimize
from scipy.stats import lognorm, norm

from polyode import load
from polyode.errors import InputError
from polyode.inference.petab import PetabFit
from polyode.io.petab.problem import read_problem

TIMES = np.array([0.5, 1, 1, 2, 4, 6])  # with a replicate
TRUTH = {"k": 0.7, "fast": 3.0, "b0": 0.4, "gain": 5.0, "offset": -0.3, "sd": 0.05, "share": 0.1}
LOG = {"parameterScale": "log10", "lowerBound": 1e-3, "upperBound": 1e3, "estimate": 1}


def sbml(law="cell * k * speed * A", edit=lambda model: None):
    """A -> 2 B, from a compartment of size 2 into one of size 4. A starts as an amount."""
    document = libsbml.SBMLDocument(3, 2)
    model = document.createModel()
    for name, size in {"cell": 2, "medium": 4}.items():
        each = model.createCompartment()
        each.setId(name), each.setSize(size), each.setConstant(True)
    for name, place in {"A": "cell", "B": "medium"}.items():
        each = model.createSpecies()
        each.setId(name), each.setCompartment(place), each.setInitialAmount(6 * (name == "A"))
        each.setConstant(False), each.setBoundaryCondition(False), each.setHasOnlySubstanceUnits(False)
    for name in ("k", "speed"):
        each = model.createParameter()
        each.setId(name), each.setValue(1), each.setConstant(True)
    reaction = model.createReaction()
    reaction.setId("conversion"), reaction.setReversible(False)
    for each, name, count in ((reaction.createReactant(), "A", 1), (reaction.createProduct(), "B", 2)):
        each.setSpecies(name), each.setStoichiometry(count), each.setConstant(True)
    reaction.createKineticLaw().setMath(libsbml.parseL3Formula(law))
    edit(model)
    return libsbml.writeSBMLToString(document)


def distributions(k, fast, b0, gain, offset, sd, share, t=TIMES):
    """Of the measurements, by condition and observable."""
    found = {}
    for condition, (a0, speed, start) in {"slow": (3, 1, 0), "quick": (1.5, fast, b0)}.items():
        a = a0 * np.exp(-k * speed * t)
        signal = gain * (start + a0 - a) + offset
        found[condition, "left"] = lognorm(sd * np.log(10), scale=a)
        found[condition, "signal"] = norm(signal, 0.02 + share * np.abs(signal))
    return found


def tables():
    rng, overrides = np.random.default_rng(0), {"left": ("", "sd"), "signal": ("gain;offset", "0.02;share")}
    rows = [
        (condition, name, t, value, *overrides[name])
        for (condition, name), law in distributions(**TRUTH).items()
        for t, value in zip(TIMES, law.rvs(random_state=rng))
    ]
    names = ["simulationConditionId", "observableId", "time", "measurement", "observableParameters", "noiseParameters"]
    linear = {"parameterScale": "lin", "lowerBound": -5, "upperBound": 5}
    observables = {
        "observableId": ["left", "signal"],
        "observableFormula": ["A", "observableParameter1_signal * B + observableParameter2_signal"],
        "observableTransformation": ["log10", None],
        "noiseFormula": ["noiseParameter1_left", "noiseParameter1_signal + noiseParameter2_signal * abs(signal)"],
    }
    conditions = {"conditionId": ["slow", "quick"], "speed": [1, "fast"], "A": [None, 1.5], "B": [0, "b0"]}
    return {
        "measurement": pd.DataFrame(rows, columns=names),
        "observable": pd.DataFrame(observables),
        "condition": pd.DataFrame(conditions),
        "parameter": pd.DataFrame([{"parameterId": k, **LOG, **(linear if k == "offset" else {})} for k in TRUTH]),
    }


def write(folder, model=None, config=(), **columns):
    """`columns` replace some of a table's, as in observable={"noiseFormula": 1}."""
    for name, table in tables().items():
        table.assign(**columns.get(name, {})).to_csv(folder / f"{name}.tsv", sep="\t", index=False)
    (folder / "model.xml").write_text(model or sbml())
    files = {f"{name}_files": [f"{name}.tsv"] for name in ("measurement", "observable", "condition")}
    problem = {
        "format_version": 1,
        "parameter_file": "parameter.tsv",
        "problems": [files | {"sbml_files": ["model.xml"]}],
    }
    (folder / "problem.yaml").write_text(yaml.safe_dump(problem | dict(config)))
    return folder / "problem.yaml"


def closed_form(values):
    groups = tables()["measurement"].groupby(["simulationConditionId", "observableId"]).measurement
    return -sum(law.logpdf(groups.get_group(key)).sum() for key, law in distributions(**values).items())


def test_the_command_reaches_the_minimum_of_the_likelihood_that_petab_defines(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    metrics = run(f"{write(tmp_path).name} exports=[python]")
    found, best = metrics["constants"], metrics["negative_log_likelihood"]
    assert best == pytest.approx(closed_form(found), abs=1e-5)
    limits = [(-5, 5) if name == "offset" else (value / 3, value * 3) for name, value in TRUTH.items()]
    direct = minimize(lambda x: closed_form(dict(zip(TRUTH, x))), list(TRUTH.values()), bounds=limits)
    assert best < direct.fun + 1e-3

    model = load("run/equations.json")
    inputs = {"speed_given": 1, "speed_is_fast": 0, "A_given": 3, "B_is_b0": 0}
    t = np.r_[0, np.unique(TIMES)]
    simulated = model.simulate([3, 0], t, [inputs[name] for name in model.equations_.inputs])
    assert simulated[:, -1] == pytest.approx(distributions(**found, t=t)["slow", "signal"].mean(), rel=1e-5)
    row = model.constants().set_index("constant").loc["k"]
    assert row.low < TRUTH["k"] < row.high and row.high - row.low < 0.1
    assert Path("run/figures/fit.png").exists()


def test_nominal_values_of_estimated_parameters_are_not_read(tmp_path):
    problems = [read_problem(write(tmp_path, parameter={"nominalValue": value})) for value in (0.5, 2)]
    assert problems[0].model.sympy() == problems[1].model.sympy()
    assert np.isnan(list(problems[0].model.constants.values())).all()


def test_a_rate_that_switches_at_a_known_time_is_followed_exactly(tmp_path):
    fit = PetabFit(read_problem(write(tmp_path, sbml("cell * k * speed * A * piecewise(0, time <= 1.9, 1)"))))
    system, theta = fit.likelihood.system, np.array([[TRUTH[name] for name in fit.names]])
    logs = system.solve(theta, 1e-8, lambda *work: None)[0, : system.opens[1], 0, 0]
    assert 10**logs == pytest.approx(3 * np.exp(-0.7 * (system.t[: len(logs)] - 1.9).clip(0)), rel=1e-6)


def test_starts_are_drawn_from_the_initialization_priors(tmp_path):
    priors = {"initializationPriorType": "parameterScaleNormal", "initializationPriorParameters": "-1;0.1"}
    fit, rng = PetabFit(read_problem(write(tmp_path, parameter=priors))), np.random.default_rng(0)
    draws = fit.draws(rng, 400)[:, fit.names.index("k")]
    assert (np.log10(draws).mean(), np.log10(draws).std()) == pytest.approx((-1, 0.1), abs=0.02)


@pytest.mark.parametrize(
    "changes, cause",
    [
        ({"measurement": {"preequilibrationConditionId": "slow"}}, "preequilibration"),
        ({"measurement": {"time": np.inf}}, "steady state"),
        ({"observable": {"noiseDistribution": "laplace"}}, 'noise distribution "laplace"'),
        ({"parameter": {"objectivePriorType": "normal"}}, "objective priors"),
        ({"config": {"format_version": "2.0.0"}}, "format version 2"),
        ({"model": sbml(edit=lambda model: model.createEvent().setUseValuesFromTriggerTime(True))}, "events"),
        ({"model": sbml("delay(A, 1)")}, '"delay"'),
        ({"model": sbml("piecewise(k, A > 1, 0)")}, "not at a known time"),
        ({"model": "<sbml"}, "SBML"),
        ({"config": {"parameter_file": "lost.tsv"}}, "lost.tsv"),
        ({"measurement": {"observableId": "lefts"}}, 'mean "left"'),
        ({"measurement": {"measurement": -1}}, "log scale"),
        ({"measurement": {"noiseParameters": None}}, '"noiseParameter1_left" has no value'),
        ({"parameter": {"lowerBound": 0}}, "above 0 on a log scale"),
        ({"observable": {"observableFormula": "__import__('os').mkdir('evaluated')"}}, "no function"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_lacking_or_wrong_is_refused_by_name(tmp_path, monkeypatch, changes, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=cause):
        read_problem(write(tmp_path, **changes))
    assert not Path("evaluated").exists()


def test_a_key_that_a_problem_has_no_use_for_is_refused(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert "noise has no effect on a PEtab problem" in refusal(capsys, f"{write(tmp_path).name} noise=log")


@pytest.mark.parametrize("name, best", {"Perelson": 222.281, "Rahman": 21.153, "Boehm": 138.222}.items())
def test_the_collection(name, best):
    paths = list(Path(os.environ.get("POLYODE_DATA", "none"), "petab").glob(f"{name}*/*.yaml"))
    if not paths:
        pytest.skip("POLYODE_DATA does not hold the problem")
    fit = PetabFit(read_problem(paths[0]))
    assert -fit.equations(fit.minima(0)).log_likelihood == pytest.approx(best, abs=0.01)
