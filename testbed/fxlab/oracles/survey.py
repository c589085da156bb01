"""What a run meets on its way: values that aren't finite, and quantization."""

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

_SCALES = ("scale", "scales")


class Survey(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.meets_non_finite = False
        self.step = 0.0  # the largest scale that it quantizes or dequantizes by
        self.exceeds_limits = False  # it dequantizes an integer that lies outside the call's own limits

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if "quantize" in func.name():
            named = dict(zip((argument.name for argument in func._schema.arguments), args)) | (kwargs or {})
            scales = [torch.as_tensor(named[name]).max() for name in _SCALES if named.get(name) is not None]
            self.step = max([self.step, *map(float, scales)])
            if "dequantize" in func.name() and {"quant_min", "quant_max"} <= named.keys():
                integers = args[0].double()
                self.exceeds_limits |= bool(((integers < named["quant_min"]) | (integers > named["quant_max"])).any())
        if "empty" not in func.name() and not self.meets_non_finite:
            floats = [x for x in tree_leaves((args, result)) if isinstance(x, torch.Tensor) and x.is_floating_point()]
            self.meets_non_finite = any(not x.isfinite().all() for x in floats if x.element_size() > 1)
        return result
