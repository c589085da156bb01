"""A quick likeness of a capture: the operators of one real run, recorded at the level that the IR has.

It is near enough for a pass to behave as it would on the real graph, and no more. So it only guides the search:
whatever it shows is tried again on the real capture.
"""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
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
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from fxgen import Program
from fxgen.toolkit import Call
from fxlab.irs import sizes
from fxlab.irs.direct import direct_module, inputs_of
from fxlab.irs.ir import IR, Captured, Graph, flat, is_symbolic
from fxlab.irs.lazy_code import code_on_demand
from fxlab.irs.packing import named_tensors
from fxlab.irs.provenance import Provenance
from fxlab.passes import record_checks

aten = torch.ops.aten


@cache
def _fake_mode() -> FakeTensorMode:
    return FakeTensorMode(shape_env=ShapeEnv(), allow_non_fake_inputs=True, static_shapes=True)


@lru_cache(maxsize=1 << 9)
def _storage(number: int, size: int) -> torch.UntypedStorage:
    return torch.UntypedStorage(size, device="meta")


@lru_cache(maxsize=1 << 9)
def _fake(number: int, size: int, dtype: torch.dtype, device: torch.device, layout: Any) -> FakeTensor:
    """Sketches share these, since making one costs more than running an operator."""
    with _disable_current_modes():  # a read of a weight's size gets here while the recorder is on
        meta = torch.empty(0, dtype=dtype, device="meta").set_(_storage(number, size), layout[2], *layout[:2])
        return FakeTensor(_fake_mode(), meta, device)


@dataclass(frozen=True)
class Level:
    """How an IR differs from what the dispatcher sees of a run."""

    decompositions: Callable[[], Mapping[Any, Callable[..., Any]]] = dict
    functional: bool = False
    composites: bool = False  # operators such as `linear` are met whole, and not after autograd has taken them apart
    whole: tuple[str, ...] = ()  # those that no decomposition applies to
    kept: Sequence[Any] = ()  # overloads that stay whole in this one program
    symbolic: Program | None = None  # this one program, if it has sizes that are symbolic or depend on data
    propagates: bool = True  # otherwise its metadata has the example's sizes
    checks: bool = True  # its graphs assert what a `torch._check` demands
    finish: Callable[["SketchRecorder"], None] = lambda recorder: None
    verifier: Callable[[], Any] = lambda: TrainingIRVerifier


def out_of_place(func: Any) -> Any:
    packet = getattr(aten, func._opname.removesuffix("_"), None) if func.namespace == "aten" else None
    return getattr(packet, func._overloadname, func)


class SketchRecorder(TorchDispatchMode):
    def __init__(self, net: torch.nn.Module, level: Level) -> None:
        super().__init__()
        self.graph, self.decompositions, self.whole = fx.Graph(), level.decompositions(), level.whole
        self.kept, self.provenance, self.is_symbolic = level.kept, Provenance(), level.symbolic is not None
        self.weights = {id(value): (path, value) for path, value in named_tensors(net)}
        self.attributes: dict[str, torch.Tensor] = {}
        self.buffers = set(dict(net.named_buffers(remove_duplicate=False)))
        self.nodes: dict[int, tuple[fx.Node, torch.Tensor]] = {}  # holding the tensor keeps its id its own
        self.storages: dict[int, int] = {}  # each has a number

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """No sketch is made while it traces, and the wrapper that keeps it out is slow."""
        return False

    def bind(self, node: fx.Node, value: Any) -> fx.Node:
        node.meta["val"] = self.fake(value)
        if node.op == "call_function":
            node.meta.update(self.provenance.meta)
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
            return value.node.argument() if isinstance(value, sizes.SYMBOLIC) else value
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
        if self.decompositions and func._opname not in self.whole and func not in self.kept:
            with self:
                if (result := self.decompositions.get(func, func.decompose)(*args, **kwargs)) is not NotImplemented:
                    return result
        func = aten.lift_fresh_copy.default if func is aten.lift_fresh.default else func
        arguments = tuple(map(self.argument, args)), {name: self.argument(value) for name, value in kwargs.items()}
        args, kwargs = sizes.real((args, kwargs)) if self.is_symbolic else (args, kwargs)
        result = func(*args, **kwargs)
        # Some composite operators write to their own intermediates.
        self.bind(self.graph.call_function(out_of_place(func) if self.whole else func, *arguments), result)
        return result

    def fake(self, value: Any) -> Any:
        """Views share fake storage as the real ones do: passes tell aliases by it."""
        if not isinstance(value, torch.Tensor):
            return type(value)(map(self.fake, value)) if type(value) in (tuple, list) else value
        storage = value.untyped_storage()
        number = self.storages.setdefault(storage._cdata, len(self.storages))
        layout = value.shape, value.stride(), value.storage_offset()
        fake = _fake(number, storage.nbytes(), value.dtype, value.device, layout)
        if (fake.shape, fake.stride()) != layout[:2]:  # a pass has changed it
            _fake.cache_clear()
            return self.fake(value)
        fake.constant = None
        return fake


@contextmanager
def _buffers_kept(net: torch.nn.Module) -> Iterator[None]:
    saved = [(value, value.clone()) for value in net.buffers()]
    yield
    for value, initial in saved:
        value.copy_(initial)


def _record(level: Level, net: torch.nn.Module, args: Sequence[torch.Tensor]) -> tuple[SketchRecorder, _PyTreeInfo]:
    recorder = SketchRecorder(net, level)
    names = [f"x{index}" for index in range(len(args))]
    for name, value in zip(names, args):
        recorder.bind(recorder.graph.placeholder(name), value)
    run = torch.func.functionalize(net) if level.functional else net
    dispatch = torch._C._AutoDispatchBelowAutograd if level.composites else nullcontext
    reads = sizes.SizeReads(recorder.graph, recorder.argument) if recorder.is_symbolic else nullcontext()
    with torch.no_grad(), _buffers_kept(net), dispatch(), recorder, recorder.provenance.following(net), reads:
        outputs, structure = pytree.tree_flatten(run(*args))
    recorder.graph.output(tuple(recorder.argument(outputs)))
    level.finish(recorder)
    if level.symbolic is not None and level.propagates:
        with code_on_demand():
            gm = fx.GraphModule(recorder.attributes, recorder.graph)
        sizes.propagate(gm, level.symbolic, args, level.checks)
    return recorder, _PyTreeInfo(names, pytree.tree_structure((tuple(args), {})), structure)


def _lifted(net: torch.nn.Module, recorder: SketchRecorder, call: _PyTreeInfo, verifier: Any) -> ExportedProgram:
    """The graph with its weights as leading placeholders."""
    graph, weights = recorder.graph, recorder.attributes
    kinds = dict.fromkeys(recorder.buffers, InputKind.BUFFER)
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
        verifiers=[verifier],
    )


def _sketched(
    level: Level,
    net: torch.nn.Module,
    args: Sequence[torch.Tensor],
    lifted: bool,
    symbolic: Program | None = None,
    kept: Any = (),
) -> Graph:
    if any(op._can_decompose() for op in kept):  # autograd and functionalization would each take it apart
        level = replace(level, composites=True, functional=False)
    recorder, call = _record(replace(level, kept=kept, symbolic=symbolic), net, args)
    if lifted:
        with code_on_demand():
            return _lifted(net, recorder, call, level.verifier())
    recorder.graph._codegen = _PyTreeCodeGen(call)
    gm = fx.GraphModule(recorder.attributes, recorder.graph)
    if recorder.is_symbolic and level.propagates:
        gm.shape_env = next(iter(gm.graph.nodes)).meta["val"].fake_mode.shape_env
    return gm


class Sketch(IR):
    """No reproducer ever needs one, so its route has a signature of its own."""

    @classmethod
    def of(cls, ir: str, level: Level | None = None, keeps: bool = False) -> "Sketch":
        route = partial(_sketched, level or Level())
        name = f"sketch of {ir}"
        return cls(
            name,
            route,
            cost=2,
            exported=True,
            keywords=False,
            keeps=keeps,
            symbolic=not keeps,
            screens=True,
            symbolic_context=record_checks,
        )

    def without_symbols(self) -> "Sketch":
        """For a subject that works the shapes out for itself."""
        (level,) = self.route.args  # type: ignore[attr-defined]
        return replace(self, route=partial(_sketched, replace(level, propagates=False)))

    def capture(self, program: Program, device: str, lifted: bool = False) -> Captured:
        return self._captured(program, program.module(device), lambda: flat(program.example(device)), lifted)

    def capture_directly(self, program: Program, lifted: bool = False) -> Captured:
        return self._captured(
            program, direct_module(program), partial(inputs_of, program, Call(program.bindings)), lifted
        )

    def _captured(self, program: Program, net: torch.nn.Module, example: Callable[[], Any], lifted: bool) -> Captured:
        symbolic = program if is_symbolic(program) else None
        with self.capturing(symbolic is not None):
            return Captured(net, self.route(net, example(), lifted, symbolic, **self._kept(program)), example())
