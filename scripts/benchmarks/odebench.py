"""Published collections of systems.

ODEBench (d'Ascoli et al., ODEFormer) has 63 with two starts each, sampled at 150 times on [0, 10]. Gilpin's dysts has
chaotic ones with one start, sampled at 1,000 times over ten periods.
"""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from benchmarks.random_systems import Terms
from polyode.data.systems import System


@dataclass(frozen=True)
class Case:
    number: int | str
    system: System

    @cached_property
    def terms(self) -> Terms | None:
        """None if the system is not polynomial."""
        return self.system.terms()

    @property
    def degree(self) -> int:
        """What a method is told, where it is told anything: the true degree, but at least 3."""
        return max(3, *(sum(exponents) for _, exponents in self.terms))

    @cached_property
    def t(self) -> np.ndarray:
        return np.linspace(0, self.system.t_end, self.system.points)

    @cached_property
    def clean(self) -> list[np.ndarray]:
        return list(self.system.sample(0).values)


def with_noise(clean: list[np.ndarray], noise: float, seed: int) -> list[np.ndarray]:
    """Gaussian noise of `noise` times each state's standard deviation over all the runs."""
    sigma, rng = noise * np.concatenate(clean).std(axis=0), np.random.default_rng(seed)
    return [x + sigma * rng.standard_normal(x.shape) for x in clean]


def read_cases(path: Path, polynomial: bool = False) -> list[Case]:
    cases = []
    for entry in json.loads(path.read_text()):
        if "period" in entry:
            equations = [f"x{i}' = {rate.replace('Abs', 'abs')}" for i, rate in enumerate(entry["equations"])]
            system = (
                System(equations, [entry["initial_condition"]], 10 * entry["period"], 1000, tolerance=1e-12)
                if entry["polynomial"]
                else None
            )
            cases += [Case(entry["name"], system)] if system else []
            continue
        equations = [f"x_{i}' = {rate.replace('Abs', 'abs')}" for i, rate in enumerate(entry["substituted"][0])]
        cases.append(Case(entry["id"], System(equations, entry["init"], t_end=10, points=150, tolerance=1e-12)))
    return [case for case in cases if case.terms is not None or not polynomial]
