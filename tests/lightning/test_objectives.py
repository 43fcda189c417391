import numpy as np
import pytest
import torch
from rotations import prepared, rotations, true_module

from polyode.data.systems import System
from polyode.lightning import MLP, PiNet, RungeKutta, Torchdyn, WindowLoss
from polyode.solvers.integrate import integrate
from polyode.solvers.segments import Substeps
from polyode.solvers.tableaus import TABLEAUS


def gradient(module):
    parts = torch.autograd.grad(module.loss_on(module.examples[0]), list(module.parameters()))
    return torch.cat([part.flatten() for part in parts])


def test_the_segment_loss_is_the_published_one():
    x = rotations().train.values
    steps = np.concatenate([np.diff(run, axis=0) for run in x]) / np.ptp(np.concatenate(x), axis=0)
    assert prepared(rotations(), PiNet(2, 2)).whole_loss() == pytest.approx(np.mean(steps**2))


@pytest.mark.parametrize("gaps", [False, True])
def test_the_true_field_has_no_loss_once_the_solver_is_controlled(gaps):
    module = true_module(rotations(gaps), solver="fehlberg")
    assert module.whole_loss() > 1e-18
    assert module.control(0.0) and module.whole_loss() < 1e-23


@pytest.mark.parametrize("count", [None, 12])
def test_windows_with_different_times_batch_to_the_mean_of_their_losses(count):
    module = prepared(rotations(gaps=True), MLP(2, 2, [5]), solver="rk4", objective=WindowLoss(7, count))
    (batch,) = module.examples
    singly = [module.loss_on({name: part[[k]] for name, part in batch.items()}) for k in range(len(batch["values"]))]
    assert module.whole_loss() == pytest.approx(torch.stack(singly).mean().item(), rel=1e-12)
    assert true_module(rotations(), solver="dop853", objective=WindowLoss(7, count)).whole_loss() < 1e-19


def test_the_gradient_does_not_depend_on_the_chunks():
    module = prepared(rotations(gaps=True), MLP(2, 2, [5]))
    whole, module._chunk_size = gradient(module), lambda: 7
    torch.testing.assert_close(gradient(module), whole, rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize("solver", ["euler", "fehlberg", "dop853"])
@pytest.mark.parametrize("degree", [1, 3])
def test_the_discrete_adjoint_matches_autograd(solver, degree):
    module, index = prepared(rotations(u=np.sin), PiNet(3, 2, degree, "normal"), solver=solver), torch.arange(29)
    module.field.gain, module.solver.counts[index] = 10, 1 + index % 3
    x, segments = module.examples[0]["values"][index, 0].requires_grad_(), module.solver.segments.select(index)
    plain = integrate(module.field.rates(), x, segments, TABLEAUS[solver], Substeps(1 + index % 3))
    ends = (module.solver.flow(module.field)(x, index), plain)
    assert "PolynomialCrossing" in ends[0].grad_fn.name()
    gradients = [torch.autograd.grad(end.sin().sum(), [x, *module.parameters()]) for end in ends]
    torch.testing.assert_close(*gradients, rtol=1e-11, atol=1e-14)


@pytest.mark.parametrize("method", ["dopri5", "tsit5"])
@pytest.mark.parametrize("network", [lambda: MLP(3, 2, [6]), lambda: PiNet(3, 2, 2, "normal")])
def test_torchdyns_adjoint_matches_autograd_and_a_fine_tableau(network, method):
    solvers = Torchdyn(method, 1e-9, "adjoint"), Torchdyn(method, 1e-9), RungeKutta("dop853", 4)
    gradients = [gradient(prepared(rotations(u=np.sin), network(), solver=solver)) for solver in solvers]
    assert all((each - gradients[1]).norm() < 1e-5 * each.norm() for each in gradients)


def test_eulers_data_are_torchdyns():
    from torchdyn.numerics import odeint

    system = System(["x' = y", "y' = y - x**2*y - x"], [[-2, 3]], 15, 500, method="euler")
    (t,), (x,) = system.sample().times, system.sample().values
    _, path = odeint(lambda t, x: torch.tensor(system.field(x.numpy())), torch.tensor(x[0]), torch.tensor(t), "euler")
    assert path.numpy() == pytest.approx(x, abs=1e-10)


def test_auto_turns_to_radau_for_a_stiff_field():
    module = true_module(rotations())
    module.network.weight.data[0, 1] = -1e4
    module.control(1e-6)
    assert module.solver.tableau == "radau" and np.isfinite(module.whole_loss())
