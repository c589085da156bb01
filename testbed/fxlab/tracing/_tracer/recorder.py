"""The graph being written, the node that each value came from, and the guards on what was frozen."""

import logging
import math
import operator
import threading
import weakref
from collections.abc import Callable, Container, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import fx, nn
from torch.utils.weak import WeakIdKeyDictionary

from fxlab.tracing._tracer import _compat, holders, objects, runtime
from fxlab.tracing._tracer.assumptions import Watch
from fxlab.tracing._tracer.attributes import Attributes
from fxlab.tracing._tracer.errors import TraceError
from fxlab.tracing._tracer.exposed import Exposed
from fxlab.tracing._tracer.source import Line, Locator
from fxlab.tracing._tracer.stand_ins import NUMBER_TYPES, STAND_INS, Items, Number, Parts, leaves, plain

log = logging.getLogger("fxlab.tracing")

LITERALS = frozenset(
    {int, bool, str, bytes, type(None), type(...), torch.dtype, torch.layout, torch.memory_format, torch.qscheme}
)

_CONVERSIONS = ("__bool__", "__int__", "__float__", "__complex__", "__index__", "is_nonzero")
_PREDICATES = {"equal": runtime.equal, "allclose": runtime.allclose, "__contains__": runtime.contains}
_FUNCTION_NAMES: dict[Any, str] = {getattr(torch, name): name for name in ("equal", "allclose", "is_nonzero")}


class _Current(threading.local):
    recorder: "Recorder | None" = None


current = _Current()


@dataclass(slots=True)
class Item:
    """`parent[index]`. It becomes a node on first use, because on other inputs an unused element may not exist."""

    parent: "Source"
    index: Any
    owner: Items | None = None  # set where the element's meaning depends on its tuple's length
    node: fx.Node | None = None
    variable: str | None = None


@dataclass(slots=True)
class Unrecorded:
    """A tensor made while tracing was paused, and the traced values that it was made from."""

    origins: dict[fx.Node, Any]


Source = fx.Node | Item | Unrecorded


@dataclass
class Region:
    """The whole graph, or one branch of a `torch.cond`."""

    graph: fx.Graph = field(default_factory=fx.Graph)
    captured: dict[fx.Node, fx.Node] = field(default_factory=dict)
    guarded: set[Any] = field(default_factory=set)
    modes: fx.Node | None = None

    def capture(self, node: fx.Node) -> fx.Node:
        if node.graph is self.graph:
            return node
        if node not in self.captured:
            placeholder = self.captured[node] = self.graph.placeholder(node.name)
            placeholder.target = placeholder.name
            placeholder.meta.update(node.meta)
        return self.captured[node]


def alias(tensor: torch.Tensor) -> torch.Tensor:
    """Another Python object for the same data, so that the two can come from different nodes."""
    if tensor.layout != torch.strided or tensor.is_nested:
        return tensor.clone() if tensor.requires_grad else tensor.detach()
    with torch.enable_grad():
        return torch.ops.aten.alias.default(tensor)


class Recorder:
    def __init__(self, root: nn.Module | None, locator: Locator) -> None:
        self.attributes = Attributes(root)
        self.locator = locator
        self.top = self.region = Region()
        self.recording = False
        self.is_running = False  # the program is, whether or not it is being recorded
        self.observer: Callable[[list[Any], Any], None] | None = None  # told of calls that aren't recorded
        self.scope = ""
        self.module_stack: dict[str, tuple[str, type]] = {}
        self.running_modules: dict[int, str] = {id(self.attributes.root): ""}
        self.open_modes: dict[int, list[fx.Node]] = {}
        self.shadowed: set[str] = set()  # names of the graph's parameters, which hide generated code's globals
        self.variable_rank: set[fx.Node] = set()
        self.variable_length: set[fx.Node] = set()
        self.views: set[fx.Node] | None = None  # nodes whose result shared memory with an argument, if asked for
        self.removable: set[fx.Node] = set()
        self.warnings: dict[tuple[Line, str], None] = {}
        self.holders: list[tuple[nn.Module, str]] = []  # attributes that the program gave a stand-in
        self.outside_tensors: dict[Any, Line] = {}  # globals and the like: their targets, and where each was first read
        self.python_state: dict[tuple[int, str], tuple[nn.Module, Any]] = {}  # changed attributes' first values
        self.replaced: set[fx.Node] = set()  # the tensors that attributes held before the program assigned to them
        self.assigned: set[tuple[int, str]] = set()  # the modules' attributes that the program assigned to
        self.first_reads: dict[int, fx.Node] = {}  # of the tensors from outside, by id
        self.held: dict[int, fx.Node] = {}  # holders that the graph reads from its arguments or its state, by id
        self.older: Container[int] = ()  # the ids of objects from before the run
        self.last_input: fx.Node = self.top.graph._root  # the last node that takes an argument apart
        self.called: dict[int, nn.Module] = {}
        self.mode_readers: dict[int, nn.Module] = {}  # the modules whose `training` the program read
        self.inherited: list[Watch] = []  # from the traces that the program called
        self.twins = WeakIdKeyDictionary()  # a tensor that the program got -> the object that eager would have
        self.given: dict[int, tuple[Any, fx.Node]] = {}  # the same, with the node, for the arguments' holders by id
        self.named: set[fx.Node] = set()
        self.refusals: list[tuple[Line, str]] = []
        self.exposed = Exposed()
        self.cleanup = ExitStack()
        self.saw_stand_in = False
        self._sources: dict[int, tuple[Callable[[], Any], Source]] = {}
        self._numbers: list[weakref.ref[Number]] = []
        self._rebuilding: set[int] = set()
        self._start: fx.Node | None = None
        self._rebuilds_all = False

    @contextmanager
    def suspended(self, observer: Callable[[list[Any], Any], None] | None = None) -> Iterator[None]:
        before = self.recording, self.observer
        self.recording, self.observer = False, observer
        try:
            yield
        finally:
            self.recording, self.observer = before

    def close(self) -> None:
        self.recording = False
        for module, name in self.holders:
            if name in vars(module):
                vars(module)[name] = plain(vars(module)[name])
        for reference in self._numbers:
            if (number := reference()) is not None:
                number.retire()
        self._numbers.clear()
        self._sources.clear()
        self.locator.close()

    # Nodes

    def emit(self, op: str, target: Any, args: tuple = (), kwargs: Any = None, name: str | None = None) -> fx.Node:
        if self.region is not self.top:
            args, kwargs = fx.map_arg((args, kwargs), self.region.capture)
        return self._append(self.region.graph, op, target, args, kwargs, name)

    def _append(self, graph: fx.Graph, op: str, target: Any, args: tuple, kwargs: Any, name: str | None) -> fx.Node:
        node = _compat.append_node(graph, op, target, args, kwargs or {}, name)
        self.annotate(node)
        if self.variable_rank and not self.variable_rank.isdisjoint(node.all_input_nodes):
            self.variable_rank.add(node)
        return node

    def at_start(self) -> AbstractContextManager[None]:
        """Nodes made in this block come after the arguments' and ahead of the program's."""
        graph = self.top.graph
        if self._start is None:
            with graph.inserting_after(self.last_input):
                self._start = self.query(tuple)  # only marks the place
        return graph.inserting_before(self._start)

    def annotate(self, node: fx.Node) -> None:
        meta = node.meta
        meta["stack_trace"] = self.locator.stack() or self.locator.line().stack_trace
        meta["scope"] = self.scope
        meta["nn_module_stack"] = self.module_stack.copy()

    def call(self, function: Callable[..., Any], *args: Any) -> fx.Node:
        return self.emit("call_function", function, args)

    def query(self, function: Callable[..., Any], *args: Any) -> fx.Node:
        """A call with no effect, which leaves the graph if nothing uses it."""
        node = self.call(function, *args)
        self.removable.add(node)
        return node

    def attribute(self, target: str) -> fx.Node:
        node = self._append(self.top.graph, "get_attr", target, (), None, None)
        self.removable.add(node)
        return node

    def constant(self, value: Any, hint: str = "constant") -> fx.Node:
        return self.attribute(self.attributes.target(value, hint))

    def drop_unused(self, graph: fx.Graph) -> None:
        for node in reversed(graph.nodes):
            if not node.users and node in self.removable:
                graph.erase_node(node)

    def mark_replaced(self) -> None:
        for old in self.replaced:
            if old.op == "get_attr" and old.users:
                users = list(old.users)
                with old.graph.inserting_after(old):
                    kept = old.graph.call_function(runtime.replaced, (old,))
                kept.meta.update(old.meta)
                for user in users:
                    user.replace_input_with(old, kept)

    # From results to nodes

    def bind(self, value: Any, source: Source) -> None:
        # A weak reference, so that tracing frees intermediates when eager does.
        self._sources[id(value)] = (weakref.ref(value) if isinstance(value, torch.Tensor) else lambda: value, source)

    def source_of(self, value: Any) -> Source | None:
        if type(value) in STAND_INS:
            return value.source if value.recorder is self else None
        entry = self._sources.get(id(value))
        return entry[1] if entry is not None and entry[0]() is value else None

    def wrap(self, value: Any, source: Source, *, in_place: bool = False) -> Any:
        """What the program gets in place of a result."""
        kind = type(value)
        if isinstance(value, torch.Tensor):
            if not in_place and (self.source_of(value) is not None or self.attributes.names_of(value)):
                # `x.contiguous()` returned x itself, but on other inputs it won't.
                original, value = self.twins.get(value, value), alias(value)
                self.twins[value] = original
            if not in_place or self.region is self.top:
                self.bind(value, source)
        elif kind in NUMBER_TYPES:
            value = NUMBER_TYPES[kind](self, value, source)
            self._numbers.append(weakref.ref(value))
        elif kind is torch.Size:
            return self.wrap_items(value, source)
        elif isinstance(value, (tuple, list)):
            items = [self.wrap(item, Item(source, index), in_place=in_place) for index, item in enumerate(value)]
            return getattr(kind, "_make", kind)(items)
        elif kind is dict:
            return {key: self.wrap(item, Item(source, key)) for key, item in value.items()}
        elif kind not in LITERALS and kind not in STAND_INS:
            self.bind(value, source)
        return value

    def name_after_variable(self, result: Any) -> Any:
        """Names the nodes of a result after the variables that the program stores it in. The first name stays."""
        names = self.locator.variables()
        if len(names) > 1 and isinstance(result, tuple | list):
            pairs = list(zip(names[1:], tuple.__iter__(result) if isinstance(result, tuple) else result))
        else:
            pairs = [(name, result) for name in names[:1]]
        for name, value in pairs:
            source = self.source_of(value) if name not in ("", "_", "self") else None
            if isinstance(source, Item):
                source.variable = source.variable or name
            elif isinstance(source, fx.Node) and source.op.startswith("call_") and source not in self.named:
                self.rename(source, name)
        return result

    def rename(self, node: fx.Node, name: str) -> None:
        self.named.add(node)
        _compat.rename(node, name)

    def wrap_items(self, values: tuple, source: Source) -> Items:
        sources = [Item(source, index) for index in range(len(values))]
        items = (Items if type(values) is torch.Size else Parts)(map(self.wrap, values, sources))
        items.recorder, items.source = self, source
        # Tensors aren't kept as they came: `wrap` may have swapped one for an alias.
        items.value = values if type(values) is torch.Size else plain(tuple(tuple.__iter__(items)))
        if type(values) is torch.Size:
            for item in sources:
                item.owner = items
        return items

    def derive(self, function: Callable[..., Any], operands: tuple) -> Any:
        """Python arithmetic on stand-ins."""
        if not self.recording:
            self._observe(operands)
            return function(*plain(operands))
        with self.suspended():
            value = function(*plain(operands))
            node = self.query(function, *map(self.argument, operands))
            if type(value) is not tuple:
                return self.name_after_variable(self.wrap(value, node))
            if not self.variable_length.isdisjoint(node.all_input_nodes):
                self.variable_length.add(node)
            return self.wrap_items(value, node)

    def _observe(self, values: Any) -> None:
        if (observer := self.observer) is not None:
            with self.suspended():
                observer(list(leaves(values)), None)

    # From values to arguments

    def resolve(self, source: Source) -> fx.Node:
        if isinstance(source, fx.Node):
            return source
        assert isinstance(source, Item)
        if source.owner is not None:
            self._guard_length(source.owner, is_check=False)
        if source.node is None:
            parent = self.resolve(source.parent)
            source.node = self._append(
                parent.graph, "call_function", operator.getitem, (parent, source.index), None, source.variable
            )
            self.removable.add(source.node)
        return source.node

    def node_of(self, tensor: torch.Tensor) -> fx.Node:
        source = self.source_of(tensor)
        if isinstance(source, fx.Node):
            return source
        if isinstance(source, Item):
            return self.resolve(source)
        if source is not None:
            self.warn("A tensor made while tracing was paused is a constant in the graph")
            for origin, value in source.origins.items():
                self.guard(origin, value, "a value read while tracing was paused", warn=False)
            node = self.fresh_constant(tensor)
        elif _compat.is_transformed(tensor):
            raise TraceError(f"{self.locator.line()}: torch.func transforms such as vmap and grad can't be traced")
        else:
            node = self.first_reads[id(tensor)] = self.constant(tensor, "tensor")
            if not self.attributes.names_of(tensor):
                self.outside_tensors[node.target] = self.locator.line()
        self.bind(tensor, node)
        return node

    def fresh_constant(self, tensor: torch.Tensor) -> fx.Node:
        """A tensor that eager makes anew on each call, so that a write to it must not reach the next call."""
        return self.emit("call_method", "clone", (self.constant(tensor.detach().clone(), "literal"),))

    def argument(self, value: Any) -> Any:
        """`value` as a node's argument."""
        kind = type(value)
        if kind in LITERALS:
            return value
        if kind in STAND_INS:
            self.saw_stand_in = True
            return self.resolve(value.source) if value.recorder is self else self.argument(value.value)
        if isinstance(value, torch.Tensor):
            return self.node_of(value)
        if self.held and id(value) in self.held:
            return self.held[id(value)]
        if kind is tuple or kind is list:
            return kind([self.argument(item) for item in value])
        if kind is float:
            return value if math.isfinite(value) or not self.shadowed & {"inf", "nan"} else self.constant(value)
        if kind is slice:
            return slice(self.argument(value.start), self.argument(value.stop), self.argument(value.step))
        if kind is dict and all(type(key) in (str, int) for key in value):
            return {key: self.argument(item) for key, item in value.items()}
        if kind is torch.device and "device" not in self.shadowed:
            return value
        return self._object(value)

    def fresh_argument(self, value: Any) -> Any:
        """`value` as something to store: an object that the run made is made on each call, even if it has no tensor."""
        self._rebuilds_all = True
        try:
            return self.argument(value)
        finally:
            self._rebuilds_all = False

    def _object(self, value: Any) -> fx.Node:
        kind = type(value)
        if (source := self.source_of(value)) is not None:
            return self.resolve(source)
        if kind is torch.Size or hasattr(kind, "n_sequence_fields"):
            return self.query(kind, self.argument(tuple(value)))
        if kind is torch.Generator:
            self.warn("The graph shares this torch.Generator, and won't make or seed it again")
        is_mutable = isinstance(value, (dict, set, *holders.SEQUENCES)) or holders.is_open(value)
        is_fresh = self._rebuilds_all and is_mutable and id(value) not in self.older
        if not is_fresh and not objects.holds_data(value):
            self.pin(objects.closed_over(value), "a value that a callback closes over")
            return self.constant(value)
        if id(value) in self._rebuilding:
            raise TraceError(f"{self.locator.line()}: can't record a {kind.__name__} that contains itself")
        self._rebuilding.add(id(value))
        try:
            node = self.query(runtime.rebuild, *map(self.argument, objects.parts(value)))
            if self._rebuilds_all:
                self.bind(value, node)  # the result may hold the same object
            return node
        finally:
            self._rebuilding.remove(id(value))

    # Guards

    def warn(self, message: str) -> None:
        self.warnings[self.locator.line(), message] = None

    def refuse(self, message: str) -> None:
        """Makes `trace` raise after the run, where the program can't catch the error."""
        self.refusals.append((self.locator.line(), message))

    def is_new_guard(self, *key: Any) -> bool:
        if key in self.region.guarded:
            return False
        self.region.guarded.add(key)
        return True

    def guard(self, node: fx.Node, expected: Any, what: str, *, warn: bool, check: Any = runtime.guard) -> fx.Node:
        log.debug("%s guards %s", node.name, what)
        if warn:
            self.warn(f"Tracing froze {what}; the graph raises GuardError if it changes")
        if type(expected) in NUMBER_TYPES and (tensor := self._tensor_behind(node)) is not None:
            node, check = tensor, runtime.guard_item
        if isinstance(expected, torch.Tensor):
            expected = self.constant(expected.detach().clone(), "expected")
        elif type(expected) in (*LITERALS, float, tuple, torch.device):
            expected = self.argument(expected)
        else:
            expected = self.constant(expected, "expected")
        return self.call(check, node, expected, f"{self.locator.line()}: {what}")

    def _tensor_behind(self, node: fx.Node) -> fx.Node | None:
        """The tensor of one element that `node` turns into a Python value. Only a tensor can be tested without data."""
        name = node.target if node.op == "call_method" else _FUNCTION_NAMES.get(node.target)
        if name in _CONVERSIONS and node.args:
            self.removable.add(node)
            return node.args[0]  # type: ignore[return-value]
        if name in _PREDICATES:
            self.removable.add(node)
            with node.graph.inserting_after(node):  # the operands may have been written to since
                return self._append(node.graph, "call_function", _PREDICATES[name], node.args, node.kwargs, None)
        return None

    def pin(self, values: Any, what: str) -> None:
        """Freezes the traced values that reach code which the graph doesn't hold."""
        for value in leaves(values):
            source = self.source_of(value)
            if source is not None and not (isinstance(source, fx.Node) and source.op == "get_attr"):
                node = self.argument(value)
                if self.is_new_guard(node, "value"):
                    self.guard(node, plain(value), what, warn=True)

    def are_one_object(self, left: Any, right: Any) -> bool:
        """What `left is right` gives in eager, for two objects that differ here."""
        pair = left, right
        if isinstance(left, torch.Tensor) and isinstance(right, torch.Tensor):
            originals = [self.twins.get(each, each) for each in pair]
        elif left.__class__ is right.__class__ and not self.given.keys().isdisjoint(map(id, pair)):
            originals = [self.given.get(id(each), (each,))[0] for each in pair]
        else:
            return False
        outcome = originals[0] is originals[1]
        if self.recording:
            with self.suspended():
                self.guard_branch(self.call(operator.is_, *map(self._node_for_identity, pair)), outcome)
        return outcome

    def _node_for_identity(self, value: Any) -> fx.Node:
        if isinstance(value, torch.Tensor):
            return self.node_of(value)
        return self.given[id(value)][1] if id(value) in self.given else self.constant(value)

    def freeze_number(self, number: Number) -> None:
        if not self.recording:
            self._observe(number)
            return
        with self.suspended():
            self.pin(number, "a number that Python needed as a plain value")

    def freeze_truth(self, number: Number) -> None:
        if not self.recording:
            self._observe(number)
            return
        with self.suspended():
            node = self.resolve(number.source)
            if self.is_new_guard(node, "truth"):
                self.guard_branch(
                    node if type(number.value) is bool else self.call(runtime.truth, node), bool(number.value)
                )

    def guard_branch(self, node: fx.Node, outcome: bool) -> None:
        is_check = self.locator.in_check()
        self.guard(node, outcome, "a checked condition" if is_check else "a branch's condition", warn=not is_check)

    def freeze_length(self, items: Items) -> None:
        if not self.recording:
            self._observe(items)
            return
        with self.suspended():
            self._guard_length(items, is_check=self._may_vary(items) and self.locator.in_unpacking())

    def _may_vary(self, items: Items) -> bool:
        node = self.resolve(items.source)
        return node in self.variable_length or node in self.variable_rank

    def _guard_length(self, items: Items, *, is_check: bool) -> None:
        node = self.resolve(items.source)
        if self.is_new_guard(node, "length"):
            what = "the number of parts" if node in self.variable_length else "the number of dimensions"
            self.guard(
                self.call(runtime.length, node), len(items.value), what, warn=self._may_vary(items) and not is_check
            )
