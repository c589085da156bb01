"""The pass: choose a mode, run the graph, and only then write the metadata."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Literal

import torch
from torch import fx
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode

from fxlab.passes._shapes.fake import run_fake
from fxlab.passes._shapes.inputs import placeholder_values
from fxlab.passes._shapes.real import run_real
from fxlab.passes._shapes.trees import instances

_MODES = ("real", "fake", "symbolic")


def propagate_shapes(
    gm: fx.GraphModule,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    mode: Literal["real", "fake", "symbolic"] = "real",
    fake_mode: FakeTensorMode | None = None,
) -> Any:
    """Record `meta["tensor_meta"]` and `meta["type"]` on each node for `gm(*args, **kwargs)`, and return its output.

    `"real"` runs the graph. `"fake"` runs it without data or memory. `"symbolic"` also gives each input size a symbol
    and records `meta["val"]`. A fake mode that is given, active, or carried by the inputs or weights is used, and
    makes `"real"` mean `"fake"`.

    No input, parameter, buffer or random state changes. If a node fails, the `RuntimeError` names it, its inputs'
    shapes and its source line, and no metadata changes.
    """
    if not isinstance(gm, fx.GraphModule):
        raise TypeError(f"propagate_shapes takes a torch.fx.GraphModule, not {type(gm).__name__}")
    if mode not in _MODES:
        raise ValueError(f"mode must be one of {', '.join(map(repr, _MODES))}, not {mode!r}")
    if not isinstance(args, (tuple, list)):
        raise TypeError(f"args must be a tuple of arguments, such as (x,), not {type(args).__name__}")
    if fake_mode is not None and not isinstance(fake_mode, FakeTensorMode):
        raise TypeError(f"fake_mode must be a FakeTensorMode, not {type(fake_mode).__name__}")
    inputs = placeholder_values(gm, tuple(args), dict(kwargs or {}))
    fake_mode = fake_mode or _fake_mode_in_use(gm, inputs)
    if mode == "symbolic" and fake_mode is not None and fake_mode.shape_env is None:
        raise ValueError("mode='symbolic' needs a fake mode with a ShapeEnv: FakeTensorMode(shape_env=ShapeEnv())")

    with ExitStack() as stack:  # a graph can change these settings, and fail before it changes them back
        stack.enter_context(torch.set_grad_enabled(torch.is_grad_enabled()))
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        if mode == "real" and fake_mode is None:
            output, walker = run_real(gm, inputs)
        else:
            output, walker = run_fake(gm, inputs, fake_mode, symbolic=mode == "symbolic")
    output = gm.graph.process_outputs(output)
    for node, note in walker.notes.items():
        for key, value in note.items():
            if value is None:
                node.meta.pop(key, None)
            else:
                node.meta[key] = value
    return output


def _fake_mode_in_use(gm: fx.GraphModule, inputs: list[Any]) -> FakeTensorMode | None:
    active = torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE)
    tensors = (*instances(torch.Tensor, inputs), next(gm.parameters(), None))
    return active or next((tensor.fake_mode for tensor in tensors if isinstance(tensor, FakeTensor)), None)
