"""A snapshot of a graph, for telling what a pass did to it."""

import marshal
import operator
import zlib
from contextlib import suppress
from itertools import count
from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram

from fxlab.judge.kernels import unwrapped
from fxlab.oracles.metadata import target_name

# A retrace adds, drops and repeats these as it sees fit.
_PLUMBING = (operator.getitem, torch.ops.aten._assert_tensor_metadata.default, torch.ops.aten.sym_size.int)
_of_overloads: dict[int, tuple[str, bool, Any]] = {}  # by identity: the name, whether it is needed, and itself


def operator_name(gm: fx.GraphModule, node: fx.Node) -> str:
    """Without its overload, and without the namespace that starts the name of a dialect's."""
    overload = unwrapped(node.target)
    return overload._opname if isinstance(overload, torch._ops.OpOverload) else target_name(gm, node).partition(".")[0]


def _contents(value: Any) -> str:
    if isinstance(value, fx.GraphModule):
        return "a graph"  # it has rows of its own
    if isinstance(value, torch.nn.Module):
        return f"{value}{[_contents(x) for x in (*value.parameters(), *value.buffers())]}"
    if type(value) not in (torch.Tensor, torch.nn.Parameter) or value.is_quantized or value.layout != torch.strided:
        return str(id(value))
    start = [] if value.is_meta else value.detach().flatten()[:64].tolist()
    return f"{value.dtype}{value.shape}{value.stride()}{zlib.crc32(marshal.dumps(start, 2))}"


class Row:
    """A node as it was, since a pass edits nodes in place."""

    def __init__(self, gm: fx.GraphModule, node: fx.Node) -> None:
        self.node, self.name, self.op, self.target = node, node.name, node.op, node.target
        self.args, self.kwargs, self.used = node.args, node.kwargs, bool(node.users)
        self.meta, self.attribute, self.needed = dict(zip(node.meta, map(id, node.meta.values()))), "", True
        self.meta.pop("mutation_region_id", None)  # Inductor's matcher writes it whether or not it matches
        if self.op in ("placeholder", "output"):
            self.operator = self.op
        elif known := _of_overloads.get(id(self.target)):
            self.operator, self.needed, _ = known
        else:
            self._look_at(gm, node)

    def _look_at(self, gm: fx.GraphModule, node: fx.Node) -> None:
        self.operator = operator_name(gm, node)
        with suppress(AttributeError, AssertionError):  # lint reports a missing attribute
            if node.op in ("get_attr", "call_module"):
                self.attribute = _contents(operator.attrgetter(str(node.target))(gm))
            self.needed = node.is_impure()  # dead-code elimination keeps it even without users
        if isinstance(unwrapped(node.target), torch._ops.OpOverload):
            _of_overloads[id(node.target)] = self.operator, self.needed, node.target

    @property
    def call(self) -> tuple[str, ...]:
        """What it does, whatever it is applied to."""
        constants = fx.node.map_arg((self.args, self.kwargs), lambda _: ...)  # type: ignore[arg-type, return-value]
        return self.op, self.attribute or str(self.target), repr(constants)

    def by_schema(self) -> dict[str, Any]:
        """The arguments by name, with their defaults: a retrace is free to spell them another way."""
        arguments = getattr(getattr(self.target, "_schema", None), "arguments", None)
        if arguments is None:
            return {"": self.args, **self.kwargs}
        defaults = {argument.name: argument.default_value for argument in arguments}
        return defaults | dict(zip(defaults, self.args)) | dict(self.kwargs)


class Fingerprint:
    def __init__(self, gm: fx.GraphModule, holder: Any = None) -> None:
        """`holder` may be the ExportedProgram that has the graph's weights."""
        modules = list(gm.named_modules())
        graphs = [module for _, module in modules if isinstance(module, fx.GraphModule)]
        self.rows = [Row(module, node) for module in graphs for node in module.graph.nodes]
        lifted = holder.state_dict | holder.constants if isinstance(holder, ExportedProgram) else {}
        self.lifted = sorted(map(_contents, lifted.values()))
        self.attributes = [(path, *module._parameters, *module._buffers) for path, module in modules]
        self._values: dict[bool, list[int]] = {}

    def has_the_rows_of(self, other: "Fingerprint") -> bool:
        """A quick test for a graph that nothing has touched. FX replaces a node's arguments whenever one changes."""
        return len(self.rows) == len(other.rows) and all(
            a.node is b.node and a.target is b.target and a.args is b.args and a.kwargs is b.kwargs
            and (a.op, a.attribute) == (b.op, b.attribute)
            for a, b in zip(self.rows, other.rows)
        )  # fmt: skip

    def values(self, loosely: bool = False) -> list[int]:
        """A number for what each node computes. `loosely` leaves out the names and spellings that a retrace changes."""
        if loosely not in self._values:
            self._values[loosely] = self._numbered(loosely)
        return self._values[loosely]

    def _numbered(self, loosely: bool) -> list[int]:
        numbers: dict[fx.Node, int] = {}
        inputs = count()  # not rows: an unlifted module has `get_attr` nodes before its placeholders
        for row in self.rows:
            arguments: Any = row.by_schema() if loosely else (row.args, row.kwargs)
            if loosely and row.op == "output":
                arguments = torch.utils._pytree.tree_leaves(row.args)
            named = not loosely or row.op in ("call_function", "call_method")
            place = next(inputs) if row.op == "placeholder" else None
            operands = fx.node.map_arg(arguments, numbers.get)
            numbers[row.node] = hash((row.op, named and str(row.target), place, row.attribute, repr(operands)))
        return list(numbers.values())

    def outputs(self) -> list[int]:
        return [value for row, value in zip(self.rows, self.values()) if row.op == "output"]

    def live_values(self, loosely: bool = False) -> list[int]:
        """Those that dead-code elimination keeps, in order."""
        used: set[fx.Node] = set()
        live = []
        for row, value in reversed(list(zip(self.rows, self.values(loosely)))):
            plumbing = row.op == "get_attr" or row.target in _PLUMBING or row.target == "_guards_fn"
            if row.node in used or (row.needed and not (loosely and plumbing)):
                fx.node.map_arg((row.args, row.kwargs), used.add)
                live += [] if loosely and plumbing else [value]
        return live[::-1]

    def calls(self) -> dict[tuple[str, str, str], bool]:
        """Whether each has a user."""
        return {(row.operator, row.name, str(row.target)): row.used for row in self.rows if row.op.startswith("call")}
