"""A stand-in for a GPU: tensors that compute on the CPU, but obey CUDA's rules on mixing devices."""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

CUDA = torch.device("cuda:99")  # no real one, with which it would share the caches that go by device
# What makes the host wait for a GPU: reading a value, a result whose size depends on values, or an upload.
WAITING = {"cpu", "item", "tolist", "__bool__", "__float__", "__int__", "nonzero", "bincount", "unique", "new_tensor"}
waits = []


def _is_mask(index):
    with torch._C.DisableTorchFunctionSubclass():
        return index.dtype == torch.bool


class OnGpu(torch.Tensor):
    device, is_cpu = CUDA, False

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert a cuda tensor to numpy")
        waits.extend([name] * (name in WAITING))
        indices = tree_leaves(args[1]) if name in ("__getitem__", "__setitem__") else []
        arrays = [index for index in indices if getattr(index, "ndim", 0)]
        waits.extend("upload" if type(x) is not cls else "mask" for x in arrays if type(x) is not cls or _is_mask(x))
        strays = [x for x in tree_leaves((args, kwargs)) if type(x) is torch.Tensor and x.dim()]
        if indices:  # a host's tensor may index a GPU's, and be copied into a slice of it
            strays = [x for x in strays if arrays and any(x is y for y in (args[0], *args[2:]))]
        if strays:
            raise RuntimeError(f"{name} expected all tensors to be on the same device")
        with torch._C.DisableTorchFunctionSubclass():
            result = func(*args, **kwargs)
            return tree_map_only(torch.Tensor, lambda x: x.as_subclass(torch.Tensor if name == "cpu" else cls), result)


class pretend_gpu(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if torch.device(kwargs.get("device") or "cpu").type != "cuda":
            return func(*args, **kwargs)
        waits.extend(["upload"] * (func is torch.as_tensor))
        return func(*args, **kwargs | {"device": "cpu"}).as_subclass(OnGpu)
