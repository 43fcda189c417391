"""SBML Level 3 Version 2: reactions where the model is made of them, and rate rules otherwise."""

import re
from collections import Counter
from typing import Any

import numpy as np
import sympy

from polyode.errors import InputError
from polyode.io.exports.printer import Printer
from polyode.results.equations import Equations

UNIT = "dimensionless"  # SBML's checks want a unit for everything, and the data's are not known
Reaction = tuple[str, float, Counter[str], Counter[str]]  # its text, rate constant, reactants and products


class _Formulas(Printer):
    """The syntax of libsbml's parseL3Formula.

    libsbml writes only 15 digits. So it is given a stand-in for each number, and `restore` puts the numbers back.
    """

    def __init__(self, equations: Equations, time: str) -> None:
        super().__init__(equations, time=time)
        self.numbers: list[float] = []

    def stand_in(self, number: float) -> float:
        self.numbers.append(float(number))
        return len(self.numbers) - 0.5

    def restore(self, xml: str) -> str:
        def number(match: re.Match) -> str:
            return match[1] + np.format_float_positional(self.numbers[int(match[2])], trim="0")

        return re.sub(r'(<cn [^<>]*> | value="| initialConcentration=")(\d+)\.5\b', number, xml)

    def _print_Float(self, number: sympy.Expr) -> str:
        return f"{self.stand_in(float(number))} {UNIT}"

    _print_Rational = _print_Float

    def _print_Integer(self, number: sympy.Expr) -> str:
        return f"{number} {UNIT}" if abs(number) < 2**31 else self._print_Float(number)

    _print_Zero = _print_Integer

    def _print_Function(self, call: sympy.Function) -> str:
        x, name = self._print(call.args[0]), type(call).__name__
        if name == "sign":
            return f"piecewise(1 {UNIT}, {x} > 0 {UNIT}, -1 {UNIT}, {x} < 0 {UNIT}, 0 {UNIT})"
        return f"ln({x})" if name == "log" else super()._print_Function(call)


def document(equations: Equations) -> str:
    """States begin at the first trajectory's fitted start, and inputs are parameters, at 0, for the user to set.

    SBML's time starts at 0, so the data's time is that plus the parameter `start_time`.
    """
    if equations.doses:
        raise InputError(
            "SBML would need the times of the doses, which are data and no part of the model. Export another format."
        )
    try:
        import libsbml
    except ImportError:
        raise InputError("Exporting SBML needs python-libsbml: pip install python-libsbml") from None
    formulas = (*equations.sympy().values(), *equations.observations.values(), *equations.start_formulas.values())
    start_time = equations.span[0] if equations.span else equations.start_time or 0
    start_time *= sympy.Tuple(*formulas).has(sympy.Symbol(equations.time))
    printer = _Formulas(equations, "(time + start_time)" if start_time else "time")
    reactions, exact = _reactions(equations), printer.stand_in
    ids, sbml = printer.identifiers, libsbml.SBMLDocument(3, 2)
    model = _set(sbml.createModel(), Id="polyode", TimeUnits=UNIT, ExtentUnits=UNIT, SubstanceUnits=UNIT)
    if start_time:
        name = f"The value of {equations.time} at time 0"
        _set(model.createParameter(), Id="start_time", Name=name, Value=exact(start_time), Units=UNIT, Constant=True)
    if reactions:
        _set(model.createCompartment(), Id="vessel", Size=1.0, SpatialDimensions=3, Units=UNIT, Constant=True)
    starts = np.zeros(len(equations.states)) if equations.starts is None else equations.starts[0]
    for state, start, rate in zip(equations.states, starts.tolist(), printer.rates()):
        common = {"Id": ids[state], "Name": state, "Constant": False}
        if reactions:
            options = {"Compartment": "vessel", "HasOnlySubstanceUnits": False, "BoundaryCondition": False}
            _set(model.createSpecies(), **common, **options, InitialConcentration=exact(start))
        else:
            _set(model.createParameter(), **common, Value=exact(start), Units=UNIT)
            _set(model.createRateRule(), Variable=ids[state], Math=libsbml.parseL3Formula(rate))
    doses = {start: starts[equations.states.index(state)] for state, start in equations.known_starts.items()}
    for name in equations.inputs:
        value = exact(doses.get(name, 0.0))
        _set(model.createParameter(), Id=ids[name], Name=name, Value=value, Units=UNIT, Constant=True)
    for state, start in equations.start_formulas.items():
        if not start.is_number:
            _set(
                model.createInitialAssignment(), Symbol=ids[state], Math=libsbml.parseL3Formula(printer.formula(start))
            )
    for name, side in equations.observations.items():
        _set(model.createParameter(), Id=ids[name], Name=name, Units=UNIT, Constant=False)
        _set(model.createAssignmentRule(), Variable=ids[name], Math=libsbml.parseL3Formula(printer.formula(side)))
    for k, (name, constant, reactants, products) in enumerate(reactions, 1):
        _set(model.createParameter(), Id=f"_k{k}", Value=exact(constant), Units=UNIT, Constant=True)
        reaction = _set(model.createReaction(), Id=f"_reaction{k}", Name=name, Reversible=False)
        for create, side in [(reaction.createReactant, reactants), (reaction.createProduct, products)]:
            for state, count in side.items():
                _set(create(), Species=ids[state], Stoichiometry=float(count), Constant=True)
        law = " * ".join(["vessel", f"_k{k}", *(ids[state] for state in reactants.elements())])
        _set(reaction.createKineticLaw(), Math=libsbml.parseL3Formula(law))
    return printer.restore(libsbml.writeSBMLToString(sbml))


def _set(element: Any, **attributes: Any) -> Any:
    for name, value in attributes.items():
        if getattr(element, f"set{name}")(value) != 0:  # libsbml reports by codes
            raise InputError(f"SBML does not allow {value!r:.60} as {name}.")
    return element


def _reactions(equations: Equations) -> list[Reaction]:
    """The model's reactions, if mass action among the states alone gives back its equations."""
    reactions: list[Reaction] = []
    rates: Counter[Any] = Counter()
    for name, (constant, _) in equations.reactions.items():
        left, _, right = name.partition(" -> ")
        reactants, products = (_side(side, equations.states) for side in (left, right))
        reactions.append((name, float(constant), reactants, products))
        exponents = tuple(reactants[state] for state in equations.states)
        exponents += (0,) * (len(equations.variables) - len(exponents))
        rates.update({(s, exponents): constant * (products[s] - reactants[s]) for s in equations.states})
    terms = equations.terms()
    same = all(np.isclose(rates[key], terms.get(key, 0), rtol=1e-9, atol=0) for key in {*rates, *terms})
    return reactions if same else []


def _side(text: str, states: tuple[str, ...]) -> Counter[str]:
    """`a + 2 b` as counts. What is not a state, such as the sign for nothing, is left out."""
    counts: Counter[str] = Counter()
    for part in text.split(" + "):
        count, name = m.groups() if part not in states and (m := re.fullmatch(r"(\d{1,2}) (.+)", part)) else (1, part)
        if name in states:
            counts[name] += int(count)
    return counts
