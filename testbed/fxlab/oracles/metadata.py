"""Whether the shapes on a graph's nodes are what a real run gives. Reproducers embed these functions."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import sympy
import torch
from torch.fx.passes.shape_prop import TensorMetadata
from torch.utils._pytree import key_get, tree_map_only

from fxlab.irs.admission import Admission
from fxlab.oracles.interpreting import each_call, generators
from fxlab.oracles.observation import named_leaves
from fxlab.oracles.symbols import Symbols


class WrongField(NamedTuple):
    node: str
    path: str  # within the node's result
    operator: str
    field: str
    recorded: str
    real: str
    key: str = "tensor_meta"  # of the node's `meta`

    def __str__(self) -> str:
        where = f"{self.node}{self.path} ({self.operator})"
        if self.field == "unknown size":
            return f'{where} has the unknown size {self.recorded} in meta["{self.key}"], which depends on no data'
        return f'{where} has {self.field} {self.recorded} in meta["{self.key}"], but a real run gives {self.real}'


def target_name(gm: torch.fx.GraphModule, node: torch.fx.Node) -> str:
    """What the node calls, with its overload if it has one: `add.Tensor`."""
    if node.op == "call_module":
        try:
            return type(gm.get_submodule(str(node.target))).__name__
        except AttributeError:
            return str(node.target)
    return str(getattr(node.target, "__name__", node.target)) if node.op.startswith("call") else node.op


def nodes_of(gm: torch.fx.GraphModule) -> list[torch.fx.Node]:
    """Those of its child graphs too."""
    return [node for each in gm.modules() if isinstance(each, torch.fx.GraphModule) for node in each.graph.nodes]


def records_in(gm: torch.fx.GraphModule) -> list[Any]:
    return [node.meta[key] for node in nodes_of(gm) for key in ("val", "tensor_meta") if key in node.meta]


def forget_metadata(gm: torch.fx.GraphModule) -> None:
    for node in nodes_of(gm):
        for key in ("tensor_meta", "type", "val", "unbacked_bindings"):
            node.meta.pop(key, None)


def recorded_inputs(gm: torch.fx.GraphModule) -> Admission:
    placeholders = gm.graph.find_nodes(op="placeholder")
    return Admission([node.meta.get("tensor_meta", node.meta.get("val")) for node in placeholders])


def record_at(record: Any, path: str) -> Any:
    """What stands for one leaf of a node's result."""
    try:
        return eval(f"record{path}", {"record": record}) if path else record
    except (KeyError, IndexError, TypeError, AttributeError):
        return None


def quantization_of(x: torch.Tensor) -> dict[str, Any]:
    if x.qscheme() is torch.per_tensor_affine:
        return {"qscheme": x.qscheme(), "scale": x.q_scale(), "zero_point": x.q_zero_point()}
    scales, zero_points = x.q_per_channel_scales().tolist(), x.q_per_channel_zero_points().tolist()
    return {"qscheme": x.qscheme(), "scale": scales, "zero_point": zero_points, "axis": x.q_per_channel_axis()}


def tensor_differences(record: Any, real: torch.Tensor, symbols: Symbols) -> Iterator[tuple[str, Any, Any]]:
    """(field, recorded, real) triples, for a TensorMetadata or a fake tensor."""
    if len(record.shape) != real.dim() or not all(map(symbols.agree, record.shape, real.shape)):
        yield "shape", [symbols.shown(size) for size in record.shape], list(real.shape)
        return
    # A fake tensor can't be quantized, and has the underlying integers' dtype.
    if record.dtype != real.dtype and not (real.is_quantized and isinstance(record, torch.Tensor)):
        yield "dtype", record.dtype, real.dtype
    if real.layout is not torch.strided:
        return
    stride = record.stride if isinstance(record, TensorMetadata) else record.stride()
    telling = [(recorded, true) for size, recorded, true in zip(real.shape, stride, real.stride()) if size > 1]
    if real.numel() and (len(stride) != real.dim() or not all(symbols.agree(*pair) for pair in telling)):
        yield "stride", [symbols.shown(step) for step in stride], list(real.stride())
    if not isinstance(record, TensorMetadata):
        if record.device.type not in (real.device.type, "meta"):
            yield "device", record.device, real.device
        return
    for name in ("requires_grad", "is_quantized"):
        if getattr(record, name) != getattr(real, name):
            yield name, getattr(record, name), getattr(real, name)
    # As with strides, an empty tensor's layout means nothing.
    if record.memory_format and real.numel() and not real.is_contiguous(memory_format=record.memory_format):
        yield "memory_format", record.memory_format, "another"
    if real.is_quantized and record.qparams != (true := quantization_of(real)):
        yield "qparams", record.qparams, true


def needs_data(node: torch.fx.Node, value: Any, args: Any, kwargs: Any) -> bool:
    """Whether the call's sizes, or the number that it gives, can't be had without its operands' values."""
    from torch._subclasses.fake_tensor import FakeTensorMode

    if node.op == "call_module":
        return not type(node.graph.owning_module.get_submodule(node.target)).__module__.startswith("torch.nn")  # type: ignore[arg-type,union-attr]
    if node.op == "get_attr" or isinstance(node.target, torch._ops.HigherOrderOperator):
        return node.op != "get_attr"
    try:
        with FakeTensorMode(allow_non_fake_inputs=True) as mode, torch.no_grad():
            args, kwargs = tree_map_only(torch.Tensor, lambda x: mode.from_tensor(x.detach()), (args, kwargs))
            interpreter = torch.fx.Interpreter(node.graph.owning_module)  # type: ignore[arg-type]
            fake = getattr(interpreter, node.op)(node.target, args, kwargs)
    except Exception:
        return True
    # A fake kernel may make up a size that only the real one knows, such as that of a workspace.
    sizes, true = ([getattr(leaf, "shape", None) for _, leaf in named_leaves(each)] for each in (fake, value))
    return sizes != true


class MetadataAudit:
    """Goes through one real run, and notes each record that is false."""

    def __init__(
        self, gm: torch.fx.GraphModule, held: Callable[[torch.fx.Node, str], bool] | None, promised: Any
    ) -> None:
        self.gm, self.held, self.promised, self.symbols = gm, held, promised, Symbols()
        self.found: list[WrongField] = []
        self.from_data: set[torch.fx.Node] = set()  # nodes whose sizes or numbers may depend on data
        children = [node for node in nodes_of(gm) if node.graph is not gm.graph]
        self.records_children = any("val" in node.meta or "tensor_meta" in node.meta for node in children)

    def note(self, node: torch.fx.Node, path: str, key: str, field: str, recorded: Any, real: Any) -> None:
        operator = target_name(node.graph.owning_module or self.gm, node)  # type: ignore[arg-type]
        self.found.append(WrongField(node.name, path, operator, field, str(recorded), str(real), key))

    def bind(self, node: torch.fx.Node, value: Any) -> None:
        for symbol, path in (node.meta.get("unbacked_bindings") or {}).items():
            try:
                real = key_get(value, path)
                real = real.item() if isinstance(real, torch.Tensor) and not path else real
                is_right = self.symbols.bind(symbol, real)
            except Exception:
                real, is_right = "nothing at that path", False
            if not is_right and (self.held is None or self.held(node, "val")):
                recorded = f"{symbol} = {self.symbols.values.get(symbol, 'result')} at {''.join(map(str, path))!r}"
                self.note(node, "", "unbacked_bindings", "binding", recorded, real)

    def leaf(self, node: torch.fx.Node, path: str, real: Any) -> None:
        is_tensor, is_child = isinstance(real, torch.Tensor), node.graph is not self.gm.graph
        keys = [key for key in ("tensor_meta", "val") if key in node.meta and (not self.held or self.held(node, key))]
        if is_tensor and not (keys or self.held) and (self.records_children or not is_child):
            self.note(node, path, "tensor_meta", "tensor_meta", None, "a tensor")
        for key in keys:
            record = record_at(node.meta[key], path)
            if is_tensor and isinstance(record, TensorMetadata | torch.Tensor):
                # Torch runs a child graph outside autograd.
                wrong = tensor_differences(record, real, self.symbols)
                for difference in (each for each in wrong if not (is_child and each[0] == "requires_grad")):
                    self.note(node, path, key, *difference)
            elif is_tensor and not self.held:
                self.note(node, path, key, key, record, "a tensor")
            elif isinstance(real, int | float) and record is not None and not self.symbols.agree(record, real):
                self.note(node, path, key, "value", self.symbols.shown(record), real)
        kind = node.meta.get("type", object if "type" in self.promised and keys == ["tensor_meta"] else type(real))
        if is_tensor and not (path or self.held) and not issubclass(kind, torch.Tensor):
            self.note(node, path, "type", "type", node.meta.get("type"), type(real))

    def new_unknowns(self, node: torch.fx.Node, value: Any, call: Any, before: set[sympy.Symbol]) -> None:
        """A symbol for data must come from data, and say so."""
        new = sorted(self.symbols.unknowns - before, key=str)
        is_fed = not self.from_data.isdisjoint(node.all_input_nodes)
        is_number = node.op != "placeholder" and any(isinstance(leaf, int | float) for _, leaf in named_leaves(value))
        if self.symbols.last_unknowns or (not isinstance(value, torch.Tensor) and is_fed):
            self.from_data.add(node)
        elif is_number and not any(word in str(node.target) for word in ("size", "numel", "getattr", "dim", "stride")):
            operands = (leaf for _, leaf in named_leaves(call))
            self.from_data.update([node] * any(isinstance(leaf, torch.Tensor) for leaf in operands))
        if not new or self.held or node.op == "placeholder":
            return
        key = "val" if "val" in node.meta else "tensor_meta"
        if not (is_fed or needs_data(node, value, *call)):
            self.note(node, "", key, "unknown size", new[0], "")
        elif ("val" in node.meta or "unbacked_bindings" in self.promised) and not node.meta.get("unbacked_bindings"):
            self.note(node, "", "unbacked_bindings", "binding", None, f"the new symbol {new[0]}")

    def visit(self, node: torch.fx.Node, value: Any, call: Any) -> None:
        if node.op == "output":
            return
        if node.graph is not self.gm.graph and node.prev.op == "root":
            self.symbols.forget_those_of(node.graph)  # a loop's body has other values each time
        self.symbols.place, self.symbols.last_unknowns = node.graph, set()
        before = set(self.symbols.unknowns)
        self.bind(node, value)
        for path, real in named_leaves(value):
            self.leaf(node, path, real)
        self.new_unknowns(node, value, call, before)
        for expression, real in self.symbols.refuted():
            self.note(node, "", "val" if "val" in node.meta else "tensor_meta", "size", expression, real)


def metadata_faults(
    gm: torch.fx.GraphModule,
    inputs: Sequence[Any],
    held: Callable[[torch.fx.Node, str], bool] | None = None,
    promised: Sequence[str] = (),
) -> list[WrongField]:
    """What is false in the nodes' metadata on these inputs, in the order of the run.

    With `held`, only the records that it accepts, by node and key, are read, and none need be there.
    `promised` names the keys that must be there, beside `tensor_meta` or `val`.
    """
    audit = MetadataAudit(gm, held, promised)
    audit.symbols.values |= recorded_inputs(gm).bind(inputs) or {}
    each_call(gm, inputs, audit.visit)
    return audit.found


def wrong_metadata(
    gm: torch.fx.GraphModule, inputs: Sequence[Any], promised: Sequence[str] = ("type",)
) -> WrongField | None:
    """The first record that is missing or false; failing that, the first that is needlessly vague."""
    return min(
        metadata_faults(gm, inputs, None, promised), key=lambda wrong: wrong.field == "unknown size", default=None
    )


def snapshot(gm: torch.fx.GraphModule, inputs: Sequence[Any]) -> dict[tuple[str, str], torch.Tensor]:
    """Copies of all that a propagator must leave alone."""
    tensors = {("input", path): x for path, x in named_leaves(list(inputs))}
    for prefix, module in gm.named_modules():
        attributes = vars(module) | module._parameters | module._buffers
        tensors |= {("state", f"{prefix}.{name}".lstrip(".")): value for name, value in attributes.items()}
    tensors["random", ""] = torch.cat([generator.get_state() for generator in generators()])
    return {key: x.detach().clone() for key, x in tensors.items() if type(x) in (torch.Tensor, torch.nn.Parameter)}
