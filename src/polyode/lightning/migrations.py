"""Checkpoints of version 0.1.0, whose Adam was not `torch.optim`'s, brought up to the present format."""

from typing import Any

import numpy as np
import torch

from polyode.io import storage
from polyode.io.decoding import decode_transition
from polyode.lightning.blow_ups import RejectBlowUps
from polyode.lightning.trained import NETWORKS
from polyode.results.equations import Equations
from polyode.symbolic import parse


def migrated_network(old: dict[str, Any]) -> dict[str, Any]:
    """As `TrainedNetwork.to_plain` gives it."""
    arguments, (states, inputs, time) = dict(old["arguments"]), old["names"]
    variables, rows, first, gain = (arguments.pop(name) for name in ("variables", "states", "unused", "gain"))
    arguments |= {"in_features": variables - first, "out_features": rows}
    features = tuple(parse(text, [*states, *inputs, time]) for text in old["features"])
    nothing = np.zeros((1, variables), dtype=int), np.zeros((rows, 1))
    transition = decode_transition({"kind": "function" if first else "flow", "step": 1})
    known = Equations(
        states, *nothing, inputs, old["interpolation"], features, time, old["time_unit"], transition=transition
    )
    return {
        "kind": old["kind"],
        "arguments": arguments,
        "weights": NETWORKS[old["kind"]](**arguments).state_dict() | old["weights"],
        "known": storage.to_text(known),
        "units": [*old["units"][:4], old["units"][3]],
        "place": (range(first, variables), range(rows), gain),
    }


def migrate_training(checkpoint: dict[str, Any], module: Any) -> None:
    """Fills in what Lightning restores: the weights, the optimizer, the scheduler, the callback and the counters."""
    old, saved, steps = checkpoint.pop("descent"), checkpoint["state_dict"], checkpoint["steps"]
    steps, weights = min(steps, old["taken"]), module.state_dict()
    for name in weights:
        weights[name] = saved.get(name, saved.get(f"objective.flow.{name.removeprefix('field.')}", weights[name]))
    if "solver._extra_state" in weights:
        stiff, counts = saved["objective.flow._extra_state"] == "radau", saved["objective.flow.counts"]
        weights["solver._extra_state"] = {"stiff": stiff, "counts": counts}

    (optimizer,), (schedule,) = module.configure_optimizers()
    group, scheduler = optimizer.param_groups[0], schedule["scheduler"]
    moments = (old[name].split([weight.numel() for weight in group["params"]]) for name in ("mean", "square"))
    for weight, mean, square in zip(group["params"], *moments):
        moved = {"exp_avg": mean.view_as(weight), "exp_avg_sq": square.view_as(weight)}
        optimizer.state[weight] = moved | {"step": torch.tensor(float(old["updates"]))}
    scheduler.last_epoch, group["lr"] = steps, group["lr"] * scheduler.lr_lambdas[0](steps)

    loop, batches = checkpoint["loops"]["fit_loop"], module.trainer.num_training_batches
    epochs, within = divmod(steps, batches)
    of_epochs = dict.fromkeys(("ready", "started"), epochs + bool(within)) | {"processed": epochs, "completed": epochs}
    loop["epoch_progress"] = {"total": of_epochs, "current": of_epochs}
    for scope, number in {"total": steps, "current": within}.items():
        loop["epoch_loop.batch_progress"][scope] = dict.fromkeys(of_epochs, number)
    loop["epoch_loop.automatic_optimization.optim_progress"]["optimizer"]["step"]["total"]["completed"] = steps
    checkpoint.update(
        state_dict=weights,
        optimizer_states=[optimizer.state_dict()],
        lr_schedulers=[scheduler.state_dict()],
        callbacks={RejectBlowUps().state_key: old},
        counters=(old["loss"], (steps - 1) % max(50, batches) + 1, 1.0),
    )
