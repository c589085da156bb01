"""A quick likeness of a capture: the operators of one real run, recorded at the level that the IR has.

It is near enough for a pass to behave as it would on the real graph, and no more. So it only guides the search:
whatever it shows is tried again on the real capture.
"""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache, partial
from typing import Any

import torch
from torch import fx
from torch._export.verifier import TrainingIRVerifier
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.export import ExportedProgram, ExportGraphSignature, ModuleCallEntry, ModuleCallSignature
from torch.export.graph_signature import InputKind, InputSpec, OutputKind, OutputSpec, TensorArgument
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.fx.graph import _PyTreeCodeGen, _PyTreeInfo
from torch.fx.passes.shape_prop import TensorMetadata
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from fxgen import Program
from fxlab.irs.ir import IR, Captured, Graph, flat

aten = torch.ops.aten


@cache
def _fake_mode() -> FakeTensorMode:
    return FakeTensorMode(shape_env=ShapeEnv(), allow_non_fake_inputs=True, static_shapes=True)


@cache
def _core_table() -> Mapping[Any, Callable[..., Any]]:
    return torch._decomp._core_aten_decompositions_post_autograd()


class _Recorder(TorchDispatchMode):
    def __init__(self, net: torch.nn.Module, decompositions: Mapping[Any, Callable[..., Any]]) -> None:
        super().__init__()
        self.graph, self.decompositions = fx.Graph(), decompositions
        self.weights = {id(value): (path, value) for path, value in _tensors(net)}
        self.attributes: dict[str, torch.Tensor] = {}
        self.nodes: dict[int, tuple[fx.Node, torch.Tensor]] = {}  # holding the tensor keeps its id its own
        self.storages: dict[int, torch.Tensor] = {}

    def bind(self, node: fx.Node, value: Any) -> fx.Node:
        node.meta["val"] = self.fake(value)
        if isinstance(value, torch.Tensor):
            self.nodes[id(value)] = node, value
            layout = torch.contiguous_format if value.is_contiguous() else None
            node.meta["tensor_meta"] = TensorMetadata(
                value.shape, value.dtype, False, value.stride(), layout, False, {}
            )
        elif isinstance(value, tuple | list):
            for index, item in enumerate(value):
                self.bind(self.graph.call_function(operator.getitem, (node, index)), item)
        return node

    def argument(self, value: Any) -> Any:
        if isinstance(value, tuple | list):
            return [self.argument(item) for item in value]
        if not isinstance(value, torch.Tensor):
            return value
        if id(value) not in self.nodes:
            path, _ = self.weights.get(id(value), (f"lifted_tensor_{len(self.attributes)}", value))
            self.attributes[path] = value
            self.bind(self.graph.create_node("get_attr", path), value)
        return self.nodes[id(value)][0]

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        # A constructor detaches its result when something else, as we do, holds it.
        if func is aten.detach.default and "pin_memory" in (source := self.argument(args[0])).kwargs:
            self.bind(source, result := func(*args))
            return result
        if self.decompositions:
            with self:
                if (result := self.decompositions.get(func, func.decompose)(*args, **kwargs)) is not NotImplemented:
                    return result
        func = aten.lift_fresh_copy.default if func is aten.lift_fresh.default else func
        arguments = tuple(map(self.argument, args)), {name: self.argument(value) for name, value in kwargs.items()}
        result = func(*args, **kwargs)
        self.bind(self.graph.call_function(func, *arguments), result)
        return result

    def fake(self, value: Any) -> Any:
        """Views share fake storage as the real ones do: passes tell aliases by it."""
        if not isinstance(value, torch.Tensor):
            return type(value)(map(self.fake, value)) if type(value) in (tuple, list) else value
        storage = value.untyped_storage()
        if storage._cdata not in self.storages:
            self.storages[storage._cdata] = torch.empty(
                storage.nbytes() // value.itemsize, dtype=value.dtype, device="meta"
            )
        layout = value.shape, value.stride(), value.storage_offset()
        return FakeTensor(_fake_mode(), self.storages[storage._cdata].as_strided(*layout), value.device)


def _tensors(net: torch.nn.Module) -> Iterator[tuple[str, torch.Tensor]]:
    for prefix, module in net.named_modules():
        for name, value in (vars(module) | module._buffers | module._parameters).items():
            if isinstance(value, torch.Tensor):
                yield f"{prefix}.{name}".lstrip("."), value


@contextmanager
def _buffers_kept(net: torch.nn.Module) -> Iterator[None]:
    saved = [(value, value.clone()) for value in net.buffers()]
    yield
    for value, initial in saved:
        value.copy_(initial)


def _record(ir: str, net: torch.nn.Module, args: Sequence[torch.Tensor]) -> tuple[_Recorder, _PyTreeInfo]:
    recorder = _Recorder(net, _core_table() if ir == "core" else {})
    names = [f"x{index}" for index in range(len(args))]
    for name, value in zip(names, args):
        recorder.bind(recorder.graph.placeholder(name), value)
    run = torch.func.functionalize(net) if ir == "core" else net
    # Composite operators such as `linear` are taken apart by autograd's kernels. Export records them whole.
    level = torch._C._AutoDispatchBelowAutograd if ir == "export" else nullcontext
    with torch.no_grad(), _buffers_kept(net), level(), recorder:
        outputs, structure = pytree.tree_flatten(run(*args))
    recorder.graph.output(tuple(recorder.argument(outputs)))
    return recorder, _PyTreeInfo(names, pytree.tree_structure((tuple(args), {})), structure)


def _lifted(net: torch.nn.Module, graph: fx.Graph, weights: dict[str, Any], call: _PyTreeInfo) -> ExportedProgram:
    """The graph with its weights as leading placeholders."""
    kinds = dict.fromkeys(dict(net.named_buffers(remove_duplicate=False)), InputKind.BUFFER)
    kinds |= dict.fromkeys(dict(net.named_parameters(remove_duplicate=False)), InputKind.PARAMETER)
    inputs, first = [], next(iter(graph.nodes))
    for node in graph.find_nodes(op="get_attr"):
        with graph.inserting_before(first):
            lifted = graph.placeholder(f"p_{node.name}")
        node.replace_all_uses_with(lifted, propagate_meta=True)
        graph.erase_node(node)
        kind = kinds.get(node.target, InputKind.CONSTANT_TENSOR)
        inputs.append(InputSpec(kind, TensorArgument(lifted.name), node.target, kind == InputKind.BUFFER or None))
    inputs += [InputSpec(InputKind.USER_INPUT, TensorArgument(name), None) for name in call.orig_args]
    returned: Any = graph.output_node().args[0]
    outputs = [OutputSpec(OutputKind.USER_OUTPUT, TensorArgument(node.name), None) for node in returned]
    assert call.out_spec is not None
    return ExportedProgram(
        {},
        graph,
        ExportGraphSignature(inputs, outputs),
        {path: value for path, value in weights.items() if path in kinds},
        {},
        [ModuleCallEntry("", ModuleCallSignature([], [], call.in_spec, call.out_spec, call.orig_args))],
        constants={path: value for path, value in weights.items() if path not in kinds},
        verifiers=[TrainingIRVerifier],
    )


def _sketched(ir: str, net: torch.nn.Module, args: Sequence[torch.Tensor], lifted: bool) -> Graph:
    recorder, call = _record(ir, net, args)
    if lifted:
        return _lifted(net, recorder.graph, recorder.attributes, call)
    recorder.graph._codegen = _PyTreeCodeGen(call)
    return fx.GraphModule(recorder.attributes, recorder.graph)


class Sketch(IR):
    """No reproducer ever needs one, so its route has a signature of its own."""

    @classmethod
    def of(cls, ir: str) -> "Sketch":
        return cls(f"sketch of {ir}", partial(_sketched, ir), cost=2, exported=True, keywords=False, symbolic=False)

    def capture(self, program: Program, device: str, lifted: bool = False) -> Captured:
        net = program.module(device)
        graph = self.route(net, flat(program.example(device)), lifted)
        return Captured(net, graph, flat(program.example(device)))
