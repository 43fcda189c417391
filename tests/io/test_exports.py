import runpy
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from models import ODD_NAMES, absorption, equations, odd, pendulum, predation, robertson
from scipy.integrate import solve_ivp

from polyode.errors import InputError
from polyode.io.exports import FORMATS, export

T = np.linspace(0, 3, 16)
FEATURES = ["cos(2*pi*t)", "1/(1 + end^2)", "sqrt(abs(pi) + 1)", "log(2 + end^2)*sign(end + 9)", "cot(1 + atan(in)/9)"]
FEATURES += ["2^-end", "-(1 + end^2)^(-1/3)*exp(1)"]


def awkward():
    """Every kind of feature, an input, time, a state with no rate, and names that are keywords."""
    unit = [tuple(row) for row in np.eye(4 + len(FEATURES), dtype=int).tolist()]
    terms = {("end", unit[0]): -1, ("end", unit[3]): 1e-3 / 3, ("pi", (0,) * len(unit)): 0.25}
    terms |= {("end", exponents): 0.3 for exponents in unit[4:]}
    return equations(["end", "pi", "t_"], terms, FEATURES, inputs=("in",), interpolation=("hold",))


def reactions():
    rates = {"a -> b": (0.04, 0), "b + c -> a + c": (1e4, 0), "2 b -> b + c": (3e7, 0)}
    return replace(robertson(), reactions=rates)


@pytest.fixture(params=[predation, pendulum, absorption, odd, awkward, reactions])
def case(request):
    """A model, its start, the value of any input, and its simulation."""
    model = request.param()
    x0, u = 0.5 + np.arange(len(model.states)) / 4, [0.75] * len(model.inputs)
    return replace(model, starts=x0[None]), x0, u, model.simulate(x0, T, u or None)


def test_python(case, tmp_path):
    model, x0, u, expected = case
    export(model, "python", tmp_path / "m.py")
    rhs = runpy.run_path(tmp_path / "m.py")["rhs"]
    for inputs in [(u,), (lambda _: u,)] if u else [()]:
        solution = solve_ivp(rhs, T[[0, -1]], x0, "LSODA", T, args=inputs, rtol=1e-10, atol=1e-13)
        np.testing.assert_allclose(solution.y.T, expected, atol=1e-7)


def test_torch(case, tmp_path):
    import torch

    model, _, u, states = case
    export(model, "torch", tmp_path / "m.py")
    field, x = runpy.run_path(tmp_path / "m.py")["Field"](*[u] * bool(u)), torch.tensor(states, requires_grad=True)
    rates = field(0.3, x)
    np.testing.assert_allclose(rates.detach(), model.rates(states, u, 0.3), rtol=1e-9, atol=1e-12)
    assert torch.autograd.grad(rates.sum(), x)[0].isfinite().all()


def test_sbml(case):
    libsbml, roadrunner = pytest.importorskip("libsbml"), pytest.importorskip("roadrunner")
    model, _, u, expected = case
    source = export(model, "sbml")
    document = libsbml.readSBMLFromString(source)
    document.checkConsistency()
    remarks = {document.getError(k).getErrorId() for k in range(document.getNumErrors())}
    assert remarks <= {libsbml.UndeclaredUnits}  # a warning that it cannot check the units of 2^-x
    sbml = document.getModel()
    assert sbml.getNumReactions() == len(model.reactions)
    ids = {part.getName(): part.getId() for part in [*sbml.getListOfSpecies(), *sbml.getListOfParameters()]}
    simulator = roadrunner.RoadRunner(source)
    for name, value in zip(model.inputs, u):
        simulator[ids[name]] = value
    simulator.integrator.relative_tolerance, simulator.integrator.absolute_tolerance = 1e-11, 1e-13
    values = simulator.simulate(0, T[-1], len(T), [ids[state] for state in model.states])
    np.testing.assert_allclose(values, expected, atol=1e-6)


@pytest.mark.skipif(not shutil.which("octave"), reason="Octave is not installed")
def test_matlab(case, tmp_path):
    model, x0, u, expected = case
    export(model, "matlab", tmp_path / "found.m")
    field = f"@(x, t) found(t, x{f', @(t) {u}' * bool(u)})"
    script = "lsode_options('relative tolerance', 1e-11); lsode_options('absolute tolerance', 1e-13); "
    script += f"printf('%.17g ', lsode({field}, {x0.tolist()}, {T.tolist()})')"
    command = ["octave", "--no-gui", "--norc", "--no-history", "--quiet", "--eval", script]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    np.testing.assert_allclose(np.array(output.split(), dtype=float).reshape(expected.shape), expected, atol=1e-6)


def test_julia():
    assert export(pendulum(), "julia").splitlines()[3:] == [
        "function rhs!(rates, state, inputs, t)",
        "    x = state[1]",
        "    x_dot = state[2]",
        "    rates[1] = x_dot",
        "    rates[2] = -0.1*x_dot - 2.0*sin(x)",
        "    return nothing",
        "end",
    ]


@pytest.mark.parametrize("format", ["python", "torch", "julia", "matlab"])
def test_odd_names_appear_only_in_comments(format):
    lines = export(odd(), format).splitlines()
    for name in ODD_NAMES[2:]:
        assert [line.lstrip()[0] in "#%" for line in lines if name in line] == [True]


def test_errors_give_the_fix(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "libsbml", None)
    for arguments, message in [
        (["sbml"], "pip install"),
        (["c"], FORMATS[0]),
        (["matlab", tmp_path / "a-b.m"], "letter"),
    ]:
        with pytest.raises(InputError, match=message):
            export(predation(), *arguments)
