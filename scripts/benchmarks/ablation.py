"""What each rule of the search and of the noise is worth: small fits, with each switched off in turn."""

import time
from dataclasses import fields, replace
from math import inf
from pathlib import Path

import numpy as np

from benchmarks.calibration import doubted
from benchmarks.odebench import read_cases, with_noise
from benchmarks.random_systems import Record, awkward_record, random_record
from benchmarks.timing import heading, row
from polyode import PolyODE
from polyode.inference.tuning import Tuning

# The value at which a rule no longer acts. The other fields of `Tuning` are sizes, or are of models not tried here.
OFF = {
    **dict.fromkeys(["effect", "any_term_penalty", "cubic_penalty", "higher_penalty", "most_growth", "least_level"], 0),
    **dict.fromkeys(["fewest_per_term", "fadings", "memory_prior", "reach", "dense_columns"], 0),
    **dict.fromkeys(["margin", "catch_up", "artefact", "slight", "explained", "short", "sure", "equal"], 0),
    **dict.fromkeys(["small_library", "offset", "white", "spike", "astray", "faint", "trusted", "long"], inf),
    **dict.fromkeys(["confirmations", "precise", "computed", "possible", "structure", "trailing"], inf),
}


def records(odebench: Path, every: int) -> list[Record]:
    """Every so many of ODEBench (from a loose solver, at 5% noise, and in 24 rows at 2%) and of the random systems."""
    found = []
    kinds = [({"method": "RK45", "tolerance": 1e-3}, 0.0), ({}, 0.05), ({"points": 24}, 0.02)]
    for first, (changes, noise) in enumerate(kinds):
        for case in read_cases(odebench, polynomial=True)[first % every :: every]:
            case = replace(case, system=replace(case.system, **changes))
            found.append(Record(case.terms, [case.t] * len(case.clean), with_noise(case.clean, noise, 0), noise))
    return found + [make(seed) for make in (random_record, awkward_record) for seed in range(60 // every)]


def ablation(odebench: Path, every: int, rules: list[str]) -> None:
    suite = records(odebench, every)
    heading("switched off", f"exact, of {len(suite)}", "wrong in silence", "exact but doubted", "fits changed", "time")
    usual, seconds = _outcomes(suite, {})
    for rule in ["nothing", *(rules or OFF)]:
        outcomes, taken = (usual, seconds) if rule == "nothing" else _outcomes(suite, {rule: OFF[rule]})
        exact, doubts = np.array([outcome[:2] for outcome in outcomes]).T
        changed = sum(mine != theirs for mine, theirs in zip(outcomes, usual))
        row(rule, exact.sum(), (~exact & ~doubts).sum(), (exact & doubts).sum(), changed, f"{taken / seconds:.2f}×")
    print(f"\nNot switched: {', '.join(field.name for field in fields(Tuning) if field.name not in OFF)}")


def _outcomes(suite: list[Record], tuning: dict[str, float]) -> tuple[list[tuple], float]:
    """For each fit: whether it is exact, whether it is doubted, and its terms. And the processor's time for all."""
    PolyODE(1).fit(0.9 ** np.arange(20), 1.0)  # so that the imports are not timed
    outcomes, start = [], time.process_time()
    for record in suite:
        model = PolyODE(laws=(), hidden=0, tuning=tuning).fit(record.values, record.times)
        found = model.equations_.numbered_terms().keys()
        outcomes.append((found == record.terms.keys(), doubted(model), set(found)))
    return outcomes, time.process_time() - start
