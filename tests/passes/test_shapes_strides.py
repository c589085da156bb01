"""Fake and symbolic layouts against eager's, for each operator on many input layouts."""

import random

import pytest
import torch
import torch.ao.quantization.fx._decomposed
import torch.nn.functional as F
from hypothesis import HealthCheck, given, settings
from torch import fx

import fxgen
from fxlab.passes import propagate_shapes
from fxlab.passes._shapes.inputs import placeholder_values
from tests.passes.test_shapes_support import assert_recorded_as_real

UNARY = """neg abs sign square exp log sqrt rsqrt reciprocal sin cos log1p expm1 log2 log10 exp2 tan asin acos atan sinh
cosh asinh acosh atanh erf erfc erfinv sinc deg2rad logit floor ceil round trunc frac nan_to_num sigmoid tanh relu isnan
isinf isfinite logical_not clone detach zeros_like ones_like rand_like randn_like empty_like tril triu"""
ACTIVATIONS = """silu mish selu relu6 hardswish hardsigmoid softsign tanhshrink gelu leaky_relu elu celu softplus
hardtanh
hardshrink softshrink logsigmoid normalize dropout"""
BINARY = """add sub mul div pow remainder fmod floor_divide eq ne lt le gt ge maximum minimum fmax fmin atan2 hypot
copysign logaddexp xlogy logical_and logical_or logical_xor rsub"""
WITH_NUMBER = "add sub mul div pow remainder fmod floor_divide eq lt rsub clamp_min clamp_max copysign xlogy full_like"
ALONG_A_DIMENSION = """sum mean prod nansum nanmean amax amin logsumexp max min argmax argmin any all var std var_mean
std_mean count_nonzero cumsum cumprod softmax log_softmax sort argsort unbind squeeze unsqueeze"""

# In these, x and y are floats of one shape, i and j integers, m a mask, and v(*shape) a contiguous float tensor.
ANY_RANK = [
    *(f"torch.{name}(x)" for name in UNARY.split()),
    *(f"F.{name}(x)" for name in ACTIVATIONS.split()),
    *(f"torch.{name}(x, y)" for name in BINARY.split()),
    *(f"torch.{name}(x, 2)" for name in WITH_NUMBER.split()),
    *(f"torch.{name}(x, {dim})" if "var" not in name and "std" not in name else f"torch.{name}(x, dim={dim})"
      for name in ALONG_A_DIMENSION.split() for dim in (0, -1)),
    *"""2**x; 2 - x; 2 / x; 2 % x; x**0; x**1; x**0.5; x + i; i * x; i / j; i / 2; i.sin(); i.floor(); i.sigmoid()
    i > x
    i + 0.5; x + y[0]; x[:1] * y; x + y.sum(); x.half() + y; x.half().sin(); F.gelu(x.half()); ~i; i & j; i | 1; i ^ j
    i << 1; i >> 1; i.isinf(); i.isfinite(); i.relu(); i.abs(); i.reciprocal(); i ** 2; i ** 0.5; i.clamp(0.5, 2); ~m
    torch.div(x, y, rounding_mode='floor'); torch.div(i, j, rounding_mode='trunc'); torch.add(x, y, alpha=2)
    F.threshold(x, 0.5, 2); x.clamp(0, 1); x.clamp(y, y); torch.where(m, x, y); torch.where(m, x, 0)
    torch.where(m, i, y)
    torch.where(m, 1.0, y); x.masked_fill(m, 1); x.masked_fill(m[0], 1); x.lerp(y, 0.5); x.lerp(y, y)
    torch.addcmul(x, y, y); torch.addcdiv(x, y, y); x.double(); x.to(torch.int32); x.to(x.dtype, copy=True)
    x.contiguous(); x.clone(memory_format=torch.contiguous_format); x.new_zeros(x.shape); torch.bernoulli(x * 0)
    x.sum(1, keepdim=True); x.amax(1, keepdim=True); x.max(1, keepdim=True); x.var(1, keepdim=True)
    x.any(1, keepdim=True)
    x.logsumexp(1, keepdim=True); x.nanmean(1, keepdim=True); x.argmax(1, keepdim=True); x.mean(-1, keepdim=True)
    x.norm(dim=1); torch.linalg.vector_norm(x, 1, dim=1, keepdim=True); i.sum(1); i.cumsum(1); x.topk(1, 1); x.topk(1)
    x.sort(dim=1, stable=True); x.flip(0); x.flip((0, -1)); x.roll(1, 0); x.roll(1); x.roll((1, 1), (0, -1))
    x.roll(0, 1)
    x.repeat(*[2] * x.dim()); x.repeat(*[1] * x.dim()); x.tile(2); x.repeat_interleave(2, 1); x.repeat_interleave(2)
    torch.cat([x, y]); torch.cat([x, x], 1); torch.cat([x], -1); torch.cat([x, i], -1); torch.stack([x, y])
    torch.stack([x, x], -1); torch.stack([x, x], 1); x.reshape(-1, x.shape[-1]); x.flatten(1); x.unflatten(0, (1, -1))
    x.movedim(0, -1); x.chunk(2, -1); x.split(1); x.narrow(0, 0, 1); x.diagonal(); x.unfold(0, 1, 1); x[..., ::2]
    x.expand(2, *x.shape); x.gather(1, i * 0); x.scatter(1, i * 0, y); x.scatter(1, i * 0, 2.0)
    x.scatter_add(1, i * 0, y)
    x.index_select(1, n(2)); x.index_select(0, n(2)); x[n(2)]; x[:, n(2)]; x[..., n(2)]; x[n(2), n(2)]; x[i[0] * 0]
    x.index_add(0, n(1), y[:1]); x.index_copy(0, n(1), y[:1]); x.index_fill(0, n(1), 1.0); x.index_put((n(1),), y[0])
    x.select_scatter(y[0], 0, 0); x.slice_scatter(y[:1], 0, 0, 1); x.slice_scatter(y, 0); torch.ops.aten.copy(x, y)
    torch.ops.aten.fill(x, 1); F.pad(x, (1, 1)); F.pad(x, (0, 0)); F.pad(x, (0, -1)); F.one_hot(i * 0, 3)
    F.embedding(i * 0, v(4, 3)); F.embedding(n(2), x.flatten(1)); x @ y.mT; x @ v(x.shape[-1], 3); x @ v(x.shape[-1])
    v(3, x.shape[-2]) @ x; F.linear(x, v(3, x.shape[-1]), v(3)); torch.einsum('...i,...i->...', x, y)
    torch.einsum('...ij,...kj->...ik', x, y); torch.outer(x.flatten(), y.flatten()); F.layer_norm(x, x.shape[-1:])
    F.layer_norm(x, x.shape[1:], y[0], y[0]); torch.native_layer_norm(x, x.shape[-1:], None, None, 1e-5)
    F.rms_norm(x, x.shape[-1:]); F.batch_norm(x, v(x.shape[1]), v(x.shape[1]))
    F.batch_norm(x, None, None, training=True)
    torch.ops.aten._native_batch_norm_legit_no_training(x, None, None, v(x.shape[1]), v(x.shape[1]), 0.1, 1e-5)[0]
    torch.ops.aten._native_batch_norm_legit_functional(x, None, None, v(x.shape[1]), v(x.shape[1]), True, 0.1, 1e-5)
    F.group_norm(x, 1); torch.native_dropout(x, 0.5, True); torch.native_dropout(x, 0.5, False); F.dropout(x, 1.0)
    torch.ops.aten.uniform(x); torch.ops.aten.normal_functional(x); torch.ops.aten.bernoulli.p(x, 0.5)
    F.prelu(x, v(1)); F.glu(torch.cat([x, x], -1)); q.quantize_per_tensor(x, 0.1, 0, -128, 127, torch.int8)
    q.dequantize_per_tensor(i.to(torch.int8), 0.1, 0, -128, 127, torch.int8)
    q.quantize_per_channel(x, v(x.shape[0]), n(x.shape[0]), 0, -128, 127, torch.int8)
    q.dequantize_per_channel(i.to(torch.int8), v(x.shape[0]), n(x.shape[0]), 0, -128, 127, torch.int8)
    """.replace("\n", ";").split(";"),
]  # fmt: skip
BY_RANK = {
    2: """x.t(); torch.mm(x, y.t()); torch.addmm(x @ y.t(), x, y.t()); torch.addmm((x @ y.t()).t(), x, y.t())
    x.mv(y[0])""",
    3: """torch.bmm(x, y.mT); torch.baddbmm((x @ y.mT).mT, x, y.mT); F.conv1d(x, v(4, x.shape[1], 1)); F.conv1d(x, y)
    F.conv_transpose1d(x, v(x.shape[1], 2, 2)); F.max_pool1d(x, 1); F.avg_pool1d(x, 1); F.adaptive_avg_pool1d(x, 2)
    F.instance_norm(x); F.pad(x, (1, 1), 'replicate'); F.pad(x, (0, 0), 'reflect'); F.interpolate(x, scale_factor=2.0)
    F.interpolate(x, scale_factor=2.0, mode='linear'); F.scaled_dot_product_attention(x, y, y); F.max_pool2d(x, 1)
    F.adaptive_avg_pool2d(x, 2); F.conv2d(x, v(2, x.shape[0], 1, 1))""",
    4: """F.conv2d(x, v(4, x.shape[1], 1, 1)); F.conv2d(x, y); F.conv2d(x, v(4, x.shape[1], 3, 3), v(4), padding=1)
    F.conv2d(x, v(x.shape[1], 1, 1, 1), groups=x.shape[1]); F.conv2d(x.double(), y.double(), dilation=2, padding=3)
    F.conv2d(x.double(), y.double()); F.conv2d(x.half(), y.half()); F.conv_transpose2d(x, v(x.shape[1], 2, 2, 2))
    F.conv_transpose2d(x.double(), y.transpose(0, 1).double()); F.max_pool2d(x, 1); F.avg_pool2d(x, 1)
    F.max_pool2d(x, 2, padding=1, return_indices=True); F.adaptive_avg_pool2d(x, 1); F.adaptive_avg_pool2d(x, 2)
    F.adaptive_max_pool2d(x, 2); F.instance_norm(x); F.pad(x, (1, 1, 1, 1), 'replicate')
    F.pad(x, (0, 0, 0, 0), 'reflect')
    F.pad(x, (1, 1, 1, 1), 'circular'); F.interpolate(x, scale_factor=2.0)
    F.interpolate(x, size=(3, 5), mode='bilinear')
    F.interpolate(x, scale_factor=1.0); F.interpolate(x, size=(3, 5), mode='bicubic'); F.pixel_shuffle(x, 1)
    F.scaled_dot_product_attention(x, y, y); F.scaled_dot_product_attention(x, y, y, is_causal=True)
    F.scaled_dot_product_attention(x, y, y, dropout_p=0.5); x.contiguous(memory_format=torch.channels_last)
    x.clone(memory_format=torch.channels_last); F.group_norm(x, x.shape[1])""",
}
NAMESPACE = {
    "torch": torch,
    "F": F,
    "q": torch.ops.quantized_decomposed,
    "v": lambda *shape: torch.ones(shape),
    "n": lambda count: torch.zeros(count, dtype=torch.int64),
}


def laid_out(shape, dtype, rng):
    """Ones in a random order of dimensions, packed, with gaps, or expanded."""
    order = rng.sample(range(len(shape)), len(shape))
    if rng.random() < 0.4:
        order = rng.choice([sorted(order), [0, *range(2, len(shape)), 1][: len(shape)]])
    kind, dim = rng.choice(["packed", "packed", "gaps", "expanded"]), rng.randrange(len(shape))
    stored = [
        size if d != dim else {"packed": size, "gaps": 2 * size, "expanded": 1}[kind] for d, size in enumerate(shape)
    ]
    tensor = torch.empty_permuted(stored, order, dtype=dtype).fill_(1)
    return tensor[(slice(None),) * dim + (slice(None, None, 2),)] if kind == "gaps" else tensor.expand(shape)


def operands(shape, rng):
    return tuple(
        laid_out(shape, dtype, rng) for dtype in (torch.float32, torch.float32, torch.int64, torch.int64, torch.bool)
    )


def calls(rank):
    return [code.strip() for code in ANY_RANK + BY_RANK[rank].replace("\n", ";").split(";") if code.strip()]


def graph_of(codes):
    graph = fx.Graph()
    inputs = tuple(graph.placeholder(name) for name in "xyijm")
    for code in codes:
        function = eval(f"lambda x, y, i, j, m: {code}", NAMESPACE)
        function.__name__, function.__module__ = "case", __name__
        graph.call_function(function, inputs).meta["stack_trace"] = code
    graph.output(None)
    return fx.GraphModule(torch.nn.Module(), graph)


def graph_calling(target, inputs):
    graph = fx.Graph()
    graph.output(graph.call_function(target, tuple(graph.placeholder(f"x{index}") for index in range(inputs))))
    return fx.GraphModule({}, graph)


def accepted(codes, args):
    """Eager refuses a few calls at some sizes, such as batch statistics of one value."""
    for code in codes:
        try:
            eval(code, NAMESPACE, dict(zip("xyijm", args)))
        except ValueError as error:
            assert "Expected more than 1" in str(error)
        else:
            yield code


@pytest.mark.parametrize("shape", [(3, 4), (2, 3, 4), (2, 3, 4, 5), (2, 4, 1, 1)], ids=str)
def test_fake_layouts_are_eager_layouts(shape):
    args = operands(shape, random.Random(f"{shape}0"))
    gm = graph_of(accepted(calls(len(shape)), args))
    propagate_shapes(gm, args, mode="fake")
    assert_recorded_as_real(gm, args)


CORRECTED = ("floor_divide", "logsigmoid", "2**x", "masked_fill", "index_fill", "batch_norm", "native_dropout")
CORRECTED += ("uniform", "one_hot", "x[i", "x[:, n", "max_pool1d", "roll", "_scatter(", "replicate", "reflect")


@pytest.mark.parametrize(
    ("shape", "mode", "seeds"),
    [((3, 1, 2), "fake", 4), ((2, 3, 4, 5), "fake", 4), ((1, 3, 2, 2), "fake", 4), ((2, 3, 4), "symbolic", 1)],
    ids=str,
)
def test_the_corrected_operators_on_more_layouts(shape, mode, seeds):
    gm = graph_of(code for code in calls(len(shape)) if any(name in code for name in CORRECTED))
    for seed in range(seeds):
        args = operands(shape, random.Random(f"{shape}{seed + 1}"))
        propagate_shapes(gm, args, mode=mode)
        assert_recorded_as_real(gm, args)


def pointwise_operators():
    """The functional overloads that torch tags as pointwise, and those that fxlab treats alike."""
    untagged = "complex polar elu_backward hardsigmoid_backward hardswish_backward hardtanh_backward softplus_backward"
    untagged += " leaky_relu_backward log_sigmoid_backward _prelu_kernel_backward normal binary_cross_entropy"
    for qualified in sorted(torch._C._dispatch_get_all_op_names()):
        name, _, overload = qualified.removeprefix("aten::").partition(".")
        if qualified.startswith("aten::"):
            op = getattr(getattr(torch.ops.aten, name), overload or "default")
            is_functional = not op._schema.is_mutable and name != "equal"  # that one gives a bool
            if is_functional and (torch.Tag.pointwise in op.tags or name in untagged.split()):
                yield op


def arguments_for(op, rng):
    def value(argument):
        kind = str(argument.type)
        if "Tensor" in kind:
            return laid_out((2, 3, 4), torch.bool if argument.name in ("mask", "condition") else dtype, rng)
        return argument.default_value if argument.has_default_value() else {"float": 0.5, "bool": False}.get(kind, 2)

    dtype = rng.choice([torch.float32, torch.float32, torch.float64, torch.int64])
    return [value(argument) for argument in op._schema.arguments if not argument.kwarg_only]


def test_no_pointwise_operator_is_corrected_wrongly():
    checked = set()
    for op in pointwise_operators():
        gm = None
        for seed in range(3):
            args = arguments_for(op, random.Random(seed))
            try:
                op(*args)
            except (RuntimeError, TypeError):
                continue  # it doesn't take this dtype, or needs a keyword
            gm = gm or graph_calling(op, len(args))
            gm.graph.output_node().prev.meta["stack_trace"] = f"{op} at seed {seed}"
            propagate_shapes(gm, args, mode="fake")
            assert_recorded_as_real(gm, args)
            checked.add(op.overloadpacket.__name__)
    assert {"mvlgamma", "threshold_backward", "ldexp"} < checked and len(checked) > 150


@pytest.mark.parametrize("mode", ["fake", "symbolic"])
def test_operators_whose_python_form_lays_out_differently(mode):
    gm = graph_of(
        [
            "F.interpolate(x[0], scale_factor=2.0, mode='nearest-exact')",
            "F.max_unpool2d(x, i, 1)",
            "F.channel_shuffle(x, 2)",
            "F.pad(x, (1,) * 6, 'replicate')",
            "F.nll_loss(x, i[:, 0], reduction='none')",
            "torch.normal(x, y)",
            "torch.isin(x, y)",
        ]
    )
    for seed in range(4):
        args = operands((2, 4, 3, 5), random.Random(seed))
        propagate_shapes(gm, args, mode=mode)
        assert_recorded_as_real(gm, args)


def test_unique_slices_are_stacked_along_their_dimension():
    gm, x = fx.symbolic_trace(lambda x: torch.unique(x, dim=1)), torch.arange(24).view(2, 3, 4)
    assert propagate_shapes(gm, (x,), mode="fake").stride() == gm(x).stride() == (4, 8, 1)


@settings(max_examples=40, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(fxgen.programs(min_ops=8, data_dependent=False, mutation=False))
def test_generated_programs_on_other_layouts(program):
    gm, example, rng = program.graph(), program.example(), random.Random(len(program))

    def reordered(value):
        if not isinstance(value, torch.Tensor) or value.is_contiguous() or 0 in value.stride():
            return value  # the program may take views that only this layout allows
        order = rng.sample(range(value.dim()), value.dim())
        return torch.empty_permuted(value.shape, order, dtype=value.dtype).copy_(value)

    args = tuple(map(reordered, placeholder_values(gm, tuple(example.args), dict(example.kwargs))))
    propagate_shapes(gm, args, mode="fake")
    assert_recorded_as_real(gm, args)


@pytest.mark.parametrize("mode", ["fake", "symbolic"])
def test_the_mask_of_an_empty_dropout_has_eagers_dtype(mode):
    x, gm = torch.empty(0, 3), torch.fx.symbolic_trace(lambda x: torch.native_dropout(x, 0.5, True)[1])
    assert propagate_shapes(gm, (x,), mode=mode).dtype == gm(x).dtype


@pytest.mark.parametrize("dim", [-1, -2, 1])
def test_unique_consecutive_keeps_its_rank_along_any_dimension(dim):
    gm = fx.symbolic_trace(lambda x: torch.ops.aten.unique_consecutive.default(x, False, False, dim)[0])
    shape = propagate_shapes(gm, (torch.ones(5, 3),), mode="fake").shape
    assert [isinstance(size, int) for size in shape] == [at != dim % 2 for at in range(2)]


@pytest.mark.parametrize(
    "fn",
    [
        lambda x, y: F.huber_loss(x, y, reduction="none"),
        lambda x, y: F.soft_margin_loss(x, y, reduction="none"),
        lambda x, y: torch.normal(x, y),
        lambda x, y: torch.ops.aten.threshold_backward.default(x, y, 0.5),
    ],
)
@pytest.mark.parametrize("dtypes", [(torch.float32, torch.float64), (torch.float64, torch.float32)])
def test_operands_of_two_dtypes_give_eagers_dtype(fn, dtypes):
    inputs = tuple(torch.ones(2, 3, dtype=dtype) for dtype in dtypes)
    assert propagate_shapes(fx.symbolic_trace(fn), inputs, mode="fake").dtype == fn(*inputs).dtype


@pytest.mark.parametrize("mode", [0, 1])
def test_bags_of_bfloat16_have_eagers_shapes(mode):
    gm = fx.symbolic_trace(lambda w, i, o: torch.ops.aten.embedding_bag.default(w, i, o, False, mode))
    inputs = torch.ones(4, 3, dtype=torch.bfloat16), torch.tensor([0, 1, 3]), torch.tensor([0, 2])
    assert [x.shape for x in propagate_shapes(gm, inputs, mode="fake")] == [x.shape for x in gm(*inputs)]


def test_the_multilabel_loss_of_one_sample_has_no_dimensions():
    gm = fx.symbolic_trace(lambda x, y: F.multilabel_margin_loss(x, y, reduction="none"))
    inputs = torch.ones(3), torch.tensor([1, -1, 0])
    assert propagate_shapes(gm, inputs, mode="fake").shape == gm(*inputs).shape == ()
