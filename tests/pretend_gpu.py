"""A device that computes on the CPU, but keeps apart from it as a GPU does.

Its tensors say that they are on "meta". They mix with none of the CPU's, and NumPy cannot see them.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

DEVICE = torch.device("meta")
aten = torch.ops.aten
_BETWEEN_DEVICES = aten.copy_.default, aten._to_copy.default


class Held(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset()}
        self = cls._make_wrapper_subclass(
            cls, values.shape, dtype=values.dtype, device=DEVICE, **layout
        )
        self.held = values
        return self

    def tolist(self):
        return self.held.tolist()

    def __deepcopy__(self, memo):
        copy = Held(self.held.clone())
        return (
            torch.nn.Parameter(copy, self.requires_grad)
            if isinstance(self, torch.nn.Parameter)
            else copy
        )

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return _call(func, args, kwargs or {})


class PretendGpu(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.used = set()  # The names of the operations that ran on it.

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = _call(func, args, kwargs or {})
        if any(isinstance(each, Held) for each in tree_leaves(args)):
            self.used.add(func.overloadpacket.__name__)
        return result


def _call(func, args, kwargs):
    tensors = [each for each in tree_leaves((args, kwargs)) if torch.is_tensor(each)]
    held = {id(each.held): each for each in tensors if isinstance(each, Held)}
    if held and func not in _BETWEEN_DEVICES:
        checked = args[:1] if func is aten.index.Tensor else tensors  # Indices may be the CPU's.
        assert all(isinstance(each, Held) or not each.ndim for each in checked), func
    stays = kwargs["device"] == DEVICE if kwargs.get("device") else bool(held)
    if func is aten.copy_.default:
        stays = isinstance(args[0], Held)
    if kwargs.get("device") == DEVICE:
        kwargs = kwargs | {"device": torch.device("cpu")}
    args, kwargs = tree_map(lambda each: getattr(each, "held", each), (args, kwargs))
    result = func(*args, **kwargs)

    def wrapped(each):
        if not (stays and torch.is_tensor(each)):
            return each
        return held[id(each)] if id(each) in held else Held(each)

    return tree_map(wrapped, result)
