"""From the parsed JSON of equations.json to `Equations`, checking every value."""

import math
from dataclasses import fields, replace
from pkgutil import resolve_name
from typing import Any

import numpy as np
import sympy

from polyode.data.names import unknown
from polyode.data.signals import INTERPOLATIONS
from polyode.errors import InputError
from polyode.io.migrations import FORMAT, migrated
from polyode.models.transitions import Transition
from polyode.results.equations import Doubt, Equations, Noise
from polyode.results.notation import LATEX
from polyode.results.written import written_sides
from polyode.symbolic import parse

# The transitions that a file may name. One from an experiment is imported only for its own files.
TRANSITIONS = {
    "flow": "polyode.models.transitions:Transition",
    "map": "polyode.models.transitions:Map",
    "function": "polyode.experiments.function:Function",
}
# Limits far above any fitted model, so that a damaged file cannot ask for unbounded work.
MAX_POWER = 100
MAX_ALTERNATIVES = 200
MAX_VARIABLES = 5000
MAX_COEFFICIENTS = 10**7
SCORES = ("simulation_error", "log_likelihood", "log_evidence")
NOT_FINITE = {"inf": math.inf, "-inf": -math.inf, None: math.nan}  # JSON has no such numbers


def decode(document: Any) -> Equations:
    version = _get(document, "format", int)
    if version not in range(1, FORMAT + 1):
        raise InputError(f"it has format {version}, and this version of polyode reads formats up to {FORMAT}")
    others: dict[str, Any] = {key: _get(document, key, list, []) for key in ("alternatives", "ensemble")}
    if max(map(len, others.values())) > MAX_ALTERNATIVES:
        raise InputError(f"it has more than {MAX_ALTERNATIVES} alternatives")
    others = {key: tuple(_decode(migrated(model, version)) for model in models) for key, models in others.items()}
    return replace(_decode(migrated(document, version)), **others)


def _decode(document: Any) -> Equations:
    states, inputs, variables = (_texts(document, key) for key in ("states", "inputs", "variables"))
    if variables[: len(states + inputs)] != states + inputs:
        raise InputError('"variables" must begin with the states and the inputs')
    if len(variables) > MAX_VARIABLES:
        raise InputError(f"it has more than {MAX_VARIABLES:,} variables")
    time = _text(document.get("time", "t"))
    constants = {_text(name): _number(value) for name, value in _get(document, "constants", dict, {}).items()}
    features = tuple(parse(text, [*states, *inputs, time, *constants]) for text in variables[len(states + inputs) :])
    exponents, coefficients = _decode_terms(document, states, len(variables))
    interpolation = _texts(document, "interpolation")
    if not set(interpolation) <= set(INTERPOLATIONS):
        raise InputError(f'"interpolation" may hold only {", ".join(INTERPOLATIONS)}')
    known_starts = {
        _text(state): _text(start) if isinstance(start, str) else _number(start)
        for state, start in _get(document, "known_starts", dict, {}).items()
    }
    reactions = _get(document, "reactions", dict, {})
    rates = {_text(name): _array(reactions, name, (2,)).tolist() for name in reactions}
    shapes = {
        "bounds": (-1, 2),
        "covariance": (-1, -1),
        "probability": coefficients.shape,
        "starts": (-1, -1),
        "ends": (-1, -1),
    } | dict.fromkeys(("start_stds", "own", "own_stds"), (-1, -1))
    arrays: dict[str, Any] = {
        key: _array(document, key, shape) for key, shape in shapes.items() if document.get(key) is not None
    }
    span = document.get("span")
    formulas = dict(
        _decode_formula(each, states, exponents, constants) for each in _get(document, "formulas", list, [])
    )
    scores: dict[str, Any] = {key: _number(document[key], False) for key in SCORES if document.get(key) is not None}
    lists: dict[str, Any] = {key: _texts(document, key) for key in ("varying", "separate", "factors", "written")}
    equations = Equations(
        states, exponents, coefficients, inputs, interpolation, features, time,
        time_unit=_text(document.get("time_unit", "")),
        hidden=_get(document, "hidden", int, 0),
        rate_of=_integers(_get(document, "rate_of", list, []), len(states)),
        known_starts=known_starts,
        transition=decode_transition(_get(document, "transition", dict, {"kind": "flow"})),
        constants=constants,
        reactions={name: (rate, std) for name, (rate, std) in rates.items()},
        freedom=_number(document.get("freedom", "inf"), finite=False),
        noise=None if document.get("noise") is None else _decode_noise(_get(document, "noise", dict)),
        evidence=_number(document.get("evidence", 0), finite=False),
        doubts=tuple(
            Doubt(_text(_get(doubt, "kind", str)), _text(_get(doubt, "message", str)))
            for doubt in _get(document, "doubts", list, [])
        ),
        span=None if span is None else tuple(map(_number, _array(document, "span", (2,)).tolist())),  # type: ignore[arg-type]
        parameters=_get(document, "parameters", dict, {}),
        findings=_texts(document, "findings"),
        observations=_expressions(document, "observations", [*states, *inputs, time, *constants]),
        doses=_expressions(document, "doses", [*inputs, time, *constants]),
        formulas=formulas,
        between={name: _number(value, finite=False) for name, value in _get(document, "between", dict, {}).items()},
        labels=tuple(_get({"label": label}, "label", str) for label in _get(document, "labels", list, [])),
        ends_in_dose=_get(document, "ends_in_dose", bool, False),
        digest=_text(document.get("digest", "")),
        start_time=None if document.get("start_time") is None else _number(document["start_time"]),
        **scores, **lists, **arrays,
    )  # fmt: skip
    if any(start.has(*map(sympy.Symbol, states)) for start in equations.start_formulas.values()):
        raise InputError('"known_starts" may not depend on states')
    written_sides(equations, LATEX)  # refuses text that is no equation
    return equations


def _expressions(document: dict, key: str, names: list[str]) -> dict[str, sympy.Expr]:
    return {_text(name): parse(_text(text), names) for name, text in _get(document, key, dict, {}).items()}


def _decode_formula(entry: Any, states: tuple[str, ...], exponents: np.ndarray, constants: dict) -> tuple:
    state, powers = _get(entry, "equation", str), _integers(_get(entry, "exponents", list), MAX_POWER)
    if state not in states or len(powers) != exponents.shape[1]:
        raise InputError('each of the "formulas" needs a state, and an exponent for each of the "variables"')
    return (state, powers), parse(_get(entry, "formula", str), constants)


def decode_transition(saved: dict) -> Transition:
    if (name := _get(saved, "kind", str)) not in TRANSITIONS:
        raise InputError(unknown("transition", name, TRANSITIONS))
    kind = resolve_name(TRANSITIONS[name])
    return kind(*(_number(saved.get(field.name)) for field in fields(kind)))


def _decode_terms(document: dict, states: tuple[str, ...], variables: int) -> tuple[np.ndarray, np.ndarray]:
    rows = {state: i for i, state in enumerate(states)}
    terms = [
        (_get(term, "equation", str), _integers(_get(term, "exponents", list), MAX_POWER), term.get("coefficient"))
        for term in _get(document, "terms", list)
    ]
    listed = [_integers(exponents, MAX_POWER) for exponents in _get(document, "monomials", list, [])]
    columns = {exponents: j for j, exponents in enumerate(dict.fromkeys(listed + [term[1] for term in terms]))}
    if any(len(exponents) != variables or sum(exponents) > MAX_POWER for exponents in columns):
        raise InputError(f'each monomial needs an exponent for each of the "variables", {MAX_POWER} in all at most')
    if len(states) * len(columns) > MAX_COEFFICIENTS:
        raise InputError(f"it has more than {MAX_COEFFICIENTS:,} coefficients")
    coefficients = np.zeros((len(states), len(columns)))
    for state, exponents, value in terms:
        if state not in rows or coefficients[rows[state], columns[exponents]]:
            raise InputError(f"a term of {state!r:.40} is repeated, or that is not a state")
        coefficients[rows[state], columns[exponents]] = _number(value)
    return np.array(list(columns), dtype=int).reshape(len(columns), variables), coefficients


def _decode_noise(noise: dict) -> Noise:
    level = _array(noise, "level", (-1,))
    outliers = [_integers(outlier, 2**40) for outlier in _get(noise, "outliers", list)]
    sizes = level, _array(noise, "growth", level.shape), _array(noise, "process_noise", (-1,))
    persistence = None if noise.get("correlation_time") is None else _array(noise, "correlation_time", level.shape)
    growing = None if noise.get("process_growth") is None else _array(noise, "process_growth", sizes[2].shape)
    step = None if noise.get("step") is None else _number(noise["step"])
    if len(kinds := _texts(noise, "kinds")) not in (0, len(level)):
        raise InputError('"kinds" has the wrong shape')
    return Noise(*sizes, np.array(outliers, dtype=int).reshape(len(outliers), 3), persistence, step, growing, kinds)


def _get(document: Any, key: str, kind: type, default: Any = None) -> Any:
    value = document.get(key, default) if isinstance(document, dict) else None
    if type(value) is not kind:
        raise InputError(f'"{key}" is missing or is not of type {kind.__name__}')
    return value


def _text(value: Any) -> str:
    if not isinstance(value, str) or any(
        ord(c) < 32 or 127 <= ord(c) < 160 or 0xD800 <= ord(c) < 0xE000 for c in value
    ):
        raise InputError(f"{value!r:.40} is not printable text")
    return value


def _texts(document: Any, key: str) -> tuple[str, ...]:
    return tuple(map(_text, _get(document, key, list, [])))


def _number(value: Any, finite: bool = True) -> float:
    if not finite and (value is None or value in ("inf", "-inf")):
        return NOT_FINITE[value]
    if type(value) not in (int, float) or not math.isfinite(value):
        raise InputError(f"{value!r:.40} is not a finite number")
    return float(value)


def _integers(values: Any, most: int) -> tuple[int, ...]:
    if not isinstance(values, list) or not all(type(value) is int and 0 <= value <= most for value in values):
        raise InputError(f"{values!r:.40} is not a list of whole numbers from 0 to {most}")
    return tuple(values)


def _array(document: dict, key: str, shape: tuple[int, ...]) -> np.ndarray:
    """A list of numbers, or of lists of them. A size of -1 stands for any."""
    values = _get(document, key, list)
    rows = values if len(shape) == 2 else [values]
    if all(isinstance(row, list) and len(row) == len(rows[0]) for row in rows):
        array = np.array([[_number(value, finite=False) for value in row] for row in rows], ndmin=2)
        array = array if len(shape) == 2 else array[0]
        if all(size in (-1, actual) for size, actual in zip(shape, array.shape)):
            return array
    raise InputError(f'"{key}" has the wrong shape')
