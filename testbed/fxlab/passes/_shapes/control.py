"""Branches and loops on fake tensors. A child graph's metadata must hold whenever, and however often, it runs."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from fxlab.passes._eager import plain_eager
from fxlab.passes._shapes.layouts import Layout, dense_strides
from fxlab.passes._shapes.merging import distinct_layouts, layouts_of, merged, on_each_layout, symbols_in
from fxlab.passes._shapes.symbols import unknown_number
from fxlab.passes._shapes.trees import map_instances

Body = Callable[..., Any]
Carried = list[Any]  # for each value that a loop carries, a tensor of each layout that it may have, or a number

_MOST_ROUNDS = 16


class ControlFlow:
    """Has a method for each operator. `attempt()` gives a function that forgets what has been recorded since."""

    def __init__(self, shape_env: Any, operands: Any, attempt: Callable[[], Callable[[], None]]) -> None:
        self._shape_env = shape_env
        self._visible = symbols_in(operands)  # a symbol that a child makes means nothing outside it
        self._attempt = attempt

    def cond(self, predicate: Any, on_true: Body, on_false: Body, operands: Sequence[Any]) -> Any:
        branches = [on_true if predicate else on_false] if isinstance(predicate, int) else [on_true, on_false]
        return self._outside([branch(*operands) for branch in branches])

    def map_impl(self, body: Body, mapped: Sequence[Any], shared: Sequence[Any]) -> Any:
        def stacked(row: torch.Tensor) -> torch.Tensor:
            sizes = mapped[0].shape[0], *row.shape
            return row.new_empty_strided(sizes, dense_strides(sizes, Layout.of(torch.stack([row, row])).order()))

        rows = self._outside([body(*self._rows(mapped), *shared)])
        return map_instances(torch.Tensor, lambda row: on_each_layout(stacked, row, self._shape_env), rows)

    def scan(
        self, body: Body, first: Sequence[Any], scanned: Sequence[Any], shared: Sequence[Any], **_options: Any
    ) -> Any:
        def rows_in() -> list[torch.Tensor]:
            rows = self._rows(scanned)
            return [merged([x, x.new_empty(x.shape)], self._shape_env) for x in rows] if _copies_first_row() else rows

        _, results = self._settled(first, lambda carry: body(*carry, *rows_in(), *shared))
        last, rows = self._outside([results[: len(first)]]), self._outside([results[len(first) :]])
        return *last, *map_instances(torch.Tensor, lambda row: row.new_empty(scanned[0].shape[0], *row.shape), rows)

    def while_loop(self, test: Body, body: Body, first: Sequence[Any], shared: Sequence[Any], **_options: Any) -> Any:
        carried, last = self._settled(first, lambda carry: body(*carry, *shared))
        test(*self._any_of(carried), *shared)
        # A loop that never runs returns copies.
        copies = [[x.clone() for x in layouts_of(each)] if isinstance(each, torch.Tensor) else each for each in first]
        return tuple(self._any_of(_joined(copies, last)))

    def associative_scan(self, _body: Body, scanned: Sequence[Any], _shared: Sequence[Any]) -> Any:
        """Eager runs the body on slices of every length, so nothing can be recorded in it."""
        return [each.new_empty(each.shape) for each in scanned]

    def _outside(self, results: Sequence[Any]) -> Any:
        return merged(results, self._shape_env, self._visible)

    def _rows(self, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        return [
            on_each_layout(lambda x: x.as_strided(x.shape[1:], x.stride()[1:]), x, self._shape_env) for x in tensors
        ]

    def _any_of(self, carried: Carried) -> list[Any]:
        return [
            merged(each, self._shape_env) if isinstance(each, list) else unknown_number(self._shape_env, each)
            for each in carried
        ]

    def _settled(self, first: Sequence[Any], step: Callable[[list[Any]], Any]) -> tuple[Carried, Any]:
        """All that a loop may carry, and what its body gives for that. A body can change the layout of its carry."""
        carried = [layouts_of(each) if isinstance(each, torch.Tensor) else each for each in first]
        for _ in range(_MOST_ROUNDS):
            forget = self._attempt()
            results = step(self._any_of(carried))
            results = results if isinstance(results, (tuple, list)) else [results]
            grown = _joined(carried, results)
            if all(len(old) == len(new) for old, new in zip(carried, grown) if isinstance(old, list)):
                return carried, results
            carried = grown
            forget()
        raise ValueError("the strides that the loop carries never settle; end its body with contiguous()")


@functools.cache
def _copies_first_row() -> bool:
    """Whether eager's scan gives its body a contiguous copy in the first round, as some releases of torch do."""
    are_copies = []

    def body(carry: torch.Tensor, row: torch.Tensor) -> list[torch.Tensor]:
        are_copies.append(row.is_contiguous())
        return [carry]

    with plain_eager():
        torch.ops.higher_order.scan(body, [torch.ones(2)], [torch.ones(2, 2).t()], ())
    return are_copies[0]


def _joined(carried: Carried, results: Sequence[Any]) -> Carried:
    joined = list(carried)
    for position, (layouts, result) in enumerate(zip(carried, results)):
        if isinstance(layouts, list):
            _require_alike(layouts[0], result)
            joined[position] = distinct_layouts([*layouts, result])
    return joined


def _require_alike(carried: torch.Tensor, result: torch.Tensor) -> None:
    def message() -> str:
        return f"a loop carries {carried.dtype} {list(carried.shape)} in, and {result.dtype} {list(result.shape)} out"

    torch._check(carried.dtype == result.dtype and carried.dim() == result.dim(), message)
    for before, after in zip(carried.shape, result.shape):
        torch._check(before == after, message)
