"""What the data do not settle."""

import numpy as np
from jaxtyping import Float

from polyode.equations.result import Doubt, Equations
from polyode.fitting.gauss_newton import Point
from polyode.fitting.problem import Problem
from polyode.fitting.state import Contender


def probabilities(problem: Problem, best: Contender) -> Float[np.ndarray, "state monomial"]:
    return None


def doubts_of(point: Point, best: Contender, equations: Equations) -> tuple[Doubt, ...]:
    return ()
