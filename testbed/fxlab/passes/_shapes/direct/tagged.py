"""Direct rules for whole classes of operators. Each gives the sizes, and a run on a miniature gives the rest."""

import functools
from typing import Any

import torch

from fxlab.passes._eager import plain_eager
from fxlab.passes._shapes.direct import elementwise
from fxlab.passes._shapes.direct.results import (
    DTYPES,
    New,
    Sizes,
    contiguous,
    dimensions,
    is_plainly_contiguous,
    require,
)
from fxlab.passes._shapes.sizes import example_of
from fxlab.passes._shapes.specs import Spec


def pointwise(operator: Any, /, *args: Any, **kwargs: Any) -> New:
    """For a kernel that walks its tensors in the order in which it takes them."""
    takes_numbers = torch._C._should_allow_numbers_as_tensors(operator.overloadpacket.__name__)
    operands = args[:2] if takes_numbers else tuple([each for each in args if type(each) is Spec])
    require(type(args[0]) is Spec and len({each.dtype for each in args if type(each) is Spec}) == 1)
    return elementwise.walked(operands, elementwise.result_dtype(operator, args, kwargs))


def reduction(operator: Any, x: Spec, /, *args: Any, **kwargs: Any) -> Any:
    given = dict(zip(_parameters(operator)[1:], args)) | kwargs
    require(given.get("correction") in (None, 0, 1))  # a miniature would warn of too few elements
    every, dim = range(len(x.sizes)), given.get("dim")
    gone = every if dim is None else dimensions(dim, len(every)) or every
    sizes = [1 if each in gone else x.sizes[each] for each in every if given.get("keepdim") or each not in gone]
    return _as_in_miniature(operator, x, args, kwargs, tuple(sizes))


def same_shape(operator: Any, x: Spec, /, *args: Any, **kwargs: Any) -> Any:
    require(is_plainly_contiguous(x) and 1 not in x.layout.sizes)
    return _as_in_miniature(operator, x, args, kwargs, x.sizes)


@functools.cache
def _parameters(operator: Any) -> list[str]:
    return [argument.name for argument in operator._schema.arguments]


def _as_in_miniature(operator: Any, x: Spec, args: Any, kwargs: Any, sizes: Sizes) -> Any:
    """Contiguous results of these sizes, if a tensor of at most two elements a dimension gives such."""
    require(not any(type(each) is Spec for each in (*args, *kwargs.values())))
    small = tuple([min(size, 2) for size in x.layout.sizes]), x.layout.order(), x.dtype, x.requires_grad
    found = _probed(operator, small, _hashable(args), _hashable(tuple(kwargs.items())), torch.get_default_dtype())

    def result(small: New) -> New:
        require(small[:2] == contiguous([min(example_of(size), 2) for size in sizes], small.dtype)[:2])
        return contiguous(sizes, small.dtype)._replace(is_differentiable=small.is_differentiable)

    return result(found[0]) if len(found) == 1 else tuple(map(result, found))


def _hashable(value: Any) -> Any:
    return tuple(map(_hashable, value)) if isinstance(value, (list, tuple)) else value


@functools.lru_cache(maxsize=4096)
def _probed(operator: Any, small: Any, args: Any, kwargs: Any, _default_dtype: torch.dtype) -> list[New]:
    sizes, order, dtype, requires_grad = small
    with plain_eager(), torch.enable_grad():
        tensor = torch.empty_permuted(sizes, order[::-1], dtype=dtype).fill_(1).requires_grad_(requires_grad)
        found = operator(tensor, *args, **dict(kwargs))
        results = found if isinstance(found, tuple) else (found,)
        require(all(each.dtype in DTYPES and each is not tensor and not each._is_view() for each in results))
        return [New(tuple(each.shape), each.stride(), each.dtype, each.requires_grad) for each in results]
