"""Arguments, results, metadata and the helpers."""

import collections
import copy
import dataclasses
import gc
import inspect
import pickle
import threading
import weakref

import pytest
import torch
from torch import fx, nn

from fxlab.tracing import GuardError, TraceError, TraceWarning, current_trace, is_tracing, named, paused, scope, trace

pytestmark = pytest.mark.filterwarnings("error::fxlab.tracing.TraceWarning")

A, B, C = torch.tensor([1.0]), torch.tensor([10.0]), torch.tensor([100.0])
Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass
class Record:
    value: torch.Tensor
    label: str | None = None


def parameters(traced):
    return list(inspect.signature(traced.forward).parameters)


def calls(traced):
    return [node for node in traced.graph.nodes if node.op.startswith("call")]


def test_every_kind_of_parameter_keeps_its_name():
    def function(a, /, b, unused=None, *rest, c, **more):
        return a - 2 * b + 3 * c + more["d"]

    traced = trace(function, (A,), {"d": A, "c": C, "b": B})
    assert parameters(traced) == ["a", "b", "unused", "c", "d"]
    assert traced(C, d=B, b=A, c=B) == function(C, d=B, b=A, c=B)
    with pytest.raises(GuardError, match="'c'.*left out"):
        traced(A, B, d=A)


def test_a_skipped_default_keeps_its_place():
    traced = trace(lambda a, b=None, c=None: a - c, (A,), {"c": C})
    assert traced(B, None, A) == traced(c=A, a=B) == 9
    for args in [(A, B, C), (A, None, None)]:
        with pytest.raises(GuardError):
            traced(*args)


@pytest.mark.parametrize("names", [("input", "input_1"), ("torch", "self"), ("device", "inf"), ("a-b", "class")])
def test_awkward_keywords(names):
    def function(**inputs):
        return torch.clamp(inputs[names[0]] - inputs[names[1]], max=float("inf")).to(torch.device("cpu"))

    traced = trace(function, kwargs=dict(zip(names, (A, B))))
    if "self" not in names:
        assert traced(**dict(zip(names, (C, A)))) == 99


def test_an_annotation_may_name_what_was_never_imported():
    pytest.importorskip("annotationlib")  # older Pythons evaluate annotations at once

    def function(x: Unknown):  # noqa: F821
        return x + 1

    assert trace(function, A)(B) == 11


def test_star_args_and_builtins():
    assert trace(lambda *xs: xs[0] - xs[1], (A, B))(C, A) == 99
    assert trace(torch.sub, (A, B))(C, A) == 99


def test_one_example_in_several_roles():
    assert trace(lambda a, b: a - 2 * b + A, (A, A))(C, B) == 81


def test_nested_arguments():
    def function(items, table, record):
        items.append(items[0].first * table["scale"] + record.value)
        record.value = record.value * 2
        return items[-1] + items[0].second

    traced = trace(function, ([Pair(A, B)], {"scale": 2}, Record(A)))
    items, record = [Pair(B, C)], Record(B)
    assert traced(items, {"scale": 3}, record) == 140
    assert (items[1], record.value) == (40, 20)
    with pytest.raises(GuardError, match="sequence of 1"):
        traced(items, {"scale": 3}, record)


def test_a_flag_is_frozen():
    def function(x, negate=False):
        return -x if negate is True else x + 0

    with pytest.warns(TraceWarning, match="argument 'negate'"):
        traced = trace(function, (A, True))
    assert traced(B, True) == -10
    with pytest.raises(GuardError):
        traced(B, False)


def test_results_keep_their_types():
    def function(x):
        return Pair(x + 1, None), Record(x * 2, "r"), collections.OrderedDict(k=[x - 1]), x.max(0), x.dtype, {0.5: x}

    actual, expected = trace(function, A)(B), function(B)
    assert actual == expected
    assert [type(item) for item in actual] == [type(item) for item in expected]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((lambda x: None, A), TraceError, "returned None"),
        ((lambda x: (), A), TraceError, "no output"),
        ((nn.LazyLinear(1), A), TraceError, "once before tracing"),
        ((3, A), TypeError, "function or a module"),
        ((torch.sin, {"x": A}), TypeError, "go in kwargs"),
        ((torch.sin, (), [A]), TypeError, "kwargs must map"),
        ((lambda x: x, (), {"y": A}), TypeError, "don't fit"),
    ],
)
def test_bad_input(arguments, error, message):
    with pytest.raises(error, match=message):
        trace(*arguments)


def test_a_failed_trace_leaves_torch_as_it_was():
    def snapshot():
        functions = (nn.Module.__setattr__, torch.no_grad.__enter__, torch.cond, torch._check_with)
        codes = [(function.__code__, function.__kwdefaults__) for function in functions]
        return codes, dict(vars(torch.Tensor)), dict(vars(type(torch.autograd.Function))), gc.get_threshold()

    before = snapshot()
    with pytest.raises(ZeroDivisionError):
        trace(lambda x: x.size(0) // 0, A)
    assert snapshot() == before
    assert current_trace() is None
    assert not torch.overrides.has_torch_function((A,))


def test_runs_once_and_frees_intermediates():
    alive = []

    def function(x):
        reference = weakref.ref(x + 1)
        alive.append(reference() is not None)
        return x * 2

    trace(function, A)(B)
    assert alive == [False]


def test_scopes_follow_the_path_by_which_a_shared_module_was_called():
    class Block(nn.Module):
        def __init__(self, layer):
            super().__init__()
            self.layers = nn.ModuleList([layer])

        def forward(self, x):
            with scope("body"):
                return self.layers[0](x)

    layer = nn.Linear(1, 1)
    first, second = calls(trace(nn.Sequential(Block(layer), Block(layer)), A))
    assert (first.meta["scope"], second.meta["scope"]) == ("0/body/0.layers.0", "1/body/1.layers.0")
    assert list(second.meta["nn_module_stack"].values()) == [("1", Block), ("1.layers.0", nn.Linear)]
    assert "return self.layers[0](x)" in second.stack_trace


def test_every_node_has_a_scope_and_a_line():
    for node in trace(nn.LSTM(1, 1), torch.ones(1, 1, 1)).graph.nodes:
        assert node.meta["scope"] == ""
        assert node.stack_trace.startswith('  File "')


class Triple(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, n):
        return x * n if x.sum() > 0 else x

    @staticmethod
    def backward(ctx, grad):
        return grad * 3, None


triple = Triple.apply


def test_autograd_function_is_one_node():
    traced = trace(lambda x: triple(x, x.size(0)), A)
    assert [node.name for node in calls(traced)] == ["size", "Triple"]
    x = torch.ones(2, requires_grad=True)
    y = copy.deepcopy(traced)(x)
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist(), traced(-B)) == ([2, 2], [3, 3], -10)


def test_autograd_function_that_writes_and_sets_up_its_context():
    class Bump(torch.autograd.Function):
        @staticmethod
        def forward(x, step=1):
            return x.add_(step), x.sum()

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.mark_dirty(inputs[0])
            ctx.rows = len(inputs[0])

    def function(x):
        y = x * 2
        return Bump.apply(y)[1] + y

    traced = trace(function, torch.ones(1, requires_grad=True))
    assert [node.name for node in calls(traced)].count("Bump") == 1
    assert traced(torch.ones(2)).tolist() == [9, 9]


def test_autograd_function_that_closes_over_a_traced_value_is_guarded():
    def function(x, y):
        class Add(torch.autograd.Function):
            forward = staticmethod(lambda ctx, x: x + y)

        return Add.apply(x)

    with pytest.warns(TraceWarning, match="doesn't take as an argument"):
        traced = trace(function, (A, B))
    assert traced(C, B) == 110
    with pytest.raises(GuardError):
        traced(A, C)


def test_helpers():
    seen = []

    def function(x):
        y = named(x * 2, "doubled")
        with scope("outer"), paused():
            seen.append((is_tracing(), current_trace().scope, float(y), range(y.size(0))))
            z = y.sin()
        running = current_trace()
        running.set_node(z, running.graph.call_function(torch.sin, (running.node_of(y),)))
        seen.append(is_tracing())
        return z

    traced = trace(function, A)
    assert seen == [(False, "outer", 2.0, range(1)), True]
    assert [node.name for node in calls(traced)] == ["doubled", "sin"]
    assert traced(B) == torch.sin(B * 2)


def test_helpers_do_nothing_outside_a_trace():
    with scope("name"), paused():
        assert named(A, "name") is A
    assert not is_tracing()


def test_a_tensor_made_while_paused_is_guarded():
    def function(x, y):
        with paused():
            scale = y.exp().log()
        return x * scale

    with pytest.warns(TraceWarning, match="paused"):
        traced = trace(function, (A, B))
    assert traced(C, B) == 1000
    with pytest.raises(GuardError):
        traced(A, C)


def test_other_threads_are_not_recorded():
    results = []

    def elsewhere():
        results.append((is_tracing(), trace(nn.ReLU(), A)(-B)))

    def function(x):
        thread = threading.Thread(target=elsewhere)
        thread.start()
        thread.join()
        return nn.Tanh()(x)

    assert [node.meta["scope"] for node in calls(trace(function, A))] == ["_tanh0"]
    assert results == [(False, 0)]


def test_the_result_can_be_copied_pickled_interpreted_and_traced_again():
    def function(x):
        torch._check(x.size(0) > 1)
        return x.view(*x.shape, 1) * x.size(0) + x.dim()

    traced, x = trace(function, torch.ones(2)), torch.arange(3.0)
    others = [copy.deepcopy(traced), pickle.loads(pickle.dumps(traced)), fx.Interpreter(traced).run, trace(traced, x)]
    for other in others:
        assert torch.equal(other(x), function(x))
        with pytest.raises(RuntimeError):
            other(A)


def test_a_trace_inside_a_trace():
    assert trace(lambda x: trace(lambda y: y * y.size(0), x)(x) + 1, A)(torch.ones(2)).tolist() == [3, 3]
