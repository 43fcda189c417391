"""Time to correct digits on Fronk and Petzold's three systems, sampled without noise."""

import json
import math
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.descents import Schedule, module_of
from benchmarks.random_systems import Terms
from benchmarks.recovery import terms_of
from benchmarks.timing import duration, heading, medians, python, row, timed, times
from benchmarks.torch_peers import Peer
from polyode import PolyODE
from polyode.command.metrics import correct_digits
from polyode.data.systems import System
from polyode.data.trajectories import Trajectories
from polyode.inference.problem import Problem
from polyode.models.build import build_model
from polyode.models.monomials import monomial_exponents
from polyode.selection.conclusion import current
from polyode.selection.loop import advance, begin
from polyode.terms.pinet import PiNet

CAP = 40.0  # seconds, after which a peer's time is only bounded from below
REPEATS = 3
SHORT_REPEATS = 25  # of ours in each turn, which then takes about as long as a peer's shortest
FRESH_FIT = """
import sys, numpy, polyode
table = numpy.load(sys.argv[1])
print(polyode.PolyODE(int(sys.argv[2])).fit(table[:, 1:], table[:, 0]).coefficients().tolist())
"""


@dataclass(frozen=True)
class Case:
    """The peers' schedule is the shortest of a grid that ends with 4 digits, and their substeps allow just over 4."""

    system: System
    degree: int
    schedule: Schedule
    substeps: int

    @cached_property
    def truth(self) -> Terms:
        return self.system.terms()

    def digits(self, coefficients: np.ndarray) -> float:
        exponents = monomial_exponents(len(coefficients), self.degree)
        return correct_digits(terms_of(exponents, coefficients), self.truth)


CASES = {
    "Lotka-Volterra": Case(
        System(["x' = 1.5*x - x*y", "y' = -3*y + x*y"], [[1, 1]], 10, 200), 2, Schedule(600, 0.1, 0.03, (0.9, 0.99)), 1
    ),
    "damped oscillator": Case(
        System(["x' = -0.1*x**3 - 2*y**3", "y' = 2*x**3 - 0.1*y**3"], [[1, 1]], 25, 100),
        3,
        Schedule(450, 0.03, 0.03, (0.9, 0.99)),
        5,
    ),
    "Van der Pol": Case(
        System(["x' = y", "y' = 5*y - 5*x**2*y - x"], [[2, 0]], 25, 200), 3, Schedule(700, 0.03, 0.03, (0.95, 0.99)), 6
    ),
}


def digits() -> None:
    """Each is stopped once it has 4 digits, which only the answer tells. A user waits for the whole fit."""
    libraries = ("torchdiffeq", "torchdyn")
    heading("system", "polyode", *libraries, "speed-up", "polyode's whole fit", "its digits")
    for name, case in CASES.items():
        data = case.system.sample()
        fit = partial(PolyODE(case.degree).fit, *data.values, *data.times)
        reached = case.digits(fit().coefficients())
        whole, turns = median(timed(fit)[0] for _ in range(REPEATS)), []
        for _ in range(REPEATS):  # in turn, so that a change in the machine's load falls on all alike
            own = median(_gauss_newton_seconds(case, data) for _ in range(SHORT_REPEATS))
            turns.append([own, *(_adam_seconds(library, case, data) for library in libraries)])
        ours, *theirs = map(median, zip(*turns))
        cells = (f"over {CAP:g} s" if seconds == math.inf else duration(seconds) for seconds in theirs)
        ratio = "over " * (min(theirs) == math.inf) + times(min(*theirs, CAP) / ours)
        row(name, duration(ours), *cells, ratio, duration(whole), f"{reached:.1f}")


def _gauss_newton_seconds(case: Case, data: Trajectories) -> float:
    """With all its set-up and, as for the peers, without the looks at the answer."""
    spent, problem = timed(lambda: Problem.build(data, build_model(data, case.degree)))
    seconds, state = timed(partial(begin, problem))
    while (model := current(problem, state)) is None or not case.digits(model.coefficients) >= 4:
        assert not state.done, "the fit ended short of 4 digits"
        spent += seconds
        seconds, state = timed(partial(advance, problem, state))
    return spent + seconds


def _adam_seconds(library: str, case: Case, data: Trajectories) -> float:
    module = module_of(data, PiNet(2, 2, case.degree, "normal"), case.schedule, case.substeps)
    peer, spent = Peer(library, module, case.schedule), 0.0
    units = module.field.units.coefficients(module.network.exponents)
    while not case.digits(peer.expand().numpy() * units) >= 4:
        spent += timed(peer.step)[0]
        if spent > CAP:
            return math.inf
    return spent


def fresh() -> None:
    heading("system", "polyode", "importing torch alone", "Diffrax", "speed-up")
    with TemporaryDirectory() as folder:
        file = Path(folder, "samples.npy")
        for name, case in CASES.items():
            data = case.system.sample()
            np.save(file, np.column_stack([*data.times, *data.values]))
            rivals = {
                "ours": partial(_eight_digits, case, "-c", FRESH_FIT, file),
                "import": partial(python, "-c", "import torch"),
                "theirs": partial(_eight_digits, case, "-m", "benchmarks.diffrax_peer", file),
            }
            seconds = medians(rivals, REPEATS)
            row(name, *map(duration, seconds.values()), times(seconds["theirs"] / seconds["ours"]))


def _eight_digits(case: Case, *arguments: object) -> None:
    reached = case.digits(np.array(json.loads(python(*arguments, case.degree))))
    assert reached >= 8, f"{arguments} reached only {reached:.1f} digits"
