import copy
import dataclasses
import math
import warnings

import pytest
import sympy
import torch
from torch import fx, nn
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv, constrain_range
from torch.testing._internal.two_tensor import TwoTensor

from fxlab.passes import insert_runtime_asserts, propagate_shapes
from tests.passes.test_shapes_support import capture, small_model

ASSERT = torch.ops.aten._assert_scalar.default


def traced(function, *args):
    return make_fx(function, tracing_mode="symbolic")(*args)


def asserts_in(gm):
    return gm.graph.find_nodes(op="call_function", target=ASSERT)


def stripped(gm):
    for module in gm.modules():
        if isinstance(module, fx.GraphModule):
            for node in asserts_in(module) + module.graph.find_nodes(op="call_function", target=torch._check):
                module.graph.erase_node(node)
            module.recompile()
    return gm


def raises(function, *args):
    try:
        function(*args)
    except RuntimeError:
        return True
    return False


def assert_raises_like(reference, gm, cases):
    expected = [raises(reference, *args) for args in cases]
    assert [raises(gm, *args) for args in cases] == expected
    assert len(set(expected)) == 2


# n and m are integers, v is a float, b a boolean, and s the size of an input.
CONDITIONS = """n == 5; n != 2; n >= 0; n < 3; n > m; n == m; n == s; n + 1 == 2 * s; n <= s; n % 2 == 0; n // 3 == m
n % -3 == -1; n / 2 > 1.2; n * m - 2 * n + m + s > 7; n ** 2 < 10; abs(n) > 2; -n > 0; (n & 3) == 1; (n | m) > 2
torch.sym_max(n, m) > 2; torch.sym_min(torch.sym_min(n, m), s) < 1; (n > 0) & (m > 0) & (v > 0); (n > 2) | (m < 0)
torch.sym_not(n > 2); torch.sym_ite(b, n, m) > 1; v >= 0.0; v <= 1; v != 0.5; v == 0.5; v * 2 + n < 4; v / 2 > n
v * v > 1; v < math.inf; math.floor(v) == 0; math.ceil(n / 4) == 1; math.trunc(v) < 1; round(v) == 2; round(v, 1) > 0.4
torch.sym_float(n) > v; torch.sym_sqrt(abs(v)) > 1; b; torch.sym_not(b); b | (n > 2); b & (v > 0); s < 4; s % 2 == 1"""
CASES = [
    (torch.ones(s), torch.tensor([n, m]), torch.tensor([v, 0]), torch.tensor([b, b]))
    for s, (v, b) in zip((3, 4, 5, 3), ((0.5, True), (-1.5, False), (2.25, True), (0.0, False)))
    for n in (-4, 0, 2, 3, 5)
    for m in (-1, 1, 3)
]


@pytest.mark.parametrize("condition", [each.strip() for each in CONDITIONS.replace("\n", ";").split(";")])
def test_raises_exactly_when_eager_does(condition):
    def f(x, integers, floats, flags):
        names = {"n": integers[0].item(), "m": integers[1].item(), "v": floats[0].item(), "b": flags[0].item()}
        torch._check(eval(condition, {"torch": torch, "math": math, "s": x.shape[0], **names}))
        return x + 1

    gm = traced(f, *CASES[0])
    result = insert_runtime_asserts(gm, gm.shape_env)
    cases = CASES + [(*CASES[0][:2], torch.tensor([math.inf, 0]), CASES[0][3])] * ("inf" in condition)
    assert_raises_like(f, gm, cases)
    assert len(result.added) == len(asserts_in(gm)) == 1
    code = gm.code
    assert not insert_runtime_asserts(gm, gm.shape_env) and gm.code == code
    assert copy.deepcopy(gm).code == code


class Checked(nn.Module):
    def forward(self, x, t):
        n, kept = t[0].item(), x[x > 0]
        torch._check(n % 2 == 0)
        torch._check(n >= 2)
        torch._check(kept.shape[0] != n)
        return kept * n


CHECKED_CASES = [(torch.arange(5.0) - shift, torch.tensor([n, 0])) for shift in (1, 2, 9) for n in (4, 2, 3, 0)]


@pytest.mark.parametrize("ir", ["export", "core", "dynamo"])
def test_restores_the_asserts_of_a_captured_graph(ir):
    gm, _ = capture(ir, Checked(), CHECKED_CASES[0])
    assert not insert_runtime_asserts(gm)
    assert insert_runtime_asserts(stripped(gm))
    inputs_first = gm.graph.find_nodes(op="placeholder")[0].name.rstrip("_").endswith("x")
    assert_raises_like(Checked(), gm if inputs_first else lambda x, t: gm(t, x), CHECKED_CASES)
    assert not insert_runtime_asserts(gm)


def test_follows_symbolic_shape_propagation_of_a_torch_level_graph():
    gm = fx.symbolic_trace(lambda x, t: x[x > 0] + x.new_ones(t[0].item()))
    propagate_shapes(gm, (torch.ones(3), torch.tensor([3, 0])), mode="symbolic")
    assert insert_runtime_asserts(gm)
    assert gm(torch.ones(4), torch.tensor([4, 0])).shape == (4,)
    with pytest.raises(RuntimeError, match="Runtime assertion failed"):
        gm(torch.ones(4), torch.tensor([-1, 0]))


def test_the_result_can_be_traced_again():
    gm = traced(Checked(), *CHECKED_CASES[0])
    insert_runtime_asserts(gm)
    assert_raises_like(Checked(), torch.export.export(gm, CHECKED_CASES[0]).module(), CHECKED_CASES)


def test_asserts_come_first_and_share_subexpressions():
    def f(x, t):
        n = t[0].item()
        y = x.sin()
        torch._check(n // 3 != 4)
        torch._check(n // 3 != 5)
        return y

    gm = traced(f, torch.ones(2), torch.tensor([1, 1]))
    insert_runtime_asserts(gm)
    names = [node.name.rstrip("_0123456789").removesuffix("_default") for node in gm.graph.nodes]
    assert names[3:] == [
        "_local_scalar_dense",
        "floordiv",
        "ne",
        "_assert_scalar",
        "ne",
        "_assert_scalar",
        "sin",
        "output",
    ]


def test_a_range_with_no_assert_behind_it():
    def f(t):
        constrain_range(t[0].item(), min=2, max=5)
        return t + 1

    gm = traced(f, torch.tensor([3, 0]))
    assert insert_runtime_asserts(gm).added == ("u0 >= 2", "u0 <= 5")
    assert [raises(gm, torch.tensor([n, 0])) for n in (1, 2, 5, 6)] == [True, False, False, True]


def test_a_range_constraint_in_the_graph_is_not_repeated():
    def f(t):
        torch.sym_constrain_range(t[0].item(), min=2, max=5)
        return t + 1

    assert not insert_runtime_asserts(traced(f, torch.tensor([3, 0])))


@pytest.mark.parametrize("holds", [lambda n, s: n == s, lambda n, s: n >= s, lambda n, s: n == 3 * s])
def test_sizes_of_one_and_zero_are_not_rejected(holds):
    def f(x, t):
        torch._check(holds(t[0].item(), x.shape[0]))
        return t + 1

    gm = traced(f, torch.ones(4), torch.tensor([4, 0]))
    insert_runtime_asserts(gm)
    assert_raises_like(f, gm, [(torch.ones(s), torch.tensor([n, 0])) for s in (0, 1, 2) for n in (0, 1, 3)])


def test_messages():
    def f(t):
        torch._check(t[0].item() % 2 == 0, lambda: "give me an even number")
        return t + 1

    gm = traced(f, torch.tensor([2, 0]))
    insert_runtime_asserts(gm)
    with pytest.raises(RuntimeError, match=r"\(u0 % 2\) == 0 \(test_asserts.py:\d+ .*give me an even number"):
        gm(torch.tensor([3, 0]))
    (node,) = asserts_in(gm)
    gm.message = lambda: "my own words"
    with gm.graph.inserting_before(node):
        gm.graph.call_function(torch._check, (node.args[0], gm.graph.create_node("get_attr", "message")))
    gm.graph.erase_node(node)
    gm.recompile()
    assert not insert_runtime_asserts(gm)
    with pytest.raises(RuntimeError, match="my own words"):
        gm(torch.tensor([3, 0]))


def graph_with_input(make_value):
    """An identity graph whose input's metadata is `make_value(shape_env)`."""
    shape_env, graph = ShapeEnv(), fx.Graph()
    with FakeTensorMode(shape_env=shape_env):
        graph.output(node := graph.placeholder("x"))
        node.meta["val"] = make_value(shape_env.create_unbacked_symint())
    return fx.GraphModule({}, graph), shape_env


@pytest.mark.parametrize(
    "make",
    [
        lambda n: torch.empty(n),
        lambda n: torch.empty(2 * n + 1),
        lambda n: torch.empty_strided((2,), (n,)),
        lambda n: torch.empty(99).as_strided((2,), (1,), n),
        lambda n: (None, {"key": torch.empty(n)}),
        lambda n: TwoTensor(torch.empty(n), torch.empty(n)),
        lambda n: n,
    ],
)
def test_finds_a_symbol_anywhere_in_an_input(make):
    def constrained(n):
        torch._check(n >= 0)
        torch._check(n != 3)
        return make(n)

    gm, shape_env = graph_with_input(constrained)
    insert_runtime_asserts(gm, shape_env)
    assert [raises(gm, make(n)) for n in (2, 3, 4)] == [False, True, False]


def test_finds_a_symbol_inside_a_subclass_that_hides_it():
    def make(n):
        wrapper = TwoTensor(torch.empty(2), torch.empty(2))
        wrapper.b = torch.empty(n)
        torch._check(n != 3 if isinstance(n, torch.SymInt) else True)
        return wrapper

    gm, shape_env = graph_with_input(make)
    insert_runtime_asserts(gm, shape_env)
    assert [raises(gm, make(n)) for n in (2, 3)] == [False, True]


def only_short(y):
    torch._check(y.shape[0] <= 2)
    return y - 1


def only_odd_sum(y):
    torch._check(y.sum().long().item() % 2 == 1)
    return y - 1


@pytest.mark.parametrize(("branch", "strict"), [(only_short, True), (only_odd_sum, True), (only_odd_sum, False)])
def test_a_check_inside_a_branch_stays_there(branch, strict):
    class Net(nn.Module):
        def forward(self, x, flag):
            return torch.cond(flag, lambda y: y + 1, branch, (x[x > 0] if strict else x,))

    def reference(x, flag):
        return x + 1 if flag else branch(x[x > 0])

    cases = [((torch.arange(5) < kept).float(), torch.tensor(flag)) for kept in (1, 2, 4) for flag in (False, True)]
    gm = stripped(torch.export.export(Net(), cases[0], strict=strict).module())
    assert not insert_runtime_asserts(gm).skipped
    assert_raises_like(reference, gm, cases)
    assert not insert_runtime_asserts(gm)


def test_a_check_before_a_branch_stays_outside():
    class Net(nn.Module):
        def forward(self, x, flag):
            y = x[x > 0]
            torch._check(y.shape[0] != 3)
            return torch.cond(flag, lambda y: y + 1, lambda y: y - 1, (y,))

    gm = stripped(torch.export.export(Net(), (torch.ones(4), torch.tensor(True)), strict=True).module())
    insert_runtime_asserts(gm)
    cases = [((torch.arange(4) < kept).float(), torch.tensor(flag)) for kept in (2, 3) for flag in (False, True)]
    assert [raises(gm, *args) for args in cases] == [False, False, True, True]


def test_a_lost_symbol_is_a_warning_and_an_error_changes_nothing():
    def f(t):
        torch._check(t[0].item() == 5)
        torch._check((kept := t[1].item()) != 1)
        return t * kept

    gm = traced(f, torch.tensor([5, 0]))
    gm.graph.eliminate_dead_code()
    nodes = list(gm.graph.nodes)
    with warnings.catch_warnings(action="error"), pytest.raises(RuntimeWarning):
        insert_runtime_asserts(gm)
    assert list(gm.graph.nodes) == nodes
    with pytest.warns(RuntimeWarning, match=r"Eq\(u0, 5\).*no node gives u0"):
        result = insert_runtime_asserts(gm)
    assert (len(result.added), len(result.skipped)) == (1, 1)


def test_a_condition_with_no_operator_is_a_warning():
    gm, shape_env = graph_with_input(lambda n: (torch._check(n != 1), n)[1])
    ((symbol, deferred),) = shape_env.deferred_runtime_asserts.items()
    deferred[0] = dataclasses.replace(deferred[0], expr=sympy.Ne(sympy.Function("odd")(symbol), 1))
    with pytest.warns(RuntimeWarning, match=r"odd\(u0\) has no equivalent"):
        assert not insert_runtime_asserts(gm, shape_env)


def test_a_failure_midway_is_rolled_back():
    gm = traced(Checked(), *CHECKED_CASES[0])
    code, nodes = gm.code, list(gm.graph.nodes)

    def refuse_new_nodes(body):
        if len(gm.graph.nodes) > len(nodes):
            raise KeyError("no more")
        return body

    gm.graph.on_generate_code(lambda _: refuse_new_nodes)
    with pytest.raises(KeyError):
        insert_runtime_asserts(gm)
    assert (gm.code, list(gm.graph.nodes)) == (code, nodes)
    assert all(user in nodes for node in nodes for user in node.users)


def test_bad_input():
    gm = traced(Checked(), *CHECKED_CASES[0])
    with pytest.raises(TypeError, match="GraphModule"):
        insert_runtime_asserts(Checked(), gm.shape_env)
    with pytest.raises(TypeError, match="ShapeEnv"):
        insert_runtime_asserts(gm, "name")
    with pytest.raises(ValueError, match="another ShapeEnv"):
        insert_runtime_asserts(gm, ShapeEnv())


@pytest.mark.parametrize("name", ["gpt2", "bert", "resnet"])
def test_hugging_face_models(name):
    model, (example,) = small_model(name)

    class FirstRows(nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, x, count):
            n = count[0].item()
            torch._check(n >= 1)
            torch._check(n <= x.shape[0])
            return self.model(x).narrow(0, 0, n)

    gm, good = capture("export", FirstRows(), (example, torch.tensor([1])))
    assert insert_runtime_asserts(stripped(gm))
    torch.testing.assert_close(gm(*good), FirstRows()(*good))
    for count in (0, len(example) + 1):
        with pytest.raises(RuntimeError, match="Runtime assertion failed"):
            gm(example, torch.tensor([count]))
