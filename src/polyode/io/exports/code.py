"""The right-hand side as a stand-alone function in Python, torch, Julia or MATLAB.

Beside it go the functions `observed`, `initial` and `jumps`, if the model has observations, declared starts or doses.
"""

import numpy as np
import sympy

from polyode.io.exports.printer import Printer
from polyode.results.equations import Equations

MEANINGS = {
    "observed": "what is measured of the states",
    "initial": "the start, before any dose: as declared, or else as in the first run",
    "jumps": "what to add to the states at a dose. An input that has no dose then is NaN",
}


def python(equations: Equations) -> str:
    printer = Printer(equations, "**", "np.", extreme="np.{}imum({}, {})")
    states, inputs = _words(printer)
    call = "solve_ivp(rhs, (t0, t1), x0" + ", args=(inputs,)" * bool(inputs) + ")"
    lines: list[str | list[str]] = [*_header(printer, "#", f"scipy.integrate.{call}"), "import numpy as np"]
    for name, formulas in {"rhs": printer.rates(), **_others(printer, "np.nan")}.items():
        stated = states if name in ("rhs", "observed") else []
        lines += [
            "\n",
            f"def {name}(t{', state' * bool(stated)}{', inputs' * bool(inputs)}):",
            stated and f"    [{', '.join(states)}] = np.asarray(state, dtype=float)",
            inputs and f"    [{', '.join(inputs)}] = np.ravel(inputs(t) if callable(inputs) else inputs).astype(float)",
            f"    return np.{'nan_to_num' if name == 'jumps' else 'array'}([",
            *(f"        {formula}," for formula in formulas),
            "    ])",
        ]
    return _source(*lines)


def torch(equations: Equations) -> str:
    printer = Printer(equations, "**", "torch.", extreme="torch.{}imum(zero + {}, zero + {})")
    states, inputs = _words(printer)
    lines: list[str | list[str]] = [
        *_header(printer, "#", f"Field({'inputs' * bool(inputs)})(t, state), with state of the shape (..., state)"),
        "import torch",
        "\n",
        "class Field(torch.nn.Module):",
        inputs and "    def __init__(self, inputs):\n        super().__init__()\n        self.inputs = inputs\n",
    ]
    for name, formulas in {"forward": printer.rates(), **_others(printer, "torch.nan")}.items():
        stated = states if name in ("forward", "observed") else []
        lines += [
            [] if name == "forward" else "",
            f"    def {name}(self, t{', state' * bool(stated)}{', args=None' * (name == 'forward')}):",
            f"        zero = torch.{'zeros_like(state[..., 0])' if stated else 'zeros((), dtype=torch.float64)'}",
            "        t = torch.as_tensor(t, dtype=zero.dtype, device=zero.device)",
            stated and f"        [{', '.join(states)}] = state.unbind(-1)",
            inputs and "        inputs = self.inputs(t) if callable(self.inputs) else self.inputs",
            inputs and "        inputs = torch.as_tensor(inputs, dtype=zero.dtype, device=zero.device)",
            inputs and f"        [{', '.join(inputs)}] = torch.atleast_1d(inputs).unbind(-1)",
            "        rates = [",
            *(f"            {formula}," for formula in formulas),
            "        ]",
            "        return torch.stack(torch.broadcast_tensors(*(zero + rate for rate in rates)), dim=-1)"
            + ".nan_to_num()" * (name == "jumps"),
        ]
    return _source(*lines)


def julia(equations: Equations) -> str:
    printer = Printer(equations)
    states, inputs = _words(printer)
    unpacked = [f"    {word} = state[{k}]" for k, word in enumerate(states, 1)]
    driven = ["    inputs = isa(inputs, Function) ? inputs(t) : inputs"] * bool(inputs)
    driven += [f"    {word} = inputs[{k}]" for k, word in enumerate(inputs, 1)]
    lines = [
        *_header(printer, "#", f"ODEProblem(rhs!, x0, (t0, t1){', inputs' * bool(inputs)})"),
        "function rhs!(rates, state, inputs, t)",
        *unpacked,
        *driven,
        *(f"    rates[{k}] = {rate}" for k, rate in enumerate(printer.rates(), 1)),
        "    return nothing",
        "end",
    ]
    for name, formulas in _others(printer, "NaN").items():
        stated, values = name == "observed", f"[{', '.join(formulas)}]"
        values = f"Base.replace({values}, NaN => 0.0)" if name == "jumps" else values
        lines += ["", f"function {name}({'state, ' * stated}inputs, t)", *unpacked * stated, *driven]
        lines += [f"    return {values}", "end"]
    return _source(*lines)


def matlab(equations: Equations, name: str) -> str:
    """A file has one function, so the others are its further results."""
    printer = Printer(equations)
    (states, inputs), others = _words(printer), _others(printer, "NaN")
    handle = f"@(t, state) {name}(t, state, inputs)" if inputs else f"@{name}"
    symbols = set(map(sympy.Symbol, equations.inputs))
    results = f"[{', '.join(['rates', *others])}]" if others else "rates"
    blanks = {  # MATLAB's min and max pass over a NaN
        equations.states.index(state) + 1: ", ".join(sorted(map(printer.doprint, amount.free_symbols & symbols)))
        for state, amount in equations.doses.items()
    }
    return _source(
        f"function {results} = {name}(t, state{', inputs' * bool(inputs)})",
        *_header(printer, "    %", f"ode45({handle}, [t0 t1], x0)"),
        *(f"    {word} = state({k});" for k, word in enumerate(states, 1)),
        inputs and "    if isa(inputs, 'function_handle'), inputs = inputs(t); end",
        *(f"    {word} = inputs({k});" for k, word in enumerate(inputs, 1)),
        "    rates = state(:);",
        *(f"    rates({k}) = {rate};" for k, rate in enumerate(printer.rates(), 1)),
        *(f"    {result} = [{'; '.join(f'({f})' for f in formulas)}];" for result, formulas in others.items()),
        *(f"    if any(isnan([{words}])), jumps({k}) = 0; end" for k, words in blanks.items()),
        "end",
    )


def _others(printer: Printer, unknown: str) -> dict[str, list[str]]:
    """The formulas of those functions in `MEANINGS` that the model has."""
    equations, found = printer.equations, {}
    if equations.observations:
        found["observed"] = [printer.formula(side) for side in equations.observations.values()]
    if declared := equations.start_formulas:
        fitted = np.full(len(equations.states), np.nan) if equations.starts is None else equations.starts[0]
        found["initial"] = [
            printer.formula(declared[state]) if state in declared else unknown if np.isnan(start) else repr(start)
            for state, start in zip(equations.states, fitted.tolist())
        ]
    if equations.doses:
        found["jumps"] = [printer.formula(equations.doses.get(state, sympy.S.Zero)) for state in equations.states]
    return found


def _words(printer: Printer) -> tuple[list[str], list[str]]:
    words, equations = printer.identifiers, printer.equations
    return [words[name] for name in equations.states], [words[name] for name in equations.inputs]


def _header(printer: Printer, comment: str, use: str) -> list[str]:
    """Two fixed lines come first, since Python looks there for an encoding. `repr` keeps a name on its line."""
    equations = printer.equations
    if equations.transition.kind == "map":
        use = "This is a discrete map: in place of rates, the function gives the state one step later."
    lines = ["Equations found by polyode.", f"Use: {use}"]
    if equations.inputs:
        lines.append("`inputs` holds the value of each input, or is a function of t that gives them.")
    lines += [f"`{name}` gives {MEANINGS[name]}." for name in _others(printer, "")]
    if equations.start_time is not None:
        lines.append(f"A run starts at t = {equations.start_time!r}.")
    if equations.differing:
        lines.append("The constants that differ between runs have the population's values.")
    if equations.time_unit:
        lines.append(f"t is in {equations.time_unit!r}.")
    lines += [f"{word} stands for {name!r}." for name, word in printer.identifiers.items() if word != name]
    return [f"{comment} {line}" for line in lines]


def _source(*lines: str | list[str]) -> str:
    """An empty list stands for a line that does not apply."""
    return "".join(f"{line}\n" for line in lines if isinstance(line, str))
