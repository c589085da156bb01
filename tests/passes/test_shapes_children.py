"""Branches, loops and other child graphs: what is recorded in them holds each time they run, and nothing else stays."""

import copy

import pytest
import sympy
import torch
import torch.nn.functional as F
from torch import fx, nn
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan, while_loop
from torch.fx.passes.split_module import split_module
from torch.utils import _pytree as pytree

from fxlab.passes import propagate_shapes
from fxlab.passes._shapes.children import every_node
from tests.passes.test_shapes_support import outline

ops = torch.ops.higher_order
every_mode = pytest.mark.parametrize("mode", ["real", "fake", "symbolic"])
fake_modes = pytest.mark.parametrize("mode", ["fake", "symbolic"])


def calling(operator, children, arguments, inputs, then=lambda results: results):
    """A graph that calls `operator` on `arguments(*children, *inputs)`. Capturing one would take a second."""
    root, graph = nn.Module(), fx.Graph()
    tracer = fx.proxy.GraphAppendingTracer(graph)
    given = [graph.placeholder(f"x{index}") for index in range(inputs)]
    for index, child in enumerate(children):
        root.add_module(f"child{index}", child if isinstance(child, nn.Module) else fx.symbolic_trace(child))
    bodies = [graph.get_attr(f"child{index}") for index in range(len(children))]
    results = fx.Proxy(graph.call_function(operator, arguments(*bodies, *given)), tracer)
    graph.output(tracer.create_arg(then(results)))
    return fx.GraphModule(root, graph)


def branching(on_true, on_false, then=lambda results: (results[0].sin() + 1).t()):
    return calling(ops.cond, [on_true, on_false], lambda a, b, flag, x: (flag, a, b, (x,)), 2, then)


class Referee(fx.Interpreter):
    """Runs a graph in eager, and holds each node to its metadata. A symbol has the value read where it is bound."""

    def __init__(self, gm, symbols, checked):
        super().__init__(gm)
        self.symbols, self.checked = symbols, checked

    def call_function(self, target, args, kwargs):
        def refereed(child):
            return lambda *operands: Referee(child, self.symbols, self.checked).run(*operands)

        return target(*[refereed(each) if isinstance(each, fx.GraphModule) else each for each in args], **kwargs)

    def size(self, size):
        if isinstance(size, int) or size.node.hint is not None:
            return size if isinstance(size, int) else int(size.node.hint)
        return int(size.node.expr.xreplace({**size.node.shape_env.backed_var_to_val, **self.symbols}))

    def run_node(self, node):
        value = super().run_node(node)
        for symbol, path in node.meta.get("unbacked_bindings", {}).items():
            self.symbols[symbol] = sympy.Integer(pytree.key_get(value, path))
        assert outline(node.meta.get("tensor_meta"), self.size) == outline(value), node.name
        if isinstance(value, torch.Tensor):
            assert outline(node.meta["val"].requires_grad_(False), self.size) == outline(value.detach()), node.name
        elif type(value) is int:
            assert self.size(node.meta["val"]) == value, node.name
        self.checked.add(node)
        return value


def assert_right_on(gm, *calls):
    propagate_shapes(gm, calls[0], mode="symbolic")
    checked = set()
    for args in calls:
        Referee(gm, {}, checked).run(*args)
    assert checked == set(every_node(gm))


def either_way(x):
    return [(torch.tensor(flag), x) for flag in (True, False)]


@pytest.mark.parametrize(
    ("on_true", "on_false"),
    [
        (lambda x: (x.sin(),), lambda x: (F.logsigmoid(x),)),
        (lambda x: (x[:2].sin(),), lambda x: (x.contiguous(),)),
        (lambda x: (x.sin(),), lambda x: (x.sum(0).expand(x.shape),)),
        (lambda x: (x.nonzero(),), lambda x: (x.nonzero() + 1,)),
        (lambda x: (x.nonzero(),), lambda x: (x.long(),)),
    ],
)
def test_what_follows_a_branch_holds_whichever_is_taken(on_true, on_false):
    assert_right_on(branching(on_true, on_false), *either_way(torch.ones(4, 3).t()))


@fake_modes
def test_a_layout_is_known_again_once_it_no_longer_depends_on_the_branch(mode):
    gm = branching(lambda x: (x.sin(),), lambda x: (F.logsigmoid(x),), lambda y: (y[0] * 2, y[0].contiguous()))
    unknown, known = propagate_shapes(gm, either_way(torch.ones(4, 3).t())[0], mode=mode)
    assert all(stride.node.hint is None for stride in unknown.stride())
    assert outline(known, lambda size: int(size))["stride"] == [4, 1]


@fake_modes
def test_branches_of_two_dtypes_are_refused(mode):
    with pytest.raises(RuntimeError, match="depending on data.*float64"):
        propagate_shapes(
            branching(lambda x: (x + 1,), lambda x: (x.double(),)), either_way(torch.ones(2, 3))[0], mode=mode
        )


def looping(step):
    children = [lambda count, x, limit: count < limit, lambda count, x, limit: (count + 1, step(x))]
    return calling(ops.while_loop, children, lambda a, b, n, x: (a, b, (0, x), (n,)), 2, lambda last: last[1].cos())


@pytest.mark.parametrize("step", [torch.sin, F.logsigmoid, lambda x: x.t().contiguous().t() * x.nonzero().sum()])
@pytest.mark.parametrize("x", [torch.ones(4, 3).t(), torch.ones(3, 8)[:, ::2]], ids=["transposed", "gaps"])
def test_a_while_loop_holds_for_any_number_of_rounds(step, x):
    assert_right_on(looping(step), *[(torch.tensor(rounds), x) for rounds in (0, 1, 3)])


@fake_modes
def test_a_carry_that_grows_is_refused(mode):
    with pytest.raises(RuntimeError, match="a loop carries"):
        propagate_shapes(looping(lambda x: x.repeat(2)), (torch.tensor(2), torch.ones(3)), mode=mode)


def test_map_and_scan_hold_for_each_row():
    rows = torch.ones(5, 4, 3, 2).permute(3, 0, 2, 1)
    for body in (lambda x, y: [F.logsigmoid(x) + y, x.sin()], lambda x, y: [x.nonzero()]):
        assert_right_on(calling(ops.map_impl, [body], lambda f, x, y: (f, [x], [y]), 2), (rows, torch.ones(4)))
    step = lambda carry, x: [F.logsigmoid(carry + x), carry * 2]  # noqa: E731
    assert_right_on(calling(ops.scan, [step], lambda f, c, x: (f, [c], [x], ()), 2), (rows[0], rows))


def test_a_real_run_leaves_out_what_differs_between_rounds_or_did_not_run():
    gm = looping(F.logsigmoid)
    propagate_shapes(gm, (torch.tensor(1), torch.ones(4, 3).t()))
    carry, result = (node for node in gm.child1.graph.nodes if node.name in ("x", "log_sigmoid"))
    assert carry.meta["tensor_meta"].stride == (1, 3)
    propagate_shapes(gm, (torch.tensor(2), torch.ones(4, 3).t()))
    assert "tensor_meta" not in carry.meta and result.meta["tensor_meta"].stride == (4, 1)
    propagate_shapes(gm, (torch.tensor(0), torch.ones(4, 3).t()))
    assert not any("tensor_meta" in node.meta for node in gm.child1.graph.nodes)


class Everything(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(3))

    def forward(self, x):
        x = torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x.cos(), (x * self.weight,))
        x = map_rows(lambda row: row + 1, x)
        _, x = scan(lambda carry, row: (carry + row, carry * row), torch.zeros(3), x)
        with torch.no_grad():
            count = x.new_zeros(())
        return while_loop(lambda n, x: n < 2, lambda n, x: (n + 1, x * 2), (count, x))[1]


@pytest.fixture(scope="module")
def exported():
    return torch.export.export(Everything(), (torch.ones(7, 3),))


@every_mode
def test_no_size_of_the_capture_is_left_anywhere(exported, mode):
    gm, x = exported.module(check_guards=False), torch.ones(5, 3)
    assert propagate_shapes(gm, (x,), mode=mode).requires_grad == gm(x).requires_grad
    for node in every_node(gm):
        for key in ("val", "tensor_meta"):
            assert "7" not in str(
                outline(node.meta.get(key), lambda size: getattr(getattr(size, "node", 0), "hint", size))
            )
    bodies = [child for name, child in gm.named_children() if "false" not in name]
    assert len(bodies) > 4 and all("tensor_meta" in child.graph.output_node().meta for child in bodies)


@every_mode
def test_graphs_called_as_modules_are_recorded(mode):
    whole = fx.symbolic_trace(lambda x: x.add_(1).t().sin())
    gm, x = split_module(whole, whole, lambda node: node.name == "sin"), torch.zeros(2, 3)
    propagate_shapes(gm, (x,), mode=mode)
    assert all(outline(node.meta["tensor_meta"]) for node in every_node(gm)) and not x.any()


@every_mode
def test_a_graph_that_is_called_on_two_shapes_records_neither(mode):
    root, graph = nn.ModuleDict({"shared": fx.symbolic_trace(lambda x: x.sum())}), fx.Graph()
    graph.output([graph.call_module("shared", (graph.placeholder(name),)) for name in "xy"])
    propagate_shapes(fx.GraphModule(root, graph), (torch.ones(2), torch.ones(3)), mode=mode)
    x, total, _ = root.shared.graph.nodes
    assert "tensor_meta" not in x.meta and "val" not in x.meta and total.meta["tensor_meta"].shape == ()


def test_a_program_with_children_stays_valid(exported):
    program, x = copy.deepcopy(exported), torch.ones(3, 7).t()
    for mode in ("real", "fake", "symbolic"):
        assert propagate_shapes(program, (x,), mode=mode).shape == (7, 3)
        program.validate()
        assert program.graph.find_nodes(op="placeholder")[-1].meta["val"].stride() == (1, 7)
