"""The rates of docs/benchmarks.md, with a case to spare."""

import pytest
from benchmarks.odebench import read_cases, with_noise
from cases import fit, terms

from polyode import PolyODE


@pytest.fixture(scope="module")
def systems(measured):
    return read_cases(measured("odebench.json"), polynomial=True)


@pytest.mark.parametrize(("noise", "least"), [(0, 37), (0.01, 36), (0.05, 33)])
def test_exact_terms(systems, noise, least):
    models = [fit(with_noise(case.clean, noise, 0), [case.t] * 2, PolyODE(case.degree)) for case in systems]
    assert sum(terms(model).keys() == case.terms.keys() for model, case in zip(models, systems)) >= least
