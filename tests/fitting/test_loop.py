import io

import numpy as np
import pytest
import torch
from cases import LORENZ, assert_recovers, fit_system, predation, solve, terms

from polyode import PolyODE, Prior
from polyode.data.systems import System
from polyode.inference import shards
from polyode.inference.method import Method
from polyode.inference.problem import Problem
from polyode.models.build import build_model
from polyode.selection.conclusion import conclude
from polyode.selection.state import FitState

DATA = predation(noise=0.05, points=80).sample(0)


def test_a_state_survives_a_checkpoint_at_every_step():
    def through_a_file(state):
        torch.save(state.to_plain(), file := io.BytesIO())
        return FitState.from_plain(torch.load(io.BytesIO(file.getvalue()), weights_only=True))

    problem = Problem.build(DATA, build_model(DATA))
    assert conclude(problem, solve(problem, through_a_file)).terms() == conclude(problem, solve(problem)).terms()


def test_latent_states_remove_the_bias_of_segments():
    data, errors = predation(noise=0.1, points=1000).sample(0), {}
    for objective in ("latent", "segments"):
        model = build_model(data, prior=Prior(equations=["x' = a*x - b*x*y", "y' = -c*y + d*x*y"]))
        problem = Problem.build(data, model, Method(objective))
        errors[objective] = np.abs(solve(problem).best.fit.theta / [1.5, 1, 3, 1] - 1).max()
    assert errors["latent"] < 0.02 < errors["segments"]


LARGE = {
    "one long run": System(LORENZ, [[-8, 8, 27]], 40, 4001, noise=0.02),
    "many runs": System(LORENZ, np.random.default_rng(0).uniform(-15, 25, (60, 3)).tolist(), 0.5, 51, noise=0.02),
    "finely sampled": System(["x' = x - 0.5*x^2"], [[0.1]], 8, 12000, noise=0.1),
}


@pytest.mark.parametrize("name", LARGE)
def test_pieces_give_what_the_whole_does(name, monkeypatch):
    whole = fit_system(LARGE[name], PolyODE(2))
    monkeypatch.setattr(shards, "SHARD_VALUES", 3000)
    dealt = fit_system(LARGE[name], PolyODE(2))
    assert_recovers(dealt, LARGE[name], 0.02)
    std = dealt.summary()["std"].to_numpy()
    # Cutting a chaotic run loses what its closest returns tell, and the intervals say so.
    widening = std / whole.summary()["std"].to_numpy()
    assert widening.min() > 0.8 and widening.max() < (8 if name == "one long run" else 1.3)
    assert (np.abs(np.subtract(list(terms(dealt).values()), list(terms(whole).values()))) < 2 * std).all()
    np.testing.assert_allclose(dealt.equations_.ends, whole.equations_.ends, atol=0.3)


def test_more_of_a_solvers_error_adds_no_terms(monkeypatch):
    monkeypatch.setattr(shards, "SHARD_VALUES", 1000)
    system = predation(t_end=200, points=4000, method="RK45", tolerance=1e-6)
    model = fit_system(system, PolyODE(2))
    assert_recovers(model, system, 1e-4)
    assert max(rung.evidence for rung in model.alternatives()) == 0
