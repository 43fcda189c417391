"""The right-hand side as a stand-alone function in Python, torch, Julia or MATLAB."""

from polyode.io.exports.printer import Printer
from polyode.results.equations import Equations


def python(equations: Equations) -> str:
    printer = Printer(equations, "**", "np.", clamp="np.maximum({}, 0)")
    states, inputs = _words(printer)
    call = "solve_ivp(rhs, (t0, t1), x0" + ", args=(inputs,)" * bool(inputs) + ")"
    return _source(
        *_header(printer, "#", f"scipy.integrate.{call}"),
        "import numpy as np",
        "\n",
        f"def rhs(t, state{', inputs' * bool(inputs)}):",
        f"    [{', '.join(states)}] = np.asarray(state, dtype=float)",
        inputs and f"    [{', '.join(inputs)}] = np.ravel(inputs(t) if callable(inputs) else inputs).astype(float)",
        "    return np.array([",
        *(f"        {rate}," for rate in printer.rates()),
        "    ])",
    )


def torch(equations: Equations) -> str:
    printer = Printer(equations, "**", "torch.", clamp="torch.clamp({}, min=0)")
    states, inputs = _words(printer)
    return _source(
        *_header(printer, "#", f"Field({'inputs' * bool(inputs)})(t, state), with state of the shape (..., state)"),
        "import torch",
        "\n",
        "class Field(torch.nn.Module):",
        inputs and "    def __init__(self, inputs):\n        super().__init__()\n        self.inputs = inputs\n",
        "    def forward(self, t, state, args=None):",
        "        t = torch.as_tensor(t, dtype=state.dtype, device=state.device)",
        f"        [{', '.join(states)}] = state.unbind(-1)",
        inputs and "        inputs = self.inputs(t) if callable(self.inputs) else self.inputs",
        inputs and "        inputs = torch.as_tensor(inputs, dtype=state.dtype, device=state.device)",
        inputs and f"        [{', '.join(inputs)}] = torch.atleast_1d(inputs).unbind(-1)",
        "        rates = [",
        *(f"            {rate}," for rate in printer.rates()),
        "        ]",
        "        return torch.stack([torch.zeros_like(state[..., 0]) + rate for rate in rates], dim=-1)",
    )


def julia(equations: Equations) -> str:
    printer = Printer(equations)
    states, inputs = _words(printer)
    return _source(
        *_header(printer, "#", f"ODEProblem(rhs!, x0, (t0, t1){', inputs' * bool(inputs)})"),
        "function rhs!(rates, state, inputs, t)",
        *(f"    {word} = state[{k}]" for k, word in enumerate(states, 1)),
        inputs and "    inputs = isa(inputs, Function) ? inputs(t) : inputs",
        *(f"    {word} = inputs[{k}]" for k, word in enumerate(inputs, 1)),
        *(f"    rates[{k}] = {rate}" for k, rate in enumerate(printer.rates(), 1)),
        "    return nothing",
        "end",
    )


def matlab(equations: Equations, name: str) -> str:
    printer = Printer(equations)
    states, inputs = _words(printer)
    handle = f"@(t, state) {name}(t, state, inputs)" if inputs else f"@{name}"
    return _source(
        f"function rates = {name}(t, state{', inputs' * bool(inputs)})",
        *_header(printer, "    %", f"ode45({handle}, [t0 t1], x0)"),
        *(f"    {word} = state({k});" for k, word in enumerate(states, 1)),
        inputs and "    if isa(inputs, 'function_handle'), inputs = inputs(t); end",
        *(f"    {word} = inputs({k});" for k, word in enumerate(inputs, 1)),
        "    rates = state(:);",
        *(f"    rates({k}) = {rate};" for k, rate in enumerate(printer.rates(), 1)),
        "end",
    )


def _words(printer: Printer) -> tuple[list[str], list[str]]:
    words, states = list(printer.identifiers.values()), len(printer.equations.states)
    return words[:states], words[states:]


def _header(printer: Printer, comment: str, use: str) -> list[str]:
    """Two fixed lines come first, since Python looks there for an encoding. `repr` keeps a name on its line."""
    equations = printer.equations
    if equations.transition.kind == "map":
        use = "This is a discrete map: in place of rates, the function gives the state one step later."
    lines = ["Equations found by polyode.", f"Use: {use}"]
    if equations.inputs:
        lines.append("`inputs` holds the value of each input, or is a function of t that gives them.")
    if equations.time_unit:
        lines.append(f"t is in {equations.time_unit!r}.")
    lines += [f"{word} stands for {name!r}." for name, word in printer.identifiers.items() if word != name]
    return [f"{comment} {line}" for line in lines]


def _source(*lines: str | list[str]) -> str:
    """An empty list stands for a line that does not apply."""
    return "".join(f"{line}\n" for line in lines if isinstance(line, str))
