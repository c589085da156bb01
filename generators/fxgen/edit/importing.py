"""A user's module as a Program, so that it can be varied and shrunk like a generated one.

Each node becomes a step with a rule of its own, which keeps the call and offers other values for its literals.
"""

import inspect
import operator
import random
import re
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import fx, nn

from fxgen.grow.builder import MAX_RANK, Builder, Misfit, TooLarge, Value
from fxgen.grow.generation import assemble
from fxgen.grow.settings import Rule, Settings
from fxgen.ops.custom import function_reference
from fxgen.ops.probing import emit_probed
from fxgen.ops.spelling import constructor
from fxgen.program import dtypes as dt
from fxgen.program.expressions import OMIT, OPERATORS, Operation, Ref, Spelling, Variable, filled
from fxgen.program.parsing import parse
from fxgen.program.program import Program
from fxgen.program.records import Leaf, Type

MOST_ELEMENTS = 2**24  # in one tensor. Every operator is run to find its type, and every trial copies the inputs
_OPERATOR_NAMES = {getattr(operator, name): name for name in OPERATORS}


def _parameters(kind: type) -> dict[str, Any]:
    """A constructor's named parameters, with their defaults.

    Not from `inspect.signature`: on Python 3.14 it evaluates annotations, which may name what was never imported.
    """
    init = inspect.unwrap(kind.__init__)  # type: ignore[misc]
    positional = init.__code__.co_varnames[1 : init.__code__.co_argcount]
    keyword_only = init.__code__.co_varnames[init.__code__.co_argcount :][: init.__code__.co_kwonlyargcount]
    defaults = dict(zip(reversed(positional), reversed(init.__defaults__ or ()))) | (init.__kwdefaults__ or {})
    return {name: defaults.get(name, OMIT) for name in (*positional, *keyword_only)}


def _constructor(layer: nn.Module) -> str | None:
    """Code that makes a layer like this one, where its arguments can be read back from its attributes."""
    kind = type(layer)
    if getattr(nn, kind.__name__, None) is not kind or any(layer.children()):
        return None
    arguments = {}
    for name, default in _parameters(kind).items():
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


class _Tracer(fx.Tracer):
    proxy_buffer_attributes = True

    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return _constructor(module) is not None


def _alternatives(value: Any) -> list[Any]:
    if isinstance(value, bool):
        return [value, not value]
    if isinstance(value, int):
        return [value, 0, 1, -1, 2, -2, value + 1, value - 1, float(value)]
    return [value, 0.0, 1.0, -value, 0.5, 2.0, 1, 0]


def _probed_rule(
    template: Operation, literals: Sequence[Any], count: int, imports: tuple[str, ...], b: Builder
) -> None:
    operands = [b.hinted_operand() for _ in range(count)]
    gaps: dict[str, Any] = {f"v{index}": Ref(value.id) for index, value in enumerate(operands)}
    gaps |= {f"l{index}": b.choose(f"literal{index}", _alternatives(value)) for index, value in enumerate(literals)}
    emit_probed(b, filled(template, gaps), operands, imports)


def apply_template(
    b: Builder,
    name: str,
    template: Operation,
    operands: Sequence[Value],
    literals: Sequence[Any] = (),
    imports: tuple[str, ...] = (),
) -> list[Value]:
    """Applies `template`, where the variable `v0` is the first operand and `l0` the first of the literals."""
    build = partial(_probed_rule, template, literals, len(operands), imports)
    rule = Rule(f"{name}#{len(b.steps)}", "imported", build, (name,), weight=0, imports=imports)
    b.settings = replace(b.settings, rules={**b.settings.rules, rule.name: rule})
    return b.apply(rule.name, *operands, **{f"literal{index}": value for index, value in enumerate(literals)})


def apply_code(
    b: Builder,
    name: str,
    code: str,
    operands: Sequence[Value],
    literals: Sequence[Any] = (),
    imports: tuple[str, ...] = (),
) -> list[Value]:
    """`apply_template` for a template in text, such as `torch.add(<v0>, <l0>)`."""
    gap = re.compile(r"<([vl]\d+)>")
    return apply_template(b, name, parse(gap.sub(r"\1", code), gap.findall(code)), operands, literals, imports)


def _fill(value: torch.Tensor, kind: str) -> str | int:
    """Keeps what the module may rely on: that indices are in range, and that a weight is zero or positive."""
    if not value.numel() or value.dtype == torch.bool:
        return "normal"
    if not value.is_floating_point():
        return int(value.max()) + 1 if value.min() >= 0 else "normal"
    if kind == "input":
        return "normal"
    return "zeros" if not value.any() else "positive" if value.min() > 0 else "normal"


class _Importer:
    def __init__(self, gm: fx.GraphModule, b: Builder, home: str) -> None:
        self.gm, self.b, self.home = gm, b, home
        self.env: dict[fx.Node, Any] = {}
        self.attributes: dict[int, Value] = {}

    def leaf(self, value: Any, kind: str) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        dtype = str(value.dtype).removeprefix("torch.")
        if dtype not in dt.ALL:
            raise Misfit(f"dtype {value.dtype} isn't supported")
        if value.numel() > MOST_ELEMENTS:
            raise TooLarge
        layout = "contiguous" if value.is_contiguous() else "transposed"
        identifier = self.b.new_id()
        return self.b.add_leaf(
            Leaf(identifier, kind, Type(tuple(value.shape), dtype), identifier, _fill(value, kind), layout)
        )

    def attribute(self, target: str) -> Value:
        value = operator.attrgetter(target)(self.gm)
        if id(value) in self.attributes:
            return self.attributes[id(value)]
        if isinstance(value, nn.Module):
            code, weights = _constructor(value), [p for p in value.state_dict().values() if p.is_floating_point()]
            if code is None:
                raise Misfit(f"can't rebuild the submodule {target}")
            kind = Type((), str(weights[0].dtype).removeprefix("torch.") if weights else "float32")
            made = self.b.add_leaf(Leaf(self.b.new_id(), "layer", kind, 20 * len(self.attributes), code=code))
        else:
            made = self.leaf(value, "parameter" if isinstance(value, nn.Parameter) else "buffer")
        return self.attributes.setdefault(id(value), made)

    def query(self, node: fx.Node, args: Any) -> Any:
        """What needs no step: picking from a tuple, and reading a tensor's properties."""
        name = args[1] if node.target is getattr else node.target
        if node.target is operator.getitem and isinstance(args[0], tuple):
            return args[0][args[1]]
        if node.target is getattr and isinstance(args[0], tuple):
            return args[0][("values", "indices").index(name)]
        if name == "shape" or (name == "size" and len(args) == 1):
            return args[0].shape
        if name in ("dtype", "device"):
            return getattr(torch, args[0].dtype) if name == "dtype" else None
        return args[0].rank if name in ("dim", "ndim") else NotImplemented

    def call(self, node: fx.Node, args: Any, kwargs: Any) -> Any:
        operands: list[Value] = []
        literals: list[Any] = []

        def slot(value: Any) -> Any:
            if type(value) in (int, float, bool, Value):
                (bucket := operands if isinstance(value, Value) else literals).append(value)
                return Variable(f"{'v' if bucket is operands else 'l'}{len(bucket) - 1}")
            return str(value) if isinstance(value, torch.device) else value

        # Filling no gaps turns FX's immutable lists into plain ones.
        spelled = filled(fx.node.map_aggregate(args, slot), {})
        named = tuple(filled(fx.node.map_aggregate(kwargs, slot), {}).items())
        imports: tuple[str, ...] = ()
        name = getattr(node.target, "__name__", str(node.target)).partition(".")[0]
        if node.op == "call_module":
            name = type(self.gm.get_submodule(str(node.target))).__name__
            template = Operation(Spelling.LAYER, "", (slot(self.attribute(str(node.target))), *spelled), named)
        elif node.op == "call_method":
            template = Operation(Spelling.METHOD, name, spelled, named)
        elif node.target is getattr:
            template = Operation(Spelling.ATTRIBUTE, args[1], spelled[:1])
        elif node.target is operator.getitem:
            template = Operation(Spelling.SUBSCRIPT, "getitem", spelled)
        elif node.target in _OPERATOR_NAMES:
            template = Operation(Spelling.OPERATOR, _OPERATOR_NAMES[node.target], spelled)
            name = name.replace("truediv", "div")
        else:
            function, imports = function_reference(node.target, self.home)
            template = Operation(Spelling.FUNCTION, function, spelled, named)
        results = apply_template(self.b, name, template, operands, literals, imports)
        return results[0] if len(results) == 1 else tuple(results)

    def run(self, inputs: Sequence[Any]) -> list[int]:
        remaining, outputs = list(inputs), []
        for node in self.gm.graph.nodes:
            args, kwargs = fx.node.map_arg((node.args, node.kwargs), self.env.__getitem__)
            if node.op == "placeholder":
                self.env[node] = self.leaf(remaining.pop(0), "input") if remaining else args[0]
            elif node.op == "get_attr":
                self.env[node] = self.attribute(node.target)
            elif node.op == "output":
                fx.node.map_aggregate(
                    args, lambda value: outputs.append(value.id) if isinstance(value, Value) else None
                )
            elif node.target != "_guards_fn" and "_assert_tensor_metadata" not in str(node.target):
                answer = self.query(node, args)
                self.env[node] = self.call(node, args, kwargs) if answer is NotImplemented else answer
        return outputs


def empty_builder(settings: Settings, training: bool = False) -> Builder:
    """A builder for programs that are written out, which may be of any length and size."""
    return Builder(replace(settings, max_ops=10**6, max_elements=MOST_ELEMENTS), random.Random(0), {}, training)


def import_module(module: nn.Module, args: Sequence[Any], settings: Settings) -> tuple[Program, Settings]:
    """The module as a program with seeded weights, and settings that hold its rules. May raise ValueError."""
    routes = {
        "symbolic tracing": lambda copy: fx.GraphModule(copy, _Tracer().trace(copy)),
        "export": lambda copy: torch.export.export(copy, deepcopy(tuple(args))).module(),
    }
    reasons = []
    for name, route in routes.items():
        b = empty_builder(settings, module.training)
        try:
            gm = route(deepcopy(module))
            inputs = torch.utils._pytree.tree_leaves(args) if name == "export" else args
            outputs = _Importer(gm, b, type(module).__module__).run(inputs)
        except TooLarge:
            raise ValueError(
                f"{type(module).__name__} has a tensor that is too large: an input, a weight or a result may have "
                f"{MOST_ELEMENTS:,} elements, and a result {MAX_RANK} dimensions. Use a smaller example."
            ) from None
        except Exception as error:
            reasons.append(f"{name}: {(str(error) or type(error).__name__).splitlines()[0]}")
            continue
        program = assemble(b, outputs, "tuple")
        if program.steps:
            return program, replace(b.settings, max_ops=len(program) + settings.max_ops)
        reasons.append(f"{name}: it has no operators")
    raise ValueError(f"can't turn {type(module).__name__} into a program ({'; '.join(reasons)})")
