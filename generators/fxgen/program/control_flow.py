"""Torch's control flow as the plain Python that it is documented to be.

Torch's eager versions compile each body, which takes from 30 ms to seconds: Hypothesis calls such a test flaky.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import Any

import torch
from torch.utils._python_dispatch import is_in_torch_dispatch_mode
from torch.utils._pytree import tree_leaves, tree_map

COND, WHILE_LOOP = "torch.cond", "torch.while_loop"
SCAN, MAP = "torch._higher_order_ops.scan", "torch._higher_order_ops.map"
CHECKPOINT = "torch.utils.checkpoint.checkpoint"


def _cond(pred: Any, true_fn: Any, false_fn: Any, operands: Any = ()) -> Any:
    return (true_fn if pred else false_fn)(*operands)


def _while_loop(cond_fn: Any, body_fn: Any, carried_inputs: Any, closure: Any = ()) -> Any:
    carried = carried_inputs
    while cond_fn(*carried, *closure):
        carried = body_fn(*carried, *closure)
    if carried is carried_inputs:
        return tree_map(lambda x: x.clone() if isinstance(x, torch.Tensor) else x, tuple(carried))
    return carried


def _rows(xs: Any) -> list[Any]:
    return [tree_map(lambda x, at=at: x[at], xs) for at in range(len(tree_leaves(xs)[0]))]


def _stacked(rows: list[Any]) -> Any:
    return tree_map(lambda *column: torch.stack(column), *rows)


def _scan(combine_fn: Any, init: Any, xs: Any, *, dim: int = 0, reverse: bool = False) -> Any:
    ys, order = [], -1 if reverse else 1
    for row in _rows(tree_map(lambda x: x.movedim(dim, 0), xs))[::order]:
        init, y = combine_fn(init, row)
        ys.append(y)
    return init, tree_map(lambda y: y.movedim(0, dim) if dim < y.dim() else y, _stacked(ys[::order]))


def _map(f: Any, xs: Any, *args: Any) -> Any:
    return _stacked([f(row, *args) for row in _rows(xs)])


def _scan_operator(body: Any, init: Any, xs: Any, closure: Any) -> Any:
    def combine(carry: Any, row: Any) -> Any:
        results = body(*carry, *row, *closure)
        return results[: len(init)], results[len(init) :]

    return tree_leaves(_scan(combine, init, xs))


_PLAIN: dict[str, Any] = {COND: _cond, WHILE_LOOP: _while_loop, SCAN: _scan, MAP: _map}
# The same for the operators that a graph calls, by their names in `torch.ops.higher_order`.
PLAIN_OPERATORS: dict[str, Callable[..., Any]] = {
    "cond": _cond,
    "while_loop": _while_loop,
    "scan": _scan_operator,
    "map_impl": lambda body, xs, args: _map(lambda row: body(*row, *args), xs),
}


def _is_watched(args: Any) -> bool:
    """Whether anything is capturing the call."""
    if torch.compiler.is_compiling():
        return True
    leaves = tree_leaves(args)
    return (
        any(isinstance(x, torch.Tensor) and type(x) not in (torch.Tensor, torch.nn.Parameter) for x in leaves)
        or torch.overrides.has_torch_function(leaves)
        or is_in_torch_dispatch_mode()
        or torch.jit.is_tracing()
        or torch._C._are_functorch_transforms_active()
    )


def _place(path: str) -> tuple[Any, str]:
    owner, _, name = path.rpartition(".")
    return resolve_name(owner), name


def _quick(path: str, plain: Any) -> Callable[..., Any]:
    owner, name = _place(path)
    original = getattr(owner, name)

    def run(*args: Any, **kwargs: Any) -> Any:
        current = getattr(owner, name)  # a tracer may have patched it
        if current is original and path in _PLAIN and is_in_torch_dispatch_mode(include_infra_modes=False):
            # Dynamo would refuse too, and then skip this function for the rest of the process.
            raise NotImplementedError(f"{path} can't be called under a dispatch mode")
        return current(*args, **kwargs) if _is_watched(args) or current is not original else plain(*args, **kwargs)

    return run


# What a program calls in place of each, so that it is plain Python unless it is being captured.
QUICK = {path: f"quick_{path.rpartition('.')[2]}" for path in (*_PLAIN, CHECKPOINT)}
QUICK_FUNCTIONS = {
    name: _quick(path, _PLAIN.get(path, lambda fn, *args, **_: fn(*args))) for path, name in QUICK.items()
}
_PLACES = [(*_place(path), plain) for path, plain in _PLAIN.items()]


@contextmanager
def plain_cond() -> Iterator[None]:
    """Runs `torch.cond` and torch's loops as plain Python, whatever is watching."""
    originals = [getattr(owner, name) for owner, name, _ in _PLACES]
    for owner, name, plain in _PLACES:
        setattr(owner, name, plain)
    try:
        yield
    finally:
        for (owner, name, _), original in zip(_PLACES, originals):
            setattr(owner, name, original)
