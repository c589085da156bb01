"""The pass: choose a mode, run the graph, and only then write the metadata."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Literal

import torch
from torch import fx
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.export import ExportedProgram

from fxlab.passes._shapes.exported import program_inputs, program_output
from fxlab.passes._shapes.fake import new_fake_mode, run_fake
from fxlab.passes._shapes.from_data import RealRun
from fxlab.passes._shapes.inputs import placeholder_values
from fxlab.passes._shapes.old_values import fake_inputs, fake_mode_of
from fxlab.passes._shapes.real import run_real
from fxlab.passes._shapes.recording import record, renewed_values
from fxlab.passes._shapes.trees import instances
from fxlab.passes._shapes.walker import Hook, log

_MODES = ("real", "fake", "symbolic")


def propagate_shapes(
    gm: fx.GraphModule | ExportedProgram,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    mode: Literal["real", "fake", "symbolic"] = "real",
    fake_mode: FakeTensorMode | None = None,
    on_node: Callable[[fx.Node, Any], object] | None = None,
) -> Any:
    """Record `meta["tensor_meta"]` and `meta["type"]` on each node for `gm(*args, **kwargs)`, and return its output.

    `"real"` runs the graph. `"fake"` runs it without data or memory. `"symbolic"` also gives each input size a symbol
    and records `meta["val"]`. A fake mode that is given, active, or carried by the inputs or weights is used, and
    makes `"real"` mean `"fake"`. An `ExportedProgram` keeps its own symbols, and by default runs on its example.

    `on_node(node, value)` is called each time a node has run, in child graphs too.

    No input, parameter, buffer or random state changes. If a node fails, the `RuntimeError` names it, its inputs'
    shapes and its source line, and no metadata changes.
    """
    if not isinstance(gm, (fx.GraphModule, ExportedProgram)):
        raise TypeError(f"propagate_shapes takes a torch.fx.GraphModule or an ExportedProgram, not {type(gm).__name__}")
    if mode not in _MODES:
        raise ValueError(f"mode must be one of {', '.join(map(repr, _MODES))}, not {mode!r}")
    if not isinstance(args, (tuple, list)):
        raise TypeError(f"args must be a tuple of arguments, such as (x,), not {type(args).__name__}")
    if fake_mode is not None and not isinstance(fake_mode, FakeTensorMode):
        raise TypeError(f"fake_mode must be a FakeTensorMode, not {type(fake_mode).__name__}")
    if on_node is not None and not callable(on_node):
        raise TypeError(f"on_node must be a function of a node and its value, not {type(on_node).__name__}")
    hook = None if on_node is None else Hook(on_node)
    if isinstance(gm, ExportedProgram):
        inputs = program_inputs(gm, tuple(args), dict(kwargs or {}))
        return program_output(gm, _propagate(gm.graph_module, inputs, mode, fake_mode, hook, keep_symbols=True))
    inputs = placeholder_values(gm, tuple(args), dict(kwargs or {}))
    return gm.graph._codegen.process_outputs(_propagate(gm, inputs, mode, fake_mode, hook, keep_symbols=False))


def _propagate(
    gm: fx.GraphModule,
    inputs: list[Any],
    mode: str,
    fake_mode: FakeTensorMode | None,
    hook: Hook | None,
    *,
    keep_symbols: bool,
) -> Any:
    symbolic, real_run = mode == "symbolic", RealRun(gm, inputs)
    if symbolic and keep_symbols:
        own = fake_mode_of(gm)
        if own is not None and fake_mode not in (None, own):
            raise ValueError("an ExportedProgram's symbols belong to its own fake mode; leave fake_mode out")
        fake_mode = own or fake_mode or new_fake_mode()
    fake_mode = fake_mode or _fake_mode_in_use(gm, inputs)
    if symbolic and fake_mode is not None and fake_mode.shape_env is None:
        raise ValueError("mode='symbolic' needs a fake mode with a ShapeEnv: FakeTensorMode(shape_env=ShapeEnv())")
    if symbolic and keep_symbols and fake_mode is not None:
        inputs = fake_inputs(gm, inputs, fake_mode, keep_symbols=True)

    is_real = mode == "real" and fake_mode is None
    log.debug("%s run of %d nodes", "fake" if mode == "real" and not is_real else mode, len(gm.graph.nodes))
    with _restoring_settings():
        output, run = (
            run_real(gm, inputs, hook)
            if is_real
            else run_fake(gm, inputs, fake_mode, real_run, hook, symbolic=symbolic)
        )
    with _restoring_settings():
        values = run.notes if symbolic else renewed_values(gm, inputs, run, fake_mode, keep_symbols=keep_symbols)
    record(gm, run.notes, values)
    return output


def _restoring_settings() -> ExitStack:
    """A graph can change these, and fail before it changes them back."""
    stack = ExitStack()
    stack.enter_context(torch.set_grad_enabled(torch.is_grad_enabled()))
    stack.callback(torch.set_default_dtype, torch.get_default_dtype())
    return stack


def _fake_mode_in_use(gm: fx.GraphModule, inputs: list[Any]) -> FakeTensorMode | None:
    active = torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE)
    tensors = (*instances(torch.Tensor, inputs), next(gm.parameters(), None))
    return active or next((tensor.fake_mode for tensor in tensors if isinstance(tensor, FakeTensor)), None)
