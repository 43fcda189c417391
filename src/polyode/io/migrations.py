"""Saved files of earlier formats, brought up to the present one."""

from typing import Any

FORMAT = 2


def migrated(model: Any, version: int) -> Any:
    """One model's part of equations.json. What is damaged is passed on, for the decoder to name."""
    if version == 1 and isinstance(model, dict):
        model = model | {"transition": {"kind": "function" if model.get("static") is True else "flow", "step": 1}}
        if isinstance(noise := model.get("noise"), dict):
            model["noise"] = noise | {"process_noise": noise.get("drift")}
    return model
