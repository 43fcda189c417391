"""States that were not measured are found, put into their sparsest coordinates, and not invented."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from cases import PREDATION, doubts, fit, named, solve
from scipy.signal import lfilter

from polyode import PolyODE, Prior, load
from polyode.data.arrays import from_arrays
from polyode.data.systems import System
from polyode.errors import InputError
from polyode.inference.method import Method
from polyode.inference.noise import NoiseModel
from polyode.inference.problem import Problem
from polyode.models.build import build_model
from polyode.selection.hidden.coordinates import Shift
from polyode.selection.hidden.sketch import Sketch
from polyode.selection.state import FitState

EPIDEMIC = System(["i' = 2*s*i - 0.5*i", "s' = -2*s*i"], [[0.01, 0.99], [0.04, 0.6]], 14, 70, noise=0.01)
SPRING = System(["x' = v", "v' = -3*x - 0.4*v"], [[1, 0]], 12, 80, noise=0.01)


def first_state(system, unit=1.0, clock=1.0):
    data = system.sample(0)
    return {
        "x": [unit * x[:, :1] for x in data.values],
        "t": [clock * t for t in data.times],
        "feature_names": data.names[:1],
    }


@cache
def epidemic():
    return fit(model=PolyODE(laws=()), **first_state(EPIDEMIC))


def test_an_epidemic_from_its_infected():
    model = epidemic()
    assert named(model) == pytest.approx({"i: i": -0.5, "i: i h": 2, "h: i h": -2}, rel=0.03)
    assert model.equations_.starts[:, 1] == pytest.approx([0.99, 0.6], rel=0.03)
    assert "h is inferred" in model.equations_.findings[0] and not doubts(model)


def test_a_flow_has_one_coefficient_and_one_interval():
    _, gain, loss = epidemic().summary().itertuples()
    assert (gain.coefficient, gain.low, gain.high) == pytest.approx(
        (-loss.coefficient, -loss.high, -loss.low), rel=1e-8
    )
    assert gain.low < 2 < gain.high


def test_a_hidden_state_starts_as_in_the_first_run(tmp_path):
    epidemic().save(tmp_path / "model.json")
    model, t = load(tmp_path / "model.json"), np.linspace(0, 14, 30)
    assert model.simulate([0.02], t) == pytest.approx(EPIDEMIC.solve(np.array([0.02, 0.99]), t), abs=0.02)


def test_the_forecast_and_the_ladder():
    model, t = epidemic(), np.linspace(14, 20, 7)
    band, truth = model.forecast(t), EPIDEMIC.solve(np.array([0.01, 0.99]), np.r_[0, t])[1:]
    assert ((band.low <= truth) & (truth <= band.high))[:, 0].all()
    plain = [rung for rung in model.alternatives() if len(rung.sympy()) == 1]
    assert plain and max(rung.evidence for rung in plain) < -50


def test_units_do_not_matter():
    found, usual = named(fit(model=PolyODE(laws=()), **first_state(EPIDEMIC, 1e6, 1e-3))), named(epidemic())
    assert found == pytest.approx({term: c * (1e-3 if "h" in term else 1e3) for term, c in usual.items()}, rel=0.01)


def test_a_position_alone_is_of_second_order():
    assert named(fit(model=PolyODE(), **first_state(SPRING))) == pytest.approx(
        {"x: x'": 1, "x': x": -3, "x': x'": -0.4}, rel=0.03
    )


def test_a_dose_in_the_gut_is_a_compartment():
    system = System(["c' = 1.2*g - 0.25*c", "g' = -1.2*g"], [[0, 5]], 12, 50, noise=0.01)
    assert named(fit(model=PolyODE(), **first_state(system))) == pytest.approx(
        {"c: c": -0.25, "c: h": 1.2, "h: h": -1.2}, rel=0.05
    )


def test_the_predator_comes_in_its_sparsest_coordinates():
    model = fit(model=PolyODE(laws=()), **first_state(System(PREDATION, [[1, 1], [4, 2]], 8, 80, noise=0.01)))
    assert named(model) == pytest.approx({"x: x": 1.5, "x: x h": -1, "h: h": -3, "h: x h": 1}, rel=0.03)


def test_sensor_noise_with_memory_is_no_state():
    data = System(["x' = x - 0.5*x^2"], [[0.1]], 10, 150).sample(0)
    errors = lfilter([0.5], [1, -0.85], np.random.default_rng(0).standard_normal(150))
    model = fit(data.values[0][:, 0] + 0.02 * errors, data.times[0], PolyODE(laws=()))
    assert not model.equations_.hidden and model.equations_.noise.correlation_time.any()


@pytest.mark.parametrize("options", [{"hidden": 0}, {"degree": 3}, {"structure": "populations"}])
def test_none_is_added_unasked(options):
    assert not fit(model=PolyODE(laws=(), **options), **first_state(SPRING)).equations_.hidden


def test_a_number_is_obeyed_against_the_evidence():
    model = fit(model=PolyODE(2, hidden=1), **first_state(System(["x' = x - x^2"], [[0.1]], 8, 30, noise=0.02)))
    assert all(len(rung.sympy()) == 2 for rung in model.alternatives())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hidden": 3}, "from 0 to 2"),
        ({"hidden": True}, "from 0 to 2"),
        ({"hidden": 1, "order": 2}, "has some already"),
        ({"hidden": 1, "prior": Prior(equations=["x' = -k*x"])}, "whole model"),
    ],
)
def test_a_number_that_cannot_be_met_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        PolyODE(**options).fit(**first_state(SPRING))


def test_a_state_survives_a_checkpoint_at_every_step():
    arrays = first_state(replace(EPIDEMIC, points=40))
    data = from_arrays(arrays["x"], arrays["t"])
    whole, resumed = (
        solve(Problem.build(data, build_model(data), Method(laws=())), *between)
        for between in ([], [lambda state: FitState.from_plain(state.to_plain())])
    )
    assert resumed.variant.inferred == ("h",) and (resumed.best.fit.theta == whole.best.fit.theta).all()


def test_a_change_of_coordinates_obeys_the_chain_rule():
    def rates(sketch):
        return np.array(
            [sum(c * np.prod(sketch.x**m, axis=1) for (i, m), c in sketch.terms.items() if i == k) for k in range(2)]
        )

    terms = {(0, (1, 1)): 1.0, (0, (2, 0)): -0.4, (1, (0, 2)): 0.7, (1, (1, 0)): 2.0}
    x = np.random.default_rng(0).standard_normal((5, 2))
    old = Sketch(terms, np.zeros(0), x, NoiseModel(*np.ones((3, 2))), ((0, (1, 1)),))
    new = Shift.of(old, 1, np.array([2, 0])).by(0.3, 0.0)
    (dx, dh), first = rates(old), x[:, 0]
    assert new.x[:, 1] == pytest.approx(x[:, 1] + 0.3 * first**2)
    assert rates(new) == pytest.approx(np.array([dx, dh + 0.6 * first * dx]))


def test_none_is_sought_beside_more_measured_states_than_the_limit():
    assert not fit(model=PolyODE(laws=(), tuning={"widest": 0}), **first_state(SPRING)).equations_.hidden


def test_a_hidden_state_does_not_mimic_a_law_in_clean_data():
    model = fit(model=PolyODE(), **first_state(System(["s' = -2*s/(3 + s)"], [[20], [6]], 14, 60)))
    assert not model.equations_.hidden and model.equations_.constants == pytest.approx({"K": 3}, rel=1e-4)


def test_a_number_is_obeyed_past_the_budget():
    assert fit(model=PolyODE(2, hidden=1, tuning={"variants": 0}), **first_state(SPRING)).equations_.hidden == 1


def test_variants_that_the_budget_left_untried_raise_a_doubt():
    assert "unfinished" in doubts(fit(model=PolyODE(tuning={"variants": 1e-6}), **first_state(SPRING)))


@pytest.mark.parametrize("tuning", [{"gradual": 1}, {"budget": 0}, {"beam": 2.5}, {"effect": -1}])
def test_tuning_that_cannot_work_is_refused(tuning):
    with pytest.raises(InputError, match=f"tuning.{next(iter(tuning))}"):
        PolyODE(tuning=tuning).fit(**first_state(SPRING))
