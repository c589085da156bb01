"""Turns each torch call into a node."""

import copy
import enum
import functools
import operator
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import fx
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from fxlab.tracing._tracer import _compat, runtime
from fxlab.tracing._tracer.recorder import LITERALS, Recorder
from fxlab.tracing._tracer.stand_ins import leaves, plain, tensors
from fxlab.tracing._tracer.targets import callable_in_graph, is_printable


class Kind(enum.Enum):
    OPERATOR = enum.auto()
    IN_PLACE = enum.auto()
    SQUEEZE = enum.auto()  # the result's rank depends on sizes
    PARTS = enum.auto()  # the number of results depends on sizes
    PER_DIMENSION = enum.auto()  # may give a result for each dimension
    SIZE = enum.auto()
    RANK = enum.auto()
    TYPE = enum.auto()  # the same for all inputs of one dtype, device and layout
    FLAG = enum.auto()  # a bool that programs test at once, perhaps with `is`
    BRANCH = enum.auto()
    CONVERSION = enum.auto()  # Python insists on a plain number
    LIST = enum.auto()
    EXPORT = enum.auto()  # hands the data to code that no mode sees
    DISPLAY = enum.auto()


_NAMES = {
    Kind.IN_PLACE: "__iadd__ __isub__ __imul__ __idiv__ __itruediv__ __ifloordiv__ __imod__ __ipow__ __iand__ __ior__ "
    "__ixor__ __ilshift__ __irshift__ __setitem__",
    Kind.SQUEEZE: "squeeze squeeze_ squeeze_copy",
    Kind.PARTS: "split unsafe_split split_copy chunk unsafe_chunk unbind unbind_copy tensor_split hsplit vsplit dsplit "
    "split_with_sizes",
    Kind.PER_DIMENSION: "nonzero where unravel_index gradient dim_order",
    Kind.SIZE: "size shape numel nelement stride storage_offset nbytes",
    Kind.RANK: "dim ndim ndimension",
    Kind.TYPE: "dtype device layout itemsize element_size get_device result_type promote_types can_cast qscheme "
    "is_floating_point is_complex is_signed is_cpu is_cuda is_meta is_mps is_xpu is_xla is_mtia is_mkldnn is_nested "
    "is_quantized is_sparse is_sparse_csr",
    Kind.FLAG: "requires_grad is_leaf retains_grad is_contiguous is_conj is_neg is_inference is_pinned is_shared",
    Kind.BRANCH: "__bool__ __contains__ is_nonzero",
    Kind.CONVERSION: "__int__ __float__ __complex__ __index__ __len__",
    Kind.LIST: "tolist",
    Kind.EXPORT: "numpy __array__ __dlpack__ __reduce_ex__ storage untyped_storage",
    Kind.DISPLAY: "__repr__ __format__ __dir__ __hash__",
}
_METADATA = (Kind.SIZE, Kind.RANK, Kind.TYPE, Kind.FLAG)
_KINDS = {name: kind for kind, names in _NAMES.items() for name in names.split()}
_FUNCTIONS: dict[str, Callable[..., Any]] = {"__getitem__": operator.getitem, "__setitem__": operator.setitem}
# Python methods of Tensor that bear the name of the one they wrap.
_OPERATOR_METHODS = {getattr(torch.Tensor, name): name for name in ("__pow__", "__ipow__")}


class Callee(NamedTuple):
    op: str
    target: Any
    name: str
    kind: Kind
    attribute: str | None = None  # the name that follows the tensor in a call to getattr or setattr


@functools.lru_cache(maxsize=4096)
def _callee(function: Any) -> Callee:
    name = getattr(function, "__name__", "call")
    if name in ("__get__", "__set__"):
        descriptor = function.__self__
        attribute = getattr(descriptor, "fget", descriptor).__name__
        if name == "__set__":
            return Callee("call_function", setattr, "setattr", Kind.OPERATOR, attribute)
        return Callee("call_function", getattr, attribute, _KINDS.get(attribute, Kind.OPERATOR), attribute)
    name = name.partition(".")[0]  # an ATen overload's name
    kind = _KINDS.get(name, Kind.IN_PLACE if name.endswith("_") and not name.endswith("__") else Kind.OPERATOR)
    if function is torch.Tensor.register_hook:
        return Callee("call_function", runtime.register_hook, name, kind)
    if name in _FUNCTIONS:
        return Callee("call_function", _FUNCTIONS[name], name.strip("_"), kind)
    if function is getattr(torch.Tensor, name, None):
        return Callee("call_method", name, name, kind)
    if function in _OPERATOR_METHODS:
        return Callee("call_method", _OPERATOR_METHODS[function], name, kind)
    if function is getattr(torch._C.TensorBase, name, None) and name in ("pow", "pow_", "unflatten"):
        return Callee("call_method", name, name, kind)
    return Callee(
        "call_function", function if is_printable(function) else callable_in_graph(function, name), name, kind
    )


def record(recorder: Recorder, function: Any, args: tuple, kwargs: dict[str, Any], callee: Callee | None = None) -> Any:
    """Runs one call and adds its node. Recording must be suspended."""
    callee = callee or _callee(function)
    if callee.kind is Kind.DISPLAY:
        if callee.name in ("__repr__", "__format__") and not recorder.locator.only_reports():
            recorder.guard(recorder.node_of(args[0]), args[0], "a tensor that text was made from", warn=True)
        return function(*plain(args), **plain(kwargs))
    if function is torch.device:
        recorder.pin((args, kwargs), "a device's index")
        return function(*plain(args), **plain(kwargs))
    if callee.name == "_grouped_mm" and _routes_rows(*args, **kwargs):
        callee = callee._replace(target=runtime.grouped_mm)
    if callee.name == "__deepcopy__":
        node = recorder.call(copy.deepcopy, recorder.node_of(args[0]))
        return recorder.wrap(function(*args), node)

    if recorder.exposed.watched and callee.kind not in _METADATA and callee.name != "detach":
        recorder.exposed.review((args, kwargs))
    recorder.saw_stand_in = False
    argument = recorder.argument
    node_args = tuple([argument(value) for value in args])
    node_kwargs = {key: argument(value) for key, value in kwargs.items()} if kwargs else kwargs
    if recorder.saw_stand_in:
        args, kwargs = plain(args), plain(kwargs)
    try:
        result = function(*args, **kwargs)
    except Exception:
        # This matters only if the program catches the error: otherwise there will be no graph.
        if callee.attribute is None:
            recorder.warn(f"Tracing froze the failure of {callee.name}; the graph raises GuardError if it succeeds")
            what = f"{recorder.locator.line()}: {callee.name}"
            recorder.call(runtime.guard_raises, what, recorder.constant(function), node_args, node_kwargs)
        raise
    if result is NotImplemented:
        return result

    if callee.attribute is not None:
        node_args = (node_args[0], callee.attribute, *node_args[1:])
    node = recorder.emit(callee.op, callee.target, node_args, node_kwargs, callee.name.strip("_"))
    if recorder.views is not None and _shares_memory(result, (args, kwargs)):
        recorder.views.add(node)
    if isinstance(result, torch.Tensor) and callee.kind is Kind.OPERATOR and not kwargs and callee.attribute is None:
        return recorder.wrap(result, node)
    return _hand_back(recorder, callee, node, args, kwargs, result)


def _routes_rows(*operands: Any, offs: Any = None, **options: Any) -> bool:
    """Whether this is the `_grouped_mm` of a mixture of experts, in a dtype that fake tensors would refuse."""
    is_plain = offs is not None and all(option is None for option in options.values())
    return is_plain and [operand.dim() for operand in operands] == [2, 3] and operands[0].dtype != torch.bfloat16


def _shares_memory(result: Any, arguments: Any) -> bool:
    return any(
        output.layout != torch.strided or tensor.layout != torch.strided or _compat.shares_memory(output, tensor)
        for output in tensors(result)
        for tensor in tensors(arguments)
    )


def _hand_back(recorder: Recorder, callee: Callee, node: fx.Node, args: tuple, kwargs: dict, result: Any) -> Any:
    """Decides whether the program gets the result itself, under a guard, or a stand-in."""
    kind, name = callee.kind, callee.name
    is_weight = bool(args) and type(args[0]) is torch.nn.Parameter
    if kind is Kind.RANK and node in recorder.variable_rank:
        kind = Kind.SIZE
    elif (is_weight and (kind is Kind.SIZE or name == "__len__")) or (name == "type" and isinstance(result, str)):
        kind = Kind.TYPE

    if kind in (Kind.RANK, Kind.TYPE, Kind.FLAG):
        recorder.removable.add(node)
        if recorder.is_new_guard(name, repr((node.args, node.kwargs))):
            expected = tuple(result) if type(result) is torch.Size else result
            recorder.guard(node, expected, f"a tensor's {name}", warn=kind is Kind.FLAG)
        return result
    if kind is Kind.CONVERSION:
        recorder.guard(node, result, f"{name.strip('_')}() of a tensor", warn=True)
        return result
    if kind is Kind.BRANCH:
        recorder.guard_branch(node, result)
        return result
    if kind is Kind.EXPORT:
        recorder.removable.add(node)
        recorder.guard(recorder.node_of(args[0]), args[0], f"the tensor read by {name.strip('_')}()", warn=True)
        recorder.exposed.watch(args[0], recorder.locator.line())
        return result
    if name == "data_ptr":
        recorder.exposed.watch(args[0], recorder.locator.line())
    if name == "grad_fn" and recorder.locator.names_any("register_hook", "register_prehook"):
        return _grad_fn_to_hook(recorder, node, result)
    if callee.target is getattr and not isinstance(result, (int, float, tuple)):
        if name in ("grad", "grad_fn", "_base"):
            recorder.guard(
                recorder.call(operator.is_, node, None), result is None, f"whether {name} is None", warn=True
            )
        return recorder.wrap(result, node, in_place=name == "grad")

    if kind is Kind.SIZE:
        recorder.removable.add(node)
    elif kind is Kind.SQUEEZE:
        recorder.variable_rank.add(node)
    elif kind is Kind.LIST and isinstance(result, list):
        is_check = args[0].dim() == 1 and recorder.locator.in_unpacking(ahead=1)
        size = recorder.emit("call_method", "size", node.args)
        recorder.guard(size, tuple(args[0].shape), "the size of a tensor read by tolist()", warn=not is_check)
    if type(result) is tuple and kind is Kind.PARTS and not _has_fixed_parts(node):
        recorder.variable_length.add(node)
        return recorder.wrap_items(result, node)
    if type(result) is tuple and kind in (Kind.SIZE, Kind.PER_DIMENSION):
        return recorder.wrap_items(result, node)
    if type(result) in LITERALS and not isinstance(result, int):
        return result
    in_place = kind is Kind.IN_PLACE or name == "squeeze_" or kwargs.get("out") is not None or kwargs.get("inplace")
    return recorder.wrap(result, node, in_place=bool(in_place))


def _grad_fn_to_hook(recorder: Recorder, node: fx.Node, grad_fn: Any) -> Any:
    """No mode sees a hook being put on an autograd node. A module's own are recorded by `backward_hooks`."""
    recorder.removable.add(node)
    if not recorder.locator.names_any("_get_backward_hooks"):
        recorder.refuse("A hook on a grad_fn can't be recorded. Put it on the tensor or on the module")
    return grad_fn


def _has_fixed_parts(node: fx.Node) -> bool:
    """Whether the call lists its sections, or is a `tensor_split` into a given number of them."""
    sections = [*node.args[1:2], *(value for key, value in node.kwargs.items() if key != "dim")]
    counted = node.name.startswith(("tensor_split", "hsplit", "vsplit", "dsplit"))
    return any(isinstance(value, (list, tuple)) or (counted and isinstance(value, int)) for value in sections)


class Calls(TorchFunctionMode):
    def __init__(self, recorder: Recorder, native: TorchDispatchMode) -> None:
        super().__init__()
        self.recorder = recorder
        self.native = native
        self._depth = _compat.dispatch_depth() + 1

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        recorder = self.recorder
        # A dispatch mode slows every operator down and changes which kernels run, so it steps aside for these calls.
        on_top = _compat.dispatch_depth() == self._depth
        if on_top:
            _compat.pop_dispatch_mode(None)
        recording, observer = recorder.recording, recorder.observer
        recorder.recording, recorder.observer = False, None
        try:
            if recording:
                recorder.locator.calling = sys._getframe(1)
                return recorder.name_after_variable(record(recorder, function, args, kwargs or {}))
            result = function(*plain(args), **plain(kwargs or {}))
            if observer is not None:
                observer(list(leaves((args, kwargs))), result)
            return result
        finally:
            recorder.recording, recorder.observer = recording, observer
            recorder.locator.calling = None
            if on_top:
                _compat.push_dispatch_mode(self.native)
