"""One fake value that stands for several, such as the results of two branches.

A size or stride in which they differ becomes a data-dependent symbol. No kernel could lay out its result from unknown
strides, so the merged tensor keeps a tensor for each layout that it may have, and later calls run on each of those.
"""

import itertools
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from fxlab.passes._shapes.layouts import Layout, dense_strides
from fxlab.passes._shapes.metadata import fingerprint, is_packed
from fxlab.passes._shapes.standins import computed_from
from fxlab.passes._shapes.symbols import unknown_number, unknown_size
from fxlab.passes._shapes.trees import NUMBER_TYPES, SYM_TYPES, instances, map_instances

_MOST_COMBINATIONS = 256


def layouts_of(tensor: torch.Tensor) -> list[torch.Tensor]:
    return tensor.__dict__.get("_layouts", [tensor])


def has_several_layouts(tensor: torch.Tensor) -> bool:
    return "_layouts" in tensor.__dict__


def with_layouts(tensor: torch.Tensor, function: Callable[[torch.Tensor], torch.Tensor]) -> torch.Tensor:
    """`function(tensor)`, for a function that keeps sizes and strides."""
    layouts = [function(each) for each in layouts_of(tensor)] if has_several_layouts(tensor) else None
    result = function(tensor)
    if layouts is not None:
        result.__dict__["_layouts"] = layouts
    return result


def distinct_layouts(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    found: dict[Any, torch.Tensor] = {}
    for each in itertools.chain.from_iterable(map(layouts_of, tensors)):
        found.setdefault(_addressing(each), each)
    return list(found.values())


def _addressing(tensor: torch.Tensor) -> Any:
    """The sizes, and the strides that address something."""
    sizes = fingerprint(tensor.shape)
    if tensor.layout is not torch.strided or 0 in sizes:
        return sizes
    order = Layout.of(tensor).order()
    strides = dense_strides(sizes, order) if is_packed(tensor, order) else fingerprint(tensor.stride())
    return sizes, *(stride for size, stride in zip(sizes, strides) if size != 1)


def on_each_layout(function: Callable[[Any], Any], operands: Any, shape_env: Any) -> Any:
    """`function(operands)`, merged over every combination of the layouts that the tensors in `operands` may have."""
    several = {id(each): layouts_of(each) for each in instances(torch.Tensor, operands) if has_several_layouts(each)}
    if not several:
        return function(operands)
    if math.prod(map(len, several.values())) > _MOST_COMBINATIONS:
        raise ValueError("too many operands have layouts that depend on data; end the branches with contiguous()")

    def run(chosen: dict[int, torch.Tensor]) -> Any:
        return function(map_instances(torch.Tensor, lambda each: chosen.get(id(each), each), operands))

    return merged([run(dict(zip(several, choice))) for choice in itertools.product(*several.values())], shape_env)


def merged(values: Sequence[Any], shape_env: Any, visible: Collection[Any] | None = None) -> Any:
    """Data-dependent symbols other than the `visible` ones, if those are given, are replaced too."""
    return _Merger(shape_env, visible).merge(values)


def symbols_in(value: Any) -> set[Any]:
    """The data-dependent ones."""
    return set().union(*map(free_unbacked_symbols, instances((torch.Tensor, torch.Size, *SYM_TYPES), value)))


class _Merger:
    def __init__(self, shape_env: Any, visible: Collection[Any] | None) -> None:
        self._shape_env = shape_env
        self._visible = visible

    def merge(self, values: Sequence[Any]) -> Any:
        first = values[0]
        if all(isinstance(each, torch.Tensor) for each in values):
            return self._tensor(values)
        if all(isinstance(each, (tuple, list)) and len(each) == len(first) for each in values):
            items = [self.merge(parts) for parts in zip(*values)]
            return type(first)(*items) if hasattr(first, "_fields") else type(first)(items)
        if all(isinstance(each, dict) and each.keys() == first.keys() for each in values):
            return {key: self.merge([each[key] for each in values]) for key in first}
        if self._are_one(values):
            return first
        if all(isinstance(each, NUMBER_TYPES) for each in values):
            return unknown_number(self._shape_env, first)
        raise ValueError(f"depending on data, the result is one of {list(values)}")

    def _is_visible(self, value: Any) -> bool:
        return self._visible is None or all(symbol in self._visible for symbol in symbols_in(value))

    def _are_one(self, values: Sequence[Any]) -> bool:
        return all(fingerprint(each) == fingerprint(values[0]) for each in values) and self._is_visible(values[0])

    def _size(self, sizes: Sequence[Any]) -> Any:
        return sizes[0] if self._are_one(sizes) else unknown_size(self._shape_env, sizes)

    def _tensor(self, tensors: Sequence[torch.Tensor]) -> torch.Tensor:
        if len(kinds := {(each.dim(), each.dtype, each.device) for each in tensors}) > 1:
            raise ValueError(
                f"depending on data, a result has the rank, dtype and device {' or '.join(map(str, kinds))}"
            )
        layouts = distinct_layouts(tensors)
        if len(layouts) == 1 and self._is_visible(layouts[0]):
            return layouts[0]
        sizes = [self._size(each) for each in zip(*(layout.shape for layout in layouts))]
        layouts = distinct_layouts([self._resized(each, sizes) for each in layouts])
        if len(layouts) == 1:
            return layouts[0]
        columns = zip(map(fingerprint, sizes), zip(*(each.stride() for each in layouts)))
        strides = [column[0] if size == 1 else self._size(column) for size, column in columns]
        result = computed_from(layouts[0].new_empty_strided(sizes, strides), layouts)
        result.__dict__["_layouts"] = layouts
        return result

    def _resized(self, tensor: torch.Tensor, sizes: list[Any]) -> torch.Tensor:
        """The same layout, in terms of sizes that equal the tensor's own whenever it is the one that occurs."""
        if fingerprint(tensor.shape) == fingerprint(sizes) and self._is_visible(tensor):
            return tensor
        order = Layout.of(tensor).order()
        if is_packed(tensor, order):
            strides = dense_strides(sizes, order)
        elif self._is_visible(tensor.stride()):
            strides = tensor.stride()
        else:
            raise ValueError("a result has gaps whose width depends on data; end the branch with contiguous()")
        return computed_from(tensor.new_empty_strided(sizes, strides), [tensor])
