"""Graphs like AOTAutograd's, with weights as placeholders, recorded from one real run."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._higher_order_ops import auto_functionalize
from torch.fx._lazy_graph_module import _LazyGraphModule
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import _disable_current_modes

from fxlab.irs.dynamo_sketch import Recording, tensors_in
from fxlab.irs.sketch import Level, SketchRecorder


class _AtenRecorder(SketchRecorder):
    supports_higher_order_operators = True

    def placeholder(self, name: str, value: torch.Tensor) -> torch.Tensor:
        """Gives the tensor that the run must use."""
        calls = (node for node in self.graph.nodes if node.op != "placeholder")
        with self.graph.inserting_before(next(calls, self.graph._root)):
            self.bind(self.graph.placeholder(name), value)
        return torch._to_functional_tensor(value)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if isinstance(func, torch._ops.OpOverload):
            return super().__torch_dispatch__(func, types, args, kwargs)
        named = {name: self.argument(value) for name, value in kwargs.items()}
        self.bind(self.graph.call_function(func, args, named), result := func(*args, **kwargs))
        return result


class _AutoFunctionalizing(TorchFunctionMode):
    """The dispatcher's own functionalization, which is the quick one, refuses a custom operator that writes."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        op = getattr(func, "default", None) if isinstance(func, torch._ops.OpOverloadPacket) else func
        if not auto_functionalize.can_auto_functionalize(op):  # type: ignore[arg-type]
            return func(*args, **kwargs)
        defaults = {argument.name: argument.default_value for argument in op._schema.arguments}  # type: ignore[union-attr]
        named = defaults | dict(zip(defaults, args)) | kwargs
        written = {name: named[name] for name in auto_functionalize.get_mutable_args(op)[0]}  # type: ignore[arg-type]
        wrapper: Any = auto_functionalize.auto_functionalized
        if torch._inductor.config.enable_auto_functionalized_v2:
            wrapper = auto_functionalize.auto_functionalized_v2
            named = {name: value for name, value in named.items() if name not in written}
            named |= {f"_{name}_base_index": index for index, name in enumerate(written)}
            named["_all_bases"] = list(written.values())
        results = wrapper(op, **named)
        for target, value in zip(written.values(), results[-len(written) :]):
            target.copy_(value)
        return results[0] if len(results) == len(written) + 1 else results[: -len(written)]


def _plain(x: torch.Tensor) -> torch.Tensor:
    if not torch._is_functional_tensor(x):
        return x
    torch._sync(x)
    return torch._from_functional_tensor(x)


@contextmanager
def _replaced_in(net: torch.nn.Module, by_id: Mapping[int, torch.Tensor]) -> Iterator[None]:
    """Torch's own `functional_call` doesn't put back the weights of a layer that has two names."""
    tables: list[Any] = [table for part in net.modules() for table in (vars(part), part._buffers, part._parameters)]
    places = [(table, name, value) for table in tables for name, value in table.items() if id(value) in by_id]
    for table, name, value in places:
        table[name] = by_id[id(value)]
    try:
        yield
    finally:
        for table, name, value in places:
            table[name] = value


def record_aten(
    net: torch.nn.Module,
    inputs: Sequence[torch.Tensor],
    weights: Sequence[torch.Tensor],
    decompositions: Callable[[], Mapping[Any, Callable[..., Any]]],
    training: bool,
) -> Recording:
    recorder, given = _AtenRecorder(net, Level(decompositions)), [*inputs, *weights]
    name = "primals_{}" if training else "arg{}_1"
    primals = [recorder.placeholder(name.format(index + training), x.detach()) for index, x in enumerate(given)]
    placeholders, graph = list(recorder.graph.nodes), recorder.graph
    for index, primal in enumerate(primals if training else ()):
        primal.requires_grad_(primal.is_floating_point() if index < len(inputs) else given[index].requires_grad)
    with ExitStack() as stack:
        stack.enter_context(_replaced_in(net, dict(zip(map(id, weights), primals[len(inputs) :]))))
        for context in (torch.set_grad_enabled(training), enable_python_dispatcher(), recorder):
            stack.enter_context(context)
        torch._enable_functionalization(reapply_views=True)
        stack.callback(torch._disable_functionalization)
        with _AutoFunctionalizing():
            leaves, structure = pytree.tree_flatten(net(*primals[: len(inputs)]))
        outputs = tensors_in(leaves)
        results = recorder.argument([_plain(x) for x in outputs])
        finals = recorder.argument([_plain(x) for x in primals])
        differentiable = [index for index, x in enumerate(outputs) if x.requires_grad]
        if differentiable:
            results += _record_backward(recorder, [outputs[index] for index in differentiable], primals)
    for placeholder, final in zip(placeholders, finals):
        if final is not placeholder:
            write = graph.call_function(torch.ops.aten.copy_.default, (placeholder, final))
            write.meta["val"] = placeholder.meta["val"]
    graph.output(tuple(results))
    graph.eliminate_dead_code()
    return Recording(_LazyGraphModule(recorder.attributes, graph), leaves, structure, differentiable)


def _record_backward(recorder: _AtenRecorder, outputs: list[torch.Tensor], primals: list[torch.Tensor]) -> list[Any]:
    """Gives a node or None for the gradient of each primal."""
    functionalization = torch._C.DispatchKeySet(torch._C.DispatchKey.Functionalize)
    with _disable_current_modes(), torch._C._ExcludeDispatchKeyGuard(functionalization):
        ones = [torch.ones(x.shape, dtype=x.dtype, device=x.device) for x in outputs]
        tangents = [recorder.placeholder(f"tangents_{index + 1}", x) for index, x in enumerate(ones)]
    forward, sources = set(recorder.graph.nodes), [x for x in primals if x.requires_grad]
    found = dict(zip(map(id, sources), torch.autograd.grad(outputs, sources, tangents, allow_unused=True)))
    gradients = recorder.argument([None if found.get(id(x)) is None else _plain(found[id(x)]) for x in primals])
    for node in recorder.graph.nodes:
        is_backward = node not in forward or node.name.startswith("tangents_")
        node.meta["partitioner_tag"] = "is_backward" if is_backward else "is_forward"
    return gradients
