"""Functional collectives on simulated ranks. Only a search that names one draws them."""

from typing import Any

from fxgen.grow.builder import Builder, Misfit
from fxgen.ops.spelling import function, rules
from fxgen.program import dtypes as dt
from fxgen.program.records import Type
from fxgen.program.sizes import with_dim

_NAMESPACE = "torch.ops._c10d_functional"
_RANKS = 2  # in a group
_NAMES = "all_reduce all_gather_into_tensor reduce_scatter_tensor all_to_all_single broadcast"


@rules(_NAMES, "collective", "wait_tensor", weight=0, data_sized=False)
def _collective(b: Builder, name: str) -> None:
    if b.settings.device != "cpu":
        raise Misfit
    parts = _RANKS if name in ("reduce_scatter_tensor", "all_to_all_single") else 1
    x = b.tensor(
        (*dt.FLOATS, "int64", "int32"), (1, 4), lambda x: x.contiguous and b.example(x.shape[0]) % parts == 0, [0]
    )
    b.nonempty(x)
    rows, options = x.shape[0], list[Any]()
    if "reduce" in name:
        options.append(b.choose("reduction", ["sum", "sum", "sum", "max", *["avg"] * (x.dtype in dt.FLOATS)]))
    if name in ("all_gather_into_tensor", "reduce_scatter_tensor"):
        options.append(_RANKS)
        rows = rows * _RANKS if "gather" in name else rows // _RANKS
    elif name == "all_to_all_single":
        options += [[rows // _RANKS] * _RANKS] * 2
    elif name == "broadcast":
        options.append(b.choose("source", range(_RANKS)))
    started = function(
        f"{_NAMESPACE}.{name}.default", x, *options, b.choose("group", ["rows", "rows", "rows", "columns"])
    )
    b.emit(function(f"{_NAMESPACE}.wait_tensor.default", started), Type(with_dim(x.shape, 0, rows), x.dtype))
