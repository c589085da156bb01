"""What stays dynamic replays like eager with no warning; what is frozen warns at its line and is guarded."""

import inspect
import math
import random
import warnings

import numpy as np
import pytest
import torch
from torch import cond, nn
from torch.nn import functional as F
from torch.utils import _pytree as pytree

from fxlab.tracing import GuardError, TraceError, TraceWarning, trace

pytestmark = pytest.mark.filterwarnings("error::fxlab.tracing.TraceWarning")


def sample(*size, seed=0):
    return torch.randn(*size, generator=torch.Generator().manual_seed(seed))


def count(x):
    return (x > 0).sum().item()


def unpacked(x):
    rows, columns = x.shape
    left, right = x.chunk(2, dim=1)
    low, high = torch.stack([x.min(), x.max()]).tolist()
    return x.new_ones(columns, rows), left.sum() * right.sum() + low * high


def validated(x):
    assert x.size(1) % 2 == 0
    if x.shape[0] > 100 or x.isnan().any():
        raise ValueError(f"bad input {x.shape}")
    return x + 1


def written_through_view(x):
    y = x.clone()
    y[: x.size(0) // 2, -1] += x.numel()
    return y


DYNAMIC = {
    "arithmetic": lambda x: x * (x.shape[0] * 2 - x.size(1) // 3 + x.numel() % 5) / x.size(-1) ** 0.5,
    "negative base": lambda x: x * (-2) ** x.size(0),
    "rounding": lambda x: x[: math.ceil(x.size(0) / 2), : round(x.size(1) / 3)] + abs(-x.size(0)),
    "divmod": lambda x: torch.ones(divmod(x.numel(), 5)),
    "star": lambda x: x.view(*x.shape[:-1], 2, -1),
    "shape sum": lambda x: x.reshape((1,) + x.size()[:-1] + (x.size(-1), 1)),
    "shape numel": lambda x: x.reshape(x.shape.numel()) + math.prod(x.shape),
    "new size": lambda x: torch.ones(torch.Size([x.size(1), 2])),
    "constructors": lambda x: torch.zeros(x.size(0), 3).sum(1) + torch.arange(x.shape[0]),
    "legacy constructor": lambda x: x + torch.Tensor([2.0]).add_(1),
    "tensor of sizes": lambda x: torch.tensor([x.size(0), 1]) + torch.tensor(x.shape),
    "bool fill": lambda x: (torch.full(x.shape, True), torch.full((2,), x.size(0) > 3)),
    "bool argument": lambda x: x.sum(0, keepdim=x.size(0) > 3),
    "narrow": lambda x: x.narrow(1, 1, x.size(1) - 2)[x.size(0) - 1],
    "pad": lambda x: F.pad(x, (0, x.size(0))),
    "stride": lambda x: x.as_strided((2, 2), x.stride(), x.storage_offset()) + x.stride(0),
    "sym functions": lambda x: x[: torch.sym_min(x.size(0), 4)] * torch.sym_int(torch.sym_float(x.size(1)) / 3),
    "isinstance": lambda x: x + isinstance(x.size(0), int) + isinstance(x.shape, torch.Size),
    "item as size": lambda x: torch.ones(count(x), 2),
    "item as scalar": lambda x: x * x.max().item() + (x.sum() > 0).item(),
    "complex item": lambda x: x * (x * 1j).sum().item() + complex(-0.0, 1),
    "nonzero": lambda x: torch.arange((x > 0).nonzero().size(0)),
    "mask": lambda x: x[x > 0] / x[x > 0].numel(),
    "where": lambda x: x[torch.where(x > 0)],
    "all parts": lambda x: torch.cat(x.split(2)[::-1]),
    "some parts": lambda x: x.unbind()[0] + x.unbind()[-1],
    "listed parts": lambda x: [part.sum() for part in x.split([1, x.size(0) - 1])],
    "squeezed": lambda x: x[1:-2].squeeze().dim() + x[1:-2].squeeze().shape[-1] * x,
    "numbers out": lambda x: (x.size(0), x.shape, x.sum().item(), x.split(2)),
    "cond on a value": lambda x: cond(x.sum() > 0, lambda t: t.sin(), lambda t: t * x.size(0), (x,)),
    "cond on a size": lambda x: torch.cond(x.size(0) > 3, lambda: (x + 1, x * 2), lambda: (x - 1, x / 2)),
    "nested cond": lambda x: cond(x[0, 0] > 0, lambda t: cond(x.sum() > 0, t.sin, x.cos), torch.neg, (x * 2,)),
    "random cond": lambda x: cond(x.sum() > 0, torch.rand_like, torch.randn_like, (x,)) + torch.rand(1),
    "compiled": lambda x: torch.compile(lambda t: t * t.size(0), backend="eager")(x),
    "unpacking": unpacked,
    "validation": validated,
    "write": written_through_view,
}


@pytest.mark.parametrize("function", DYNAMIC.values(), ids=DYNAMIC)
def test_stays_dynamic(function):
    traced = trace(function, sample(4, 6))
    traced.graph.lint()
    for seed, size in enumerate([(4, 6), (3, 4), (7, 10), (5, 8), (3, 8)], start=1):
        x = sample(*size, seed=seed)
        torch.manual_seed(seed)
        actual = traced(x)
        torch.manual_seed(seed)
        with torch.compiler.set_stance("force_eager"), pytest.MonkeyPatch.context() as patch:
            patch.setattr(torch.cond, "__code__", plain_cond.__code__)  # the real one compiles for seconds
            torch.testing.assert_close(actual, function(x), rtol=0, atol=0)


def plain_cond(pred, true_fn, false_fn, operands=()):
    return (true_fn if pred else false_fn)(*operands)


FROZEN = {
    "branch on a value": lambda x: x + 1 if x.sum() > 0 else x - 1,
    "branch on a size": lambda x: x + 1 if x.size(0) > 3 else x - 1,
    "truth of a size": lambda x: x + 1 if x.size(0) - 3 else x - 1,
    "shape comparison": lambda x: x + 1 if x.shape == (4, 6) else x - 1,
    "range": lambda x: sum(x[row] for row in range(x.size(0))),
    "iteration": lambda x: sum(row for row in x),
    "parts": lambda x: sum(part.sum() for part in x.split(3)),
    "legacy constructor": lambda x: torch.Tensor(x.size(0), 2).zero_(),
    "pytree": lambda x: pytree.tree_map(torch.sum, x.split(3)),
    "len": lambda x: x * len(x),
    "list index": lambda x: x * [1, 2, 3, 4, 5][x.size(0)],
    "list repeat": lambda x: torch.stack([x] * x.size(0)),
    "dict key": lambda x: x * {3: 1.0, 4: 2.0}[x.size(0)],
    "math": lambda x: x / math.sqrt(x.size(0)),
    "numpy scalar": lambda x: x / np.sqrt(x.size(0)),
    "builtin max": lambda x: x * max(x.size(0), 4),
    "membership": lambda x: x * (4 in x.shape),
    "text": lambda x: x * int(f"{x.size(0)}"),
    "int": lambda x: x * int(x.sum()),
    "float": lambda x: x * float(x.sum().item()),
    "tolist": lambda x: x * sum(x[:, 0].tolist()),
    "numpy": lambda x: torch.from_numpy(x.numpy() * 2),
    "equal": lambda x: x * 2 if torch.equal(x, x.abs()) else x,
    "layout": lambda x: x * x[:, :5].is_contiguous(),
    "squeezed rank": lambda x: x * len(x[2:].squeeze().shape),
}


@pytest.mark.parametrize("function", FROZEN.values(), ids=FROZEN)
def test_frozen_value_warns_at_its_line_and_is_guarded(function):
    example = torch.ones(4, 6)
    with pytest.warns(TraceWarning) as caught:
        traced = trace(function, example)
    lines, number = inspect.getsourcelines(function)
    assert (caught[0].filename, caught[0].lineno) == (__file__, number)
    assert lines[0].strip() in str(caught[0].message)
    torch.testing.assert_close(traced(example), function(example))
    traced.graph.eliminate_dead_code()
    traced.recompile()
    with pytest.raises(GuardError, match=f"test_trace_dynamic.py:{number}"):
        traced(-torch.ones(3, 5))
    with pytest.raises(TraceError, match=f"line {number}"):
        trace(function, example, strict=True)


def test_a_guarded_branch_admits_every_input_that_takes_it():
    with pytest.warns(TraceWarning):
        traced = trace(FROZEN["branch on a size"], sample(4, 6))
    assert torch.equal(traced(torch.zeros(9, 1)), torch.ones(9, 1))


def test_validation_and_unpacking_raise_where_eager_does():
    for function, bad in [(validated, sample(2, 3)), (validated, sample(101, 2)), (unpacked, sample(2, 1))]:
        with pytest.raises((AssertionError, ValueError)):
            function(bad)
        with pytest.raises(GuardError):
            trace(function, sample(4, 6))(bad)


def test_a_raise_that_the_function_catches_is_a_branch():
    def function(x):
        try:
            if x.size(0) > 3:
                raise ValueError
        except ValueError:
            return x
        return -x

    with pytest.warns(TraceWarning):
        trace(function, sample(2))


def test_a_caught_operator_error_is_guarded():
    def function(x):
        try:
            return x.view(2, -1)
        except RuntimeError:
            return x + 1

    with pytest.warns(TraceWarning, match="failure of view"):
        traced = trace(function, sample(3))
    assert torch.equal(traced(torch.zeros(5)), torch.ones(5))
    with pytest.raises(GuardError):
        traced(sample(4))


@pytest.mark.parametrize(("check", "error"), [(torch._check, RuntimeError), (torch._check_value, ValueError)])
def test_check_raises_exactly_when_eager_does(check, error):
    def function(x, log):
        log.add_(1)
        check((count(x) >= 2) & (x.size(0) != 5), lambda: "too few")
        log.add_(10)
        return x * 2

    traced = trace(function, (torch.ones(3), torch.zeros(())))
    assert torch.equal(traced(torch.ones(2), torch.zeros(())), torch.full((2,), 2.0))
    for bad in (torch.tensor([1.0, -1.0]), torch.ones(5)):
        log = torch.zeros(())
        with pytest.raises(error, match="too few"):
            traced(bad, log)
        assert log == 1
        with pytest.raises(error, match="too few"):
            trace(function, (bad, log))


def test_a_cond_branch_that_fails_on_the_example_freezes_the_predicate():
    with pytest.warns(TraceWarning, match="other branch"):
        traced = trace(lambda x: cond(x.size(0) > 5, lambda: x[5] * 1, lambda: x[0] * 1), sample(3))
    assert traced(torch.arange(4.0) + 1) == 1
    with pytest.raises(GuardError):
        traced(sample(6))


def test_cond_matches_torchs_own():
    function = DYNAMIC["cond on a value"]
    traced = trace(function, torch.ones(2))
    assert torch.equal(traced(-torch.ones(3)), function(-torch.ones(3)))


def test_dtype_and_rank_are_guarded_only_where_read():
    x, other = sample(2, 3), torch.ones(2, 3, 4, dtype=torch.int64)
    assert torch.equal(trace(lambda x: x * x.shape[-1], x)(other), other * 4)
    for function in (lambda x: torch.ones(2, dtype=x.dtype), lambda x: x.sum(x.dim() - 1), lambda x: x.view(*x.shape)):
        with pytest.raises(GuardError):
            trace(function, x)(other)


def test_a_weights_size_is_a_plain_number():
    layer = nn.Linear(3, 2)
    traced = trace(lambda x: layer(x) / math.sqrt(layer.weight.size(1)), sample(1, 3))
    x = sample(5, 3)
    assert torch.equal(traced(x), layer(x) / math.sqrt(3))


def test_torchscript_is_recorded_with_its_sizes_frozen():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        scripted = torch._C.CompilationUnit("def f(x):\n    return x.sin() * x.size(0)\n").f
    with pytest.warns(TraceWarning, match="native code"):
        traced = trace(lambda x: scripted(x) + 1, sample(3))
    x = sample(3, seed=1)
    assert torch.equal(traced(x), x.sin() * 3 + 1)
    with pytest.raises(GuardError):
        traced(sample(4))


@pytest.mark.parametrize("draw", [random.random, np.random.rand])
def test_python_randomness_warns(draw):
    with pytest.warns(TraceWarning, match="random numbers"):
        trace(lambda x: x * draw(), sample(2))


def test_a_traced_value_inside_a_callback_is_guarded():
    def function(x, step):
        return torch.while_loop(lambda i, t: i < 3, lambda i, t: (i + 1, t + step), (torch.tensor(0), x))[1]

    with pytest.warns(TraceWarning, match="callback"):
        traced = trace(function, (torch.zeros(1), torch.ones(1)))
    assert traced(torch.ones(1), torch.ones(1)) == 4
    with pytest.raises(GuardError):
        traced(torch.ones(1), torch.zeros(1))


def test_vmap_is_refused():
    with pytest.raises(TraceError, match="vmap"):
        trace(lambda x: torch.vmap(torch.sin)(x), sample(2, 2))


def test_a_size_that_outlives_the_trace_is_usable():
    kept = []
    trace(lambda x: kept.append(x.shape) or x + 1, sample(2, 3))
    assert kept[0] == (2, 3)
    rows, columns = kept[0]
    assert torch.ones(6).view(rows, columns).shape == (2, 3)
    assert (rows + 1, list(range(rows))) == (3, [0, 1])
