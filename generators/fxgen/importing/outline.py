"""What a graph is, without its data: a copy that stays as it is, whatever a pass then does to the original."""

import operator
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import torch
from torch import fx, nn
from torch._subclasses.fake_tensor import is_fake
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from fxgen.calls.schemas import Parameter, parameters_for, schema_parameters, signatures_at
from fxgen.grow.builder import Misfit
from fxgen.ops.spelling import constructor
from fxgen.program.expressions import OMIT, Operation, Ref, Spelling
from fxgen.program.records import Leaf, Type
from fxgen.program.sizes import INPUT_SYMBOLS, symbol

REGION = "fxgen_region"  # in a node's meta, the scope that a trace saw it in
_UNKNOWN_SIZE = 3
_LIFTED_KINDS = {"PARAMETER": "parameter", "BUFFER": "buffer", "CONSTANT_TENSOR": "constant"}
_EXPORT_PREFIXES = {"p": "parameter", "b": "buffer", "c": "constant"}
_LAYOUT_ORDERS = {"contiguous": None, "channels_last": 1, "transposed": 0}  # the dimension that is moved innermost


@dataclass(frozen=True)
class Wildcard:
    """A placeholder of which nothing is known. Without `options`, it stands for some tensor."""

    options: tuple[Any, ...] = ()


@dataclass
class Outline:
    graph: fx.Graph
    # What each placeholder, attribute and submodule stands for: a Leaf that is named by its path, a branch's Outline,
    # a Wildcard or a plain value.
    held: dict[fx.Node, Any] = field(default_factory=dict)
    bindings: dict[str, int] = field(default_factory=dict)
    written: dict[int, fx.Node] = field(default_factory=dict)  # outputs that are to be copied to a placeholder
    training: bool = False

    @property
    def leaves(self) -> list[Leaf]:
        return [item for item in pytree.tree_leaves(list(self.held.values())) if isinstance(item, Leaf)]

    @property
    def key(self) -> str:
        """Equal for two outlines of the same graph."""
        held = [item.key if isinstance(item, Outline) else item for item in self.held.values()]
        return f"{[(node.op, node.target, node.args, node.kwargs) for node in self.graph.nodes]}{held}{self.bindings}"


def layer_code(layer: nn.Module) -> str | None:
    """Code that makes a layer like this one, where its arguments can be read back from its attributes."""
    kind = type(layer)
    if getattr(nn, kind.__name__, None) is not kind or any(layer.children()):
        return None
    arguments = {}
    for name, _, _, default, _ in (*signatures_at(f"nn.{kind.__name__}"), ())[0]:
        if name in ("device", "dtype") or name.startswith("_"):
            continue
        value = getattr(layer, name, default)
        if name == "bias" and type(value) is not bool:
            value = value is not None or not getattr(layer, "affine", getattr(layer, "elementwise_affine", True))
        if value is OMIT or isinstance(value, torch.Tensor):
            return None
        if value != default:
            arguments[name] = value
    return constructor(kind.__name__, **arguments)


def _hint(number: Any) -> Any:
    """A symbolic number's value in the example. `int()` would add a guard to the graph's own shape environment."""
    if not isinstance(number, torch.SymInt | torch.SymFloat | torch.SymBool):
        return number
    return _UNKNOWN_SIZE if number.node.hint is None else number.node.hint


def _layout(shape: Sequence[int], strides: Sequence[int]) -> str:
    for layout, innermost in _LAYOUT_ORDERS.items():
        expected, dense = 1, True
        for dim in sorted(range(len(shape)), key=lambda dim: (dim != innermost, -dim)):
            dense &= shape[dim] == 1 or strides[dim] == expected
            expected *= shape[dim]
        if dense or 0 in shape:
            return layout
    return "expanded" if strides[0] == 0 else "sliced"


def _fill_of_values(value: torch.Tensor, kind: str) -> str | int:
    """Keeps what the module may rely on: that indices are in range, and that a weight is zero, one or positive."""
    if not value.numel() or value.dtype == torch.bool or value.is_complex():
        return "normal"
    if not value.is_floating_point():
        low, high = (int(bound) for bound in value.long().aminmax())
        return high + 1 if low >= 0 else "normal"
    if kind == "input":
        return "normal"
    least, most = (float(bound) for bound in value.detach().float().aminmax())
    if least == most == 1 and kind == "constant":
        return "ones"
    return "zeros" if least == most == 0 else "positive" if least > 0 else "normal"


def uses_of(node: fx.Node) -> Iterator[tuple[Parameter, bool]]:
    """Each parameter that it is given as, and whether that is certain: a function of torch has many signatures."""
    for user in node.users:
        parameters = parameters_for(user.target) if user.op in ("call_function", "call_method") else ()
        named = [(each, user.kwargs[each.name]) for each in parameters if each.name in user.kwargs]
        for parameter, value in [*zip(parameters, user.args), *named]:
            if value is not node:  # it may be an item of a list
                parameter = Parameter(parameter.name, ("int" if "int" in parameter.type else "Tensor",))
            if any(item is node for item in pytree.tree_leaves(value)):
                yield parameter, bool(schema_parameters(user.target))


def fill_for_use(node: fx.Node, dtype: str) -> str | int:
    """For a tensor whose values aren't known."""
    names = " ".join(parameter.name for parameter, _ in uses_of(node))
    if "int" in dtype:
        return 2 if re.search(r"\b(index|indices|target|zero_points?)\b", names) else "normal"
    return "positive" if "float" in dtype and re.search(r"var\b|scale", names) else "normal"


class _Reader:
    def __init__(self, gm: fx.GraphModule, exported: ExportedProgram | None) -> None:
        self.gm, self.exported = gm, exported
        self.outline = Outline(fx.Graph(), training=self._is_training())
        self.ids = count()
        self.shared: dict[int, Leaf] = {}
        self.symbols: dict[Any, str] = {}
        self.lenders: dict[Any, Operation] = {}  # for each symbolic size, how to read it from an input
        self.specs = {spec.arg.name: spec for spec in exported.graph_signature.input_specs} if exported else {}
        self.from_export = any("from_node" in node.meta or "torch_fn" in node.meta for node in gm.graph.nodes)

    def _is_training(self) -> bool:
        calls = self.gm.graph.find_nodes(op="call_module")
        return any(self.gm.get_submodule(node.target).training for node in calls if node.target != "_guards_fn")

    def size(self, size: Any, identifier: int, dim: int) -> Any:
        if not (isinstance(size, torch.SymInt) and size.node.expr.is_Symbol):
            return _hint(size)
        expr = size.node.expr
        self.lenders.setdefault(expr, Operation(Spelling.METHOD, "size", (Ref(identifier), dim)))
        if expr not in self.symbols and len(self.symbols) < len(INPUT_SYMBOLS):
            self.symbols[expr] = name = INPUT_SYMBOLS[len(self.symbols)]
            self.outline.bindings[name] = _hint(size)
        return symbol(self.symbols[expr]) if expr in self.symbols else _hint(size)

    def tensor(self, value: Any, node: fx.Node, kind: str, path: str = "") -> Any:
        """`value` is a tensor, real or fake, or its TensorMetadata."""
        if id(value) in self.shared and kind != "input":
            return self.shared[id(value)]
        identifier, dtype = next(self.ids), str(value.dtype).removeprefix("torch.")
        real = isinstance(value, torch.Tensor) and not (is_fake(value) or value.is_meta)
        hints = tuple(map(_hint, value.shape))
        shape = tuple(self.size(n, identifier, dim) for dim, n in enumerate(value.shape)) if kind == "input" else hints
        strides = value.stride() if callable(value.stride) else value.stride
        kind = "buffer" if kind == "parameter" and "float" not in dtype else kind
        fill = _fill_of_values(value, kind) if real else fill_for_use(node, dtype)
        leaf = Leaf(
            identifier, kind, Type(shape, dtype), identifier, fill, _layout(hints, [*map(_hint, strides)]), path
        )
        return self.shared.setdefault(id(value), leaf) if kind != "input" else leaf

    def placeholder(self, node: fx.Node, given: Any) -> Any:
        spec = self.specs.get(node.name)
        if self.exported and spec and spec.kind.name in _LIFTED_KINDS:
            state = self.exported.state_dict | self.exported.constants
            return self.tensor(state[spec.target], node, _LIFTED_KINDS[spec.kind.name], spec.target)
        if given is not OMIT:
            return pytree.tree_map_only(torch.Tensor, lambda value: self.tensor(value, node, "input"), given)
        known = [node.meta[key] for key in ("val", "example_value", "tensor_meta") if key in node.meta]
        if not known:
            return node.args[0] if node.args else Wildcard()
        if not hasattr(value := known[0], "shape"):
            return pytree.tree_map_only(torch.Tensor, lambda item: self.tensor(item, node, "input"), value)
        # A graph that has been parted from its signature still has the names that export gave to its weights.
        if self.from_export and not spec and (lifted := re.fullmatch(r"([pbc])_(.*\D.*)", node.name)):
            return self.tensor(value, node, _EXPORT_PREFIXES[lifted[1]], lifted[2])
        return self.tensor(value, node, "input")

    def attribute(self, node: fx.Node) -> Any:
        path = str(node.target)
        value = operator.attrgetter(path)(self.gm)
        if isinstance(value, fx.GraphModule) and node.op == "get_attr":
            return _Reader(value, None).read(None)
        if isinstance(value, torch.Tensor):
            owner, _, name = path.rpartition(".")
            is_buffer = name in self.gm.get_submodule(owner)._buffers and "constant" not in name
            kind = "parameter" if isinstance(value, nn.Parameter) else "buffer" if is_buffer else "constant"
            return self.tensor(value, node, kind, path)
        if not isinstance(value, nn.Module):
            return value
        if (code := layer_code(value)) is None:
            raise Misfit(f"it calls a {type(value).__name__}, which isn't a layer of torch.nn that can be rebuilt")
        weights = [weight for weight in value.state_dict().values() if weight.is_floating_point()]
        kind_of_weights = Type((), str(weights[0].dtype).removeprefix("torch.") if weights else "float32")
        identifier = next(self.ids)
        layer = Leaf(identifier, "layer", kind_of_weights, 20 * identifier, name=path, code=code)
        return self.shared.setdefault(id(value), layer)

    def number(self, value: Any) -> Any:
        """A graph with symbolic sizes may take them as arguments."""
        return self.lenders.get(value.node.expr, _hint(value)) if isinstance(value, torch.SymInt) else _hint(value)

    def read(self, args: Sequence[Any] | None) -> Outline:
        outline, remaining = self.outline, list(args or ())
        copies: dict[fx.Node, fx.Node] = {}
        for node in self.gm.graph.nodes:
            if node.op == "call_module" and node.target == "_guards_fn":
                continue
            copies[node] = copy = outline.graph.node_copy(node, copies.__getitem__)
            copy.meta = {REGION: node.meta[REGION]} if REGION in node.meta else {}
            if node.op == "placeholder":
                spec = self.specs.get(node.name)
                outline.held[copy] = self.placeholder(node, _take(node, [] if spec and spec.target else remaining))
            elif node.op in ("get_attr", "call_module"):
                outline.held[copy] = self.attribute(node)
        outline.held = {node: self.number(value) for node, value in outline.held.items()}
        homes = {spec.target or name: name for name, spec in self.specs.items()}
        by_name = {node.name: copy for node, copy in copies.items()}
        for position, spec in enumerate(self.exported.graph_signature.output_specs if self.exported else ()):
            if spec.kind.name.endswith("MUTATION"):
                outline.written[position] = by_name[homes[spec.target]]
        return outline


def _take(placeholder: fx.Node, remaining: list[Any]) -> Any:
    """The next of a call's arguments, or all the rest for `*args`."""
    name = str(placeholder.target)
    if name.startswith("**"):
        return {}
    if name.startswith("*") and remaining:
        rest, remaining[:] = tuple(remaining), []
        return rest
    return remaining.pop(0) if remaining else OMIT


def outline_of(
    graph: fx.GraphModule | fx.Graph | ExportedProgram,
    args: Sequence[Any] | None = None,
    exported: ExportedProgram | None = None,
) -> Outline:
    """`args` are values for the graph's inputs, and `exported` is the program that a GraphModule is part of.

    It changes nothing, draws nothing, and adds no guard.
    """
    if isinstance(graph, ExportedProgram):
        exported = graph
        graph = exported.graph_module
    if isinstance(graph, fx.Graph):
        owner = graph.owning_module
        graph = owner if owner is not None and owner.graph is graph else _Unowned(graph)  # type: ignore[assignment]
    with torch.utils._python_dispatch._disable_current_modes(), torch._C.DisableTorchFunction():
        return _Reader(graph, exported).read(args)  # type: ignore[arg-type]


@dataclass
class _Unowned:
    """Making a GraphModule of a graph would change the graph's owner."""

    graph: fx.Graph
