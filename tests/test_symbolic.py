from contextlib import suppress

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

from polyode.errors import InputError
from polyode.symbolic import FUNCTIONS, equation, evaluator, first_order, parse, unparse

x, y = sympy.symbols("x y")
ODD = ["S", "I", "E", "N", "lambda", "α", "Volume (mL)", "$x_1", "<b>", "=1+1", "x'", "Na+", "CO₂", "a: b", "x*", "m²"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-x^2", -(x**2)),
        ("2^-x", 2**-x),
        ("x**2**3", x**8),
        ("x/2*y - -y", x * y / 2 + y),
        ("1.5e-3*x + .5", 0.0015 * x + 0.5),
        ("x^2.0 − x²·y", x**2 - x**2 * y),
        ("sin(pi*x)^2/sqrt(y)", sympy.sin(sympy.pi * x) ** 2 / sympy.sqrt(y)),
    ],
)
def test_grammar(text, expected):
    assert parse(text, "xy") == expected


@pytest.mark.parametrize("name", ODD)
def test_any_name_is_a_plain_symbol_bare_or_quoted(name):
    expected = 2 * sympy.Symbol(name) * x - 1
    assert parse(f"2*{name}*x - 1", ["x", *ODD]) == parse(f"2*`{name}`*x - 1", ["x", *ODD]) == expected
    assert parse(unparse(expected), ["x", *ODD]) == expected
    assert equation(f"{name}' = x", ["x", *ODD]) == (name, 1, "x")


def test_names_shadow_pi_but_not_arithmetic():
    assert parse("pi", ["pi"]) == sympy.Symbol("pi")
    assert parse("2*x/y", ["2", "x/y", "x", "y"]) == 2 * x / y
    assert parse("a*x", "x", free=True).free_symbols == {x, sympy.Symbol("a")}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("9^9^9", "too large"),
        ("1/(x - x)", "undefined"),
        ("exp(exp(exp(9)))", "too large"),
        ("(x + y + 1)^900", "exponent"),
        ("(x^99)^99", "exponent"),
        ("(x + y + sin(x) + 1)^90", "multiplies out"),
        ("(" * 99 + "x" + ")" * 99, "nest"),
        ("sin(" * 9 + "x" + ")" * 9, "nest"),
        pytest.param("x+" * 60_000 + "x", "longer", id="long"),
        ("exp(tanh((x + y + 1)^90))^0.5", "intricate"),
        ("exp(99999999999*log(2*x))", "exponent"),
        ("2 x", "products with"),
        ("(x", "not closed"),
        ("sinn(x)", 'mean "sin"'),
        ("X", 'mean "x"'),
        ("__import__('os')", "no function"),
    ],
)
def test_refusals(text, cause):
    with pytest.raises(InputError, match=cause):
        parse(text, "xy")


def test_equations():
    assert equation("dx/dt = -x") == equation("d(x)/dt=-x") == ("x", 1, "-x")
    assert equation("d^2x/dt^2 = -x") == equation("x'' = -x") == ("x", 2, "-x")
    assert first_order(["x'' = -x", "y' = x'"]) == {"x": "x'", "y": "x'", "x'": "-x"}
    for bad in (["x = 1"], ["x'''=1"], ["x' + 1"], ["x' = 1", "x' = 2"], ["x + y' = 1"]):
        with pytest.raises(InputError):
            first_order(bad)


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_derivatives_of_every_function_match_differences(library):
    xp = pytest.importorskip(library)
    at = xp.asarray([0.2, 0.7], dtype=xp.float64)
    for name in FUNCTIONS:
        expr = parse(f"{name}(x*y)*x + {name}(y)", "xy")
        for f in (expr, expr.diff(x)):
            high, low = (evaluator(f, xp)({"x": at + h, "y": 0.9}) for h in (1e-6, -1e-6))
            slope = evaluator(f.diff(x), xp)({"x": at, "y": 0.9})
            assert np.allclose(slope, (high - low) / 2e-6, rtol=1e-6, atol=1e-6), name


def test_derivatives_are_defined_at_zero():
    at = {"x": np.zeros(1), "y": 2.5}
    for text in ("x*abs(x)", "x^y/(1 + x^y)"):
        assert [np.sum(evaluator(parse(text, "xy").diff(v), np)(at)) for v in (x, y)] == [0, 0]


atoms = st.sampled_from(["x", "y", "pi", "0", "1", "2", "0.1", "99", "1e300", "1e-300", "`a b`"])
expressions = st.recursive(
    atoms,
    lambda parts: (
        st.builds("({}{}{})".format, parts, st.sampled_from(["+", "-", "*", "/", "^", "^-"]), parts)
        | st.builds("{}({})".format, st.sampled_from(list(FUNCTIONS)), parts)
    ),
    max_leaves=12,
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(expressions | st.text("xy12.e+-*/^()`' ,=²") | st.text())
def test_any_text_is_refused_or_survives_a_round_trip(text):
    names, expr = ["x", "y", "a b"], None
    with suppress(InputError):
        expr = parse(text, names)
    if expr is not None:
        at = dict(zip(names, np.array([0.3, 0.6, 0.8])))
        with np.errstate(all="ignore"):
            before, after = (evaluator(e, np)(at) for e in (expr, parse(unparse(expr), names)))
            assert np.isrealobj(evaluator(expr.diff(x), np)(at))
        assert np.isclose(before, after, equal_nan=True) or "e300" in text
