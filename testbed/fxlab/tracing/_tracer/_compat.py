"""The private torch interfaces that the tracer needs."""

import functools
import operator
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import torch
from torch import fx
from torch._subclasses.fake_tensor import is_fake
from torch.amp import autocast_mode
from torch.autograd import grad_mode

is_transformed = torch._C._functorch.is_functorch_wrapped_tensor
shares_memory = torch._C._is_alias_of  # type: ignore[attr-defined]
qualified_name = fx.node._get_qualified_name
without_function_modes = torch._C.DisableTorchFunction

dispatch_depth = torch._C._len_torch_dispatch_stack
push_dispatch_mode = torch._C._push_on_torch_dispatch_stack
pop_dispatch_mode = torch._C._pop_torch_dispatch_stack


_default_name = functools.lru_cache(maxsize=4096)(fx.Graph()._target_to_str)


def append_node(graph: fx.Graph, op: str, target: Any, args: tuple, kwargs: dict, name: str | None) -> fx.Node:
    """`Graph.create_node` without its search of the arguments for symbolic numbers, which triples the cost."""
    name = graph._graph_namespace.create_name(name or _default_name(target), None)
    node = fx.Node(graph, name, op, target, args, kwargs)
    graph._graph_namespace.associate_name_with_obj(name, node)
    graph._insert(node)
    graph._find_nodes_lookup_table.insert(node)
    graph._len += 1
    return node


class KeywordCodeGen(fx.CodeGen):
    """Puts keywords in their places when `torch.export` runs the graph.

    Export passes an interpreter `*args, *kwargs.values()`, so a skipped parameter or another order of keywords would
    give a placeholder the wrong value. The names are left only in the frame that made the call.
    """

    def process_inputs(self, *args: Any) -> Any:
        graph = sys._getframe(1).f_locals.get("self")
        keywords = _keywords_behind(args) if torch.compiler.is_exporting() and isinstance(graph, fx.Graph) else {}
        if not keywords:
            return args
        values = list(args[: -len(keywords)])
        for node in graph.find_nodes(op="placeholder")[len(values) :]:  # type: ignore[union-attr]
            if node.target not in keywords and not node.args:
                raise TypeError(f"forward() is missing the argument {node.target!r}")
            values.append(keywords.pop(node.target) if node.target in keywords else node.args[0])
        if keywords:
            raise TypeError(f"forward() got the unexpected keywords {list(keywords)}")
        return tuple(values)


def _keywords_behind(args: tuple) -> dict[str, Any]:
    """The `kwargs` of the frame that called `Interpreter.run`, if their values are what `args` ends with."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_name in ("process_inputs", "run"):
        frame = frame.f_back
    keywords = frame.f_locals.get("kwargs")
    if not isinstance(keywords, dict) or not 0 < len(keywords) <= len(args):
        return {}
    return dict(keywords) if all(map(operator.is_, args[-len(keywords) :], keywords.values())) else {}


def has_no_data(tensor: torch.Tensor) -> bool:
    """Whether the tensor is fake or on the meta device, or `make_fx` is recording what is done to it."""
    if tensor.is_meta or (type(tensor) is not torch.Tensor and is_fake(tensor)):
        return True
    return in_fake_mode() or torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.PROXY) is not None


def in_fake_mode() -> bool:
    return torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE) is not None


def enter_under_dynamo(block: ExitStack, name: str, args: tuple) -> None:
    """Dynamo follows torch's modes in a `with` statement, or through these functions, but not through `__enter__`."""
    if name == "autocast":
        block.callback(autocast_mode._exit_autocast, autocast_mode._enter_autocast(*args))
    elif name == "inference_mode":
        block.callback(grad_mode._exit_inference_mode, grad_mode._enter_inference_mode(*args))
    elif name == "saved_tensors_hooks":
        raise NotImplementedError("torch.compile takes no hooks on saved tensors")
    else:
        block.callback(torch._C._set_grad_enabled, torch.is_grad_enabled())
        torch._C._set_grad_enabled(args[0] if args else name == "enable_grad")


def inside_apply() -> bool:
    """Whether `autograd.Function.apply` made this call: it turns both modes of differentiation off."""
    return not torch.is_grad_enabled() and not torch._C._is_fwd_grad_enabled()


def rename(node: fx.Node, name: str) -> None:
    if node.name != name:  # Node.__setattr__ would file the node again
        object.__setattr__(node, "name", node.graph._graph_namespace.create_name(name, None))


def without_compiler() -> AbstractContextManager[Any]:
    """Runs `torch.compile`d parts as plain Python. Nothing is compiled yet if dynamo isn't loaded."""
    return torch.compiler.set_stance("force_eager") if "torch._dynamo" in sys.modules else nullcontext()


@contextmanager
def dispatch_mode(mode: Any) -> Iterator[None]:
    """Pushes a mode without setting the process-wide flags that `with mode:` sets."""
    push_dispatch_mode(mode)
    try:
        yield
    finally:
        pop_dispatch_mode(None)
