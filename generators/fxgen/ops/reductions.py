"""Reductions, scans, sorting and softmax."""

from typing import Any

from fxgen.grow.builder import Builder, Value
from fxgen.ops.spelling import call, function, given, indexed, like, rules, torch_constant
from fxgen.program import dtypes as dt
from fxgen.program.expressions import OMIT
from fxgen.program.records import Type
from fxgen.program.sizes import Shape, product, with_dim


def _reduction(b: Builder, x: Value, several: bool = True, whole: bool = True) -> tuple[Any, Any, Shape, list[int]]:
    """Draws `dim` and `keepdim`. Gives them, the result's shape and the reduced dimensions."""
    extents = ["one"] * 4 * bool(x.rank) + ["all"] * whole + ["list"] * 2 * (several and x.rank > 0)
    extent = b.choose("extent", extents)
    if extent == "all":
        return OMIT, OMIT, (), list(range(x.rank))
    dim: Any = b.dim(x)
    dims = [dim % x.rank]
    if extent == "list":
        dim = [dim]
        if x.rank > 1 and b.choose("pair", [False, True, True]):
            dim.append(b.dim(x, "dim2", lambda other: other != dims[0]))
            dims.append(dim[1] % x.rank)
    keepdim = b.choose("keepdim", [OMIT, True, True, OMIT, False])
    shape = tuple(1 if d in dims else size for d, size in enumerate(x.shape) if keepdim is True or d not in dims)
    return dim, keepdim, shape, dims


def _require_elements(b: Builder, x: Value, dims: list[int]) -> None:
    for dim in dims:
        b.require(x.shape[dim], 1)


def _result_dtype(b: Builder, default: str) -> tuple[Any, str]:
    dtype = b.choose(
        "dtype", [OMIT] * 8 + [dtype for dtype in dt.alike(default, dt.WIDE) if dtype in b.settings.dtypes]
    )
    return torch_constant(dtype), given(dtype, default)


@rules("prod nansum nanmean", "reduction", weight=0.6)
@rules("sum mean", "reduction", weight=4)
def _accumulate(b: Builder, name: str) -> None:
    x = b.tensor(
        (dt.FLOATS if name in ("mean", "nansum", "nanmean") else dt.ALL) + dt.COMPLEX * (name in ("sum", "mean"))
    )
    dim, keepdim, shape, _ = _reduction(b, x, several=name != "prod")
    argument, dtype = _result_dtype(b, dt.accumulated(x.dtype))
    b.emit(call(b, name, x, dim=dim, keepdim=keepdim, dtype=argument), Type(shape, dtype))


@rules("amax amin logsumexp", "reduction")
def _extreme(b: Builder, name: str) -> None:
    x = b.tensor(dt.FLOATS if name == "logsumexp" else dt.NUMBERS, (1, 5))
    dim, keepdim, shape, dims = _reduction(b, x, whole=name != "logsumexp")
    _require_elements(b, x, dims)
    b.emit(call(b, name, x, dim=dim, keepdim=keepdim), Type(shape, x.dtype))


@rules("max min argmax argmin", "reduction")
def _extreme_with_index(b: Builder, name: str) -> None:
    x = b.tensor(dt.NUMBERS)
    dim, keepdim, shape, dims = _reduction(b, x, several=False)
    _require_elements(b, x, dims)
    dtypes = ["int64"] if name.startswith("arg") else [x.dtype] if dim is OMIT else [x.dtype, "int64"]
    b.emit(call(b, name, x, dim=dim, keepdim=keepdim), *(Type(shape, dtype) for dtype in dtypes))
    if dim is not OMIT:
        b.note_indices(x.shape[dim])


@rules("any all", "reduction")
def _quantify(b: Builder, name: str) -> None:
    x = b.tensor((*dt.BOOL, *dt.SIGNED))
    dim, keepdim, shape, _ = _reduction(b, x, several=False)
    b.emit(call(b, name, x, dim=dim, keepdim=keepdim), Type(shape, "bool"))


@rules("count_nonzero", "reduction", weight=0.5)
def _count_nonzero(b: Builder, name: str) -> None:
    dim = b.dim(x := b.tensor(rank=(1, 5)))
    b.emit(call(b, name, x, dim=dim), Type(with_dim(x.shape, dim), "int64"))


@rules("var std var_mean std_mean", "reduction")
def _spread(b: Builder, name: str) -> None:
    x = b.tensor(dt.FLOATS, (1, 5))
    dim, keepdim, shape, dims = _reduction(b, x)
    b.nonempty(x)
    b.require(product(x.shape[d] for d in dims), 2)
    bias: Any = b.choose("bias", [{}, {}, {"correction": 0}, {"unbiased": False}, {"correction": 1}])
    code = function(f"torch.{name}", x, dim=dim, keepdim=keepdim, **bias)
    b.emit(code, *[Type(shape, x.dtype)] * (2 if name.endswith("mean") else 1))


@rules("vector_norm", "reduction", "norm linalg_vector_norm")
def _vector_norm(b: Builder, name: str) -> None:
    x = b.tensor(dt.FLOATS, (1, 5))
    dim, keepdim, shape, dims = _reduction(b, x)
    _require_elements(b, x, dims)
    order = b.choose("ord", [OMIT, 1, 2, float("inf")])
    b.emit(call(b, name, x, forms="torch.linalg", ord=order, dim=dim, keepdim=keepdim), Type(shape, x.dtype))


@rules("cumsum cumprod", "scan")
def _scan(b: Builder, name: str) -> None:
    x = b.tensor(rank=(1, 5))
    dim, (argument, dtype) = b.dim(x), _result_dtype(b, dt.accumulated(x.dtype))
    b.emit(call(b, name, x, dim=dim, dtype=argument), like(x, dtype))


@rules("softmax log_softmax", "softmax", weight=2.5)
def _softmax(b: Builder, name: str) -> None:
    x = b.tensor(dt.FLOATS, (1, 5))
    dim, (argument, dtype) = b.dim(x), _result_dtype(b, x.dtype)
    b.emit(call(b, name, x, forms="torch method F", dim=dim, dtype=argument), like(x, dtype))


@rules("sort argsort", "scan")
def _sort(b: Builder, name: str) -> None:
    x = b.tensor(dt.NUMBERS, (1, 5))
    # Without `stable` the order of ties is unspecified, and no result could be called wrong.
    dim = b.dim(x)
    code = function(f"torch.{name}", x, dim=dim, descending=b.choose("descending", [OMIT, True]), stable=True)
    b.emit(code, *[like(x)] * (name == "sort"), like(x, "int64"), contiguous=False)
    b.note_indices(x.shape[dim], distinct=x.rank == 1)


@rules("topk", "scan")
def _topk(b: Builder, name: str) -> None:
    x = b.tensor(dt.NUMBERS, (1, 5))
    k, dim = b.choose("k", [1, 2]), b.choose("dim", [OMIT, *range(-x.rank, x.rank)])
    b.require(x.shape[given(dim, -1)], k)
    code = call(b, name, x, k, dim=dim, largest=b.choose("largest", [OMIT, False]))
    shape = with_dim(x.shape, given(dim, -1), k)
    # Which of two equal elements it picks is unspecified, so only expert routing, which must, takes the indices.
    if b.hinted("with_indices"):
        b.emit(code, Type(shape, x.dtype), Type(shape, "int64"))
        b.note_indices(x.shape[given(dim, -1)])
    else:
        b.emit(indexed(code, 0), Type(shape, x.dtype))
