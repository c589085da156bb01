"""Convolution, pooling and normalisation, as functions and as `nn` layers."""

from typing import Any

from fxgen.grow.builder import Builder, Misfit, Value
from fxgen.ops.spelling import absent, constructor, function, given, layer_call, like, rules
from fxgen.program import dtypes as dt
from fxgen.program.expressions import OMIT
from fxgen.program.records import Effects, Type
from fxgen.program.sizes import Shape, Size, floor_div, is_static, product


def image(b: Builder, name: str, dtypes: tuple[str, ...] = dt.FLOATS) -> Value:
    """A non-empty (batch, channels, *space) operand for an operator named like `conv2d`."""
    x = b.tensor(dtypes, int(name[-2]) + 2, static=[1])
    b.nonempty(x)
    return x


def _windows(x: Value, kernel: Any, stride: Any, padding: Any, dilation: Any) -> list[tuple[Size, int, int, int]]:
    """For each spatial dimension: its size, the window's extent, the stride and the padding."""
    count = x.rank - 2
    options = (kernel, stride, given(padding, 0), given(dilation, 1))
    each = zip(x.shape[2:], *(option if isinstance(option, tuple) else (option,) * count for option in options))
    return [(size, spacing * (width - 1) + 1, step, margin) for size, width, step, margin, spacing in each]


def _slide(b: Builder, size: Size, extent: int, stride: int, padding: int, ceil: bool = False) -> Size:
    """The size that a sliding window leaves."""
    b.require(size + 2 * padding, extent)
    count = floor_div(size + 2 * padding - extent + (stride - 1) * ceil, stride) + 1
    # A last window that would start in the padding is dropped.
    return count - 1 if ceil and (count - 1) * stride >= size + padding else count


def _uneven(x: Value, *pairs: tuple[int, int]) -> list[Any]:
    """Options that differ between height and width."""
    return list(pairs) if x.rank == 4 else []


def run_layer(b: Builder, code: str, x: Value, shape: Shape, **facts: Any) -> None:
    b.emit(layer_call(b.layer(code, x.dtype), x), Type(shape, x.dtype), **facts)


@rules(
    "conv_transpose1d conv_transpose2d ConvTranspose1d ConvTranspose2d Conv3d", "convolution", "convolution", weight=0.4
)
@rules("conv1d conv2d Conv1d Conv2d", "convolution", "convolution conv", weight=2)
def _convolution(b: Builder, name: str) -> None:
    x = image(b, name)
    channels, transposed = x.shape[1], "ranspose" in name
    groups = b.choose("groups", [OMIT] * 4 + [n for n in (2, channels) if channels % n == 0])
    out = b.choose("out", [n for n in (2, 3, channels, 4, 1) if n % given(groups, 1) == 0])
    kernel = b.choose("kernel", [1, 2, 3, 2, 1, *_uneven(x, (1, 2))])
    stride = b.choose("stride", [OMIT] * 5 + [2, 2, *_uneven(x, (2, 1))])
    named = ["same"] * (stride is OMIT and not transposed)
    padding = b.choose("padding", [OMIT, 1, OMIT, 1, OMIT, OMIT, *_uneven(x, (0, 1)), *named])
    dilation = b.choose("dilation", [OMIT] * 5 + [2])
    windows = _windows(x, kernel, given(stride, 1), padding, dilation)
    if transposed:
        extra = b.choose("output_padding", [OMIT, *[1] * (stride == 2)])
        space = tuple(
            (size - 1) * step - 2 * margin + extent + given(extra, 0) for size, extent, step, margin in windows
        )
        for size in space:
            b.require(size, 1)
    else:
        space = x.shape[2:] if padding == "same" else tuple(_slide(b, *window) for window in windows)
    shape, biased = (x.shape[0], out, *space), b.choose("bias", [True, True, False])
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    options |= {"output_padding": extra} if transposed else {}
    if name[0] == "C":
        mode = b.choose(
            "padding_mode", [OMIT] * 5 + ["replicate", "reflect", "circular"] * (padding is not OMIT and not transposed)
        )
        for size, extent, _, _ in windows if mode in ("reflect", "circular") else ():
            b.require(size, max(extent, 2))
        options |= {"bias": OMIT if biased else False, "padding_mode": mode}
        run_layer(b, constructor(name, channels, out, kernel, **options), x, shape, contiguous=False)
        return
    first, second = (channels, out) if transposed else (out, channels)
    widths = kernel if isinstance(kernel, tuple) else (kernel,) * len(space)
    weight = b.shaped((first, second // given(groups, 1), *widths), x.dtype, 0.9, 0.3)
    bias = [b.shaped((out,), x.dtype, 0.9, 0.1)] if biased else []
    options |= {} if biased else {"bias": absent(b)}
    b.emit(function(f"F.{name}", x, weight, *bias, **options), Type(shape, x.dtype), contiguous=False)


@rules("MaxPool1d AvgPool1d MaxPool3d", "pooling", weight=0.25)
@rules("max_pool1d max_pool2d avg_pool1d avg_pool2d MaxPool2d AvgPool2d", "pooling", "max_pool2d_with_indices")
def _pool(b: Builder, name: str) -> None:
    x = image(b, name, dt.WIDE)
    kernel, stride = b.choose("kernel", [2, 1, 3, 2, *_uneven(x, (2, 3))]), b.choose("stride", [OMIT, 1, 2])
    padding, averages = b.choose("padding", [OMIT, OMIT] + [1] * (kernel != 1)), name.lower().startswith("avg")
    ceil = b.choose("ceil_mode", [OMIT] * 3 + [True] * all(map(is_static, x.shape[2:])))
    dilation = OMIT if averages or padding == 1 else b.choose("dilation", [OMIT] * 4 + [2])
    windows = _windows(x, kernel, given(stride, kernel), padding, dilation)
    shape = x.shape[:2] + tuple(_slide(b, *window, ceil is True) for window in windows)
    options = {"stride": stride, "padding": padding, "dilation": dilation, "ceil_mode": ceil}
    if averages:
        options["count_include_pad"] = b.choose("count_include_pad", [OMIT, False])
    if averages and x.rank == 4:
        options["divisor_override"] = b.choose("divisor_override", [OMIT] * 4 + [3])
    if name[0].isupper():
        run_layer(b, constructor(name, kernel, **options), x, shape, contiguous=False)
    else:
        b.emit(function(f"F.{name}", x, kernel, **options), Type(shape, x.dtype), contiguous=False)


@rules("AdaptiveAvgPool1d AdaptiveAvgPool2d AdaptiveMaxPool2d", "pooling", "adaptive_avg_pool2d", weight=0.3)
@rules("adaptive_avg_pool1d adaptive_avg_pool2d adaptive_max_pool2d", "pooling", weight=0.6)
def _adaptive_pool(b: Builder, name: str) -> None:
    x, size = image(b, name, dt.WIDE), b.choose("size", [1, 2, 1, 3])
    code = (
        layer_call(b.layer(constructor(name, size), x.dtype), x) if name[0] == "A" else function(f"F.{name}", x, size)
    )
    b.emit(code, Type(x.shape[:2] + (size,) * (x.rank - 2), x.dtype), contiguous=False)


@rules("interpolate", "pooling", "upsample_nearest2d upsample_bilinear2d", weight=0.5)
def _interpolate(b: Builder, name: str) -> None:
    x, mode = image(b, "2d", dt.WIDE), b.choose("mode", [OMIT, "bilinear"])
    shape = x.shape[:2] + tuple(2 * size for size in x.shape[2:])
    corners = OMIT if mode is OMIT else b.choose("align_corners", [OMIT, True])
    operation = function("F.interpolate", x, scale_factor=2, mode=mode, align_corners=corners)
    b.emit(operation, Type(shape, x.dtype), contiguous=False)


def eps_of(b: Builder) -> Any:
    return b.choose("eps", [OMIT, OMIT, 0.1, 1e-3, 0.5])


def _affine(b: Builder, shape: Shape, dtype: str, biased: bool = True) -> dict[str, Any]:
    parts = b.choose("affine", ["both", "none", "weight", "both"])
    weight = absent(b) if parts == "none" else b.shaped(shape, dtype, 0.9, 0.1)
    return {"weight": weight, "bias": b.shaped(shape, dtype, 0.9, 0.1) if parts == "both" and biased else OMIT}


def _several_per_channel(b: Builder, x: Value) -> None:
    b.require(product(x.shape[:1] + x.shape[2:]), 2)


_BATCH_NORM = "batch_norm native_batch_norm _native_batch_norm_legit_no_training _native_batch_norm_legit_functional"


@rules("batch_norm", "normalisation", _BATCH_NORM, weight=2)
def _batch_norm(b: Builder, name: str) -> None:
    x = b.tensor(dt.FLOATS, (2, 4), static=[1])
    b.nonempty(x)
    training = b.choose("training", [OMIT, OMIT] + [True] * b.settings.mutation)
    if training is True:
        _several_per_channel(b, x)
    mean, variance = (b.special(x.shape[1:2], x.dtype, fill, "buffer") for fill in ("nonzero", "positive"))
    options = _affine(b, x.shape[1:2], x.dtype)
    code = function("F.batch_norm", x, mean, variance, **options, training=training, eps=eps_of(b))
    b.emit(code, like(x), writes=mean if training is True else None)


@rules("BatchNorm3d", "normalisation", weight=0.2)
@rules("BatchNorm1d BatchNorm2d", "normalisation", _BATCH_NORM, weight=2)
def _batch_norm_layer(b: Builder, name: str) -> None:
    x = b.tensor(dt.FLOATS, (2, 3) if "1d" in name else int(name[-2]) + 2, static=[1])
    b.nonempty(x)
    tracks = b.choose("track_running_stats", [OMIT] * 7 + [False])
    options = {"eps": eps_of(b), "momentum": b.choose("momentum", [OMIT] * 4 + [0.5])}
    options |= {"affine": b.choose("affine", [OMIT] * 3 + [False]), "track_running_stats": tracks}
    layer = b.layer(constructor(name, x.shape[1], **options), x.dtype)
    updates = b.trains(layer) and tracks is OMIT
    if updates and not b.settings.mutation:
        raise Misfit
    if b.trains(layer) or tracks is False:
        _several_per_channel(b, x)
    b.emit(layer_call(layer, x), like(x), writes=layer if updates else None)


@rules("RMSNorm", "normalisation", "rms_norm", weight=0.5)
@rules("layer_norm rms_norm LayerNorm", "normalisation", "native_layer_norm", weight=1.5)
def _layer_norm(b: Builder, name: str) -> None:
    count = b.choose("count", [1, 1, 1, 2])
    x = b.tensor(dt.FLOATS, (count, 4), static=range(-count, 0))
    shape, eps = x.shape[-count:], eps_of(b)
    if name[0].isupper():
        affine = b.choose("affine", [OMIT, OMIT, False])
        bias = b.choose("bias", [OMIT, OMIT, False]) if name == "LayerNorm" else OMIT
        run_layer(b, constructor(name, shape, eps=eps, elementwise_affine=affine, bias=bias), x, x.shape)
    else:
        b.emit(function(f"F.{name}", x, shape, **_affine(b, shape, x.dtype, name == "layer_norm"), eps=eps), like(x))


@rules("group_norm instance_norm", "normalisation", "native_group_norm", weight=0.6)
def _group_norm(b: Builder, name: str) -> None:
    x = b.tensor(dt.WIDE, (3, 4), static=[1])
    b.nonempty(x)
    b.require(product(x.shape[2:]), 2)
    groups = [b.choose("groups", [1, x.shape[1]])] if name == "group_norm" else []
    b.emit(function(f"F.{name}", x, *groups, **_affine(b, x.shape[1:2], x.dtype), eps=eps_of(b)), like(x))


@rules("normalize", "normalisation", weight=0.5)
def _normalize(b: Builder, name: str) -> None:
    x = b.tensor(dt.WIDE, (1, 4))
    b.emit(function("F.normalize", x, dim=b.dim(x)), like(x))


@rules("Linear", "product", "addmm mm t permute", weight=4)
def _linear_layer(b: Builder, name: str) -> None:
    x = b.tensor(dt.FLOATS, (1, 4), static=[-1])
    out, bias = b.hinted("width") or b.choose("out", [x.shape[-1], 2, 3, 4]), b.choose("bias", [OMIT, OMIT, False])
    run_layer(b, constructor(name, x.shape[-1], out, bias=bias), x, (*x.shape[:-1], out))


@rules(
    "dropout Dropout",
    "random",
    "native_dropout bernoulli",
    needs=("randomness",),
    weight=2,
    effects=Effects(draws=True),
)
def _dropout(b: Builder, name: str) -> None:
    x, p = b.tensor(dt.FLOATS), b.choose("p", [0.5, 0.0, 0.25, 0.5, 1.0])
    # It returns its operand when it has nothing to do.
    facts: dict[str, Any] = {"view_of": x, "contiguous": x.contiguous}
    if name == "Dropout":
        inplace = b.choose("inplace", [OMIT] * 5 + [True] * (b.settings.mutation and x.writable))
        run_layer(b, constructor(name, p, inplace=inplace), x, x.shape, writes=x if inplace is True else None, **facts)
    else:
        b.emit(function("F.dropout", x, p, training=b.choose("training", [OMIT, False, True])), like(x), **facts)
