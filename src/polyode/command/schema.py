"""Every key of the command. OmegaConf checks the types; `rules` checks what `key` declares."""

from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, ClassVar

FIRST_ORDER = ("adam", "adamw")
FILE, SYSTEM = ("file",), ("system",)
EXPORTS = {
    "python": "model.py",
    "torch": "model_torch.py",
    "latex": "model.tex",
    "julia": "model.jl",
    "matlab": "rhs.m",
    "sbml": "model.xml",
}


def key(default: Any = None, only: tuple[str, ...] = (), **limits: Any) -> Any:
    """A key that acts `only` with some options of its group, within limits: `choices`, `least`, `above`, `most`."""
    return field(default_factory=lambda: deepcopy(default), metadata={"only": only, **limits})


@dataclass
class Option:
    """A group's option, which is built from its `_target_`. A user's own target takes whatever keys its file has."""

    TARGETS: ClassVar[dict[str, str]] = {}  # the built-in ones, by kind
    SHARED: ClassVar[tuple[str, ...]] = ()  # the keys that the command reads itself, whatever the target
    OPEN: ClassVar[bool] = False  # a built-in target takes further keys too

    _target_: str | None = None
    own: Any = None  # the keys that go to the target unchecked

    @property
    def kind(self) -> str:
        return next((kind for kind, target in self.TARGETS.items() if target == self._target_), "own")


@dataclass
class Validation:
    tail: float = key(0.0, least=0, most=0.9)  # the share of each trajectory to hold out
    trajectories: int = key(0, least=0)  # how many to hold out, counted from the last


@dataclass
class Test:
    """A record that is only scored. What is left unset is as for the training data."""

    path: str | None = None
    sheet: str | None = None
    time: str | None = None
    states: list[str] | None = None
    inputs: list[str] | None = None
    where: Any = None
    window: Any = None  # unset, it is the whole record


@dataclass
class Data(Option):
    """Every default is None, since every option of this group has these keys."""

    TARGETS = {"system": "polyode.command.datasets.read_or_simulate"}
    SHARED = ("validation",)

    path: str | None = None
    time: str | None = key(only=FILE)
    step: float | None = key(only=FILE, above=0)
    states: list[str] | None = key(only=FILE)
    inputs: list[str] | None = key(only=FILE)
    group: Any = key(only=FILE)
    variable: str | None = key(only=FILE)
    value: str | None = key(only=FILE)
    layout: str | None = key(only=FILE)
    where: Any = key(only=FILE)
    window: Any = key(only=FILE)
    names: list[str] | None = key(only=FILE)
    sheet: str | None = key(only=FILE)
    replicates: bool | None = key(only=FILE)
    errors: Any = None
    exact_start: bool | None = key(only=FILE)
    interpolation: Any = key(only=FILE)
    time_unit: str | None = key(only=FILE)
    decimal: str | None = key(only=FILE)
    date_format: str | None = key(only=FILE)
    test: Test = key(Test(), FILE)

    equations: list[str] | None = key(only=SYSTEM)
    constants: Any = key(only=SYSTEM)
    starts: list[Any] | None = key(only=SYSTEM)
    t_end: float | None = key(only=SYSTEM, above=0)
    times: list[float] | None = key(only=SYSTEM)
    method: str | None = key(only=SYSTEM)
    tolerance: float | None = key(only=SYSTEM, above=0)
    points: int | None = key(only=SYSTEM, least=2, most=10**7)
    noise: float | None = key(only=SYSTEM, least=0)
    sigma: float | None = key(only=SYSTEM, least=0)

    validation: Validation = key(Validation())

    @property
    def kind(self) -> str:
        return "file" if self.path is not None and super().kind == "system" else super().kind

    @property
    def is_petab(self) -> bool:
        return self.kind == "file" and str(self.path).lower().endswith((".yaml", ".yml"))


@dataclass
class Model(Option):
    TARGETS = {"pinet": "polyode.lightning.PiNet", "mlp": "polyode.lightning.MLP"}

    name: str = key("pinet", choices=("pinet", "mlp"))
    degree: int | str = key("auto", ("pinet",))
    init: str = key("monomials", ("pinet",), choices=("monomials", "normal"))
    width: int | None = key(only=("pinet",), least=1, most=10_000)
    hidden: list[int] = key([50, 50, 50], ("mlp",), least=1, most=10_000)
    activation: str = key("tanh", ("mlp",), choices=("tanh", "relu"))
    weights: str = key("xavier_normal", ("mlp",), choices=("normal", "xavier_uniform", "xavier_normal"))


@dataclass
class Solver(Option):
    TARGETS = {"a tableau": "polyode.lightning.RungeKutta", "torchdyn": "polyode.lightning.Torchdyn"}
    SHARED = ("substeps",)

    name: str = "auto"  # auto, torchdyn, or any tableau
    substeps: int | None = key(only=("a tableau",), least=1, most=10_000)  # None: as many as the error needs
    method: str = key("dopri5", ("torchdyn",), choices=("dopri5", "tsit5"))
    tolerance: float = key(1e-6, ("torchdyn",), least=1e-14, most=1)
    gradients: str = key("autograd", ("torchdyn",), choices=("autograd", "adjoint"))


@dataclass
class Objective(Option):
    TARGETS = {
        "latent": "polyode.inference.method.Method",
        "segments": "polyode.lightning.SegmentLoss",
        "windows": "polyode.lightning.WindowLoss",
    }

    name: str = "latent"
    length: int = key(20, ("windows",), least=2)  # samples in a window
    count: int | None = key(only=("windows",), least=1)  # windows drawn at random; None lays them end to end


@dataclass
class Optimizer(Option):
    TARGETS = {
        "gauss_newton": "polyode.lightning.GaussNewton",
        "adam": "torch.optim.Adam",
        "adamw": "torch.optim.AdamW",
    }
    SHARED, OPEN = ("decay", "clip", "batch_size"), True

    name: str = key("gauss_newton", choices=("gauss_newton", *FIRST_ORDER))
    lr: float = key(0.01, FIRST_ORDER, above=0, most=1000)
    decay: float = key(0.001, FIRST_ORDER, above=0, most=1)  # the last learning rate over the first
    betas: list[float] = key([0.95, 0.99], FIRST_ORDER, least=0, most=0.999999)
    weight_decay: float = key(0.0, FIRST_ORDER, least=0)
    clip: float | None = key(only=FIRST_ORDER, above=0)  # the gradient's greatest norm
    batch_size: int | None = key(only=FIRST_ORDER, least=1)  # None: everything in one batch

    @property
    def kind(self) -> str:
        return "own" if self.name == "own" else super().kind


@dataclass
class Trainer(Option):
    TARGETS = {"lightning": "pytorch_lightning.Trainer"}
    SHARED, OPEN = ("accelerator", "devices", "num_nodes", "max_epochs"), True

    accelerator: str = "cpu"
    devices: Any = 1
    num_nodes: int = key(1, least=1)
    max_epochs: int | None = key(2000, least=-1)  # Gauss-Newton stops when it has converged


@dataclass
class Logger(Option):
    TARGETS = {
        "csv": "pytorch_lightning.loggers.CSVLogger",
        "tensorboard": "pytorch_lightning.loggers.TensorBoardLogger",
        "wandb": "pytorch_lightning.loggers.WandbLogger",
    }
    OPEN = True

    name: str | None = None  # of the logger's folder, or of the run in wandb
    project: str = key("polyode", ("wandb",))
    entity: str | None = key(only=("wandb",))
    group: str | None = key(only=("wandb",))  # None: the sweep's folder
    offline: bool = key(False, ("wandb",))


@dataclass
class Callbacks(Option):
    """Each further key is one callback."""

    SHARED = ("progress", "every_seconds")

    progress: bool = True
    every_seconds: float | None = key(30.0, least=0)  # between logs of the current model; None: only at the end


@dataclass
class Figures:
    enabled: bool = True
    until: float | None = key(above=0)  # the end of the forecast that is compared with a simulated system's truth
    fields: list[str] = key([])  # regions on which to draw the field: "data", "wide", or a half-width about zero
    field_error: bool = False
    start: list[float] | None = None  # of an orbit that the model was not trained on
    animate: bool = False
    compare: list[str] = key([])  # run folders whose models are drawn beside this one


@dataclass
class Prior:
    required: list[str] = key([])
    forbidden: list[str] = key([])
    fixed: list[str] = key([])
    positive: list[str] = key([])
    negative: list[str] = key([])
    conserved: list[str] = key([])
    equations: list[str] = key([])
    bounds: Any = None
    guesses: Any = None  # a mapping; declared as one, it would refuse names that it did not already hold
    starts: Any = None
    start_time: float | None = None
    doses: Any = None
    varying: list[str] = key([])
    separate: list[str] = key([])


@dataclass
class Settings:
    """A new key needs a line here, and one in `plan` if it changes the fit."""

    seed: int = key(0, least=0, most=2**32 - 1)
    ckpt_path: str | None = None
    weights_from: str | None = None
    prune: bool = True
    features: list[str] = key([])
    laws: Any = "auto"  # or a list of names
    order: int = key(1, choices=(1, 2))
    structure: str | None = key(choices=("populations", "reactions"))
    discrete: bool = False
    noise: Any = "auto"  # or a mapping by column
    outliers: bool = True
    tuning: Any = None  # a mapping
    hidden: Any = key("auto", choices=("auto", 0, 1, 2))
    exports: list[str] = key([], choices=tuple(EXPORTS))
    prior: Prior = field(default_factory=Prior)
    data: Data = field(default_factory=Data)
    model: Model = field(default_factory=Model)
    solver: Solver = field(default_factory=Solver)
    objective: Objective = field(default_factory=Objective)
    optimizer: Optimizer = field(default_factory=Optimizer)
    scheduler: Option = field(default_factory=Option)
    trainer: Trainer = field(default_factory=Trainer)
    logger: Logger = field(default_factory=Logger)
    callbacks: Callbacks = field(default_factory=Callbacks)
    report: Option = field(default_factory=Option)
    figures: Figures = field(default_factory=Figures)

    @property
    def first_order(self) -> bool:
        return self.optimizer.kind != "gauss_newton"
