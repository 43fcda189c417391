"""Modules, data and callbacks for a PyTorch Lightning `Trainer`."""

from polyode.lightning.blow_ups import RejectBlowUps
from polyode.lightning.callbacks import EquationLogger, ExtrapolationPlot
from polyode.lightning.data import TrajectoryDataModule
from polyode.lightning.neural_ode import NeuralODE, level_then_decay
from polyode.lightning.objectives import SegmentLoss, WindowLoss
from polyode.lightning.polynomial_ode import GaussNewton, PolynomialODE
from polyode.lightning.solvers import RungeKutta, Solver, Torchdyn
from polyode.terms.mlp import MLP
from polyode.terms.pinet import PiNet

__all__ = [
    "MLP",
    "EquationLogger",
    "ExtrapolationPlot",
    "GaussNewton",
    "NeuralODE",
    "PiNet",
    "PolynomialODE",
    "RejectBlowUps",
    "RungeKutta",
    "SegmentLoss",
    "Solver",
    "Torchdyn",
    "TrajectoryDataModule",
    "WindowLoss",
    "level_then_decay",
]
