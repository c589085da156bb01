"""Records a call into TorchScript: as ATen operators if those show all that it does, and otherwise as one node."""

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import fx

from fxlab.tracing._tracer import objects, runtime
from fxlab.tracing._tracer.native import guard_metadata
from fxlab.tracing._tracer.recorder import Recorder
from fxlab.tracing._tracer.scripted import Scripted
from fxlab.tracing._tracer.stand_ins import plain, tensors

# The interpreter's own instructions that have no effect, and read no more of a tensor than `guard_metadata` guards.
_HARMLESS = {
    "prim": "Constant If Loop GetAttr RaiseException Uninitialized ListConstruct ListUnpack TupleConstruct TupleUnpack "
    "TupleIndex TupleSlice DictConstruct unchecked_cast NumToTensor dtype shape",
    "aten": "size dim numel len __getitem__ append __is__ __isnot__ Bool Int Float item format warn",
}
_ARITHMETIC = re.compile(r"(aten|prim)::(?!is_|get_|set_|_get|_set|manual_seed|seed)")
_NUMERIC_TYPE = re.compile(r"(List\[)?(int|float|bool|number|Scalar)\]?")
# Whether these copy depends on strides and devices, which no operator would show.
_MAYBE_COPYING = {"aten::contiguous", "aten::to", "aten::reshape", "aten::flatten"}


def _instructions(block: Any) -> Iterator[Any]:
    for node in block.nodes():
        yield node
        for inner in node.blocks():
            yield from _instructions(inner)


def _is_visible(instruction: Any) -> bool:
    kind = instruction.kind()
    namespace, _, short_name = kind.partition("::")
    if kind == "prim::GetAttr" and re.search("List|Dict", instruction.output().type().annotation_str):
        return False  # the script may add to it
    if short_name in _HARMLESS.get(namespace, "").split():
        return True
    inputs = [str(value.type()) for value in instruction.inputs()]
    outputs = [str(value.type()) for value in instruction.outputs()]
    if inputs and outputs and all(map(_NUMERIC_TYPE.fullmatch, inputs + outputs)):
        return bool(_ARITHMETIC.match(kind))
    name = instruction.schema().partition("(")[0]
    gives_tensors = bool(outputs) and all("Tensor" in output for output in outputs)
    return gives_tensors and "::" in name and torch._C._dispatch_has_kernel(name)


def call_script(recorder: Recorder, original: Callable[..., Any], script: Any, /, *args: Any, **kwargs: Any) -> Any:
    call = functools.partial(original, script)
    graph = script.inlined_graph
    if any(each.kind() == "prim::GetAttr" and each.s("name") == "training" for each in _instructions(graph)):
        scripted = (module for module in recorder.called.values() if isinstance(module, torch.jit.ScriptModule))
        recorder.mode_readers.update((id(part), part) for module in scripted for part in module.modules())
    if not all(map(_is_visible, _instructions(graph))):
        return _as_one_node(recorder, script, call, args, kwargs)
    with recorder.suspended():
        given = objects.data_in((args, kwargs))
        guard_metadata(recorder, given)
        numbers = [value for value in given if not isinstance(value, torch.Tensor)]
        recorder.pin(numbers, "a number given to TorchScript")
        if any(instruction.kind() in _MAYBE_COPYING for instruction in _instructions(graph)):
            _guard_strides(recorder, given)
    # An optimised plan may hold fused kernels, which call no operator. The executor keeps the first plan that it makes.
    script._debug_flush_compilation_cache()
    try:
        with torch.jit.optimized_execution(False):
            return call(*plain(args), **plain(kwargs))
    finally:
        script._debug_flush_compilation_cache()


def _guard_strides(recorder: Recorder, values: Any) -> None:
    for tensor in tensors(values):
        node = recorder.node_of(tensor)
        if tensor.layout is torch.strided and recorder.is_new_guard(node, "stride"):
            stride = recorder.emit("call_method", "stride", (node,))
            recorder.guard(stride, tensor.stride(), "the strides of a tensor given to TorchScript", warn=True)


def _as_one_node(recorder: Recorder, script: Any, call: Callable[..., Any], args: tuple, kwargs: dict) -> Any:
    with recorder.suspended():
        scripted = Scripted(script)
        state = [recorder.node_of(tensor) for tensor in scripted.state().values()]
        arguments = recorder.constant(scripted, "script"), state, recorder.argument(args), recorder.argument(kwargs)
        result = call(*plain(args), **plain(kwargs))
        node = recorder.emit("call_function", runtime.call_script, arguments, name=script.name)
        returned = script.schema.returns[0].type
        if re.search(r"List|Dict|Optional|Union|Any|str", returned.annotation_str):
            _guard_form(recorder, node, result)
        return recorder.wrap(result, node)


def _guard_form(recorder: Recorder, node: fx.Node, result: Any) -> None:
    """The program may loop over the result or test it for None, and the tracer wouldn't notice."""
    what = "the form of what TorchScript returned"
    recorder.guard(recorder.call(runtime.outline, node), runtime.outline(result), what, warn=True)
