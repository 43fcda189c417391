import numpy as np
import pytest
import torch

from polyode.data.arrays import from_arrays
from polyode.data.systems import System
from polyode.inference.samples import Samples
from polyode.lightning.first_order import Descent, Schedule
from polyode.lightning.flows import AdaptiveFlow, TableauFlow
from polyode.lightning.objectives import Windows
from polyode.models.build import build_model
from polyode.solvers.integrate import integrate
from polyode.solvers.segments import Substeps
from polyode.solvers.tableaus import TABLEAUS
from polyode.terms.mlp import MLP
from polyode.terms.pinet import PiNet
from polyode.terms.variables import VariableMap

ROTATION = System(["x' = y", "y' = -x"], [[1, 0]])


def rotations(gaps=False, u=None):
    """Two runs with uneven times and different lengths."""
    rng = np.random.default_rng(0)
    t = [np.cumsum(rng.uniform(0.1, 0.3, rows)) for rows in (30, 17)]
    x = [ROTATION.solve(start, times) for start, times in zip(([1, 0], [0, 2]), t)]
    if gaps:
        x[0][[3, 4, 20, 29], 0] = x[0][[5, 9], 1] = x[1][7] = np.nan
    return from_arrays(x, t, u and [u(times) for times in t])


def flow_of(data, network, kind=TableauFlow, **options):
    variables = build_model(data, 1)
    samples = Samples.of(data, variables)
    return kind(network, VariableMap(variables, samples.units), samples.segments, **options), samples


def true_flow(data, **options):
    flow, samples = flow_of(data, PiNet(2, 2, 1), **options)
    scaled = np.array([[0, 0, 1], [0, -1, 0]]) / samples.units.coefficients(flow.network.exponents)
    flow.network.weight.data[:] = torch.tensor(scaled)
    return flow, samples


def everything(objective):
    return torch.arange(objective.size)


def descend(objective, schedule):
    descent = Descent(objective, schedule)
    while not descent.done:
        descent.step(everything(objective))
    return descent


def test_the_segment_loss_is_the_published_one():
    data = rotations()
    objective = Windows.segments(*flow_of(data, PiNet(2, 2), solver="rk4"))
    steps = np.concatenate([np.diff(x, axis=0) for x in data.values]) / np.ptp(np.concatenate(data.values), axis=0)
    assert objective(everything(objective)).item() / objective.size == pytest.approx(np.mean(steps**2))


@pytest.mark.parametrize("gaps", [False, True])
def test_the_true_field_has_no_loss_once_the_solver_is_controlled(gaps):
    objective = Windows.segments(*true_flow(rotations(gaps), solver="fehlberg"))
    assert objective(everything(objective)) > 1e-16
    objective.control(everything(objective), 0.0)
    assert objective(everything(objective)) < 1e-22


@pytest.mark.parametrize("count", [None, 12])
def test_windows_with_different_times_batch_to_the_sum_of_their_losses(count):
    objective = Windows.of(*flow_of(rotations(gaps=True), MLP(2, 2, [5], gain=0.1), solver="rk4"), 7, count)
    singly = sum(objective(item[None]) for item in everything(objective))
    assert objective(everything(objective)).item() == pytest.approx(singly.item(), rel=1e-12)
    exact = Windows.of(*true_flow(rotations(), solver="dop853"), 7, count)
    assert exact(everything(exact)) < 1e-18


@pytest.mark.parametrize("solver", ["euler", "fehlberg", "dop853"])
@pytest.mark.parametrize("degree", [1, 3])
def test_the_discrete_adjoint_matches_autograd(solver, degree):
    flow, samples = flow_of(rotations(u=np.sin), PiNet(3, 2, degree, "normal", gain=10), solver=solver)
    index = torch.arange(29)
    flow.counts[index] = 1 + index % 3
    x = samples.y[index].requires_grad_()
    plain = integrate(flow.rates(), x, flow.segments.select(index), TABLEAUS[solver], Substeps(flow.counts[index]))
    ends = (flow.crossing()(x, index), plain)
    gradients = [torch.autograd.grad(end.sin().sum(), [x, *flow.parameters()]) for end in ends]
    torch.testing.assert_close(*gradients, rtol=1e-11, atol=1e-14)


@pytest.mark.parametrize("method", ["dopri5", "tsit5"])
@pytest.mark.parametrize("network", [lambda: MLP(3, 2, [6], gain=0.3), lambda: PiNet(3, 2, 2, "normal", gain=10)])
def test_torchdyns_adjoint_matches_autograd_and_a_fine_tableau(network, method):
    data, index = rotations(u=np.sin), torch.arange(29)
    adaptive = {"kind": AdaptiveFlow, "method": method, "tolerance": 1e-9}
    gradients = []
    for options in ({**adaptive, "gradients": "adjoint"}, adaptive, {"solver": "dop853", "substeps": 4}):
        flow, samples = flow_of(data, network(), **options)
        loss = flow.crossing()(samples.y[index], index).square().mean()
        gradients.append(torch.cat([part.flatten() for part in torch.autograd.grad(loss, list(flow.parameters()))]))
    assert all((gradient - gradients[1]).norm() < 1e-6 * gradient.norm() for gradient in gradients)


def test_eulers_data_are_torchdyns():
    from torchdyn.numerics import odeint

    system = System(["x' = y", "y' = y - x**2*y - x"], [[-2, 3]], 15, 500, method="euler")
    (t,), (x,) = system.sample().times, system.sample().values
    _, path = odeint(lambda t, x: torch.tensor(system.field(x.numpy())), torch.tensor(x[0]), torch.tensor(t), "euler")
    assert path.numpy() == pytest.approx(x, abs=1e-10)


@pytest.mark.parametrize("options", [{"solver": "rk4"}, {"kind": AdaptiveFlow}])
def test_a_blow_up_is_a_rejected_step(options, monkeypatch):
    monkeypatch.setattr("polyode.solvers.torchdyn.BUDGET", 200)
    objective = Windows.segments(*flow_of(rotations(), PiNet(2, 2, 3), **options))
    descent = descend(objective, Schedule(30, lr=100))
    assert descent.rejected and descent.loss < 1e6 and objective.flow.network.weight.isfinite().all()


def test_a_spike_in_the_loss_does_not_silence_adam():
    objective = Windows.segments(*flow_of(rotations(), PiNet(2, 2, 1), solver="rk4"))
    descent = Descent(objective, Schedule(300))
    descent.step(everything(objective))
    objective.flow.network.weight.data[:] = 2
    assert 1e3 * descent.loss < objective(everything(objective)) / objective.size < 1e6
    while not descent.done:
        descent.step(everything(objective))
    assert descent.rejected == 1 and descent.loss < 1e-7


def test_a_start_that_blows_up_is_shrunk():
    objective = Windows.segments(*flow_of(rotations(), PiNet(2, 2, 3), solver="rk4"))
    objective.flow.network.weight.data[:] = 100
    assert descend(objective, Schedule(1)).loss < 1e6


@pytest.mark.parametrize("reference", [torch.optim.Adam, torch.optim.AdamW])
def test_the_steps_are_those_of_torch(reference):
    ours, theirs = (Windows.segments(*flow_of(rotations(), MLP(2, 2, [5]), solver="rk4")) for _ in range(2))
    schedule = Schedule(10, decay=1, weight_decay=0.1, decoupled=reference is torch.optim.AdamW)
    descend(ours, schedule)
    optimizer = reference(theirs.parameters(), schedule.lr, schedule.betas, weight_decay=schedule.weight_decay)
    for _ in range(schedule.epochs):
        optimizer.zero_grad()
        (theirs(everything(theirs)) / theirs.size).backward()
        optimizer.step()
    torch.testing.assert_close(list(ours.parameters()), list(theirs.parameters()), rtol=1e-11, atol=1e-13)


def test_adam_finds_the_field_through_gaps_whatever_the_chunks():
    data, found = rotations(gaps=True), []
    for chunk in (7, 1000):
        objective = Windows.segments(*flow_of(data, PiNet(2, 2, 1), solver="auto"))
        descent = Descent(objective, Schedule(20))
        descent.chunk = chunk
        descent.step(everything(objective))
        found.append(descent.mean)
    torch.testing.assert_close(*found)
    descend(objective, Schedule(400))
    torch.testing.assert_close(
        objective.flow.network.weight, true_flow(data, solver="auto")[0].network.weight, rtol=0, atol=1e-4
    )


def test_auto_turns_to_radau_for_a_stiff_field():
    flow, samples = true_flow(rotations(), solver="auto")
    flow.network.weight.data[0, 1] = -1e3
    objective = Windows.segments(flow, samples)
    objective.control(everything(objective), 1e-6)
    assert flow.solver == "radau" and objective(everything(objective)).isfinite()
