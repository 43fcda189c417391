"""An SBML model as SymPy expressions. They are built from libSBML's trees, so no text is evaluated."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import libsbml
import sympy
from sympy import Expr, Symbol

from polyode.data.names import quote
from polyode.errors import InputError
from polyode.symbolic import FUNCTIONS, Abs, sign
from polyode.symbolic.evaluation import EXTREMES

TIME = Symbol("time")


def _less(a: Expr, b: Expr) -> Expr:
    """1 if a < b, and otherwise 0."""
    return EXTREMES["max"](sign(b - a), sympy.S.Zero)


def _piecewise(*parts: Expr) -> Expr:
    """Each value comes before its condition, which is 1 or 0."""
    return sympy.Add(*parts) if len(parts) < 2 else parts[1] * parts[0] + (1 - parts[1]) * _piecewise(*parts[2:])


OPERATIONS: dict[str, Callable[..., Expr]] = {
    **{name: FUNCTIONS[name] for name in ("sin", "cos", "tan", "cot", "sinh", "cosh", "tanh", "exp", "ln", "abs")},
    **{f"arc{name}": FUNCTIONS[f"a{name}"] for name in ("sin", "cos", "tan")},
    **{name: lambda *parts, pick=pick: reduce(pick, parts) for name, pick in EXTREMES.items()},
    "plus": sympy.Add,
    "times": sympy.Mul,
    "minus": lambda a, b=None: -a if b is None else a - b,
    "divide": lambda a, b: a / b,
    "power": lambda a, b: (a.evalf() if a.is_number else a) ** b,
    "root": lambda degree, x: x.evalf() ** (1 / degree),
    "log": lambda base, x: sympy.log(x) / sympy.log(base).evalf(),
    "piecewise": _piecewise,
    "lt": _less,
    "gt": lambda a, b: _less(b, a),
    "leq": lambda a, b: 1 - _less(b, a),
    "geq": lambda a, b: 1 - _less(a, b),
    "eq": lambda a, b: 1 - Abs(sign(a - b)),
    "neq": lambda a, b: Abs(sign(a - b)),
    "and": sympy.Mul,
    "or": lambda *parts: 1 - sympy.Mul(*(1 - part for part in parts)),
    "not": lambda a: 1 - a,
}


def lacking(feature: str) -> InputError:
    return InputError(f"This PEtab problem uses {feature}, which polyode does not support.")


@dataclass(frozen=True)
class Kinetics:
    rates: dict[Symbol, Expr]
    rules: dict[Symbol, Expr]  # which hold at all times
    initial: dict[Symbol, Expr]  # of everything else, at time zero


def kinetics(document: Any) -> Kinetics:
    """A species stands for its concentration, unless it has only substance units."""
    for conversion in ("expandFunctionDefinitions", "promoteLocalParameters"):
        properties = libsbml.ConversionProperties()
        properties.addOption(conversion, True)
        if document.convert(properties) != libsbml.LIBSBML_OPERATION_SUCCESS:
            cause = document.getErrorWithSeverity(0, libsbml.LIBSBML_SEV_ERROR)
            raise InputError(f"The SBML model is not valid. {cause.getShortMessage() if cause else ''}")
    model = document.getModel()
    for feature in _unsupported(document, model):
        raise lacking(feature)
    initial = {Symbol(each.getId()): number(each.getValue()) for each in model.getListOfParameters()}
    initial |= {Symbol(each.getId()): number(each.getSize()) for each in model.getListOfCompartments()}
    rules: dict[Symbol, Expr] = {}
    rates: dict[Symbol, Expr] = {}
    volumes = {}
    for rule in model.getListOfRules():
        (rates if rule.isRate() else rules)[Symbol(rule.getVariable())] = expression(rule.getMath())
    for species in model.getListOfSpecies():
        name, size = Symbol(species.getId()), Symbol(species.getCompartment())
        volume = 1 if species.getHasOnlySubstanceUnits() else size
        given = species.isSetInitialAmount()
        amount = number(species.getInitialAmount()) if given else number(species.getInitialConcentration()) * size
        initial[name] = amount / volume
        if not (species.getBoundaryCondition() or species.getConstant()):
            volumes[name] = volume
    initial |= {Symbol(each.getSymbol()): expression(each.getMath()) for each in model.getListOfInitialAssignments()}
    for reaction in model.getListOfReactions():
        flux = rules[Symbol(reaction.getId())] = expression(reaction.getKineticLaw().getMath())
        for side, references in ((-1, reaction.getListOfReactants()), (1, reaction.getListOfProducts())):
            for each in (each for each in references if Symbol(each.getSpecies()) in volumes):
                name, count = Symbol(each.getSpecies()), each.getStoichiometry()
                rates[name] = rates.get(name, 0) + side * number(count) * flux / volumes[name]
    order = [Symbol(each.getId()) for each in (*model.getListOfSpecies(), *model.getListOfParameters())]
    initial = {name: value for name, value in initial.items() if name not in rules}
    return Kinetics({name: rates[name] for name in order if name in rates}, rules, initial)


def number(value: float) -> Expr:
    return sympy.Integer(int(value)) if float(value).is_integer() and abs(value) < 1e6 else sympy.Float(value)


def expression(node: Any) -> Expr:
    if node is None:
        raise InputError("A rule, reaction or assignment of the SBML model has no formula.")
    kind = node.getType()
    if kind in (libsbml.AST_NAME, libsbml.AST_NAME_TIME):
        return Symbol(node.getName()) if kind == libsbml.AST_NAME else TIME
    if node.isNumber() or node.isConstant():
        known = {libsbml.AST_CONSTANT_PI: math.pi, libsbml.AST_CONSTANT_E: math.e}
        return number(known.get(kind, node.getValue()))
    name = node.getOperatorName() or node.getName()
    name = "power" if kind in (libsbml.AST_POWER, libsbml.AST_FUNCTION_POWER) else name
    if name not in OPERATIONS or kind == libsbml.AST_FUNCTION or (node.isRelational() and node.getNumChildren() != 2):
        raise lacking(f"the function {quote(name)}")
    return OPERATIONS[name](*(expression(node.getChild(k)) for k in range(node.getNumChildren())))


def _unsupported(document: Any, model: Any) -> Iterator[str]:
    plugins = (document.getPlugin(k).getPackageName() for k in range(document.getNumPlugins()))
    for package in plugins if document.getLevel() > 2 else ():
        if package != "l3v2extendedmath" and document.getPackageRequired(package):
            yield f"the SBML package {quote(package)}"
    if model.getNumEvents():
        yield "SBML events"
    if any(rule.isAlgebraic() for rule in model.getListOfRules()):
        yield "algebraic rules"
    if any(each.isSetConversionFactor() for each in (model, *model.getListOfSpecies())):
        yield "conversion factors"
    if any(model.getRuleByVariable(each.getId()) and not each.getConstant() for each in model.getListOfCompartments()):
        yield "compartments whose size follows a rule"
    for reaction in model.getListOfReactions():
        if reaction.getFast() or not reaction.isSetKineticLaw():
            yield "fast reactions" if reaction.getFast() else "a reaction with no kinetic law"
        for each in (*reaction.getListOfReactants(), *reaction.getListOfProducts()):
            assigned = each.isSetId() and (model.getRule(each.getId()) or model.getInitialAssignment(each.getId()))
            if assigned or each.isSetStoichiometryMath():
                yield "stoichiometry that is a formula"
