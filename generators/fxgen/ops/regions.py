"""A product inside a region, for a pass that names the region's operator. Other programs get regions from an idiom."""

from fxgen.grow.builder import Builder
from fxgen.ops.spelling import function, rules
from fxgen.program import dtypes as dt
from fxgen.program import scopes
from fxgen.program.records import Type

_REGIONS = {
    "wrap_with_autocast": scopes.AUTOCAST,
    "wrap_with_set_grad_enabled": scopes.NO_GRAD,
    "tag_activation_checkpoint": scopes.CHECKPOINT,
}


@rules("tag_activation_checkpoint", "region", weight=0)
@rules("wrap_with_set_grad_enabled", "region", "_set_grad_enabled", weight=0)
@rules("wrap_with_autocast", "region", "_enter_autocast _exit_autocast", weight=0)
def _region(b: Builder, name: str) -> None:
    x = b.tensor(dt.FLOATS, (1, 3), static=[-1])
    weight = b.shaped((b.choose("out", [2, 3]), x.shape[-1]), x.dtype, 0.85)
    b.emit(function("F.linear", x, weight), Type((*x.shape[:-1], weight.shape[0]), x.dtype), region=_REGIONS[name])
