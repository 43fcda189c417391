import json
import runpy
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from models import ODD_NAMES, absorption, dosed, equations, odd, pendulum, predation, robertson
from scipy.integrate import solve_ivp

from polyode.errors import InputError
from polyode.io.exports import FORMATS, export
from polyode.models.transitions import Map

T = np.linspace(0, 3, 16)
FEATURES = ["cos(2*pi*t)", "1/(1 + end^2)", "sqrt(abs(pi) + 1)", "log(2 + end^2)*sign(end + 9)", "cot(1 + atan(in)/9)"]
FEATURES += ["2^-end", "abs(in)^2.5", "-(1 + end^2)^(-1/3)*exp(1)", "max(end, 0.3, in/2)", "min(1, pi)"]


def awkward():
    """Every kind of feature, an input, time, a state with no rate, and names that are keywords."""
    unit = [tuple(row) for row in np.eye(4 + len(FEATURES), dtype=int).tolist()]
    terms = {("end", unit[0]): -1, ("end", unit[3]): 1e-3 / 3, ("pi", (0,) * len(unit)): 0.25}
    terms |= {("end", exponents): 0.3 for exponents in unit[4:]}
    return equations(["end", "pi", "t_"], terms, FEATURES, inputs=("in",), interpolation=("hold",))


def reactions():
    rates = {"a -> b": (0.04, 0), "b + c -> a + c": (1e4, 0), "2 b -> b + c": (3e7, 0)}
    return replace(robertson(), reactions=rates)


def hill():
    """Names that a language keeps for itself, and a power that has no real value below zero."""
    terms = {("ccall", (1, 0, 0, 0)): -1, ("float", (0, 0, 0, 1)): 2 / 3, ("max", (0, 1, 1, 0)): -1}
    return equations(["ccall", "float", "max"], terms, ["ccall^2.5/(1 + ccall^2.5)"])


MODELS = [predation, pendulum, absorption, odd, awkward, reactions, hill]


@pytest.fixture(params=MODELS)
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


def test_sbml_starts_when_the_data_do_and_has_every_digit():
    libsbml, roadrunner = pytest.importorskip("libsbml"), pytest.importorskip("roadrunner")
    terms = {("x", (1, 0)): -1 / 3, ("x", (0, 1)): 1e-5 / 7}
    model = equations("x", terms, ["1e5*sin(t)"], starts=np.array([[0.1 + 0.2]]), span=(1900.0, 1903.0))
    source = export(model, "sbml")
    values = roadrunner.RoadRunner(source).simulate(0, T[-1], len(T), ["x"])
    np.testing.assert_allclose(values, model.simulate(model.starts[0], 1900 + T), atol=1e-5)
    document = libsbml.readSBMLFromString(source)
    assert document.getModel().getParameter("x").getValue() == 0.1 + 0.2 and f" {1 / 3!r} " in source


@pytest.mark.skipif(not shutil.which("julia"), reason="Julia is not installed")
def test_julia(tmp_path):
    """In one process, since Julia is slow to start."""
    models = [make() for make in MODELS] + [predation(transition=Map())]
    points = [(model, 0.5 + np.arange(len(model.states)) / 4) for model in models] + [(hill(), np.r_[-1e-12, 1, 1])]
    script = ""
    for k, (model, x) in enumerate(points):
        export(model, "julia", tmp_path / f"m{k}.jl")
        call = f"rhs!(rates, {x.tolist()}, t -> {[0.75] * len(model.inputs)}, 0.3)"
        script += f'module M{k}; Base.include(M{k}, "m{k}.jl"); rates = zeros({len(x)}); {call}; println(rates); end\n'
    command = ["julia", "--startup-file=no", "--compile=min", "-e", script]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    for (model, x), line in zip(points, output.splitlines(), strict=True):
        expected = model.rates(np.maximum(x, 0), [0.75] * len(model.inputs), 0.3)
        np.testing.assert_allclose(json.loads(line), expected, rtol=1e-12, atol=1e-11)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="TeX Live is not installed")
def test_latex_compiles_and_fits_the_page(tmp_path):
    names = ["CO₂", "Ca²⁺", "k (s⁻¹)", "c (µM)", "T (°C)", "Größe", "ẋ", "δ¹³C ‰", "温度", "a\\b^c~", "[x]", "ϕ'"]
    powers = [(i, j) for i in range(5) for j in range(5 - i)]
    models = [make() for make in MODELS] + [predation(*pair) for pair in zip(names[::2], names[1::2])]
    models += [equations(["prey", "predator"], {("prey", power): -1.2345e-7 for power in powers})]
    models += [predation("CO₂", transition=Map()), dosed(), dosed(written=())]
    body = "".join(f"\\[{export(model, 'latex')}\\]\n\n" for model in models)
    document = f"\\documentclass{{article}}\\usepackage{{amsmath}}\\begin{{document}}\n{body}\\end{{document}}"
    (tmp_path / "all.tex").write_text(document, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "all.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert result.returncode == 0 and "Overfull" not in result.stdout, result.stdout[-2000:]


@pytest.mark.parametrize("format", ["python", "torch", "julia", "matlab"])
def test_odd_names_appear_only_in_comments(format):
    lines = export(odd(), format).splitlines()
    for name in ODD_NAMES[2:]:
        assert [line.lstrip()[0] in "#%" for line in lines if name in line] == [True]


REGIMEN = np.c_[[10, np.nan, 5, np.nan], np.full(4, 1.5)]  # at the times 0 to 3
# Each script starts at -1, jumps at each row, and prints the state and the observation there.
FOLLOWERS = {
    "julia": (
        ["julia", "--startup-file=no", "--compile=min", "-e"],
        """include("m.jl"); x = initial([NaN, 1.5], -1.0); r = [0.0]
        for u in {rows}
            rhs!(r, x, u, 0.0); global x = x .* exp.(r ./ x) + jumps(u, 0.0); println(x[1], " ", observed(x, u, 0.0)[1])
        end""",
    ),
    "matlab": (
        ["octave", "--no-gui", "--norc", "--no-history", "--quiet", "--eval"],
        """[~, ~, x] = m(-1, 0, [NaN, 1.5]);
        for u = reshape({rows}, 2, [])
            [r, ~, ~, jump] = m(0, x, u); x = x*exp(r/x) + jump; [~, y] = m(0, x, u); printf('%.17g ', x, y);
        end""",
    ),
}


@pytest.mark.parametrize("format", ["python", "torch", "julia", "matlab"])
def test_starts_doses_and_observations(format, tmp_path):
    """The model is linear, so its rate gives each step exactly."""
    path, found = tmp_path / {"julia": "m.jl", "matlab": "m.m"}.get(format, "m.py"), []
    export(dosed(), format, path)
    if format in FOLLOWERS:
        command, script = FOLLOWERS[format]
        if not shutil.which(command[0]):
            pytest.skip(f"{command[0]} is not installed")
        script = script.format(rows=json.dumps(REGIMEN.tolist()))
        found = subprocess.run(
            [*command, script], cwd=tmp_path, capture_output=True, text=True, check=True
        ).stdout.split()
    else:
        made = runpy.run_path(path)
        if format == "torch":
            names = {"rhs": "forward", "initial": "initial", "jumps": "jumps", "observed": "observed"}
            made |= {k: lambda *a, name=name: getattr(made["Field"](a[-1]), name)(*a[:-1]) for k, name in names.items()}
        x = made["initial"](-1.0, [np.nan, 1.5])
        for u in REGIMEN.tolist():
            x = x * np.e ** (made["rhs"](0.0, x, u) / x) + made["jumps"](0.0, u)
            found += [*x.tolist(), *made["observed"](0.0, x, u).tolist()]
    expected = dosed().simulate(None, np.arange(4.0), REGIMEN)
    np.testing.assert_allclose(np.array(found, dtype=float).reshape(-1, 2), expected, rtol=1e-9)


def test_sbml_has_starts_and_observations_and_refuses_doses():
    roadrunner = pytest.importorskip("roadrunner")
    with pytest.raises(InputError, match="times of the doses"):
        export(dosed(), "sbml")
    model = dosed(doses={})
    simulator = roadrunner.RoadRunner(export(model, "sbml"))
    simulator["init(Wt)"] = 1.5
    simulator.resetAll()
    np.testing.assert_allclose(
        simulator.simulate(0, T[-1], len(T), ["a", "c"]), model.simulate(None, T - 1, [0, 1.5]), rtol=1e-4
    )


def test_errors_give_the_fix(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "libsbml", None)
    for arguments, message in [
        (["sbml"], "pip install"),
        (["c"], FORMATS[0]),
        (["matlab", tmp_path / "a-b.m"], "letter"),
    ]:
        with pytest.raises(InputError, match=message):
            export(predation(), *arguments)
