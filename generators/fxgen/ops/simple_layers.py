"""The `nn` layers that take one tensor, other than convolution, pooling, batch norm and `Linear`."""

from typing import Any

from fxgen.grow.builder import Builder, Misfit, Value
from fxgen.ops.layers import eps_of, image, run_layer
from fxgen.ops.pointwise import ACTIVATION_OPTIONS
from fxgen.ops.spelling import constructor, given, layer_call, rules
from fxgen.program import dtypes as dt
from fxgen.program.expressions import OMIT
from fxgen.program.records import Effects, Type
from fxgen.program.sizes import Size, is_static, product, with_dim

_RARE = 0.2
# Each activation's function, whose options it shares.
_IN_PLACE = {
    "ReLU": "relu", "SiLU": "silu", "ReLU6": "relu6", "LeakyReLU": "leaky_relu", "ELU": "elu", "CELU": "celu",
    "SELU": "selu", "Mish": "mish", "Hardswish": "hardswish", "Hardsigmoid": "hardsigmoid", "Hardtanh": "hardtanh",
}  # fmt: skip
_FUNCTIONS = _IN_PLACE | {
    name: name.lower() for name in ("GELU", "Sigmoid", "Tanh", "Softplus", "Softsign", "LogSigmoid")
}
_USUAL = ("ReLU", "GELU", "SiLU", "Sigmoid", "Tanh")


def drawn_options(b: Builder, **options: list[Any]) -> dict[str, Any]:
    """Each is left out about half of the time."""
    return {name: b.choose(name, [OMIT] * len(values) + values) for name, values in options.items()}


@rules(" ".join(name for name in _FUNCTIONS if name not in _USUAL), "activation", weight=_RARE)
@rules(" ".join(_USUAL), "activation", weight=0.7)
def _activation(b: Builder, name: str) -> None:
    x, options = b.tensor(dt.FLOATS), drawn_options(b, **ACTIVATION_OPTIONS.get(_FUNCTIONS[name], {}))
    if name in _IN_PLACE and b.settings.mutation and x.writable and b.choose("inplace", [False, False, True]):
        run_layer(
            b, constructor(name, **options, inplace=True), x, x.shape, view_of=x, writes=x, contiguous=x.contiguous
        )
    else:
        run_layer(b, constructor(name, **options), x, x.shape)


@rules("PReLU", "activation", "prelu _prelu_kernel", weight=_RARE)
def _prelu(b: Builder, name: str) -> None:
    x = b.tensor(dt.FLOATS, (2, 4), static=[1])
    run_layer(b, constructor(name, **drawn_options(b, num_parameters=[x.shape[1]])), x, x.shape, contiguous=False)


@rules("GLU", "activation", weight=_RARE)
def _glu(b: Builder, name: str) -> None:
    def halves(size: Size) -> bool:
        return is_static(size) and size % 2 == 0

    x = b.pick(
        lambda x: x.dtype in dt.FLOATS and any(map(halves, x.shape)),
        lambda: b.fresh((b.size(), 4), b.dtype(dt.FLOATS), 0.1),
        0.9,
    )
    b.nonempty(x)
    dim = b.dim(x, where=lambda dim: halves(x.shape[dim]))
    run_layer(b, constructor(name, dim), x, with_dim(x.shape, dim, x.shape[dim] // 2), contiguous=False)


@rules("Softmax LogSoftmax", "softmax", weight=0.4)
def _softmax(b: Builder, name: str) -> None:
    x = b.tensor(dt.FLOATS, (1, 5))
    run_layer(b, constructor(name, b.dim(x)), x, x.shape)


@rules("Identity", "copy", weight=0.5)
def _identity(b: Builder, name: str) -> None:
    x = b.tensor()
    run_layer(b, constructor(name), x, x.shape, view_of=x, contiguous=x.contiguous)


@rules("Dropout1d Dropout2d AlphaDropout", "random", weight=_RARE, needs=("randomness",), effects=Effects(draws=True))
def _dropout(b: Builder, name: str) -> None:
    x = b.tensor(dt.FLOATS, (1, 4)) if name == "AlphaDropout" else image(b, name)
    run_layer(b, constructor(name, **drawn_options(b, p=[0.25, 0.0])), x, x.shape, view_of=x, writable=False)


@rules("GroupNorm InstanceNorm1d InstanceNorm2d", "normalisation", "native_group_norm instance_norm", weight=0.4)
def _group_norm(b: Builder, name: str) -> None:
    x = b.tensor(dt.WIDE, (3, 4), static=[1]) if name == "GroupNorm" else image(b, name, dt.WIDE)
    b.nonempty(x)
    b.require(product(x.shape[2:]), 2)
    channels, options = x.shape[1], drawn_options(b, affine=[name != "GroupNorm"]) | {"eps": eps_of(b)}
    if name == "GroupNorm":
        groups = b.choose("groups", [count for count in (1, 2, channels) if channels % count == 0])
        run_layer(b, constructor(name, groups, channels, **options), x, x.shape, contiguous=False)
        return
    tracks = b.choose("track_running_stats", [OMIT, *[True] * (b.settings.mutation or not b.training)])
    layer = b.layer(constructor(name, channels, **options, track_running_stats=tracks), x.dtype)
    updates = tracks is True and b.training
    b.emit(layer_call(layer, x), Type(x.shape, x.dtype), writes=layer if updates else None, contiguous=False)


@rules("LocalResponseNorm", "normalisation", weight=0.1, data_sized=False)
def _local_response(b: Builder, name: str) -> None:
    x = b.tensor(dt.WIDE, (3, 4), lambda x: x.contiguous, static=[1])
    b.nonempty(x)
    run_layer(b, constructor(name, b.choose("size", [2, 3]), **drawn_options(b, alpha=[0.5], k=[2.0])), x, x.shape)


@rules("Upsample", "pooling", "upsample_nearest2d upsample_bilinear2d interpolate", weight=0.3)
def _upsample(b: Builder, name: str) -> None:
    x, options = image(b, "2d", dt.WIDE), drawn_options(b, mode=["bilinear", "bicubic"])
    options |= drawn_options(b, align_corners=[True]) if options["mode"] is not OMIT else {}
    size = b.choose("size", [OMIT, OMIT, 3, (2, 5)])
    space = [2 * n for n in x.shape[2:]] if size is OMIT else size if isinstance(size, tuple) else (size, size)
    code = constructor(name, size=size, scale_factor=2 if size is OMIT else OMIT, **options)
    run_layer(b, code, x, (*x.shape[:2], *space), contiguous=False)


@rules("Flatten", "reshape", "view", weight=0.6)
def _flatten(b: Builder, name: str) -> None:
    x = b.tensor(rank=(2, 5))
    options = drawn_options(b, start_dim=[0, -2], end_dim=[x.rank - 1, *[-2] * (x.rank > 2)])
    first, last = given(options["start_dim"], 1) % x.rank, given(options["end_dim"], -1) % x.rank + 1
    shape = (*x.shape[:first], product(x.shape[first:last]), *x.shape[last:])
    run_layer(b, constructor(name, **options), x, shape, view_of=x, contiguous=x.contiguous)


@rules("Unflatten", "reshape", "view", weight=_RARE)
def _unflatten(b: Builder, name: str) -> None:
    x = b.tensor(rank=(1, 4), static=[-1])
    dim = b.dim(x, where=lambda dim: is_static(x.shape[dim]) and x.shape[dim])
    first = b.choose("first", [n for n in (1, 2, 3) if x.shape[dim] % n == 0])
    sizes = first, x.shape[dim] // first
    run_layer(b, constructor(name, dim, sizes), x, with_dim(x.shape, dim, *sizes), view_of=x, contiguous=x.contiguous)


@rules("PixelShuffle PixelUnshuffle", "rearranging", "pixel_shuffle pixel_unshuffle", weight=_RARE, data_sized=False)
def _shuffle(b: Builder, name: str) -> None:
    x = image(b, "2d")
    (batch, channels, height, width), shuffles = x.shape, name == "PixelShuffle"
    divided = [channels] if shuffles else [2 * height, 2 * width]
    scale = b.choose("factor", [1, *[2] * 4 * all(is_static(size) and size % 4 == 0 for size in divided)])
    if shuffles:
        shape = batch, channels // scale**2, height * scale, width * scale
    else:
        shape = (batch, channels * 4, height // 2, width // 2) if scale == 2 else x.shape
    run_layer(b, constructor(name, scale), x, shape, contiguous=False)


@rules("ZeroPad2d ConstantPad1d ReflectionPad2d ReplicationPad1d", "rearranging", "pad", weight=_RARE)
def _pad(b: Builder, name: str) -> None:
    x = image(b, name, dt.WIDE)
    count = x.rank - 2
    padding: Any = b.choose("padding", [1, (0, 1, 1, 0)[: 2 * count], (1, 0, 0, 0)[: 2 * count]])
    amounts, shape = padding if isinstance(padding, tuple) else (padding,) * 2 * count, list(x.shape)
    for dim in range(1, count + 1):
        b.require(shape[-dim], 2 if name.startswith("Reflection") else 1)
        shape[-dim] += sum(amounts[2 * dim - 2 : 2 * dim])
    values = [b.choose("value", [0.0, 1.5])] if name.startswith("Constant") else []
    run_layer(b, constructor(name, padding, *values), x, tuple(shape), contiguous=False)


def _indices(b: Builder, rows: int, ranks: tuple[int, ...]) -> Value:
    computed = b.computed_indices(rows, lambda index: index.rank in ranks and not index.data_sized)
    return computed or b.special(b.choose("shape", [(2, 3), *[(3,)] * (1 in ranks)]), "int64", rows)


@rules("Embedding EmbeddingBag", "gathering", "embedding embedding_bag", weight=0.4, data_sized=False)
def _embedding(b: Builder, name: str) -> None:
    rows, width, bags = b.choose("rows", [4, 8]), b.choose("width", [2, 3, 4]), name == "EmbeddingBag"
    index, options = _indices(b, rows, (2,) if bags else (1, 2)), drawn_options(b, padding_idx=[0, -1])
    options |= drawn_options(b, mode=["sum", "max"]) if bags else {}
    if not (dtypes := [dtype for dtype in dt.WIDE if dtype in b.settings.dtypes]):
        raise Misfit
    b.nonempty(index)
    layer = b.layer(constructor(name, rows, width, **options), dtypes[0])
    b.emit(layer_call(layer, index), Type((*index.shape[: 1 if bags else None], width), dtypes[0]))
