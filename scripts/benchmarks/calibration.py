"""Whether intervals, bands and doubts mean what they say, on random systems and on simulated studies."""

from collections.abc import Callable

import numpy as np

from benchmarks.random_systems import Record, awkward_record, random_record
from benchmarks.timing import heading, row
from polyode import PolyODE, Prior

ABSORPTION = Prior(
    equations=["gut' = -ka*gut", "blood' = ka*gut - ke*blood", "conc = blood*ke/CL"],
    starts={"gut": 4, "blood": 0},
    start_time=0,
    positive=["ka", "ke", "CL"],
    varying=["ka", "CL"],
    guesses={"ka": 1, "ke": 0.1, "CL": 0.05},
)
POPULATION = {"CL": 0.04, "ka": 1.5, "ke": 0.08}
HOURS = np.array([0.25, 0.5, 1, 2, 3.5, 5, 7, 9, 12, 24])


def doubted(model: PolyODE) -> bool:
    """About its terms. A forecast's blow-up is often true of a random system."""
    return any(doubt.kind != "blow-up" for doubt in model.equations_.doubts)


def calibration(systems: int) -> None:
    heading("records", "exact", "exact among the undoubted", "doubted among the exact", "95% intervals cover", "band")
    for name, make in (("dense", random_record), ("short and coarse", awkward_record)):
        row(name, *_calibrated(make, systems))
    noise = [np.random.default_rng(seed).normal(seed % 3, size=(30 + 7 * seed, 1 + seed % 4)) for seed in range(40)]
    print(f"\npure noise gives no terms: {sum(PolyODE().fit(x, 1.0).size == 0 for x in noise)} of {len(noise)}")


def _calibrated(make: Callable[[int], Record], systems: int) -> list[str]:
    """The band is the median width of the forecast's, a quarter of the record ahead, over the state's spread."""
    exact, doubts, covered, widths = [], [], [], []
    for record in map(make, range(systems)):
        model, t = PolyODE().fit(record.values, record.times), record.times[0]
        found = model.equations_.numbered_terms()
        exact.append(found.keys() == record.terms.keys())
        doubts.append(doubted(model))
        intervals = zip(found, model.summary()[["low", "high"]].to_numpy())
        covered += [low <= record.terms[term] <= high for term, (low, high) in intervals if term in record.terms]
        if exact[-1] and not model.equations_.doubts:
            band = model.forecast([t[-1] + np.ptp(t) / 4])
            widths.append(np.mean((band.high - band.low) / np.concatenate(record.values).std(axis=0)))
    exact, doubts = np.array(exact), np.array(doubts)
    shares = exact.mean(), exact[~doubts].mean(), doubts[exact].mean(), np.mean(covered)
    return [*(f"{share:.1%}" for share in shares), f"{np.median(np.nan_to_num(widths, nan=np.inf)):.2g}"]


def study(subjects: int, seed: int) -> list[np.ndarray]:
    """An oral dose in each subject, whose log ka and log CL vary by 0.4 and 0.2, measured with an error of 0.4."""
    rng, ke = np.random.default_rng(seed), POPULATION["ke"]
    ka, clearance = (
        POPULATION[name] * rng.lognormal(0, spread, (subjects, 1)) for name, spread in (("ka", 0.4), ("CL", 0.2))
    )
    conc = 4 * ke * ka / (clearance * (ka - ke)) * (np.exp(-ke * HOURS) - np.exp(-ka * HOURS))
    return list(conc + 0.4 * rng.standard_normal(conc.shape))


def fit_study(runs: list[np.ndarray]) -> PolyODE:
    model = PolyODE(prior=ABSORPTION, noise="additive")
    return model.fit([x[:, None] for x in runs], [HOURS] * len(runs), feature_names=["conc"])


def studies(count: int) -> None:
    tables = [fit_study(study(12, seed)).constants().set_index("constant") for seed in range(count)]
    for name, value in POPULATION.items():
        print(
            f"{name}: intervals cover {np.mean([t.low[name] <= value <= t.high[name] for t in tables]):.1%} of {count}"
        )
