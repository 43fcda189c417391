"""The modules and the callbacks under a plain Trainer, with no Hydra."""

import pickle
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from pytorch_lightning.callbacks import LambdaCallback
from pytorch_lightning.loggers import CSVLogger
from rotations import ROTATION, fit, prepared, rotations, true_module
from torch import nn

from polyode import PolyODE, Prior, load
from polyode.data.systems import System
from polyode.errors import InputError
from polyode.lightning import (
    MLP,
    EquationLogger,
    ExtrapolationPlot,
    NeuralODE,
    PiNet,
    PolynomialODE,
    RejectBlowUps,
    Torchdyn,
    TrajectoryDataModule,
)

pytestmark = pytest.mark.filterwarnings("ignore:::pytorch_lightning")
T = np.linspace(0, 6, 40)
X = ROTATION.solve([1, 0], T)


def test_any_module_trains_in_the_users_units_and_reloads(tmp_path):
    torch.manual_seed(0)
    module, x, t = NeuralODE(nn.Linear(2, 2), optimizer=partial(torch.optim.Adam, lr=0.1)), X * [1e3, 1e-2], 60 * T
    trainer = fit(
        module, TrajectoryDataModule(x, t, validation_tail=0.25, batch_size=10), 120, logger=CSVLogger(tmp_path)
    )
    assert trainer.global_step == 360 and trainer.callback_metrics["val/loss"] < 1e-7
    assert module.simulate(x[0], t) / [1e3, 1e-2] == pytest.approx(X, abs=0.02)

    trainer.save_checkpoint(path := tmp_path / "own.ckpt")
    with pytest.raises(InputError, match="network=Linear"):
        load(path)
    with pytest.raises(InputError, match="not the one"):
        load(path, network=nn.Linear(2, 3))
    loaded = pickle.loads(pickle.dumps(load(path, network=nn.Linear(2, 2))))
    for again in (loaded, NeuralODE.load_from_checkpoint(path, network=nn.Linear(2, 2))):
        assert np.array_equal(again.simulate(x[0], t), module.simulate(x[0], t))


def test_a_network_of_the_wrong_shape_is_refused():
    with pytest.raises(InputError, match=r"\(2, 2\) to \(2, 2\), but Linear gives \(2, 3\)"):
        prepared(rotations(), nn.Linear(2, 3))


def test_lbfgs_goes_on_from_adam():
    module = NeuralODE(PiNet(2, 2, 1), solver="dop853")
    fit(module, data := rotations(gaps=True), 60)
    rough, module.scheduler = module.whole_loss(), None
    module.optimizer = partial(torch.optim.LBFGS, line_search_fn="strong_wolfe", tolerance_change=0, tolerance_grad=0)
    fit(module, data, 3)
    assert module.whole_loss() < 1e-8 * rough
    assert module.current().expansion().coefficients == pytest.approx(np.array([[0, 0, 1], [0, -1, 0]]), abs=1e-5)


def test_a_line_search_backs_away_from_a_blow_up():
    module = true_module(data := rotations(), solver="dop853")
    start = PiNet(2, 2, 5)
    start.weight.data[:, :3] = 1.001 * module.network.weight.data
    lbfgs = partial(torch.optim.LBFGS, lr=1000, line_search_fn="strong_wolfe")
    before = (module := prepared(data, start, optimizer=lbfgs, scheduler=None, solver="rk4")).whole_loss()
    fit(module, data, 1)
    assert module.whole_loss() < 0.1 * before


def test_constants_train_with_the_network():
    prior = Prior(equations=["x' = a*y", "y' = ?"], positive=["a"], guesses={"a": 3})
    module = NeuralODE(lambda **shape: PiNet(**shape, degree=1), prior=prior, solver="rk4")
    fit(module, TrajectoryDataModule(X, T, feature_names=["x", "y"]), 400)
    assert module.current().constants == pytest.approx({"a": 1}, abs=0.01)
    assert module.current().expansion().rates([[1, 2]])[0] == pytest.approx([2, -1], abs=0.02)


def test_a_network_learns_a_map():
    x = [0.2]
    for _ in range(40):
        x.append(3.7 * x[-1] * (1 - x[-1]))
    lbfgs = partial(torch.optim.LBFGS, line_search_fn="strong_wolfe")
    module = NeuralODE(PiNet(1, 1, 2), discrete=True, optimizer=lbfgs, scheduler=None)
    fit(module, TrajectoryDataModule(x, 5.0), 3)
    assert module.simulate([0.2], [0, 5, 10])[:, 0] == pytest.approx(x[:3], abs=1e-3)


@pytest.mark.parametrize("solver", ["rk4", Torchdyn()])
def test_a_blow_up_is_a_rejected_step(solver, monkeypatch):
    monkeypatch.setattr("polyode.solvers.torchdyn.BUDGET", 200)
    module = NeuralODE(PiNet(2, 2, 3), solver=solver, optimizer=partial(torch.optim.Adam, lr=1000))
    fit(module, rotations(), 30, [guard := RejectBlowUps()])
    assert guard.rejected and module.whole_loss() < 1


@pytest.mark.parametrize("guarded", [True, False])
def test_a_spike_in_the_loss_does_not_silence_adam(guarded):
    def spike(trainer, module, *arguments):
        if trainer.global_step == 1:
            module.network.weight.data[:] = 15

    module = NeuralODE(PiNet(2, 2, 1), solver="rk4", reject_blow_ups=guarded)
    fit(module, rotations(), 400, [LambdaCallback(on_train_batch_start=spike)])
    assert (module.whole_loss() < 1e-6) == guarded


def test_a_start_that_blows_up_is_shrunk():
    module = NeuralODE(PiNet(2, 2, 3), solver="rk4")
    module.network.weight.data[:] = 1000
    assert not prepared(rotations(), module.network, solver="rk4").whole_loss() < 1e6
    fit(module, rotations(), 1)
    assert module.whole_loss() < 1e6


@pytest.mark.parametrize("start", [None, PiNet(2, 2, 2, "normal"), PiNet(2, 2, 2, "normal", 2)])
def test_gauss_newton_leaves_a_pinet_that_gives_the_equations(start):
    data = System(["x' = 1.5*x - x*y/50", "y' = -3*y + x*y"], [[1, 50]], 5, 60, noise=0.01).sample()
    trainer = fit(module := PolynomialODE(2, start=start), TrajectoryDataModule(data), 200)
    assert module.state.done and 0 < trainer.global_step < 200 and "train/loss" in trainer.callback_metrics
    x, equations = data.values[0], module.equations()
    assert isinstance(module.network, PiNet) and equations.size == 4
    assert module.network(torch.tensor(x)).numpy() == pytest.approx(equations.rates(x), rel=1e-8, abs=1e-8)
    if start is None:
        assert np.array_equal(equations.coefficients, PolyODE(2).fit(x, data.times[0]).coefficients())


@pytest.mark.parametrize("module", [PolynomialODE(1), NeuralODE(PiNet(2, 2, 1)), NeuralODE(MLP(2, 2, [4]))])
def test_the_callbacks_write_beside_a_csv_log(module, tmp_path):
    data, logger = TrajectoryDataModule(X, T, validation_tail=0.2), CSVLogger(tmp_path)
    fit(module, data, 20, [EquationLogger(), ExtrapolationPlot()], logger=logger, log_every_n_steps=1)
    folder = Path(logger.log_dir)
    assert len(list(folder.glob("figures/training/*.png"))) == 1
    assert (folder / "equations.log").exists() != isinstance(module.network, MLP)
    assert {"train/loss", "val/loss"} <= set((folder / "metrics.csv").read_text().splitlines()[0].split(","))


@pytest.mark.parametrize("prior", [{"start_time": 0}, {"bounds": {"k": (0, 1)}}])
def test_a_network_refuses_what_only_gauss_newton_fits(prior):
    with pytest.raises(InputError, match=f"prior.{next(iter(prior))} needs optimizer=gauss_newton"):
        rotations().given(prior=Prior(equations=["x' = -k*x + ?"], **prior))
