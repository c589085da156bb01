"""The direct rules against eager: on any layout and dtype, in each spelling, and at sizes other than the example's."""

import contextlib
import functools
import random

import pytest
import torch
import torch.nn.functional as F
from torch import fx
from torch.fx.experimental.proxy_tensor import make_fx

from fxlab.passes import propagate_shapes
from fxlab.passes._shapes import fake
from fxlab.passes._shapes.direct import table, views
from fxlab.passes._shapes.trees import map_instances
from tests.passes.direct_support import Operators, Referee, RefereedGraph
from tests.passes.test_shapes_strides import laid_out
from tests.passes.test_shapes_support import assert_recorded_as_real, capture

UNARY = "neg abs exp log log1p expm1 sqrt rsqrt reciprocal sin cos tanh sigmoid erf relu logical_not bitwise_not"
ACTIVATIONS = "relu gelu silu softplus leaky_relu elu hardswish hardsigmoid"
BINARY = """add sub mul div floor_divide eq ne lt le gt ge __and__ __or__ bitwise_and bitwise_or logical_and logical_or
min max minimum maximum pow"""
# x and y have one shape, z broadcasts to it, m is a mask and i an index. w is square and b a vector, both as long as
# x's last dimension; k is a kernel and c a vector for its channels. d and e are dimensions, and n is a small number.
CALLS = [
    *(f"x.{name}()" for name in UNARY.split()),
    *(f"F.{name}(x)" for name in ACTIVATIONS.split()),
    *(f"x.{name}({other})" for name in BINARY.split() for other in ("y", "z", "n", "0.5")),
    *"""x + y; z * x; n + x; 2.5 * x; n - x; x / z; n / x; x == y; x > 1; x ** 2; x ** y; 2 ** x; -x; x @ y.mT
    torch.add(x, y, alpha=2); torch.div(x, y, rounding_mode='floor'); F.gelu(x, approximate='tanh')
    torch.where(m, x, y); torch.where(m, z, 0); torch.where(m, 1.0, x); torch.where(m, 1, 2); m.where(m, x)
    x.masked_fill(m, n); z.masked_fill(m, 0.5); x.add_(z); x.sub_(n); x.clone().mul_(y); x.clone().div_(z)
    z.add_(x); x.clone().relu_(); F.silu(x.clone(), inplace=True); F.relu(x, True)
    x.view(-1); x.view(x.shape); x.view(1, -1, x.size(-1), 1); x.reshape(-1, n); x.reshape(x.size(0), -1); x.view([])
    x.reshape(y.mT.shape); x.reshape(n, -1, 1, n); x.flatten(); x.flatten(d, e); x.unflatten(d, (n, -1))
    x.permute(1, 0); x.permute([0, 2, 1]); x.permute(0, -1, 1, 2); x.transpose(d, e); x.t(); x.unsqueeze(d); x.squeeze()
    x.squeeze(d); x.squeeze((d, e)); z.expand(x.shape); x.expand(n, 1, -1, -1); z.expand(1, 2, 1); x.select(d, e)
    x.narrow(d, 1, n); x.split(n, d); x.split([1, n], d); x.chunk(n, d); x.tensor_split([1, n], d); x.unbind(d)
    x.tensor_split(n, d); x[d:]; x[..., :e]; x[:, d:e:2]; x[None, e]; x[..., None]; x[0, ..., d:]; x[True]; x.detach()
    x[...]; x.clone(); x.clone(memory_format=torch.contiguous_format); x.contiguous(); x.to(y.dtype); x.to('cpu')
    x.to(x.device, torch.float64); x.to(dtype=torch.int32, copy=True); x.to(y); x.type_as(y); x.float(); x.long()
    x.half(); x.double(); F.dropout(x, 0.5, False); F.dropout(x, 0.0); F.dropout(x); x.size(); x.size(d); x.numel()
    x.view(m.dtype)
    x.ndim; F.linear(x, w); F.linear(x, w, b); x @ w; x @ b; z @ y.mT; x.mT[0] @ y; x[:1] @ y.mT; x.mm(w); x.bmm(y.mT)
    torch.addmm(b, x, w); torch.addmm(z, x, w); torch.embedding(w, i); F.embedding(i, w); F.layer_norm(x, b.shape, b, b)
    F.layer_norm(x, x.shape[1:]); torch.native_layer_norm(x, b.shape, b, b, 0.1); x.softmax(d); F.softmax(x, dim=d)
    x.log_softmax(d, torch.float64); F.conv1d(x, k, c); F.conv1d(x, k, None, n, 1); F.conv2d(x, k, c, (1, n), (n, 0))
    F.conv2d(x, k, dilation=n); F.conv2d(x, k[:, :1], groups=2); torch.max_pool2d(x, n); torch.max_pool2d(x, 2, 1, 1)
    torch.batch_norm(x, c, c, c.detach(), c.detach(), False, 0.1, 0.1, True); torch.group_norm(x, n, c, c)
    F.scaled_dot_product_attention(x, y, y); F.scaled_dot_product_attention(x, y, y, is_causal=True)
    F.scaled_dot_product_attention(x, y, y, m[..., :1]); F.scaled_dot_product_attention(x, y, x, y[0, :, :, :1])
    F.scaled_dot_product_attention(x, y[:, :1], y[:, :1], enable_gqa=True)
    F.scaled_dot_product_attention(x, y[:, :2, 1:], y[:, :2, 1:], x[:1, :1, :, :1], enable_gqa=True)
    x.new_zeros((n, 2)); x.new_ones([], dtype=torch.bool); x.new_empty(x.shape); torch.zeros_like(x); torch.ones_like(x)
    torch.empty_like(x, dtype=y.dtype); torch.full_like(x, n); torch.arange(n); torch.arange(d, 5, n)
    torch.zeros(n, 2); torch.ones(n); torch.empty([1, n]); torch.cat([x, y], d); torch.cat([x, x, z], d)
    torch.cat([x], d); torch.stack([x, y], d); x.repeat(1, n, 1, 2); F.pad(x, (0, n)); F.pad(x, (0, 0, 1, 0), value=1)
    F.pad(x, (0, 0)); x.roll(1, d); x.roll((n, 0), (d, e)); x[i]; x[:, i]; x[i, :, i[0]]; x[..., i.mT, i[0]]; x.sum()
    F.conv3d(x.new_ones(2, 2, 3, 4, 5), x.new_ones(3, 2, 1, n, 2), None, n, 1); F.interpolate(x.new_ones([2] * 5), n)
    F.interpolate(x.new_ones(1, 2, 3, 4, 5), scale_factor=n * 0.5, mode='trilinear')
    F.max_pool2d(x, 2, n, 1, ceil_mode=True); F.avg_pool2d(x, 2, n, ceil_mode=True); F.glu(x.repeat(2, 2, 2, 4), d)
    F.avg_pool3d(x.new_ones(1, 2, 3, 4, 2), n); F.max_pool3d(x.new_ones(1, 2, 3, 4, 2), n, ceil_mode=True); x.mT
    F.adaptive_avg_pool3d(x.new_ones(1, 2, 3, 4, 2), n + 1); torch.grid_sampler(x, y[..., :2], 0, 0, False)
    torch.affine_grid_generator(x.new_ones(2, 3, 2).mT, (2, 1, n, 2), False)
    x.unfold(d, n, 2); x.view_as(y); x.reshape_as(y.mT); z.expand_as(x); x.index_select(d, i[0]); x.gather(d, m * 0)
    torch.baddbmm(z[..., :1], x, y.mT, beta=0.5); F.conv3d(x, k, c, n); F.conv_transpose1d(x, k, c, n, 1, n - 1)
    F.conv_transpose2d(x, k[:, :1], None, n, groups=2); F.conv_transpose3d(x, k, dilation=n); F.avg_pool2d(x, n, 1)
    F.avg_pool2d(x, 2, None, 1, False, False, d); F.adaptive_avg_pool2d(x, (n, 2))
    F.interpolate(x, scale_factor=n * 0.5); x.cfloat().transpose(d, e).reshape(-1)
    F.interpolate(x, n, mode='linear'); F.interpolate(x, n, mode='bilinear'); F.interpolate(x, n, mode='bicubic')
    F.interpolate(x, scale_factor=n, mode='trilinear'); F.pad(x, (n, 1), 'reflect'); F.pad(x, (n, 0), 'replicate')
    F.pad(x, (1, 0, 0, n), 'reflect'); F.pad(x, (0, 1, n, d), 'replicate'); F.batch_norm(x, None, None, c, c, True)
    F.batch_norm(x, c.detach().clone(), c.detach().clone(), training=True); x.clamp(0, n); x.clamp(z); x.atan2(z)
    torch.ops.aten._native_batch_norm_legit_no_training(x, c, c, c.detach(), c.detach(), 0.1, 0.1); x % n; x.floor()
    x.amax(d); x.max(d, True); x.argmin(); x.var_mean((d, e), 0); x.norm(n, d); x.any(d); x.prod(d); x.logsumexp(d)
    F.hardtanh(x); x.flip(d); x.tril(d); x.sort(d); x.cummax(d); x.argsort(d); x.cumprod(d)
    x.sum(d); x.sum((d, e), True); x.sum(dim=d, dtype=y.dtype); x.mean(); x.mean(d, keepdim=True); x.cumsum(d)
    """.replace("\n", ";").split(";"),
]  # fmt: skip
CALLS = [code.strip() for code in CALLS if code.strip()]
NAMES = "x, y, z, m, i, w, b, k, c, d, e, n"
DTYPES = [torch.float32] * 4 + [torch.float64, torch.bfloat16, torch.int64, torch.int32, torch.bool]


@functools.cache
def function_of(code):
    return eval(f"lambda {NAMES}: {code}", {"torch": torch, "F": F})


@functools.cache
def graph_of(code):
    return fx.symbolic_trace(function_of(code))


def operands(rng, shape=None, scale=lambda size: size):
    """With the same `rng`, another `scale` gives the same layouts at other sizes."""
    shape = shape or [rng.choice([1, 2, 2, 3, 4]) for _ in range(rng.choice([0, 1, 2, 2, 3, 3, 4, 4, 4, 5]))]
    shape = [scale(size) for size in shape]
    dtype, is_plain = rng.choice(DTYPES), rng.random() < 0.2

    def tensor(sizes, own_dtype=None):
        own_dtype = own_dtype or (dtype if rng.random() < 0.85 else rng.choice(DTYPES))
        made = torch.ones(sizes, dtype=own_dtype) if is_plain or not sizes else laid_out(sizes, own_dtype, rng)
        return made.detach().requires_grad_(rng.random() < 0.3 and own_dtype.is_floating_point)

    smaller = [rng.choice([1, size]) for size in shape[rng.randrange(len(shape) + 1) :]]
    last, channels = [1, *shape][-1], [*shape, 1, 1][1]
    kernel = [channels, channels, *(rng.choice([1, 2]) for _ in shape[2:])]
    index = laid_out([2, rng.choice([1, 3])], torch.int64, rng)
    tensors = tensor(shape), tensor(shape), tensor(smaller), tensor(shape, torch.bool), index * 0
    weight = torch.ones(kernel, dtype=dtype) if rng.random() < 0.7 else tensor(kernel)
    tensors += tensor([last, last]), tensor([last]), weight, tensor([channels])
    return *tensors, rng.randint(-3, 3), rng.randint(-2, 2), rng.randint(1, 3)


def referee_every_spelling(code, args, referee):
    with contextlib.suppress(Exception):  # the referee notes it if a rule answered a call that eager refuses
        RefereedGraph(graph_of(code), referee).run(*args)
    for mode in (torch.inference_mode, torch.no_grad):
        seen = Operators()
        with contextlib.suppress(Exception), mode(), seen:
            function_of(code)(*args)
        for target, *arguments in seen.calls:
            given, named = map_instances(torch.Tensor, lambda x: x.clone() if x.is_inference() else x, arguments)
            with contextlib.suppress(Exception):
                referee.call(target, given, named, functools.partial(target, *given, **named))


def refereed(seeds, codes=CALLS):
    referee = Referee()
    for seed in seeds:
        args = operands(random.Random(seed))
        for code in codes:
            with torch.set_grad_enabled(seed % 5 > 0):
                referee_every_spelling(code, args, referee)
    return referee


def referee_recurrent_layers(referee, count=40):
    for rng in map(random.Random, range(count)):
        kind = rng.choice(["RNN_TANH", "RNN_RELU", "GRU", "LSTM"])
        layers, has_bias, first, both = rng.randint(1, 2), *(rng.random() < 0.5 for _ in range(3))
        layer = torch.nn.RNNBase(kind, 4, 5, layers, has_bias, first, 0.0, both).requires_grad_(rng.random() < 0.5)
        x, state = laid_out([3, 3, 4], torch.float32, rng), torch.ones(layers * (1 + both), 3, 5)
        args = x, [state, state] if kind == "LSTM" else state, layer._flat_weights, has_bias, layers, 0.0, False
        target = getattr(torch, kind.lower())
        referee.call(target, (*args, both, first), {}, functools.partial(target, *args, both, first))


def test_a_rule_gives_exactly_what_eager_gives_or_nothing():
    referee = refereed(range(30))
    referee_recurrent_layers(referee)
    assert not referee.faults
    only_from_captures = {"iadd", "isub", "imul", "itruediv", "sym_numel", "_assert_tensor_metadata"}
    assert {*table._ELEMENTWISE, *table._ANY_SPELLING, *table._OPERATORS_ONLY} - referee.answered <= only_from_captures


def test_the_referee_sees_a_wrong_stride_of_a_dimension_of_size_one(monkeypatch):
    def careless(x, dim):
        right = views.unsqueeze(x, dim)
        return right._replace(strides=tuple(1 if size == 1 else stride for size, stride in zip(*right[:2])))

    monkeypatch.setattr("fxlab.passes._shapes.direct.rule_for", lambda target: careless)
    assert refereed(range(10), ["x.unsqueeze(d)"]).faults


def holds_at_other_sizes(code, seed):
    """Whether any other sizes met the guards. At those, the symbolic metadata must be right."""
    shape = [3, 4, 5, 6][: 2 + seed % 3]
    *tensors, d, e, n = operands(random.Random(seed), shape)
    try:
        function = functools.partial(function_of(code), d=d, e=e, n=n)
        gm = make_fx(lambda *inputs: function(*inputs), pre_dispatch=True)(*tensors)
        gm(*tensors)
    except Exception:
        return False
    propagate_shapes(gm, tensors, mode="symbolic")
    fakes = [node.meta["val"] for node in gm.graph.find_nodes(op="placeholder")]
    shape_env, was_checked = fakes[0].fake_mode.shape_env, False
    for scale in (lambda size: size, lambda size: size + 4, lambda size: 2, lambda size: 8 - size):
        others = operands(random.Random(seed), shape, scale)[:-3]
        pairs = [
            pair
            for each, real in zip(fakes, others)
            for pair in zip((*each.shape, *each.stride()), (*real.shape, *real.stride()))
        ]
        values = {
            size.node._expr: real for size, real in pairs if not isinstance(size, int) and size.node._expr.is_Symbol
        }

        def evaluated(size, values=values):
            return size if isinstance(size, int) else int(size.node._expr.subs(values))

        if all(evaluated(size) == real for size, real in pairs) and all(g.expr.subs(values) for g in shape_env.guards):
            assert_recorded_as_real(gm, others, evaluated)
            was_checked |= scale(3) != 3
    return was_checked


def test_symbolic_results_hold_at_every_size_that_meets_the_guards():
    codes = [code for code in CALLS if not code.startswith(("x.", "F.")) or "(d" in code or "view" in code]
    checked = [holds_at_other_sizes(code, seed) for seed, code in enumerate(codes[::2])]
    assert sum(checked) > len(checked) / 3


@pytest.mark.parametrize("mode", ["fake", "symbolic"])
def test_a_transformer_layer_needs_no_fake_dispatch(mode, monkeypatch):
    gm, args = capture("export", torch.nn.TransformerEncoderLayer(8, 2, 16, 0.0), (torch.ones(3, 4, 8),))
    execute, executed = fake._FakeWalker._execute, []

    def counted(walker, node, *rest, **options):
        executed.extend([node.target] * (node.op == "call_function"))
        return execute(walker, node, *rest, **options)

    monkeypatch.setattr(fake._FakeWalker, "_execute", counted)
    propagate_shapes(gm, args, mode=mode)
    assert not executed
    assert_recorded_as_real(gm, args)
