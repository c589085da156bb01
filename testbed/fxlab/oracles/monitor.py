"""What a run meets on its way: values that aren't finite, quantization, and calls that have no one right result."""

from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from fxlab.oracles.rounding.operators import by_name

_SCALES = ("scale", "scales")
_WRITTEN_VALUES = {"index_put": "values", "index_copy": "source", "scatter": "src"}  # each operator's name for them


def _exceeds_limits(operator: str, named: dict[str, Any]) -> bool:
    lowest, highest = named.get("quant_min"), named.get("quant_max")
    if "dequantize" not in operator or lowest is None or highest is None:
        return False
    integers = next(iter(named.values())).double()
    return bool(((integers < lowest) | (integers > highest)).any())


def _overwrites_twice(operator: str, named: dict[str, Any]) -> bool:
    """Torch leaves open which of two writes to one place wins."""
    written = named.get(_WRITTEN_VALUES.get(operator, ""))
    if written is None or written.numel() < 2 or named.get("accumulate") or "reduce" in named:
        return False
    counts, one = torch.zeros_like(named["self"], dtype=torch.int64), written.new_ones((), dtype=torch.int64)
    if operator == "index_put":
        counts = torch.ops.aten.index_put(counts, named["indices"], one, True)
    elif operator == "index_copy":
        counts = counts.index_add(named["dim"], named["index"], one.expand(written.shape))
    else:
        counts = counts.scatter_add(named["dim"], named["index"], one.expand(written.shape))
    return bool((counts > 1).any())


class RunMonitor(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.meets_non_finite = False
        self.step = 0.0  # the largest scale that it quantizes or dequantizes by
        self.exceeds_limits = False  # it dequantizes an integer that lies outside the call's own limits
        self.unspecified = ""  # the exemption for a call whose result torch leaves open

    def _note_quantization(self, operator: str, named: dict[str, Any], result: Any) -> None:
        scales = [torch.as_tensor(named[name]).max() for name in _SCALES if named.get(name) is not None]
        self.step = max([self.step, *map(float, scales)])
        self.exceeds_limits |= _exceeds_limits(operator, named)
        if "dequantize" in operator and named.get("out_dtype") not in (None, result.dtype):
            self.unspecified = "ignored-out-dtype"

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        named = by_name(func, args, kwargs or {})
        if "quantize" in func.name():
            self._note_quantization(func.name(), named, result)
        if func.namespace == "aten" and _overwrites_twice(func._opname.removesuffix("_"), named):
            self.unspecified = "repeated-index"
        if "empty" not in func.name() and not self.meets_non_finite:
            floats = [x for x in tree_leaves((args, result)) if isinstance(x, torch.Tensor) and x.is_floating_point()]
            self.meets_non_finite = any(not x.isfinite().all() for x in floats if x.element_size() > 1)
        return result


class CompositeLimits(TorchFunctionMode):
    """An operator that is made of others, as torchao's are, has been taken apart before a `RunMonitor` can see it."""

    def __init__(self, monitor: RunMonitor) -> None:
        super().__init__()
        self.monitor = monitor

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        overload = getattr(func, "default", None) if isinstance(func, torch._ops.OpOverloadPacket) else func
        if isinstance(overload, torch._ops.OpOverload) and overload._can_decompose():
            self.monitor.exceeds_limits |= _exceeds_limits(overload.name(), by_name(overload, args, kwargs or {}))
        return func(*args, **(kwargs or {}))
