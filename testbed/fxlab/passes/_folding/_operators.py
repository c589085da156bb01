"""The effects of functions and methods: read from ATen's schemas, and corrected where those leave something out."""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from types import BuiltinFunctionType, FunctionType
from typing import Any

import torch
from torch._ops import OpOverload, OpOverloadPacket
from torch.fx import Node

from fxlab.passes._folding._compat import has_kernel, is_declared_impure
from fxlab.passes._folding._effects import NO_EFFECTS, CallEffects, Purity, nodes_in, unknown_effects

# A rule gives a node's effects, knowing those of earlier nodes (nodes with none are left out of the mapping).
Rule = Callable[[Node, Mapping[Node, CallEffects]], CallEffects]


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_DROPOUTS = _names("dropout dropout1d dropout2d dropout3d alpha_dropout feature_dropout feature_alpha_dropout")
# The schemas of these promise a new tensor, yet they can return an argument or a view of one.
_MAY_RETURN_FIRST = _DROPOUTS | _names("""
    type_as sum_to_size to_dense dequantize conj_physical resize lift data _unsafe_view unsafe_split unsafe_chunk
    unsafe_split_with_sizes to_sparse to_sparse_csr to_sparse_csc to_sparse_bsr to_sparse_bsc to_mkldnn
    _reshape_from_tensor _saturate_weight_to_fp16 resize_as diff channel_shuffle native_channel_shuffle
""")
_MAY_RETURN_ANY = _names(
    "atleast_1d atleast_2d atleast_3d broadcast_tensors meshgrid align_tensors histogramdd _to_cpu"
)
_MAY_RETURN_LONE_OPERAND = _names("einsum cartesian_prod")
# After these, a write to one argument reaches the other.
_REBINDS_STORAGE = _names("set_ set_data")
_RANDOM_WITHOUT_TAG = _DROPOUTS | _names("""
    normal uniform gumbel_softmax multi_head_attention_forward quantized_lstm quantized_gru
    fractional_max_pool2d_with_indices fractional_max_pool3d_with_indices
""")
_KEEPS_RUNNING_STATS = ("functional", "backward", "no_training", "no_update")
_CHECKS = ("_assert", "_check", "sym_constrain_range", "_linalg_check_errors", "_validate_")
_ORDERING_TOKENS = ("_functional_assert", "_functional_sym_constrain", "_make_dep_token", "_make_token")

_TRUSTED_NAMESPACES = _names("aten prims quantized quantized_decomposed")
_EFFECTFUL_NAMESPACES = ("c10d", "_dtensor", "symm_mem", "profiler", "rngprims", "inductor", "debug", "streams")
_NATIVE_MODULES = _names("torch torch._C._nn torch._C._linalg torch._C._special torch._C._fft")
_PYTHON_MODULES = _names("torch.nn.functional torch.functional")
_TRACE_GUARDS = "fxlab.tracing._tracer.guards"  # they only read what they are given

# Methods and functions that exist only in Python, so that no schema describes them.
_CONVERSIONS = _names("""
    float double half bfloat16 int long short char byte bool cfloat cdouble chalf cpu cuda type as_tensor asarray
""")
_NEW_VALUES = _names("dim ndimension numel nelement element_size is_contiguous storage_offset tolist tensor unique")
_DESCRIPTIVE_ATTRIBUTES = _names("shape dtype device ndim layout itemsize nbytes is_cuda is_cpu is_sparse is_quantized")
_AUTOGRAD_ATTRIBUTES = _names("requires_grad grad grad_fn is_leaf _version _base")

_ARITHMETIC = _names("add sub mul truediv floordiv mod pow matmul lshift rshift and or xor")
_PURE_OPERATORS = _ARITHMETIC | _names("neg abs invert not truth index eq ne lt le gt ge contains")
_SCALAR_FUNCTIONS = _names("sym_int sym_float sym_not sym_max sym_min sym_ite sym_sum sym_sqrt _sym_sqrt")
_PURE_BUILTINS = (abs, bool, divmod, float, int, len, pow, round, torch.Size)

_CASTS = _names("to _to_copy convert_element_type type type_as bfloat16")
_DETACHING = _names("detach detach_ detach_copy")
_BLIND_TO_VALUES = _names("""
    empty_like zeros_like ones_like full_like new_empty new_zeros new_ones new_full size dim ndimension numel nelement
    stride len sym_size sym_numel sym_stride element_size is_contiguous is_floating_point _assert_tensor_metadata
""")


@dataclass(frozen=True)
class _Signature:
    """One way to call an operator."""

    name: str
    parameters: Mapping[str, tuple[int | None, Any]] = field(default_factory=dict)  # name -> position, default
    kind: Purity = Purity.PURE
    aliased: tuple[str, ...] = ()
    written: tuple[str, ...] = ()
    random: bool = False
    returns_list: bool = False

    def argument(self, node: Node, name: str) -> Any:
        position, default = self.parameters.get(name, (None, None))
        if position is not None and position < len(node.args):
            return node.args[position]
        if position == 0 and name not in node.kwargs:
            return node.all_input_nodes  # Python and the schema name the first parameter differently
        return node.kwargs.get(name, default)

    def is_off(self, node: Node, *switches: str) -> bool:
        values = (self.argument(node, name) for name in switches if name in self.parameters)
        return any(isinstance(value, int | float) and not value for value in values)

    @property
    def updates_running_stats(self) -> bool:
        return "running_mean" in self.parameters and not any(word in self.name for word in _KEEPS_RUNNING_STATS)

    @property
    def is_plain(self) -> bool:
        """No call has any effect, whatever its arguments."""
        return not (
            self.kind
            or self.aliased
            or self.written
            or self.random
            or self.updates_running_stats
            or self.parameters.keys() & {"inplace", "max_norm"}
            or self.name in _MAY_RETURN_ANY | _MAY_RETURN_LONE_OPERAND
        )

    def written_names(self, node: Node) -> Iterator[str]:
        yield from self.parameters if self.name in _REBINDS_STORAGE else self.written
        if "inplace" in self.parameters and not self.is_off(node, "inplace"):
            yield next(iter(self.parameters))
        if self.updates_running_stats and not self.is_off(node, "training", "use_input_stats"):
            yield from ("running_mean", "running_var")
        if "weight" in self.parameters and self.argument(node, "max_norm") is not None:
            yield "weight"

    def effects(self, node: Node) -> CallEffects:
        writes = tuple(n for name in self.written_names(node) for n in nodes_in(self.argument(node, name)))
        if self.name in _MAY_RETURN_ANY or (self.name in _MAY_RETURN_LONE_OPERAND and len(node.all_input_nodes) == 1):
            aliases = tuple(node.all_input_nodes)
        else:
            aliases = tuple(n for name in self.aliased for n in nodes_in(self.argument(node, name)))
            if "inplace" in self.parameters:
                aliases = aliases or writes
        draws = self.random and not self.is_off(node, "train", "training", "dropout", "dropout_p")
        if draws and self.name.rstrip("_") in _DROPOUTS:
            rate = self.argument(node, "p")
            draws = rate not in (0, 1)
            if rate != 0 and not writes and len(node.all_input_nodes) == 1:  # surely active, so it copies
                aliases = ()
        kind = Purity.EFFECT if draws else self.kind
        return CallEffects(kind, aliases, writes, is_sequence=self.returns_list and bool(aliases))


def _schema_kind(op: OpOverload, name: str) -> Purity:
    if "dequantize" in name or op._overloadname == "no_fuse" or name == "_efficientzerotensor":
        return Purity.BARRIER
    is_trusted = op.namespace in _TRUSTED_NAMESPACES
    if is_trusted and name.startswith(_CHECKS):
        return Purity.CHECK
    if not op._schema.returns or name.startswith(_ORDERING_TOKENS):
        return Purity.EFFECT
    if is_trusted:
        return Purity.PURE
    if any(word in op.namespace for word in _EFFECTFUL_NAMESPACES) or is_declared_impure(op):
        return Purity.EFFECT
    return Purity.UNVERIFIED


def _from_schema(op: OpOverload) -> _Signature:
    name, arguments = op._schema.name.partition("::")[2], op._schema.arguments
    aliased = tuple(a.name for a in arguments if a.alias_info is not None)
    if name in _MAY_RETURN_FIRST or name.startswith("_cast_"):
        aliased = tuple(a.name for a in arguments[:1])
    return _Signature(
        name,
        {a.name: (None if a.kwarg_only else i, a.default_value) for i, a in enumerate(arguments)},
        _schema_kind(op, name),
        aliased,
        written=tuple(a.name for a in arguments if a.alias_info is not None and a.alias_info.is_write),
        random=torch.Tag.nondeterministic_seeded in op.tags or name in _RANDOM_WITHOUT_TAG,
        returns_list=any(isinstance(result.type, torch.ListType) for result in op._schema.returns),
    )


def _overloads(packet: Any) -> list[OpOverload]:
    """A packet's tensor overloads. The rest belong to TorchScript's lists, strings and numbers."""
    if not isinstance(packet, OpOverloadPacket):
        return []
    return [op for name in packet.overloads() if has_kernel(op := getattr(packet, name))]


def aten_overloads(name: str) -> list[OpOverload]:
    return _overloads(getattr(torch.ops.aten, name, None))


@cache
def _aten_signatures(name: str) -> tuple[_Signature, ...]:
    return tuple(_from_schema(op) for op in aten_overloads(name) if not any(a.is_out for a in op._schema.arguments))


def _from_python(function: FunctionType) -> _Signature:
    """One of torch's own Python wrappers: its parameters, with the behaviour of the operator of the same name."""
    name = function.__name__
    parameters = {
        p.name: (None if p.kind is p.KEYWORD_ONLY else i, None if p.default is p.empty else p.default)
        for i, p in enumerate(inspect.signature(function).parameters.values())
    }
    first, native = tuple(parameters)[:1], _aten_signatures(name)
    return _Signature(
        name,
        parameters,
        aliased=first if not native or any(s.aliased for s in native) else (),
        written=first if name.endswith("_") else (),
        random=name in _RANDOM_WITHOUT_TAG or "fractional" in name or any(s.random for s in native),
        returns_list=any(s.returns_list for s in native),
    )


def _signature_rule(*signatures: _Signature) -> Rule:
    """The worst that any of the signatures allows, since the graph doesn't say which one a call will take."""
    if not signatures:
        return _unknown
    if all(signature.is_plain for signature in signatures):
        return _fresh

    def rule(node: Node, _: Mapping[Node, CallEffects]) -> CallEffects:
        each = [signature.effects(node) for signature in signatures]
        out = nodes_in(node.kwargs.get("out"))
        return CallEffects(
            max(effects.kind for effects in each),
            aliases=tuple(dict.fromkeys([*out, *(n for effects in each for n in effects.aliases)])),
            writes=tuple(dict.fromkeys([*out, *(n for effects in each for n in effects.writes)])),
            is_sequence=any(effects.is_sequence for effects in each),
        )

    is_view = all(
        s.aliased == tuple(s.parameters)[:1] and not s.returns_list and replace(s, aliased=()).is_plain
        for s in signatures
    )
    if is_view:  # much the commonest effect, so it skips the binding of arguments
        return lambda node, known: rule(node, known) if node.kwargs else _view(node, known)
    return rule


def _fresh(node: Node, _: Mapping[Node, CallEffects]) -> CallEffects:
    if "out" not in node.kwargs:
        return NO_EFFECTS
    out = nodes_in(node.kwargs["out"])
    return CallEffects(aliases=out, writes=out)


def _view(node: Node, _: Mapping[Node, CallEffects]) -> CallEffects:
    args = node.args
    return CallEffects(aliases=nodes_in(args[0] if args else node.all_input_nodes))


def _unknown(node: Node, _: Mapping[Node, CallEffects]) -> CallEffects:
    return unknown_effects(node)


def _constant(effects: CallEffects, node: Node, _: Mapping[Node, CallEffects]) -> CallEffects:
    return effects


def _selection(node: Node, _: Mapping[Node, CallEffects]) -> CallEffects:
    return CallEffects(aliases=tuple(node.all_input_nodes))


def _is_sequence(argument: Any, known: Mapping[Node, CallEffects]) -> bool:
    if isinstance(argument, Node):
        return argument in known and known[argument].is_sequence
    return isinstance(argument, list | tuple)


def _add_or_multiply(node: Node, known: Mapping[Node, CallEffects]) -> CallEffects:
    for argument in node.args:
        if _is_sequence(argument, known):
            return CallEffects(aliases=tuple(node.all_input_nodes), is_sequence=True)
    return NO_EFFECTS


def _augmented_assignment(node: Node, known: Mapping[Node, CallEffects]) -> CallEffects:
    if any(_is_sequence(argument, known) for argument in node.args):
        return unknown_effects(node)
    return CallEffects(aliases=nodes_in(node.args[0]), writes=nodes_in(node.args[0]))


def _getitem(node: Node, known: Mapping[Node, CallEffects]) -> CallEffects:
    container, index = node.args
    if isinstance(index, Node):
        example = index.meta.get("val", index.meta.get("example_value"))
        if isinstance(example, torch.Tensor) and example.dim() > 0 and not _is_sequence(container, known):
            return NO_EFFECTS  # advanced indexing copies
    return CallEffects(
        aliases=nodes_in(container), is_sequence=isinstance(index, slice) and _is_sequence(container, known)
    )


def _setitem(node: Node, known: Mapping[Node, CallEffects]) -> CallEffects:
    if isinstance(node.args[1], str) or _is_sequence(node.args[0], known):
        return unknown_effects(node)  # a dict or list keeps the value itself, where a tensor copies it
    return CallEffects(Purity.EFFECT, writes=nodes_in(node.args[0]))


def _getattr(node: Node, _: Mapping[Node, CallEffects]) -> CallEffects:
    if node.args[1] in _DESCRIPTIVE_ATTRIBUTES:
        return NO_EFFECTS
    return CallEffects(
        Purity.BARRIER if node.args[1] in _AUTOGRAD_ATTRIBUTES else Purity.PURE, tuple(node.all_input_nodes)
    )


_OPERATOR_RULES: dict[str, Rule] = {
    **dict.fromkeys(_PURE_OPERATORS | {f"r{name}" for name in _ARITHMETIC}, _fresh),
    **dict.fromkeys((f"i{name}" for name in _ARITHMETIC), _augmented_assignment),
    **dict.fromkeys(("is", "is_not"), partial(_constant, CallEffects(Purity.BARRIER))),
    "add": _add_or_multiply,
    "mul": _add_or_multiply,
    "rdiv": _fresh,
    "pos": _view,
    "getitem": _getitem,
    "setitem": _setitem,
}


@cache
def method_rule(name: str) -> Rule:
    """The rule for the tensor method, or the native torch function, of this name."""
    if name.startswith("__"):
        return _OPERATOR_RULES.get(name.strip("_"), _unknown)
    if name in _CONVERSIONS:
        return _view
    if name in _NEW_VALUES:
        return _fresh
    return _signature_rule(*_aten_signatures(name))


_overload_rule = cache(lambda op: _signature_rule(_from_schema(op)))
_python_rule = cache(lambda function: _signature_rule(_from_python(function)))


def function_rule(target: Any) -> Rule:
    if isinstance(target, OpOverload):
        # Only torch's own are cached: a custom operator can be defined again.
        return _overload_rule(target) if target.namespace == "aten" else _signature_rule(_from_schema(target))
    if isinstance(target, OpOverloadPacket):
        return _signature_rule(*map(_from_schema, _overloads(target)))
    name, module = getattr(target, "__name__", ""), getattr(target, "__module__", None)
    if target is getattr(torch.Tensor, name, None):
        return method_rule(name)
    if not isinstance(target, BuiltinFunctionType | FunctionType | type):
        return _unknown
    if module == _TRACE_GUARDS and name != "guard_raises":
        return partial(_constant, CallEffects(Purity.EFFECT))
    if module == "_operator":
        return _OPERATOR_RULES.get(name.rstrip("_"), _unknown)
    if target is getattr:
        return _getattr
    if target in (min, max):
        return _selection
    if target in _PURE_BUILTINS or target is getattr(math, name, None):
        return _fresh
    if isinstance(target, BuiltinFunctionType):
        return method_rule(name) if module in _NATIVE_MODULES else _unknown
    if module == "torch" and name in _SCALAR_FUNCTIONS:
        return _fresh
    if module == "torch" and name.startswith(_CHECKS):
        return partial(_constant, CallEffects(Purity.CHECK))
    if module in _PYTHON_MODULES and isinstance(target, FunctionType):
        return _python_rule(target)
    return _unknown


def operator_name(node: Node) -> str:
    """The bare name of a node's target: `add` for `aten.add.Tensor`, `torch.add` and the method alike."""
    name = node.target if isinstance(node.target, str) else getattr(node.target, "__name__", "")
    return name.partition(".")[0]


def is_cast(node: Node) -> bool:
    return operator_name(node) in _CASTS


def inputs_read_by_value(node: Node) -> list[Node]:
    """The inputs of which the call may read more than the shape, dtype and device."""
    name = operator_name(node) if node.op != "call_module" else ""
    if name in _BLIND_TO_VALUES or (name == "getattr" and node.args[1] in _DESCRIPTIVE_ATTRIBUTES):
        return list(nodes_in((node.args[1:], node.kwargs)))
    return node.all_input_nodes[: 1 if name == "to" or name.endswith("_as") else None]


def differentiable_inputs(node: Node) -> list[Node]:
    """The inputs to which the call may pass a gradient."""
    name = operator_name(node) if node.op != "call_module" else ""
    if name in _DETACHING or (name == "getattr" and node.args[1] == "data"):
        return []
    if name == "wrap_with_set_grad_enabled" and node.args[0] is False:
        return []
    return inputs_read_by_value(node)


def asks_for_gradients(node: Node) -> bool:
    """Whether the result may need gradients though no input does."""
    return bool(node.kwargs.get("requires_grad")) or operator_name(node) == "requires_grad_"
