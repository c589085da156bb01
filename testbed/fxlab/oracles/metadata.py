"""Whether what a shape propagator recorded is what a real run gives. Reproducers embed these functions."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx.passes.shape_prop import TensorMetadata

from fxlab.irs.admission import Admission, evaluate
from fxlab.oracles.interpreting import each_value, generators
from fxlab.oracles.observation import named_leaves


class WrongField(NamedTuple):
    node: str
    path: str  # within the node's result
    operator: str
    field: str
    recorded: str
    real: str

    def __str__(self) -> str:
        where = f"{self.node}{self.path} ({self.operator})"
        return f"{where} has {self.field} {self.recorded} on record, but a real run gives {self.real}"


def target_name(gm: torch.fx.GraphModule, node: torch.fx.Node) -> str:
    """What the node calls, with its overload if it has one: `add.Tensor`."""
    if node.op == "call_module":
        try:
            return type(gm.get_submodule(str(node.target))).__name__
        except AttributeError:
            return str(node.target)
    return str(getattr(node.target, "__name__", node.target)) if node.op.startswith("call") else node.op


def records_in(gm: torch.fx.GraphModule) -> list[Any]:
    graphs = [module.graph for module in gm.modules() if isinstance(module, torch.fx.GraphModule)]
    return [
        node.meta[key] for graph in graphs for node in graph.nodes for key in ("val", "tensor_meta") if key in node.meta
    ]


def forget_metadata(gm: torch.fx.GraphModule) -> None:
    for node in gm.graph.nodes:
        for key in ("tensor_meta", "type", "val", "unbacked_bindings"):
            node.meta.pop(key, None)


def recorded_inputs(gm: torch.fx.GraphModule) -> Admission:
    return Admission([node.meta.get("tensor_meta") for node in gm.graph.find_nodes(op="placeholder")])


def differences(meta: Any, real: torch.Tensor, bindings: Mapping[Any, Any]) -> Iterator[tuple[str, Any, Any]]:
    """(field, recorded, real) triples. A size that depends on data stands for any."""
    if not isinstance(meta, TensorMetadata):
        yield "tensor_meta", None, "a tensor"
        return
    shape, stride = ([evaluate(size, bindings) for size in sizes] for sizes in (meta.shape, meta.stride))
    if len(shape) != real.dim() or any(size not in (None, true) for size, true in zip(shape, real.shape)):
        yield "shape", shape, list(real.shape)
    for name in ("dtype", "requires_grad", "is_quantized"):
        if getattr(meta, name) != getattr(real, name):
            yield name, getattr(meta, name), getattr(real, name)
    strides = zip(real.shape, stride, real.stride())
    if real.numel() and any(size > 1 and recorded not in (None, true) for size, recorded, true in strides):
        yield "stride", stride, list(real.stride())
    if meta.memory_format is not None and not real.is_contiguous(memory_format=meta.memory_format):
        yield "memory_format", meta.memory_format, "another"


def wrong_metadata(gm: torch.fx.GraphModule, inputs: Sequence[Any]) -> WrongField | None:
    """The first node whose `tensor_meta` or `type` is missing or false, with symbols at these inputs' sizes."""
    found, bindings = [], recorded_inputs(gm).bind(inputs) or {}

    def visit(node: torch.fx.Node, value: Any) -> None:
        for path, real in named_leaves(value) if node.op != "output" else ():
            if not isinstance(real, torch.Tensor):
                continue
            try:
                meta = eval(f"meta{path}", {"meta": node.meta["tensor_meta"]})
            except (KeyError, IndexError, TypeError, AttributeError):
                meta = None
            problems = list(differences(meta, real, bindings))
            if not path and not issubclass(node.meta.get("type", object), torch.Tensor):
                problems.append(("type", node.meta.get("type"), type(real)))
            for field, recorded, true in problems[:1]:
                found.append(WrongField(node.name, path, target_name(gm, node), field, str(recorded), str(true)))

    each_value(gm, inputs, visit)
    return found[0] if found else None


def snapshot(gm: torch.fx.GraphModule, inputs: Sequence[Any]) -> dict[tuple[str, str], torch.Tensor]:
    """Copies of all that a propagator must leave alone."""
    tensors = {("input", f"[{index}]"): x for index, x in enumerate(inputs)}
    for prefix, module in gm.named_modules():
        attributes = vars(module) | module._parameters | module._buffers
        tensors |= {("state", f"{prefix}.{name}".lstrip(".")): value for name, value in attributes.items()}
    tensors["random", ""] = torch.cat([generator.get_state() for generator in generators()])
    return {key: x.detach().clone() for key, x in tensors.items() if type(x) in (torch.Tensor, torch.nn.Parameter)}
