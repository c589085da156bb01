"""Whether a module tracker charges each operator, forward and backward, to the right modules.

`misattributed` is embedded in reproducers, so it uses only torch.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


def misattributed(
    make_tracker: Callable[[], Any], net: torch.nn.Module, args: Any, kwargs: Any
) -> tuple[list[str], int]:
    """Runs a training step under the tracker. Gives its mistakes, and how many operators ran inside a submodule.

    The truth comes from wrapping each `forward`, and from labelling each autograd node when it first appears.
    """
    root = type(net).__name__
    canonical = {id(module): f"{root}.{path}".rstrip(".") for path, module in net.named_modules()}
    aliases = {f"{root}.{path}".rstrip("."): canonical[id(m)] for path, m in net.named_modules(remove_duplicate=False)}
    stack: list[str] = []
    owners: dict[Any, set[str]] = {}
    mistakes: list[str] = []
    nested: list[bool] = []
    entered: set[str] = set()  # in backward

    def wrapped(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def run(*args: Any, **kwargs: Any) -> Any:
            stack.append(name)
            try:
                return function(*args, **kwargs)
            finally:
                stack.pop()

        return run

    def running() -> set[str]:
        """Nothing inside a module's hooks: an operator there is the tracker's own."""
        return set(stack) - {"hooks"} if stack[-1:] != ["hooks"] else set()

    class Label(TorchFunctionMode):
        def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            result = func(*args, **kwargs or {})
            tensors = [x for x in tree_leaves((result, args, kwargs)) if isinstance(x, torch.Tensor)]
            pending = [x.grad_fn for x in tensors] + [x._base.grad_fn for x in tensors if x._base is not None]
            while pending:
                node = pending.pop()
                if node is not None and node not in owners and node.name() != "torch::autograd::AccumulateGrad":
                    owners[node] = running()
                    pending += [parent for parent, _ in node.next_functions]
            return result

    class Audit(TorchDispatchMode):
        def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            node = torch._C._current_autograd_node()  # type: ignore[attr-defined]
            truth = running() if node is None else owners.get(node, set())
            charged = {aliases.get(name, name) for name in tracker.parents} - {"Global"}
            nested.append(len(truth) > 1)
            if truth and (charged != truth or tracker.is_bw != (node is not None) or "Global" not in tracker.parents):
                phase = "forward" if node is None else "backward"
                left = "".join(f"; {name} was left too early" for name in sorted(entered & truth - charged))
                mistakes.append(f"{phase} {func} is charged to {sorted(charged)}, but belongs to {sorted(truth)}{left}")
            entered.update(charged if node is not None else ())
            return func(*args, **kwargs or {})

    for module in net.modules():
        module.forward = wrapped(canonical[id(module)], module.forward)
        module._call_impl = wrapped("hooks", module._call_impl)  # type: ignore[method-assign]
    with make_tracker() as tracker, Audit():
        with Label():
            outputs = tree_leaves(net(*args, **kwargs))
        losses = [out.sum() for out in outputs if isinstance(out, torch.Tensor) and out.requires_grad]
        if losses:
            torch.autograd.backward(losses)
    return mistakes, sum(nested)
