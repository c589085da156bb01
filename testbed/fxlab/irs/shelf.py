"""Slow captures, kept on disk: for the other passes of a package, for the run without the pass, and for later runs."""

import hashlib
import io
import pickle
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from operator import attrgetter
from pathlib import Path
from typing import Any

import torch
from torch import fx
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.export import ExportedProgram
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils import _pytree as pytree

from fxgen import Program
from fxlab._version import VERSION

_FORMAT = 2
_PARTS = ("graph_signature", "state_dict", "module_call_graph", "example_inputs", "constants")
_MOST_BYTES = 256 << 20


def named_tensors(net: torch.nn.Module) -> Iterator[tuple[str, torch.Tensor]]:
    for prefix, module in net.named_modules():
        for name, value in (vars(module) | module._buffers | module._parameters).items():
            if isinstance(value, torch.Tensor):
                yield f"{prefix}.{name}".lstrip("."), value


class _Packer(pickle.Pickler):
    """Writes as plain data what pickle can't, or what the next capture must share with its own module."""

    def __init__(self, file: io.BytesIO, net: torch.nn.Module) -> None:
        super().__init__(file)
        self.paths = {id(value): path for path, value in named_tensors(net)}

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, FakeTensor):
            storage = value.untyped_storage()
            layout = tuple(value.shape), value.stride(), value.storage_offset()
            memory = storage._cdata, storage.nbytes(), value.dtype
            return "fake", id(value), memory, layout, value.requires_grad, value.constant
        if id(value) in self.paths:
            return "weight", self.paths[id(value)]
        if isinstance(value, fx.Node):
            return "node", value.name
        if isinstance(value, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
            return "operator", str(value)
        if type(value).__name__ == "EdgeOpOverload":
            return "edge", value._op
        if isinstance(value, pytree.TreeSpec):
            return "tree", pytree.treespec_dumps(value)
        if isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool):
            raise pickle.PicklingError("a symbolic size belongs to its ShapeEnv")
        return None


class _Unpacker(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, net: torch.nn.Module) -> None:
        super().__init__(file)
        self.net = net
        self.mode = FakeTensorMode(shape_env=ShapeEnv(), allow_non_fake_inputs=True, export=True)
        self.nodes: dict[str, fx.Node] = {}
        self.fakes: dict[int, FakeTensor] = {}
        self.storages: dict[Any, torch.Tensor] = {}

    def persistent_load(self, record: Any) -> Any:
        kind, *parts = record
        return getattr(self, f"_{kind}")(*parts)

    def _fake(self, identity: int, memory: Any, layout: Any, requires_grad: bool, constant: Any) -> FakeTensor:
        if identity not in self.fakes:
            _, size, dtype = memory
            whole = self.storages.setdefault(memory, torch.empty(size // dtype.itemsize, dtype=dtype, device="meta"))
            element = whole.as_strided(*layout).detach().requires_grad_(requires_grad)
            self.fakes[identity] = FakeTensor(self.mode, element, torch.device("cpu"), constant)
        return self.fakes[identity]

    def _weight(self, path: str) -> torch.Tensor:
        return attrgetter(path)(self.net)

    def _node(self, name: str) -> fx.Node:
        return self.nodes[name]

    def _operator(self, name: str) -> Any:
        return attrgetter(name)(torch.ops)

    def _edge(self, op: Any) -> Any:
        from executorch.exir.passes.replace_aten_with_edge_pass import aten_to_edge

        return aten_to_edge(op)

    def _tree(self, text: str) -> Any:
        return pytree.treespec_loads(text)


def _packed(program: ExportedProgram, net: torch.nn.Module) -> bytes:
    packer = _Packer(file := io.BytesIO(), net)
    packer.dump(len(program.graph.nodes))
    for node in program.graph.nodes:
        packer.dump((node.op, node.target, node.args, node.kwargs, node.name, node.meta))
    packer.dump(program.graph_module.meta)
    packer.dump({name: getattr(program, name) for name in _PARTS})
    return file.getvalue()


def _unpacked(data: bytes, net: torch.nn.Module, verifier: Any) -> ExportedProgram:
    unpacker, graph = _Unpacker(io.BytesIO(data), net), fx.Graph()
    for _ in range(unpacker.load()):
        op, target, args, kwargs, name, meta = unpacker.load()
        unpacker.nodes[name] = node = graph.create_node(op, target, args, kwargs, name)
        node.meta = meta
    meta, parts = unpacker.load(), unpacker.load()
    program = ExportedProgram({}, graph, range_constraints={}, verifiers=[verifier], **parts)
    program.graph_module.meta.update(meta)
    return program


@cache
def _disk() -> Any:
    from diskcache import Cache
    from platformdirs import user_cache_path

    return Cache(user_cache_path("fxlab") / "captures", size_limit=_MOST_BYTES)


@cache
def _edition(package: str) -> str:
    """The files' times, and not a version, since a host's maintainers edit it in place."""
    folders = find_spec(package).submodule_search_locations or ()  # type: ignore[union-attr]
    newest = max(file.stat().st_mtime_ns for folder in folders for file in Path(folder).rglob("*.py"))
    return f"{_FORMAT} {VERSION} {torch.__version__} {list(folders)} {newest}"


def _is_self_contained(program: Program, graph: ExportedProgram) -> bool:
    """A user's operator or layer may change between runs."""
    namespaces = {getattr(node.target, "namespace", "aten") for node in graph.graph.nodes}
    torch_alone = all(line.split()[1].partition(".")[0] in ("torch", "math") for line in program.imports)
    plain = not graph.graph.find_nodes(op="get_attr")
    return plain and torch_alone and namespaces <= {"aten", "dim_order_ops", "quantized_decomposed"}


@dataclass(frozen=True)
class Shelf:
    package: str  # the one whose code decides what a capture gives
    verifier: Callable[[], Any]  # gives the class of the programs' verifier

    def capture(
        self, program: Program, net: torch.nn.Module, make: Callable[[], ExportedProgram], options: Any
    ) -> ExportedProgram:
        """What `make` gives for this program with these options, from the disk if it is there."""
        text = f"{_edition(self.package)} {program.source('cpu')}{options or ''}"
        key = hashlib.sha256(text.encode()).hexdigest()
        if (data := _disk().get(key)) is not None:
            return _unpacked(data, net, self.verifier())
        graph = make()
        if _is_self_contained(program, graph):
            with suppress(pickle.PicklingError, TypeError, AttributeError):  # it will be captured again
                _disk().set(key, _packed(graph, net))
        return graph
