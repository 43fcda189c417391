import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp

from polyode.solvers.integrate import choose_substeps, integrate
from polyode.solvers.segments import Segments, Substeps
from polyode.solvers.sensitivity import sensitivity
from polyode.solvers.tableaus import TABLEAUS, Tableau

X = torch.tensor([[1.0, 0.5], [0.3, -0.8], [-1.2, 0.1]], dtype=torch.float64)
STEP = torch.tensor([0.8, 0.4, 1.0], dtype=torch.float64)
SEGMENTS = Segments(STEP, torch.stack([0 * STEP, STEP], dim=1)[:, :, None])  # the drive is time
UNEVEN = Substeps(torch.tensor([2, 1, 5]))


def rates(x, t, push=0.0):
    return torch.stack([x[:, 1] * torch.cos(t[:, 0]), -(x[:, 0] ** 3) + t[:, 0] + push * x[:, 0] * x[:, 1]], dim=1)


def exact():
    def field(t, x):
        return [x[1] * np.cos(t), -(x[0] ** 3) + t]

    ends = [solve_ivp(field, (0, h), x, "DOP853", rtol=1e-13, atol=1e-14).y[:, -1] for x, h in zip(X.numpy(), STEP)]
    return torch.tensor(np.array(ends))


@pytest.mark.parametrize("name", TABLEAUS)
def test_order_on_a_nonlinear_time_dependent_problem(name):
    tableau = TABLEAUS[name]
    steps = 3 if tableau.order > 5 else 24
    coarse, fine = ((integrate(rates, X, SEGMENTS, tableau, n) - exact()).abs().max() for n in (steps, 2 * steps))
    assert np.log2(float(coarse / fine)) == pytest.approx(tableau.order, abs=0.9 if tableau.order > 5 else 0.4)


def test_a_tableau_checks_itself():
    with pytest.raises(ValueError, match="sum"):
        Tableau(2, np.array([[0, 0], [0.5, 0]]), np.array([0, 1.0]), np.array([0, 1.0]))


@pytest.mark.parametrize("name", ["rk4", "radau"])
def test_each_segment_takes_its_own_substeps(name):
    together = integrate(rates, X, SEGMENTS, TABLEAUS[name], UNEVEN)
    for k, count in enumerate(UNEVEN.counts.tolist()):
        alone = integrate(rates, X[k : k + 1], SEGMENTS.select(slice(k, k + 1)), TABLEAUS[name], count)
        torch.testing.assert_close(together[k], alone[0], rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("name", ["midpoint", "fehlberg", "dop853", "radau"])
def test_error_control_meets_the_tolerance(name):
    tolerance = 1e-4 if name == "midpoint" else 1e-10
    substeps = choose_substeps(rates, X, SEGMENTS, TABLEAUS[name], tolerance)
    assert (integrate(rates, X, SEGMENTS, TABLEAUS[name], substeps) - exact()).abs().max() < 3 * tolerance
    assert substeps.counts[1] < substeps.counts[2]


@pytest.mark.parametrize("name", ["rk4", "radau"])
def test_a_blow_up_harms_no_other_segment(name):
    x, segments = torch.tensor([[0.5], [1e3]], dtype=torch.float64), Segments(torch.ones(2, dtype=torch.float64))
    substeps = choose_substeps(lambda x, _: x**2, x, segments, TABLEAUS[name], 1e-8)
    end = integrate(lambda x, _: x**2, x, segments, TABLEAUS[name], substeps)
    assert end[0, 0] == pytest.approx(1.0, abs=1e-7)
    assert not end[1].isfinite().any()


def test_radau_takes_one_step_over_a_stiff_decay():
    x, segments = torch.ones(1, 1, dtype=torch.float64), Segments(torch.ones(1, dtype=torch.float64))
    assert integrate(lambda x, _: 1e8 * (2 - x), x, segments, TABLEAUS["radau"]).item() == pytest.approx(2, abs=1e-7)


@pytest.mark.parametrize("name", ["dopri5", "radau"])
def test_gradcheck(name):
    def end(x, push):
        return integrate(lambda x, t: rates(x, t, push), x, SEGMENTS, TABLEAUS[name], UNEVEN)

    assert torch.autograd.gradcheck(end, (X.clone().requires_grad_(), X.new_tensor(0.3).requires_grad_()))


@pytest.mark.parametrize("substeps", [UNEVEN, Substeps(torch.ones(3, dtype=torch.long))])
@pytest.mark.parametrize("name", TABLEAUS)
def test_sensitivities_equal_autograd(name, substeps):
    def end(x, push):
        return integrate(lambda x, t: rates(x, t, push), x, SEGMENTS, TABLEAUS[name], substeps)

    by_start, by_push = torch.autograd.functional.jacobian(end, (X, X.new_tensor(0.0)))
    path = sensitivity(rates, X, SEGMENTS, TABLEAUS[name], substeps)
    effects = path.parameter_jacobian(X.new_tensor([[0, 1]]), path.points.prod(1)[None], torch.tensor([0]))
    torch.testing.assert_close(path.transition, torch.einsum("sisj->sij", by_start), rtol=1e-9, atol=1e-11)
    torch.testing.assert_close(effects[:, :, 0], by_push, rtol=1e-9, atol=1e-11)
