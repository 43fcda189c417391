"""Our Adam on the segments of some data, as the command builds it."""

from polyode.data.trajectories import Trajectories
from polyode.fields.mlp import MLP
from polyode.fields.pinet import PiNet
from polyode.fields.variables import VariableMap
from polyode.fitting.descent.first_order import Descent, Schedule
from polyode.fitting.descent.flows import TableauFlow
from polyode.fitting.descent.objectives import Windows, typical_rate
from polyode.fitting.samples import Samples
from polyode.knowledge.build import variables_of


def descent_of(
    data: Trajectories,
    kind: type[PiNet | MLP],
    schedule: Schedule,
    substeps: int = 1,
    device: str = "cpu",
    **shape: object,
) -> Descent:
    """With `substeps` of the classical Runge-Kutta method. `shape` has the network's own arguments."""
    variables = variables_of(data)
    samples = Samples.of(data, variables, device)
    network = kind(len(variables), len(variables), gain=typical_rate(samples), **shape).to(device)
    flow = TableauFlow(network, VariableMap(variables, samples.units), samples.segments, "rk4", substeps)
    return Descent(Windows.segments(flow, samples), schedule)
