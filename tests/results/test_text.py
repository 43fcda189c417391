from dataclasses import replace

import numpy as np
import pytest
import sympy
from models import ODD_NAMES, absorption, equations, odd, pendulum, predation

from polyode.errors import InputError
from polyode.experiments.function import Function
from polyode.results import tables, text
from polyode.results.notation import LATEX, digits


@pytest.mark.parametrize(
    ("value", "std", "expected"),
    [
        (1.5000000001, 1e-10, "1.5"),
        (1.4987, 0.02, "1.50"),
        (0.99996, 0.002, "1.000"),
        (123.456, 30, "120"),
        (0.0276, np.inf, "0.028"),
        (-3.00004e7, 2e4, "-3.000e7"),
        (5.93e-5, np.nan, "5.93e-5"),
        (1e4, 0, "10000"),
        (0, 1, "0"),
    ],
)
def test_digits_match_the_uncertainty(value, std, expected):
    assert digits(value, std) == expected


def test_lines():
    assert text.lines(predation()) == ["dx/dt = 1.5 x - x y", "dy/dt = -3 y + x y"]
    assert text.lines(pendulum()) == ["x'' = -0.1 x' - 2 sin(x)"]
    assert text.lines(equations("x", {("x", (0,)): 0})) == ["dx/dt = 0"]
    assert text.lines(equations("f", {("f", (0, 4)): 3, ("f", (0, 0)): 1}, inputs=("x",), transition=Function())) == [
        "f = 3 x^4 + 1"
    ]
    assert text.lines(predation(reactions={"x + y -> 2 y": (1.02, 0.01)}))[2:] == [
        "x + y -> 2 y   k = 1.02 (95%: 1.00 to 1.04)"
    ]


def test_constants_come_with_intervals():
    model = replace(absorption(), covariance=np.diag([0, 0, 0, 0.01, np.inf, 0, 0]))
    assert text.lines(model) == [
        "dc/dt = 1.5 gut - 0.4 c/(2.0 + c)",
        "dgut/dt = -1.5 gut",
        "At the start: gut = dose",
        "ka = 1.5 (95%: 1.3 to 1.7)",
        "K = 2.0 (not identified), in c/(K + c)",
    ]
    assert tables.constants(model)["high"].tolist() == [pytest.approx(1.696, abs=1e-3), np.inf]


def test_an_expansion_marks_what_can_be_dropped():
    full = equations("xy", {("x", (0, 0)): 1e-9, ("x", (1, 1)): -1.0000001})
    assert text.expansion(full, predation()) == [
        [("dx/dt = ", False), ("1e-9", True), (" - 1.0000001 x y", False)],
        [("dy/dt = 0", False)],
    ]


def test_sympy_has_the_constants_put_in():
    c, gut = sympy.symbols("c gut")
    assert absorption().sympy() == {"c": 1.5 * gut - 0.4 * c / (c + 2.0), "gut": -1.5 * gut}


def test_summary_is_the_model():
    model = predation(covariance=0.01 * np.eye(6), freedom=4, probability=np.full((2, 3), 0.9))
    table = tables.summary(model)
    assert list(table) == ["equation", "term", "coefficient", "std", "low", "high", "probability"]
    assert table.iloc[:, :3].to_numpy().tolist() == [["x", "x", 1.5], ["x", "x y", -1], ["y", "y", -3], ["y", "x y", 1]]
    np.testing.assert_allclose(table["high"] - table["coefficient"], 0.2776445, rtol=1e-6)


def test_odd_names_stay_text():
    assert {symbol.name for rate in odd().sympy().values() for symbol in rate.free_symbols} == set(ODD_NAMES)
    assert all(name in line for name, line in zip(ODD_NAMES, text.lines(odd())))
    assert [LATEX.name(name).strip() for name in (*ODD_NAMES, "x_1", "x'", r"\input{a}")] == [
        "S", r"\lambda", r"\text{Volume (mL)}", r"\alpha", r"\text{\$x\_1}", r"\text{$<$b$>$}", r"\text{=1+1}",
        "x_{1}", "{x'}", r"\text{$\backslash$input\{a\}}",
    ]  # fmt: skip


def test_latex():
    assert r"\frac{\mathrm{d}x}{\mathrm{d}t} &= 1.5\,x - x\,y \\" in text.latex(predation())
    inhibited = equations(["glc"], {("glc", (0, 1)): -2}, ["1/(1 + Ki*glc^2)"], constants={"Ki": 3.0})
    assert r"1 + 3 \cdot \text{glc}^{2}" in text.latex(inhibited)
    assert LATEX.name("Ca²⁺") == r"\text{Ca${}^{\text{2+}}$}"


def test_equations_check_themselves():
    with pytest.raises(InputError, match="covariance"):
        predation(covariance=np.eye(3))
