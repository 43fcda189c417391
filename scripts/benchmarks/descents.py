"""Our Adam on the segments of some data, as the command builds it."""

from polyode.data.trajectories import Trajectories
from polyode.inference.samples import Samples
from polyode.lightning.first_order import Descent, Schedule
from polyode.lightning.flows import TableauFlow
from polyode.lightning.objectives import Windows, typical_rate
from polyode.models.build import build_model
from polyode.terms.mlp import MLP
from polyode.terms.pinet import PiNet
from polyode.terms.variables import VariableMap


def descent_of(
    data: Trajectories,
    kind: type[PiNet | MLP],
    schedule: Schedule,
    substeps: int = 1,
    device: str = "cpu",
    **shape: object,
) -> Descent:
    """With `substeps` of the classical Runge-Kutta method. `shape` has the network's own arguments."""
    variables = build_model(data, 1)
    samples = Samples.of(data, variables, device)
    network = kind(len(data.names), len(data.names), gain=typical_rate(samples), **shape).to(device)
    flow = TableauFlow(network, VariableMap(variables, samples.units), samples.segments, "rk4", substeps)
    return Descent(Windows.segments(flow, samples), schedule)
