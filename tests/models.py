"""Known systems as `Equations`, and data from them, for the tests of everything after a fit."""

from dataclasses import replace

import numpy as np

from polyode.data.trajectories import Trajectories
from polyode.results.equations import Equations
from polyode.symbolic import parse

ODD_NAMES = ("S", "lambda", "Volume (mL)", "α", "$x_1", "<b>", "=1+1")


def equations(states, terms, features=(), **fields):
    """`terms` is {(state, exponents): coefficient}."""
    exponents = list(dict.fromkeys(exponents for _, exponents in terms))
    coefficients = np.array([[terms.get((state, e), 0.0) for e in exponents] for state in states], dtype=float)
    names = [*states, *fields.get("inputs", ()), "t", *fields.get("constants", ())]
    features = tuple(parse(text, names) for text in features)
    return Equations(tuple(states), np.array(exponents), coefficients, features=features, **fields)


def predation(x="x", y="y", **fields):
    return equations([x, y], {(x, (1, 0)): 1.5, (y, (0, 1)): -3, (x, (1, 1)): -1, (y, (1, 1)): 1}, **fields)


def lorenz():
    linear = {("x", (1, 0, 0)): -10, ("x", (0, 1, 0)): 10, ("y", (1, 0, 0)): 28, ("y", (0, 1, 0)): -1}
    return equations("xyz", {**linear, ("z", (0, 0, 1)): -8 / 3, ("y", (1, 0, 1)): -1, ("z", (1, 1, 0)): 1})


def robertson():
    a, bc, bb = (1, 0, 0), (0, 1, 1), (0, 2, 0)
    terms = {("a", a): -0.04, ("a", bc): 1e4, ("b", a): 0.04, ("b", bc): -1e4, ("b", bb): -3e7, ("c", bb): 3e7}
    return equations("abc", terms)


def lag(rule="hold"):
    """x' = 0.3 (u - x)."""
    return equations("x", {("x", (1, 0)): -0.3, ("x", (0, 1)): 0.3}, inputs=("u",), interpolation=(rule,))


def pendulum():
    terms = {("x", (0, 1, 0)): 1, ("x'", (0, 1, 0)): -0.1, ("x'", (0, 0, 1)): -2}
    return equations(["x", "x'"], terms, ["sin(x)"], hidden=1, rate_of=(0,))


def absorption():
    """A hidden gut that starts at the dose, and saturating elimination."""
    terms = {("c", (0, 1, 0, 0)): 1.5, ("c", (0, 0, 0, 1)): -0.4, ("gut", (0, 1, 0, 0)): -1.5}
    fields = {"inputs": ("dose",), "interpolation": ("hold",), "constants": {"ka": 1.5, "K": 2.0}}
    return equations(["c", "gut"], terms, ["c/(K + c)"], hidden=1, known_starts={"gut": "dose"}, **fields)


def dosed(**fields):
    """One compartment that starts at A0 at time -1, takes doses, and is seen by a sensor that saturates."""
    names = ["a", "amt", "Wt", "t", "k", "V", "F", "A0"]
    fields = {
        "inputs": ("amt", "Wt"),
        "interpolation": ("hold", "hold"),
        "constants": {"k": 0.5, "V": 2.0, "F": 0.8, "A0": 3.0},
        "observations": {"c": parse("min(a/(V*Wt), 50)", names)},
        "doses": {"a": parse("F*amt", names)},
        "formulas": {("a", (1, 0, 0)): parse("-k", names)},
        "written": ("a' = -k*a", "c = min(a/(V*Wt), 50)"),
    } | fields
    return equations("a", {("a", (1, 0, 0)): -0.5}, hidden=1, known_starts={"a": "A0*Wt"}, start_time=-1.0, **fields)


def dosed_runs():
    """As a fit of two runs with their own k leaves it."""
    own = {"own": np.array([[0.25], [1.0]]), "own_stds": np.array([[0.01], [0.1]]), "between": {"k": 0.7}}
    starts = {"starts": np.full((2, 1), 3.0), "start_stds": np.zeros((2, 1)), "ends": np.ones((2, 1))}
    scores = {"log_likelihood": -3.0, "log_evidence": -9.0, "digest": "ab", "covariance": 1e-6 * np.eye(6)}
    return dosed(varying=("k",), factors=("k",), labels=("A", "B"), **own, **starts, **scores)


def odd():
    """A ring of states with awkward names."""
    unit = [tuple(row) for row in np.eye(len(ODD_NAMES) + 1, dtype=int).tolist()]
    terms = {(name, unit[i]): -1 - i / 7 for i, name in enumerate(ODD_NAMES)}
    terms |= {(name, unit[i + 1]): 0.5 for i, name in enumerate(ODD_NAMES)}
    return equations(ODD_NAMES, terms, ["sin(`Volume (mL)`*`<b>`)"])


def sampled(model, starts, t, noise=0.0):
    rng = np.random.default_rng(0)
    clean = model.simulate(np.array(starts, dtype=float), t)[..., : model.measured]
    values = clean + noise * clean.std(axis=(0, 1)) * rng.standard_normal(clean.shape)
    return Trajectories((t,) * len(values), tuple(values), model.states[: model.measured])


def as_fitted(model, start, t, std=0.01):
    """With what a fit adds: the first and last state, and the same `std` for every estimate."""
    count = model.size + len(model.constants) + len(model.states)
    first, last = model.simulate(start, t)[[0, -1], None]
    return replace(model, starts=first, ends=last, covariance=std**2 * np.eye(count), span=(t[0], t[-1]))
