"""The Python interface. torch is imported by `fit` alone, pandas and matplotlib when they are used."""

from __future__ import annotations

import html
import inspect
import os
import sys
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from polyode.data.arrays import from_arrays
from polyode.data.names import as_list, unknown
from polyode.data.rows import is_shared
from polyode.data.trajectories import Trajectories
from polyode.errors import DoubtWarning, InputError
from polyode.fitted import Fitted
from polyode.imports import heavy_imports
from polyode.io import storage
from polyode.io.exports import export
from polyode.io.report import typeset
from polyode.models.laws import checked_laws
from polyode.models.prior import Prior
from polyode.models.simulation import by_name
from polyode.models.transitions import Map, Transition
from polyode.results import scoring, text
from polyode.results.equations import Equations
from polyode.results.forecast import Forecast, forecast
from polyode.results.records import as_record
from polyode.results.review import review
from polyode.results.starts import Simulator
from polyode.results.suggestion import suggest
from polyode.symbolic.evaluation import with_sympy_extremes

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame
    from sympy import Expr


class Unavailable(InputError, AttributeError):
    """The model is not fitted, or has no equations. Like scikit-learn's NotFittedError, it makes `hasattr` false."""


class PolyODE:
    """Finds the differential equations behind measured trajectories.

    Parameters
    ----------
    degree : int or "auto"
        The highest degree of a term. On "auto" the evidence picks it.
    features : list of str
        Further variables, such as "sin(x)". In one such as "x/(K + x)", a name that is no column is a constant to fit.
    laws : "auto" or list of str
        The laws to try beside polynomials, such as "saturation" or "sine"; () for none. "auto" is all of them, or none
        if a degree, an order or a structure is given.
    order : 1 or 2
        2 finds x'' from positions alone.
    structure : None, "populations" or "reactions"
        Makes each rate a multiple of its own state, or a sum of mass-action reactions.
    prior : Prior or dict
        What is known about the terms, or the equations with unknown constants.
    discrete : bool
        Finds a map, x(k+1) = f(x(k)), in place of a differential equation.
    noise : str or dict
        The form of the measurement errors, for all columns or by column: "additive", "proportional", "log" or
        "counts". With "auto", the evidence chooses.
    hidden : int or "auto"
        How many unmeasured states to add. "auto" adds up to two where the evidence pays for them, and none if a degree,
        an order, a structure or a whole model is given.
    outliers : bool
        Whether a lone wild value may be set aside.
    solver : str
        "auto", an explicit tableau's name, or "radau".
    device : str
        "cpu", or a torch device such as "cuda".
    tuning : dict
        For experiments on the method itself: other values for the fields of `polyode.inference.tuning.Tuning`.
    """

    _fitted: Fitted | None = None
    _layout: dict[str, Any] | None = None  # of the table that was fitted, and so of those to be scored

    def __init__(
        self,
        degree: int | str = "auto",
        *,
        features: Sequence[str] = (),
        laws: str | Sequence[str] = "auto",
        order: int = 1,
        structure: str | None = None,
        prior: Prior | None = None,
        discrete: bool = False,
        noise: str | Mapping[str, str] = "auto",
        hidden: int | str = "auto",
        outliers: bool = True,
        solver: str = "auto",
        device: str = "cpu",
        tuning: Mapping[str, float] | None = None,
    ) -> None:
        self.degree, self.features, self.order, self.structure = degree, features, order, structure
        self.prior, self.discrete, self.solver, self.device = prior, discrete, solver, device
        self.laws, self.hidden, self.noise, self.outliers, self.tuning = laws, hidden, noise, outliers, tuning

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
        group: str | Sequence[str] | None = None,
        variable: str | None = None,
        value: str | None = None,
        layout: str = "auto",
        where: dict[str, Any] | None = None,
        window: Sequence[float | None] | None = None,
    ) -> Self:
        """Fits the equations to one run or several. Each doubt about them comes as a `DoubtWarning`.

        Parameters
        ----------
        x : array (time, state), DataFrame, or a list of either
            The measurements. NaN is a value that was not measured.
        t : array, list of arrays, float or str
            The times, the step between them, or a column's name. A DataFrame's time is found without it.
        u : array, function of time, list of these, or list of str
            The inputs: samples, constants, a function, or columns' names.
        feature_names, input_names : list of str
            The names of the states and of the inputs.
        errors : float, list, dict, array or "shared"
            Known standard deviations: one, one for each state, or one for each value. "shared" estimates one level.
        exact_start : bool
            Whether each run's first row has no error.
        interpolation : str or list of str
            How an input's samples are joined: "auto", "hold", "linear" or "cubic".
        replicates : bool
            Whether rows that share a time are repeated measurements of one run.
        group : str or list of str
            The columns of a DataFrame that tell runs apart.
        variable, value : str
            A long DataFrame's column of names, and its column of values.
        layout : str
            "columns" if each column is a state, "runs" if each is a run of one state, "rows" if time runs across.
        where : dict
            Keeps a DataFrame's rows that have this value, or one in this list, in each of these columns.
        window : pair of floats
            The first and last time to fit. Either may be None.
        """
        from polyode.inference.method import Method
        from polyode.inference.tuning import Tuning
        from polyode.models.build import build_model

        shared = is_shared(errors)
        method = Method(
            laws=checked_laws(self.laws),
            solver=self.solver,
            shared_noise=shared,
            noise=self.noise,
            hidden=self.hidden,
            outliers=bool(self.outliers),
            tuning=Tuning.of(self.tuning),
        )
        data = from_arrays(
            x, t, u, feature_names, input_names, errors, exact_start, interpolation, replicates,
            group=group, variable=variable, value=value, layout=layout, where=where, window=window,
            doses=Prior.of(self.prior).dose_inputs,
        )  # fmt: skip
        self._layout = {"group": group, "variable": variable, "value": value, "layout": layout}
        transition = Map() if self.discrete else Transition()
        model = build_model(data, self.degree, self.features, self.order, self.structure, self.prior, transition)

        with heavy_imports("torch"):
            from polyode.inference.device import find_device
            from polyode.inference.problem import Problem
            from polyode.selection.conclusion import conclude, ladder
            from polyode.selection.loop import run

        state = run(problem := Problem.build(data, model, method, find_device(self.device)))
        self._fitted = Fitted(review(conclude(problem, state), data), data, partial(ladder, problem, state))
        for doubt in self.equations_.doubts:
            warnings.warn(doubt.message, DoubtWarning, stacklevel=2)
        return self

    @property
    def model_(self) -> Simulator:
        """What was fitted or loaded: equations, or a network."""
        return self._result.model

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
    def log_likelihood(self) -> float | None:
        """At the fitted constants, in the data's units, with the states and what varies integrated out.

        None for data so large that they were fitted in parts, and for the objective "segments".
        """
        return self.equations_.log_likelihood

    @property
    def log_evidence(self) -> float | None:
        """As `log_likelihood`, with the constants integrated out too. `compare` turns it into odds."""
        return self.equations_.log_evidence

    @property
    def simulation_error(self) -> float:
        """On the training data: RMSE over each state's standard deviation, averaged."""
        known = getattr(self.model_, "simulation_error", None)
        return self.evaluate().error if known is None else known

    def print(self, precision: int | None = None, **options: Any) -> None:
        """Prints the equations, and then what was inferred about the noise and any values that were set aside.

        Parameters
        ----------
        precision : int
            Significant digits. By default, as many as the data support.
        **options
            Those of Python's `print`, such as `file`.
        """
        encoding = getattr(options.get("file") or sys.stdout, "encoding", None) or "utf-8"
        shown = "\n".join([*text.lines(self.equations_, precision), *self.equations_.findings])
        print(shown.encode(encoding, "backslashreplace").decode(encoding), **options)

    def equations(self, precision: int | None = None) -> list[str]:
        """Each state's right-hand side, as text.

        Parameters
        ----------
        precision : int
            Significant digits. By default, as many as the data support.
        """
        return text.right_sides(self.equations_, precision)

    def latex(self, precision: int | None = None) -> str:
        """The equations as an `aligned` environment.

        Parameters
        ----------
        precision : int
            Significant digits. By default, as many as the data support.
        """
        return text.latex(self.equations_, precision)

    def sympy(self) -> dict[str, Expr]:
        """Each state's right-hand side, by its name."""
        return {state: with_sympy_extremes(rate) for state, rate in self.equations_.sympy().items()}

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
        """A row for each constant of a given model, or for each reaction.

        `between` is the standard deviation among runs: of the log, if the constant's sign is known.
        """
        from polyode.results import tables

        return tables.constants(self.equations_)

    def runs(self) -> DataFrame:
        """A row for each run: its own constants and its start, each with its 95% interval.

        The columns are `run`, then `k`, `k_low` and `k_high` for a constant k, and `x_start`, `x_start_low` and
        `x_start_high` for a state x.
        """
        from polyode.results import tables

        return tables.runs(self.equations_)

    def alternatives(self) -> Ladder:
        """The best model of each size, and close rivals, this one included. The first call fits them."""
        whole = self._with_ladder()
        return Ladder(self._holding(rung) for rung in whole.alternatives or [whole])

    def predict(self, x: Any, u: Any = None, t: Any = 0.0) -> Any:
        """The right-hand sides, as an array (point, state), or a list of them for a list of runs.

        Parameters
        ----------
        x, u, t : arrays
            The states, the inputs and the times at which to take them.
        """
        model = self.model_
        if isinstance(x, list) and x and np.ndim(x[0]) == 2:
            inputs, times = (each if isinstance(each, list) else [each] * len(x) for each in (u, t))
            return [self.predict(*run) for run in zip(x, inputs, times)]
        if u is None and model.inputs and set(model.inputs) <= set(getattr(x, "columns", ())):
            u = x
        return model.rates(by_name(x, list(model.states)), by_name(u, list(model.inputs)), t)

    def simulate(self, x0: Any, t: Any, u: Any = None) -> np.ndarray:
        """The states, then any observations: (time, output), or (start, time, output).

        Constants that differ between runs have the population's values. After a blow-up, which warns, it is NaN.

        Parameters
        ----------
        x0 : array
            Every state at `t[0]`, before any dose there, or rows of such starts. It may leave out the hidden states or
            those with a declared start, or be None. What is left out starts as declared, or else as in the first run,
            and the start is then at `start_time` if the model has one.
        t : array
            The times, in order.
        u : array or function of time
            The inputs: samples at the times `t`, constants, or a function. A dose is NaN where there is none.
        """
        return self.model_.simulate(x0, t, u)

    def forecast(self, t: Any, u: Any = None, *, seed: int = 0) -> Forecast:
        """The first run's future: `.values`, and a 95% band from `.low` to `.high`.

        Parameters
        ----------
        t : array
            Times from the run's end on.
        u : array or function of time
            The inputs: samples at the times `t`, constants, or a function.
        seed : int
            Of the draws that make the band.
        """
        return forecast(self.equations_, t, u, seed)

    def suggest(self, t: Any = None, u: Any = None) -> np.ndarray:
        """The start of the next run that would best tell the rival models apart: a value for each measured state.

        It lies in or near the range of the data. With no rival, it is the start that best fixes the coefficients.

        Parameters
        ----------
        t : array
            The times at which that run will be measured. By default, like those of the first run.
        u : array or function of time
            Its inputs: samples at the times `t`, constants, or a function. By default, those of the first run.
        """
        data = self._result.data
        return suggest(self._with_ladder(), t, data.inputs[0] if u is None and data and data.inputs else u)

    def score(self, x: Any = None, t: Any = None, u: Any = None, *, replicates: bool = False) -> float:
        """R² of the runs, simulated from fitted starts.

        Parameters
        ----------
        x, t, u
            A record, as for `fit`. Without `x`, the training data.
        replicates : bool
            As for `fit`.
        """
        return self.evaluate(x, t, u, replicates=replicates).r2

    def evaluate(self, x: Any = None, t: Any = None, u: Any = None, *, replicates: bool = False) -> scoring.Score:
        """As `score`, with `.r2`, the simulation `.error`, and the `.window_error` over short windows.

        With process noise, `.one_step_error` is that of predicting each row from those before it.

        Parameters
        ----------
        x, t, u
            A record, as for `fit`. Without `x`, the training data.
        replicates : bool
            As for `fit`.
        """
        record = self._record(x, t, u, replicates)
        return self._result.score if x is None else scoring.score(self.model_, record, new=True)

    def plot(
        self, x: Any = None, t: Any = None, u: Any = None, *, replicates: bool = False, until: float | None = None
    ) -> Figure:
        """A figure of the data, the fit and the forecast.

        Parameters
        ----------
        x, t, u
            A record, as for `fit`. Without `x`, the training data.
        replicates : bool
            As for `fit`.
        until : float
            The time at which the forecast ends.
        """
        from polyode.figures.fit import fit_figure

        model, data = self.model_, self._record(x, t, u, replicates)
        score = self.evaluate() if x is None else scoring.score(model, data, new=True)
        return fit_figure(model, data, score, until=until)

    def save(self, path: str | os.PathLike) -> None:
        """Writes the model as JSON, with its intervals, alternatives and parameters, and without the data.

        Parameters
        ----------
        path : path
            The file.
        """
        parameters = self.get_params() | {"prior": self.prior and asdict(Prior.of(self.prior))}
        parameters["features"] = as_list(self.features) or None
        storage.save(replace(self._with_ladder(), parameters=parameters), path)

    def export(self, format: str, path: str | os.PathLike | None = None) -> str:
        """The equations as source text for another program.

        Parameters
        ----------
        format : str
            "python", "torch", "latex", "julia", "matlab" or "sbml".
        path : path
            A file to write it to as well.
        """
        return export(self.equations_, format, path)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: Any) -> Self:
        for name in params.keys() - self.get_params().keys():
            raise InputError(unknown("parameter", name, self.get_params()))
        vars(self).update(params)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags  # only scikit-learn calls this

        return Tags(estimator_type=None, target_tags=TargetTags(required=False))

    def __repr__(self) -> str:
        defaults = PolyODE().get_params()
        changed = [f"{name}={value!r}" for name, value in self.get_params().items() if value != defaults[name]]
        return f"PolyODE({', '.join(changed)})"

    def _repr_html_(self) -> str | None:
        if not hasattr(self, "equations_"):
            return None
        return typeset(self.equations_) + "".join(f"<p>{html.escape(d.message)}</p>" for d in self.equations_.doubts)

    def _repr_latex_(self) -> str | None:
        return f"$${self.latex()}$$" if hasattr(self, "equations_") else None

    def _holding(self, model: Simulator) -> PolyODE:
        other = PolyODE(**self.get_params())
        other._fitted = Fitted(model, self._fitted.data if self._fitted else None)
        other._layout = self._layout
        return other

    def _with_ladder(self) -> Equations:
        return self.equations_ and self._result.with_ladder

    @property
    def _result(self) -> Fitted:
        if self._fitted is None:
            raise Unavailable("This PolyODE is not fitted. Call fit(x, t) first.")
        return self._fitted

    def _record(self, x: Any, t: Any, u: Any, replicates: bool) -> Trajectories:
        """The training data, or other data with their columns in the model's order."""
        model, data = self.model_, self._result.data
        if x is not None:
            repeated = data is not None and any((np.diff(times) == 0).any() for times in data.times)
            return as_record(model, x, t, u, replicates or repeated, self._layout or {})
        if data is None:
            raise Unavailable("A loaded model holds no data. Give x and t.")
        return data


class Ladder(list[PolyODE]):
    """Fitted models, from the smallest. Each has a `size`, an `evidence` and a `simulation_error`."""

    def table(self) -> DataFrame:
        from polyode.results import tables

        return tables.ladder([model.equations_ for model in self])

    def __repr__(self) -> str:
        return self.table().to_string(float_format="{:.3g}".format)

    def _repr_html_(self) -> str:
        return self.table().to_html(float_format="{:.3g}".format)


def compare(models: Mapping[str, PolyODE]) -> DataFrame:
    """Weighs models of the same data by their evidence: a row for each, by its name, with the best first.

    `odds` and `log_odds` are against the best, and `probability` is among these models, if they began as equals.

    Parameters
    ----------
    models : dict
        Fitted or loaded models, by name.
    """
    from polyode.results import tables

    if not (isinstance(models, Mapping) and models and all(isinstance(m, PolyODE) for m in models.values())):
        raise InputError('compare takes fitted models by name, as in compare({"one": a, "two": b}).')
    return tables.comparison({name: model.equations_ for name, model in models.items()})


def load(path: str | os.PathLike, network: Any = None) -> PolyODE:
    """A fitted model, with the parameters that it was fitted with.

    Parameters
    ----------
    path : path
        A file that `save` wrote, a run folder or a checkpoint.
    network : nn.Module
        For the checkpoint of your own network: one of the same shape, a copy of which takes the weights.
    """
    path = Path(path)
    if path.suffix == ".ckpt" or (path.is_dir() and not (path / storage.FILE_NAME).exists()):
        from polyode.lightning.checkpoints import load_model

        model = load_model(path, network)
    else:
        model = storage.load(path)
    saved = {name: value for name, value in getattr(model, "parameters", {}).items() if value is not None}
    if "prior" in saved:
        saved["prior"] = Prior.of(saved["prior"])
    return PolyODE().set_params(**saved)._holding(model)
