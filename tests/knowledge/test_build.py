from dataclasses import replace

import numpy as np
import pytest
import sympy

from polyode.data.arrays import from_arrays
from polyode.data.systems import System
from polyode.errors import InputError
from polyode.models.build import build_model
from polyode.models.monomials import monomial_exponents
from polyode.models.variables import known_starts
from polyode.symbolic import parse

SIR = System(["s' = -0.3*s*i", "i' = 0.3*s*i - 0.1*i", "r' = 0.1*i"], [[0.99, 0.01, 0]], 100, noise=0.01).sample()
T = np.linspace(0, 1, 8)
DOSED = from_arrays([np.exp(-T), 2 * np.exp(-T)], [T, T], u=[4, 5], feature_names=["conc"], input_names=["dose"])
s, i, r, t = sympy.symbols("s i r t")


def monomials(model):
    return [model.monomial(j) for j in range(len(model.exponents))]


def rates(model, coefficients):
    return tuple((coefficients * np.array(monomials(model))).sum(axis=1))


def fields(model):
    """Each candidate's rates."""
    candidates = zip(model.unknowns.direction, model.unknowns.monomial)
    return [tuple(sympy.nsimplify(share * model.monomial(j)) for share in direction) for direction, j in candidates]


def test_without_a_prior_every_term_is_a_candidate():
    model = build_model(SIR, 3)
    assert np.array_equal(model.exponents, monomial_exponents(3, 3)) and not model.unknowns.open_degree
    assert len(set(fields(model))) == 60 and not model.coefficients.any()


@pytest.mark.parametrize(("states", "degree"), [(2, 5), (10, 4), (40, 2), (100, 1)])
def test_auto_takes_the_highest_degree_within_the_limit(states, degree):
    model = build_model(from_arrays(T[:, None] + np.arange(states), T))
    assert model.unknowns.open_degree and model.unknowns.degree.max() == degree


def test_features_and_their_identities():
    found = monomials(build_model(SIR, 2, ["sin(s)", "cos(s)", "exp(i)", "exp(-i)", "abs(r)", "t", "s"]))
    assert len(found) == len(set(found)) == 55 - 3
    assert sympy.sin(s) ** 2 in found and sympy.cos(s) ** 2 not in found
    assert build_model(replace(SIR, time_name="Day"), 1, ["t"]).features == (sympy.Symbol("Day"),)
    assert build_model(replace(SIR, time_is_input=True)).features == (t,)


def test_an_input_with_two_values_has_no_square():
    assert build_model(DOSED, 3).exponents[:, 1].max() == 1


def test_required_forbidden_fixed_and_signs():
    prior = {
        "required": ["r: i^3", "ds/dt: i*exp(-2*s)"],
        "forbidden": "1",
        "fixed": "i': s = 1/4",
        "negative": "s': i",
    }
    model = build_model(SIR, 1, ["exp(-s)"], prior=prior)
    found = fields(model)
    assert [found[k] for (k,) in model.unknowns.required] == [(i * sympy.exp(-2 * s), 0, 0), (0, 0, i**3)]
    assert rates(model, model.coefficients) == (0, 0.25 * s, 0) and (0, s, 0) not in found and (1, 0, 0) not in found
    assert {field: sign for field, sign in zip(found, model.unknowns.signs) if sign} == {(i, 0, 0): -1}


def test_totals_hold_for_every_model_and_signs_follow_the_entries():
    model = build_model(SIR, 1, prior={"conserved": ["s + 2*i + r"], "positive": ["i': s", "r': s"]})
    signed = {
        field: sign for field, sign in zip(fields(model), model.unknowns.signs) if s in sympy.Tuple(*field).free_symbols
    }
    assert signed == {(s, -s / 2, 0): -1, (s, 0, -s): -1}
    assert all(a + 2 * b + c == 0 for a, b, c in fields(model))
    both = build_model(SIR, 1, prior={"conserved": ["s + i + r", "i + 3*r"]})
    assert fields(both)[1] == (s, -3 * s / 2, s / 2) and len(fields(both)) == 4


@pytest.mark.parametrize("known", [{"prior": {"conserved": "s + i + r"}}, {"prior": {}, "structure": "reactions"}])
def test_the_data_or_a_required_term_give_a_fixed_term_its_partner(known):
    def offset(**prior):
        model = build_model(SIR, 2, **known | {"prior": known["prior"] | prior})
        return rates(model, model.coefficients)

    assert offset(fixed=["i': i = -0.1", "s': s*i = -0.3"]) == (-0.3 * s * i, 0.3 * s * i - 0.1 * i, 0.1 * i)
    assert offset(fixed="i': i = -0.1", required="s': i")[0] != 0


def test_populations():
    model = build_model(SIR, 2, structure="populations")
    assert fields(model)[:4] == [(s, 0, 0), (s**2, 0, 0), (s * i, 0, 0), (s * r, 0, 0)]
    assert model.unknowns.degree.tolist() == [0, 1, 1, 1] * 3


def test_reactions():
    model = build_model(SIR, structure="reactions", prior={"forbidden": "r': s"})
    found = dict(zip(model.unknowns.reactions, fields(model)))
    assert (
        found["2 i -> i + r"] == (0, -(i**2), i**2)
        and found["0 -> s"] == (1, 0, 0)
        and (model.unknowns.signs == 1).all()
    )
    assert not {"2 i -> 2 r", "s -> r", "0 -> 2 s"} & set(found)
    closed = build_model(SIR, structure="reactions", prior={"conserved": "s + i + r"})
    assert "s + i -> 2 i" in closed.unknowns.reactions and all(sum(field) == 0 for field in fields(closed))


def test_second_order():
    model = build_model(DOSED, 1, ["sin(conc')"], order=2, prior={"required": "conc'': conc'", "starts": {"conc'": 0}})
    v = sympy.Symbol("conc'")
    assert model.states == ("conc", "conc'") and model.rate_of == (0,)
    assert rates(model, model.coefficients) == (1.0 * v, 0) and all(field[0] == 0 for field in fields(model))
    assert fields(model)[model.unknowns.required[0][0]] == (0, v) and known_starts(model, DOSED)[:, 1].tolist() == [
        0,
        0,
    ]


def test_a_formula_multiplies_back_to_its_equations():
    sides = {"conc": "a*b*(gut + 1)^2 - v*conc/(K + conc) + sin(w*t)*dose", "gut": "-a*sqrt(gut)"}
    prior = {"equations": [f"{x}' = {side}" for x, side in sides.items()], "starts": {"gut": "dose"}}
    formula = build_model(DOSED, prior=prior | {"positive": ["K"], "guesses": {"w": 2}})
    assert list(formula.constants) == ["K", "a", "b", "v", "w"] and formula.constants["w"] == 2
    assert formula.unknowns.constant_signs[0] == 1 and not len(formula.unknowns.monomial)
    assert known_starts(formula, DOSED)[:, 1].tolist() == [4, 5]
    for k, side in enumerate(sides.values()):
        written = sum(c * formula.monomial(j) for (i, j), c in formula.unknowns.formulas.items() if i == k)
        assert sympy.expand(written + rates(formula, formula.coefficients)[k] - parse(side, (), free=True)) == 0
    assert build_model(DOSED, prior={"equations": "conc'' = -k*conc - c*conc'"}).rate_of == (0,)


MODEL = ["s' = -b*s*i", "i' = b*s*i - g*i", "r' = g*i"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"degree": 30}, "limit of 2,000"),
        ({"degree": 0}, "whole number"),
        ({"order": 3}, "1 or 2"),
        ({"structure": "reaction"}, 'mean "reactions"'),
        ({"features": ["log(r - 0.5)"]}, "undefined on the data"),
        ({"prior": {"require": []}}, 'mean "required"'),
        ({"prior": {"required": "s': i", "forbidden": "i"}}, "required and forbidden"),
        ({"prior": {"positive": "i", "negative": "r': i"}}, "positive and negative"),
        ({"prior": {"fixed": "s': i = -1", "positive": "i"}}, "against its sign"),
        ({"prior": {"fixed": ["s': i = -1", "i = 2"]}}, "two values"),
        ({"prior": {"fixed": "i = 1", "conserved": "s + i + r"}}, "cannot be balanced"),
        ({"prior": {"required": "s': i", "forbidden": "i': i", "conserved": "s + i"}}, "rule that term out"),
        ({"prior": {"required": "s': i"}, "structure": "populations"}, "multiple of its state"),
        ({"prior": {"required": "S': i"}}, 'mean "s"'),
        ({"prior": {"required": "s': 2*i"}}, "not one term"),
        ({"prior": {"required": "s': i"}, "order": 2}, "x'' at order 2"),
        ({"prior": {"forbidden": "sin(s)"}}, "not a feature"),
        ({"prior": {"conserved": "s*i"}}, "weighted sum"),
        ({"prior": {"starts": {"s": "2*i"}}}, "not on states"),
        ({"prior": {"equations": [*MODEL[:2], "R' = g*i"]}}, 'no equation for "r"'),
        ({"prior": {"equations": "s' = s*?"}}, "added on its own"),
        ({"prior": {"equations": "s' = -s + ?", "fixed": "s': s = 2"}}, "has it already"),
        ({"features": ["sin(z)"]}, "no name"),
        ({"prior": {"equations": MODEL, "forbidden": "s"}}, "only fitted"),
        ({"prior": {"equations": MODEL}, "structure": "reactions"}, "only fitted"),
        ({"prior": {"equations": MODEL, "positive": "k"}}, "no constant"),
        ({"prior": {"equations": MODEL, "positive": "b", "guesses": {"b": -1}}}, "contradicts its sign"),
    ],
)
def test_contradictions(options, cause):
    with pytest.raises(InputError, match=cause):
        build_model(SIR, **options)


def test_a_misspelt_column_is_not_taken_for_a_constant():
    with pytest.raises(InputError, match='mean "conc"'):
        build_model(DOSED, prior={"equations": "conc' = -k*Conc"})


def test_terms_are_searched_only_where_they_are_missing():
    model = build_model(SIR, 1, prior={"equations": ["s' = -b*s*i", "i' = b*s*i - g*i + ?"]})
    assert set(fields(model)) == {(0, term, 0) for term in (1, s, r)} | {(0, 0, term) for term in (1, s, i, r)}
