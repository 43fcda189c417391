"""Solutions of a tape's equations with their derivatives in the parameters, compiled by Numba.

Every quantity is a row: its value, then its derivatives (forward-mode differentiation). The integrator extrapolates
the linearly implicit Euler method (Deuflhard, 1985). That is stable on stiff systems, and keeps its order whatever
matrix stands for the Jacobian, so the states' own Jacobian serves for their derivatives too.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit

from polyode.solvers.shooting.tape import ABS, ADD, ASIN, ATAN, COS, DIV, EXP, LOG, MAX, MIN, MUL, POW, SIGN, SIN, Tape

START, RATES, NODE = range(3)  # the tape's groups

REORDERED = {"contract", "reassoc", "arcp"}  # but NaN and infinity must survive: they are how a solution fails


def compiled(function: Callable[..., Any]) -> Any:
    try:
        return njit(function, cache=True, error_model="numpy", fastmath=REORDERED)
    except RuntimeError:  # no folder can be written to, so each process compiles anew
        return njit(function, error_model="numpy", fastmath=REORDERED)


@compiled
def _function(code: int, a: float, b: float) -> tuple[float, float, float]:
    """The value, and its slopes in a and b."""
    if code == POW:
        if a <= 0 and b != math.floor(b):  # a solver's step may overshoot zero
            return (0.0 if b > 0 else np.inf), 0.0, 0.0
        value = a**b
        return value, (b * value / a if a != 0 else 1.0 * (b == 1)), (value * math.log(a) if a > 0 else 0.0)
    if code == EXP:
        value = math.exp(a)
        return value, value, 0.0
    if code == LOG:
        return math.log(a), 1 / a, 0.0
    if code == MIN or code == MAX:  # noqa: SIM109
        return (a, 1.0, 0.0) if (a < b) == (code == MIN) else (b, 0.0, 1.0)
    if code == ABS:
        return abs(a), math.copysign(1.0, a), 0.0
    if code == SIGN:
        return 1.0 * (a > 0) - 1.0 * (a < 0), 0.0, 0.0
    if code == SIN:
        return math.sin(a), math.cos(a), 0.0
    if code == COS:
        return math.cos(a), -math.sin(a), 0.0
    if code == ASIN:
        return math.asin(a), 1 / math.sqrt(1 - a * a), 0.0
    if code == ATAN:
        return math.atan(a), 1 / (1 + a * a), 0.0
    value = math.tanh(a)
    return value, 1 - value * value, 0.0


@compiled
def _interpret(operations: np.ndarray, r: np.ndarray) -> None:
    for k in range(len(operations)):
        code, out, i, j = operations[k, 0], operations[k, 1], operations[k, 2], operations[k, 3]
        a, b = r[i, 0], r[j, 0]
        if code == MUL:
            value, by_a, by_b = a * b, b, a
        elif code == ADD:
            value, by_a, by_b = a + b, 1.0, 1.0
        elif code == DIV:
            value, by_a, by_b = a / b, 1 / b, -a / b / b
        else:
            value, by_a, by_b = _function(code, a, b)
        for lane in range(r.shape[1]):
            r[out, lane] = by_a * r[i, lane] + by_b * r[j, lane]
        r[out, 0] = value


@compiled
def _gather(source: np.ndarray, rows: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(rows)):
        for lane in range(target.shape[1]):
            target[i, lane] = source[rows[i], lane]


@compiled
def _copy(source: np.ndarray, target: np.ndarray, rows: int) -> None:
    for i in range(rows):
        for lane in range(target.shape[1]):
            target[i, lane] = source[i, lane]


@compiled
def _drive(r: np.ndarray, place: int, t: np.ndarray, drive: np.ndarray, node: int, elapsed: float) -> None:
    """Sets the time and the inputs, this long after a node."""
    r[place, 0] = t[node] + elapsed
    for i in range(drive.shape[2]):
        value, fraction = 0.0, elapsed / (t[node + 1] - t[node]) if elapsed else 0.0
        for power in range(drive.shape[1] - 1, -1, -1):
            value = value * fraction + drive[node, power, i]
        r[place + 1 + i, 0] = value


@compiled
def _factorise(slopes: np.ndarray, h: float, lu: np.ndarray) -> None:
    """I/h - J = LU, with U's diagonal inverted. There is no pivoting: a small pivot only gets a step rejected."""
    n = len(lu)
    for i in range(n):
        for j in range(n):
            lu[i, j] = (i == j) / h - slopes[i, 1 + j]
    for k in range(n):
        lu[k, k] = 1 / lu[k, k]
        for i in range(k + 1, n):
            if lu[i, k] != 0:
                lu[i, k] *= lu[k, k]
                for j in range(k + 1, n):
                    lu[i, j] -= lu[i, k] * lu[k, j]


@compiled
def _advance(lu: np.ndarray, rates: np.ndarray, x: np.ndarray) -> None:
    """x += (LU)⁻¹ rates."""
    n, lanes = rates.shape
    for i in range(n):
        for j in range(i):
            factor = lu[i, j]
            if factor != 0:
                for lane in range(lanes):
                    rates[i, lane] -= factor * rates[j, lane]
    for i in range(n - 1, -1, -1):
        for j in range(i + 1, n):
            factor = lu[i, j]
            if factor != 0:
                for lane in range(lanes):
                    rates[i, lane] -= factor * rates[j, lane]
        for lane in range(lanes):
            rates[i, lane] *= lu[i, i]
            x[i, lane] += rates[i, lane]


@compiled
def _extrapolate(table: np.ndarray, level: int, r: np.ndarray, x: np.ndarray, floor: np.ndarray) -> float:
    """Adds r's states to Aitken and Neville's table, whose best estimate is first. Gives its relative error."""
    error = 0.0
    for i in range(len(x)):
        for lane in range(x.shape[1]):
            table[level, i, lane] = r[i, lane]
        for k in range(level, 0, -1):
            weight = k / (level + 1 - k)
            for lane in range(x.shape[1]):
                table[k - 1, i, lane] = table[k, i, lane] + weight * (table[k, i, lane] - table[k - 1, i, lane])
        best = table[0, i, 0]
        error += ((best - table[min(level, 1), i, 0]) / (max(abs(best), abs(x[i, 0])) + floor[i])) ** 2
    return math.sqrt(error)


@compiled
def shoot(
    tape: Tape,
    constants: np.ndarray,  # (run, constant): a parameter's number, or -1 - the place of a fixed value
    fixed: np.ndarray,
    opens: np.ndarray,  # each run's first node, then the number of nodes
    t: np.ndarray,
    drive: np.ndarray,  # (node, power, input): polynomials in the fraction of the way to the next node
    known: np.ndarray,  # (node, value)
    floor: np.ndarray,  # under this size, a state's error is absolute
    step: float,  # of a map; 0 for a flow
    tolerance: float,
    most: int,  # steps in a run, besides a few for each node
    theta: np.ndarray,
    outputs: np.ndarray,  # filled: (node, output, 1 + parameter)
) -> int:
    """Gives the number of operations, which is negative if a solution failed."""
    n, operations, results = len(floor), tape.operations[RATES], tape.results[RATES]
    order, work = min(3 + int(-math.log10(tolerance) / 1.5), 8), 0
    first_known = n + 1 + drive.shape[2]
    first_constant = first_known + known.shape[1]
    parameters = np.zeros(constants.shape[1], np.int64)
    slopes, lu = np.zeros((n, n + 1)), np.zeros((n, n))
    for run in range(len(opens) - 1):
        lanes = 1
        for c in range(constants.shape[1]):
            if constants[run, c] >= 0:
                parameters[lanes - 1] = constants[run, c]
                lanes += 1
        # The derivatives in r are by the run's parameters, and those in `probe` by the states.
        r, probe = np.zeros((len(tape.registers), lanes)), np.zeros((len(tape.registers), n + 1))
        x, rates, first = np.zeros((n, lanes)), np.zeros((n, lanes)), np.zeros((n, lanes))
        table, lane = np.zeros((order, n, lanes)), 0
        for i in range(len(r)):
            r[i, 0] = tape.registers[i]
        for c in range(constants.shape[1]):
            source = constants[run, c]
            r[first_constant + c, 0] = theta[source] if source >= 0 else fixed[-1 - source]
            if source >= 0:
                lane += 1
                r[first_constant + c, lane] = 1.0
        _interpret(tape.once, r)
        for i in range(len(r)):
            probe[i, 0] = r[i, 0]
        for i in range(n):
            probe[i, 1 + i] = 1.0
        h, left, cost = np.inf, most, (len(operations) + n * (3 + n // 3)) * (8 + lanes)

        for node in range(opens[run], opens[run + 1]):
            _drive(r, n, t, drive, node, 0.0)
            for i in range(known.shape[1]):
                r[first_known + i, 0] = known[node, i]
            if node == opens[run]:
                _interpret(tape.operations[START], r)
                _gather(r, tape.results[START], x)
            _copy(x, r, len(x))
            _interpret(tape.operations[NODE], r)
            for i in range(outputs.shape[1]):
                source = tape.results[NODE][n + i]
                outputs[node, i, 0] = r[source, 0]
                for lane in range(1, lanes):
                    outputs[node, i, 1 + parameters[lane - 1]] += r[source, lane]
            _gather(r, tape.results[NODE][:n], x)

            span, elapsed = t[node + 1] - t[node] if node + 1 < opens[run + 1] else 0.0, 0.0
            left += 8
            while elapsed < span - step / 2:
                _copy(x, r, len(x))
                _drive(r, n, t, drive, node, elapsed)
                _interpret(operations, r)
                if step:
                    _gather(r, results, x)
                    elapsed, work = elapsed + step, work + cost
                    continue
                _gather(r, results, first)
                for i in range(first_known):
                    probe[i, 0] = r[i, 0]
                _interpret(operations, probe)
                _gather(probe, results, slopes)
                length, error, level = span - elapsed if 1.1 * h > span - elapsed else h, np.inf, 0
                for level in range(order):
                    _factorise(slopes, length / (level + 1), lu)
                    _copy(x, r, len(x))
                    _copy(first, rates, len(x))
                    _advance(lu, rates, r)
                    for k in range(1, level + 1):
                        _drive(r, n, t, drive, node, elapsed + k * length / (level + 1))
                        _interpret(operations, r)
                        _gather(r, results, rates)
                        _advance(lu, rates, r)
                    error, work = _extrapolate(table, level, r, x, floor) / tolerance, work + cost * (level + 2)
                    if level and not 1 < error < 30.0 ** (order - 1 - level):  # met, or out of reach
                        break
                if error <= 1:
                    _copy(table[0], x, len(x))
                    elapsed = span if length == span - elapsed else elapsed + length
                    growth = min(0.85 * error ** (-1 / (level + 1)), 5.0) * (1.6 if level < order - 1 else 1.0)
                    h = length * growth if length >= h or h == np.inf else max(h, length * growth)
                else:
                    h = length * (max(0.8 * error ** (-1 / order), 0.1) if error < np.inf else 0.1)
                left -= 1
                if left < 0 or h < 1e-13 * elapsed:
                    return -work
    return work
