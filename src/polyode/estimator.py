"""The Python interface. torch and Lightning are imported by `fit` alone, pandas and matplotlib when they are used."""

from __future__ import annotations

import html
import inspect
import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from polyode.data.arrays import from_arrays
from polyode.data.names import unknown
from polyode.data.trajectories import Trajectories
from polyode.errors import DoubtWarning, InputError
from polyode.imports import heavy_imports
from polyode.io import storage
from polyode.io.exports import export
from polyode.io.report import typeset
from polyode.models.simulation import by_name
from polyode.results import scoring, text
from polyode.results.equations import Equations
from polyode.results.forecast import Forecast, forecast
from polyode.results.records import as_record
from polyode.results.review import review, with_ladder
from polyode.results.starts import Simulator

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame
    from sympy import Expr

    from polyode.models.prior import Prior


class Unavailable(InputError, AttributeError):
    """The model is not fitted, or has no equations. Like scikit-learn's NotFittedError, it makes `hasattr` false."""


class PolyODE:
    """Finds the differential equations behind measured trajectories.

    degree: of the polynomials, or "auto" for the evidence to pick.
    features: further variables, such as "sin(x)".
    order: 2 finds x'' from positions alone.
    structure: None, "populations" or "reactions".
    prior: a `Prior`, with what is known about the terms.
    solver: "auto", an explicit tableau's name, or "radau".
    device: "cpu", or a torch device such as "cuda".
    """

    _simulator: Simulator | None = None
    _data: Trajectories | None = None
    _score: scoring.Score | None = None  # on those data
    _search: tuple[Any, Any] | None = None  # the finished fit, kept until the ladder has been drawn from it

    def __init__(
        self,
        degree: int | str = "auto",
        *,
        features: Sequence[str] = (),
        order: int = 1,
        structure: str | None = None,
        prior: Prior | None = None,
        solver: str = "auto",
        device: str = "cpu",
    ) -> None:
        self.degree, self.features, self.order, self.structure = degree, features, order, structure
        self.prior, self.solver, self.device = prior, solver, device

    def fit(
        self,
        x: Any,
        t: Any = None,
        u: Any = None,
        feature_names: Sequence[str] | None = None,
        *,
        input_names: Sequence[str] | None = None,
        errors: Any = None,
        exact_start: bool = False,
        interpolation: str | Sequence[str] = "auto",
        replicates: bool = False,
    ) -> Self:
        """`x` is an array (time, state), a DataFrame or a list of either; `t` is times, a step or a column's name.

        `errors` are known standard deviations, or "shared" for one unknown level. Doubts come as `DoubtWarning`s.
        """
        from polyode.inference.method import Method
        from polyode.models.build import candidates

        shared = isinstance(errors, str) and errors == "shared"
        method = Method(solver=self.solver, shared_noise=shared)
        data = from_arrays(
            x, t, u, feature_names, input_names, None if shared else errors, exact_start, interpolation, replicates
        )
        model = candidates(data, self.degree, self.features, self.order, self.structure, self.prior)

        with heavy_imports():
            from polyode.lightning.discover import discover
            from polyode.selection.conclusion import conclude

        search = discover(data, model, method, self.device)
        self._simulator, self._data, self._search, self._score = review(conclude(*search), data), data, search, None
        for doubt in self.equations_.doubts:
            warnings.warn(doubt.message, DoubtWarning, stacklevel=2)
        return self

    @property
    def model_(self) -> Simulator:
        """What was fitted or loaded: equations, or a network."""
        if self._simulator is None:
            raise Unavailable("This PolyODE is not fitted. Call fit(x, t) first.")
        return self._simulator

    @property
    def equations_(self) -> Equations:
        if not isinstance(self.model_, Equations):
            raise Unavailable("This model is a network with no equations. It can predict, simulate, score and plot.")
        return self.model_

    @property
    def size(self) -> int:
        """The number of terms."""
        return self.equations_.size

    @property
    def evidence(self) -> float:
        """The natural log of the odds against the chosen model: 0 for it, and negative for an alternative."""
        return self.equations_.evidence

    @property
    def simulation_error(self) -> float:
        """On the training data: RMSE over each state's standard deviation, averaged."""
        known = getattr(self.model_, "simulation_error", None)
        return self.evaluate().error if known is None else known

    def print(self, precision: int | None = None, **options: Any) -> None:
        """With `precision` significant digits or, by default, as many as the data support."""
        print("\n".join(text.lines(self.equations_, precision)), **options)

    def equations(self, precision: int | None = None) -> list[str]:
        """Each state's right-hand side, as text."""
        return text.right_sides(self.equations_, precision)

    def latex(self, precision: int | None = None) -> str:
        return text.latex(self.equations_, precision)

    def sympy(self) -> dict[str, Expr]:
        """Each state's right-hand side, by its name."""
        return self.equations_.sympy()

    def coefficients(self) -> np.ndarray:
        """(state, term), with the terms of `get_feature_names`."""
        return self.equations_.coefficients.copy()

    def get_feature_names(self) -> list[str]:
        return text.monomials(self.equations_)

    def summary(self) -> DataFrame:
        """A row for each term, with its 95% interval and the probability that it belongs."""
        from polyode.results import tables

        return tables.summary(self.equations_)

    def constants(self) -> DataFrame:
        """A row for each constant of a given model, or for each reaction."""
        from polyode.results import tables

        return tables.constants(self.equations_)

    def alternatives(self) -> Ladder:
        """The best model of each size, and close rivals, this one included. The first call fits them."""
        whole = self._with_ladder()
        return Ladder(self._holding(rung) for rung in whole.alternatives or [whole])

    def predict(self, x: Any, u: Any = None, t: Any = 0.0) -> Any:
        """The rates at states `x`, as an array (point, state), or a list of them for a list of trajectories."""
        model = self.model_
        if isinstance(x, list) and x and np.ndim(x[0]) == 2:
            inputs, times = (each if isinstance(each, list) else [each] * len(x) for each in (u, t))
            return [self.predict(*run) for run in zip(x, inputs, times)]
        if u is None and model.inputs and set(model.inputs) <= set(getattr(x, "columns", ())):
            u = x
        return model.rates(by_name(x, list(model.states)), by_name(u, list(model.inputs)), t)

    def simulate(self, x0: Any, t: Any, u: Any = None) -> np.ndarray:
        """(time, state) from one start, or (start, time, state) from rows of them. NaN after a blow-up, which warns."""
        return self.model_.simulate(x0, t, u)

    def forecast(self, t: Any, u: Any = None, *, seed: int = 0) -> Forecast:
        """The first trajectory at times after its end: `.values`, and a 95% band from `.low` to `.high`."""
        return forecast(self.equations_, t, u, seed)

    def score(self, x: Any = None, t: Any = None, u: Any = None, *, replicates: bool = False) -> float:
        """R² of the trajectories simulated from fitted starts. Without `x`, on the training data."""
        return self.evaluate(x, t, u, replicates=replicates).r2

    def evaluate(self, x: Any = None, t: Any = None, u: Any = None, *, replicates: bool = False) -> scoring.Score:
        """As `score`, with `.r2`, the simulation `.error`, and the `.window_error` over short windows."""
        if x is not None:
            return scoring.score(self.model_, self._record(x, t, u, replicates))
        self._score = self._score or scoring.score(self.model_, self._record(x, t, u, replicates))
        return self._score

    def plot(
        self, x: Any = None, t: Any = None, u: Any = None, *, replicates: bool = False, until: float | None = None
    ) -> Figure:
        """The data, the fit and the forecast up to `until`. Without `x`, the training data."""
        from polyode.figures.fit import fit_figure

        model, data = self.model_, self._record(x, t, u, replicates)
        score = self.evaluate() if x is None else scoring.score(model, data)
        if x is not None and isinstance(model, Equations):  # its last states and outliers are another record's
            ends = score.runs[0].simulated[-1:]
            model = replace(model, noise=None, ends=ends if len(data) == 1 else None, covariance=None)
        return fit_figure(model, data, score, until=until)

    def save(self, path: str | os.PathLike) -> None:
        """As JSON, with the intervals and the alternatives, and without the data."""
        storage.save(self._with_ladder(), path)

    def export(self, format: str, path: str | os.PathLike | None = None) -> str:
        """The equations as "python", "torch", "latex", "julia", "matlab" or "sbml". Also writes `path`, if given."""
        return export(self.equations_, format, path)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: Any) -> Self:
        for name in params.keys() - self.get_params().keys():
            raise InputError(unknown("parameter", name, self.get_params()))
        vars(self).update(params)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return self._simulator is not None

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags  # only scikit-learn calls this

        return Tags(estimator_type=None, target_tags=TargetTags(required=False))

    def __getstate__(self) -> dict[str, Any]:
        """Without tensors, and with the samples of an input's function in its place."""
        if self._search:
            self._with_ladder()
        data = self._data and replace(self._data, inputs=tuple(replace(u, function=None) for u in self._data.inputs))
        return {**vars(self), "_data": data, "_score": None}

    def __repr__(self) -> str:
        defaults = PolyODE().get_params()
        changed = [f"{name}={value!r}" for name, value in self.get_params().items() if value != defaults[name]]
        return f"PolyODE({', '.join(changed)})"

    def _repr_html_(self) -> str | None:
        if not isinstance(self._simulator, Equations):
            return None
        return typeset(self._simulator) + "".join(f"<p>{html.escape(d.message)}</p>" for d in self._simulator.doubts)

    def _repr_latex_(self) -> str | None:
        return f"$${self.latex()}$$" if isinstance(self._simulator, Equations) else None

    def _holding(self, model: Simulator) -> PolyODE:
        twin = PolyODE(**self.get_params())
        twin._simulator, twin._data = model, self._data
        return twin

    def _with_ladder(self) -> Equations:
        if self._search and self._data:
            from polyode.selection.conclusion import ladder

            self._simulator = with_ladder(self.equations_, self.evaluate(), ladder(*self._search), self._data)
            self._search = None
        return self.equations_

    def _record(self, x: Any, t: Any, u: Any, replicates: bool) -> Trajectories:
        """The training data, or other data with their columns in the model's order."""
        model = self.model_
        if x is not None:
            repeated = self._data is not None and any((np.diff(times) == 0).any() for times in self._data.times)
            return as_record(model, x, t, u, replicates or repeated)
        if self._data is None:
            raise Unavailable("A loaded model holds no data. Give x and t.")
        return self._data


class Ladder(list[PolyODE]):
    """Fitted models, from the smallest. Each has a `size`, an `evidence` and a `simulation_error`."""

    def table(self) -> DataFrame:
        from polyode.results import tables

        return tables.ladder([model.equations_ for model in self])

    def __repr__(self) -> str:
        return self.table().to_string(float_format="{:.3g}".format)

    def _repr_html_(self) -> str:
        return self.table().to_html(float_format="{:.3g}".format)


def load(path: str | os.PathLike) -> PolyODE:
    """A fitted model, from a file that `save` wrote, a run folder or a checkpoint."""
    path = Path(path)
    if path.suffix == ".ckpt" or (path.is_dir() and not (path / storage.FILE_NAME).exists()):
        from polyode.lightning.checkpoints import load_network

        return PolyODE()._holding(load_network(path))
    return PolyODE()._holding(storage.load(path))
