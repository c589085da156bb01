"""Whether a module tracker charges each operator, forward and backward, to the right modules.

`misattributed` is embedded in reproducers, so it uses only torch.
"""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

STYLES = ("backward", "autograd.grad", "backward", "no_grad", "backward", "after an exception", "checkpoint")


class Mistake(NamedTuple):
    phase: str  # "forward", "recomputed" or "backward"
    operator: str
    charged: list[str]
    owners: list[str]
    left_early: list[str]  # owners that backward had been in before
    style: str

    def __str__(self) -> str:
        left = "".join(f"; {name} was left too early" for name in self.left_early)
        charge = f"is charged to {self.charged}, but belongs to {self.owners}"
        return f"{self.phase} {self.operator} {charge}{left} ({self.style})"


def take_step(net: torch.nn.Module, args: Any, kwargs: Any, style: str, in_forward: Any) -> None:
    """One step in one of STYLES. `in_forward` is a context manager for the forward pass."""
    from torch.utils.checkpoint import checkpoint

    def fail(*_: Any) -> None:
        raise InterruptedError

    if style == "after an exception":
        # A write to an input leaves autograd nodes that the next call's backward reaches.
        with in_forward, [*net.modules()][-1].register_forward_pre_hook(fail), contextlib.suppress(InterruptedError):
            net(*args, **kwargs)
    with in_forward, torch.set_grad_enabled(style != "no_grad"):
        result = (
            checkpoint(net, *args, use_reentrant=False, **kwargs) if style == "checkpoint" else net(*args, **kwargs)
        )
    outputs = [out for out in tree_leaves(result) if isinstance(out, torch.Tensor) and out.requires_grad]
    losses = [out.sum() for out in outputs if style != "no_grad"]
    if losses and style == "autograd.grad":
        sources = [x for x in (*args, *kwargs.values(), *net.parameters()) if x.requires_grad]
        for source, gradient in zip(sources, torch.autograd.grad(losses, sources, allow_unused=True)):
            source.grad = gradient
    elif losses:
        torch.autograd.backward(losses)


def misattributed(
    make_tracker: Callable[[], Any], net: torch.nn.Module, args: Any, kwargs: Any, style: str = "backward"
) -> tuple[list[Mistake], int]:
    """Runs a training step under the tracker. Gives its mistakes, and how many operators ran inside a submodule.

    The truth comes from wrapping each `forward`, and from labelling each autograd node when it first appears.
    """
    root = type(net).__name__
    canonical = {id(module): f"{root}.{path}".rstrip(".") for path, module in net.named_modules()}
    aliases = {f"{root}.{path}".rstrip("."): canonical[id(m)] for path, m in net.named_modules(remove_duplicate=False)}
    stack: list[str] = []
    owners: dict[Any, set[str]] = {}
    mistakes: list[Mistake] = []
    nested: list[bool] = []
    entered: set[str] = set()  # in backward

    def wrapped(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def run(*args: Any, **kwargs: Any) -> Any:
            # No function mode sees an autograd.Function, so its node must be labelled before the module changes.
            label((args, kwargs))
            stack.append(name)
            try:
                label(result := function(*args, **kwargs))
                return result
            finally:
                stack.pop()

        return run

    def running() -> set[str]:
        """Nothing inside a module's hooks: an operator there is the tracker's own."""
        return set(stack) - {"hooks"} if stack[-1:] != ["hooks"] else set()

    def label(values: Any) -> None:
        tensors = [x for x in tree_leaves(values) if isinstance(x, torch.Tensor)]
        pending = [x.grad_fn for x in tensors] + [x._base.grad_fn for x in tensors if x._base is not None]
        while pending:
            node = pending.pop()
            if node is not None and node not in owners and node.name() != "torch::autograd::AccumulateGrad":
                owners[node] = running()
                pending += [parent for parent, _ in node.next_functions]

    class Label(TorchFunctionMode):
        def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            label((result := func(*args, **kwargs or {}), args, kwargs))
            return result

    class Audit(TorchDispatchMode):
        def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            node = torch._C._current_autograd_node()  # type: ignore[attr-defined]
            # A checkpoint runs forward again from inside an autograd node.
            truth = running() if node is None or stack else owners.get(node, set())
            if truth and node is not None and stack:  # the modules around the checkpoint are still in backward
                truth |= {name for name in owners.get(node, ()) if min(truth, key=len).startswith(f"{name}.")}
            charged = {aliases.get(name, name) for name in tracker.parents} - {"Global"}
            nested.append(len(truth) > 1)
            if truth and (charged != truth or tracker.is_bw != (node is not None) or "Global" not in tracker.parents):
                phase = "forward" if node is None else "recomputed" if stack else "backward"
                left_early = sorted(entered & truth - charged)
                mistakes.append(Mistake(phase, str(func), sorted(charged), sorted(truth), left_early, style))
            entered.update(charged if node is not None else ())
            return func(*args, **kwargs or {})

    for module in net.modules():
        module.forward = wrapped(canonical[id(module)], module.forward)
        module._call_impl = wrapped("hooks", module._call_impl)  # type: ignore[method-assign]
    with make_tracker() as tracker, Audit():
        take_step(net, args, kwargs, style, Label())
    return mistakes, sum(nested)
