"""An ExportedProgram as JSON, with all of its nodes' metadata, which torch's own serializer drops.

Unpacking builds only the records that are listed here and calls only operators, so a stranger's file runs no code.
"""

import base64
import dataclasses
import operator
import re
from collections import OrderedDict
from collections.abc import Iterator
from enum import Enum
from functools import cache
from operator import attrgetter
from typing import Any

import torch
from torch import fx
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.export import ExportedProgram
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.fx.immutable_collections import immutable_dict, immutable_list
from torch.utils import _pytree as pytree

from fxlab.plugins import dialect_of, hosts

_PARTS = ("graph_signature", "state_dict", "module_call_graph", "example_inputs", "constants")
_SEQUENCES: dict[str, Any] = {kind.__name__: kind for kind in (tuple, list, set, immutable_list, torch.Size)}
_MAPPINGS: dict[str, Any] = {kind.__name__: kind for kind in (dict, OrderedDict, immutable_dict)}
_CONSTANTS = torch.dtype | torch.layout | torch.memory_format


@cache
def _allowed() -> re.Pattern[str]:
    namespaces = {"aten", "quantized_decomposed", *(name for host in hosts() for name in host.namespaces)}
    return re.compile(rf"({'|'.join(namespaces)})\.(?!from_file|save|_print)\w+\.\w+")


def named_tensors(net: torch.nn.Module) -> Iterator[tuple[str, torch.Tensor]]:
    for prefix, module in net.named_modules():
        for name, value in (vars(module) | module._buffers | module._parameters).items():
            if isinstance(value, torch.Tensor):
                yield f"{prefix}.{name}".lstrip("."), value


@cache
def _records() -> dict[str, Any]:
    from torch._functorch._aot_autograd import descriptors
    from torch.export import ModuleCallEntry, ModuleCallSignature, graph_signature
    from torch.fx.passes.shape_prop import TensorMetadata
    from torch.fx.traceback import NodeSource, NodeSourceAction

    plain = [
        value
        for module in (graph_signature, descriptors)
        for value in vars(module).values()
        if isinstance(value, type) and (dataclasses.is_dataclass(value) or issubclass(value, Enum))
    ]
    listed = ModuleCallEntry, ModuleCallSignature, TensorMetadata, NodeSource, NodeSource.NodeInfo, NodeSourceAction
    return {kind.__qualname__: kind for kind in (*plain, *listed)}


def _layout(x: torch.Tensor) -> list[Any]:
    return [list(x.shape), list(x.stride()), x.storage_offset()]


class _Packer:
    """Gives JSON's own atoms as they are, and all else as a list whose first item says what it is."""

    def __init__(self, net: torch.nn.Module) -> None:
        self.paths = {id(value): path for path, value in named_tensors(net)}

    def each(self, *values: Any) -> list[Any]:
        return list(map(self.pack, values))

    def _tensor(self, x: torch.Tensor) -> list[Any]:
        storage = x.untyped_storage()
        if id(x) in self.paths:  # the next capture must share it with its own module
            return ["weight", self.paths[id(x)]]
        if isinstance(x, FakeTensor):
            parts = id(x), storage._cdata, storage.nbytes(), x.dtype, _layout(x), x.requires_grad, x.constant
            return ["fake", *self.each(*parts)]
        data = base64.b64encode(torch.empty(0, dtype=torch.uint8).set_(storage).numpy().tobytes()).decode()
        return ["tensor", *self.each(data, x.dtype, _layout(x), x.requires_grad, isinstance(x, torch.nn.Parameter))]

    def pack(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, float, str):
            return value
        if kind in _SEQUENCES.values():
            return ["sequence", kind.__name__, *self.each(*value)]
        if kind in _MAPPINGS.values():
            return ["mapping", kind.__name__, *self.each(*value.items())]
        if isinstance(value, torch.Tensor):
            return self._tensor(value)
        if isinstance(value, fx.Node):
            return ["node", value.name]
        if isinstance(value, _CONSTANTS | torch.device):
            return ["constant", str(value).removeprefix("torch.")]
        if value is operator.getitem or (isinstance(value, torch._ops.OpOverload) and _allowed().fullmatch(str(value))):
            return ["operator", "getitem" if value is operator.getitem else str(value)]
        if (host := dialect_of(value)) and host.in_dialect(host.operator(value)) is value:
            return ["dialect", host.own_irs[0], self.pack(host.operator(value))]
        if isinstance(value, pytree.TreeSpec):
            return ["tree", self.pack(value.unflatten([0] * value.num_leaves))]
        if _records().get(kind.__qualname__) is not kind:
            raise TypeError(f"a {kind.__name__} can't be packed")
        state = value.name if isinstance(value, Enum) else list(value) if isinstance(value, tuple) else vars(value)
        return ["record", kind.__qualname__, self.pack(state)]


class _Unpacker:
    def __init__(self, net: torch.nn.Module) -> None:
        self.weights = dict(named_tensors(net))
        self.mode = FakeTensorMode(shape_env=ShapeEnv(), allow_non_fake_inputs=True, export=True)
        self.nodes: dict[str, fx.Node] = {}
        self.fakes: dict[int, FakeTensor] = {}
        self.storages: dict[Any, torch.Tensor] = {}

    def unpack(self, data: Any) -> Any:
        if isinstance(data, dict):
            raise TypeError("nothing is packed as an object")
        return getattr(self, f"read_{data[0]}")(*map(self.unpack, data[1:])) if isinstance(data, list) else data

    def read_sequence(self, kind: str, *items: Any) -> Any:
        return _SEQUENCES[kind](items)

    def read_mapping(self, kind: str, *pairs: Any) -> Any:
        return _MAPPINGS[kind](pairs)

    def read_weight(self, path: str) -> torch.Tensor:
        return self.weights[path]

    def read_fake(self, which: int, memory: int, size: int, dtype: Any, layout: Any, grad: bool, constant: Any) -> Any:
        if which not in self.fakes:
            empty = torch.empty(size // dtype.itemsize, dtype=dtype, device="meta")
            element = self.storages.setdefault((memory, dtype), empty).as_strided(*layout).detach().requires_grad_(grad)
            self.fakes[which] = FakeTensor(self.mode, element, torch.device("cpu"), constant)
        return self.fakes[which]

    def read_tensor(self, text: str, dtype: Any, layout: Any, grad: bool, is_parameter: bool) -> torch.Tensor:
        data = bytearray(base64.b64decode(text))
        whole = torch.frombuffer(data, dtype=dtype).clone() if data else torch.empty(0, dtype=dtype)
        x = whole.as_strided(*layout).detach()
        return torch.nn.Parameter(x, grad) if is_parameter else x.requires_grad_(grad)

    def read_node(self, name: str) -> fx.Node:
        return self.nodes[name]

    def read_constant(self, name: str) -> Any:
        return value if isinstance(value := vars(torch).get(name), _CONSTANTS) else torch.device(name)

    def read_operator(self, name: str) -> Any:
        return attrgetter(name)(torch.ops) if _allowed().fullmatch(name) else {"getitem": operator.getitem}[name]

    def read_dialect(self, ir: str, op: Any) -> Any:
        return next(host for host in hosts() if ir in host.own_irs).in_dialect(op)

    def read_tree(self, example: Any) -> Any:
        return pytree.tree_structure(example)

    def read_record(self, name: str, state: Any) -> Any:
        if issubclass(kind := _records()[name], Enum | tuple):
            return kind[state] if issubclass(kind, Enum) else kind(*state)  # type: ignore[misc]
        vars(record := kind.__new__(kind)).update(state)
        return record


def _require_names(data: Any) -> None:
    """Torch pastes these into the code that it generates."""
    if isinstance(data, str) and not re.fullmatch(r"[\w.]*", data):
        raise ValueError(f"{data!r} isn't a name")
    for item in data if isinstance(data, list) and data[:1] != ["tensor"] else ():
        _require_names(item)


def packed(program: ExportedProgram, net: torch.nn.Module) -> dict[str, Any]:
    """Raises TypeError for a program that has more than plain data and torch's own operators."""
    each = _Packer(net).each
    nodes = [each(node.op, node.target, node.args, node.kwargs, node.name, node.meta) for node in program.graph.nodes]
    meta, parts = each(program.graph_module.meta, {name: getattr(program, name) for name in _PARTS})
    return {"nodes": nodes, "meta": meta, "parts": parts}


def unpacked(data: dict[str, Any], net: torch.nn.Module, verifier: Any) -> ExportedProgram:
    reader, graph = _Unpacker(net), fx.Graph()
    _require_names([data["parts"], *(node[:-1] for node in data["nodes"])])
    for node in data["nodes"]:
        op, target, args, kwargs, name, meta = map(reader.unpack, node)
        if op not in ("placeholder", "call_function", "output"):
            raise ValueError(f"a node can't be a {op}")
        reader.nodes[name] = graph.create_node(op, target, args, kwargs, name)
        reader.nodes[name].meta = meta
    program = ExportedProgram({}, graph, range_constraints={}, verifiers=[verifier], **reader.unpack(data["parts"]))
    program.graph_module.meta.update(reader.unpack(data["meta"]))
    return program
