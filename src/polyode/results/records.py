"""Data that a fitted model is to be compared with."""

from typing import Any

from polyode.data.arrays import from_arrays
from polyode.data.names import as_list, listing
from polyode.data.trajectories import Trajectories
from polyode.errors import InputError
from polyode.results.starts import Simulator


def as_record(model: Simulator, x: Any, t: Any, u: Any, replicates: bool, layout: dict[str, Any]) -> Trajectories:
    """With the columns in the model's order, and its rules for time and inputs.

    `layout` holds the arguments that described the fitted table. They apply if `x` has the columns that they name.
    """
    names = getattr(model, "columns", model.states)
    columns = set(getattr(x[0] if isinstance(x, list | tuple) and x else x, "columns", ()))
    if columns & set(names) and not columns >= set(names):
        raise InputError(f"x lacks {listing(set(names) - columns)}. Fill a state that was not measured with NaN.")
    if u is not None and not model.inputs:
        raise InputError("This model has no inputs: omit u.")
    if not {*as_list(layout.get("group")), *as_list(layout.get("variable"))} <= columns:
        layout = {}
    time = getattr(model, "time", None)
    doses = {symbol.name for amount in getattr(model, "doses", {}).values() for symbol in amount.free_symbols}
    return from_arrays(
        x, time if t is None and time in columns else t, u, names, model.inputs,
        interpolation=getattr(model, "interpolation", ()) or "auto",
        replicates=replicates, check=False, time_unit=getattr(model, "time_unit", "") or None, doses=doses, **layout,
    )  # fmt: skip
