"""Modules and graphs as programs."""

import json
import random
import subprocess
import sys

import pytest
import torch
from torch import fx, nn
from torch.fx.experimental.proxy_tensor import make_fx

from fxgen.importing import import_module, import_outline, outline_of, suited_to
from fxgen.mutations.embedding import spliced
from fxgen.mutations.variation import vary
from fxgen.program import storage
from fxgen.program.calls import draw_call, dynamic_dims
from fxgen.strategies import make_settings

pytestmark = pytest.mark.filterwarnings("ignore")
aten = torch.ops.aten
SETTINGS = make_settings()


@torch.library.custom_op("fxlab_tests::double_into", mutates_args=("out",))
def double_into(out: torch.Tensor, x: torch.Tensor, factor: float = 2.0) -> None:
    out.copy_(x * factor)


def module_of(function):
    return type("Example", (nn.Module,), {"forward": lambda self, *args: function(*args)})()


def imported(graph):
    """Through JSON, as a seed goes."""
    return storage.load(json.loads(json.dumps(storage.dump(import_outline(outline_of(graph), SETTINGS)))))


def run(program):
    args, kwargs = program.example()
    return program.module()(*args, **kwargs)


def targets(graph):
    calls = [str(node.target) for node in graph.graph.nodes if node.op == "call_function"]
    return [target for target in calls if "_assert_tensor_metadata" not in target]


def variations(program, count):
    settings = suited_to(SETTINGS, [program])
    return [vary(program, settings, random.Random(seed)) for seed in range(count)]


def masked(x):
    kept = x[x > 0]
    return kept.reshape(kept.shape[0], 1) * 2, x.nonzero().sum(1)


def counted(x, n):
    length = n[0].item()
    torch._check(length >= 0)
    torch._check(length <= x.shape[0])
    return x.narrow(0, 0, length).cos()


def branching(x, y):
    return torch.cond(x.sum() > 0, lambda a, b: (c := a.sin()) * c + b, lambda a, b: a - b, (x, y)) * 2


def writing(x, y):
    x[0] = y[1]
    x[:, 1].mul_(3)
    return x.split(8)[0] + 1


@pytest.mark.parametrize(
    ("function", "args"),
    [
        (lambda *args: args[0] * args[1], (torch.ones(2, 3), torch.ones(3))),
        (lambda *args: torch.stack([x.sin() for x in args]), (torch.ones(3), torch.ones(3))),
        (lambda pair: pair["a"] - pair["b"], ({"a": torch.ones(3), "b": torch.ones(3)},)),
        (lambda x, y: torch.sub(x, other=y), (torch.ones(3), torch.ones(3))),
        (branching, (torch.ones(2, 3), torch.ones(3))),
        (masked, (torch.ones(2, 3),)),
        (counted, (torch.ones(4, 3), torch.tensor([3]))),
        (writing, (torch.ones(2, 3), torch.ones(2, 3))),
        (lambda x: x.permute(1, 0).contiguous().view(-1) / x.size(0) ** 0.5, (torch.ones(2, 3),)),
    ],
    ids=["star", "loop over star", "dict", "keyword", "cond", "masks", "item", "writes", "sizes"],
)
def test_a_module_computes_the_same_once_imported_and_can_be_exported_and_varied(function, args):
    program, _ = import_module(module_of(function), args, SETTINGS)
    program = storage.load(json.loads(json.dumps(storage.dump(program))))
    structure = torch.utils._pytree.tree_structure(args)
    for seed in range(3):
        call = draw_call(program, random.Random(seed))._replace(regime="normal")
        expected = (
            function(*structure.unflatten(call.inputs(program, "cpu").args)) if function is not branching else None
        )
        if function is branching:
            x, y = call.inputs(program, "cpu").args
            expected = (x.sin() ** 2 + y if x.sum() > 0 else x - y) * 2
        torch.testing.assert_close(program.module()(*call.inputs(program, "cpu").args), expected)
    torch.export.export(program.module(), program.example().args)
    assert len({varied.source() for varied in variations(program, 20)}) > 4
    assert any(step.effects.data_dependent for step in program.steps) == (function in (branching, masked, counted))


class Nested(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention = nn.ModuleDict({"q_proj": nn.Linear(3, 3), "o_proj": nn.Linear(3, 3)})
        self.gain = nn.Parameter(torch.ones(3))

    def forward(self, x):
        return self.attention["o_proj"](self.attention["q_proj"](x).relu()) * self.gain


@pytest.mark.parametrize("module", [Nested(), nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3))])
def test_attributes_keep_their_names(module):
    program, _ = import_module(module, (torch.ones(2, 3),), SETTINGS)
    assert program.module().state_dict().keys() == module.state_dict().keys()


def test_variations_keep_large_sizes():
    program, _ = import_module(nn.Sequential(nn.ReLU(), nn.Tanh()), (torch.ones(2, 8192),), SETTINGS)
    assert sum("8192" in varied.source() and len(varied) >= 2 for varied in variations(program, 10)) >= 5


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(2, 2, 1), nn.BatchNorm2d(2)
        self.register_buffer("total", torch.zeros(()))

    def forward(self, x):
        self.total.add_(x.sum())
        return self.norm(self.conv(x)).amax(-1)


def test_an_exported_program_captures_back_to_the_same_graph():
    exported = torch.export.export(Counting().eval(), (torch.ones(2, 2, 3, 3),)).run_decompositions({})
    program = imported(exported)
    again = torch.export.export(program.module(), program.example().args).run_decompositions({})
    assert targets(again) == targets(exported)
    assert list(again.graph_signature.buffers_to_mutate.values()) == ["total"]
    assert {spec.arg.name for spec in again.graph_signature.input_specs} >= {"p_conv_weight", "b_norm_running_var"}


def test_a_lifted_graph_without_its_signature_keeps_its_weights():
    exported = torch.export.export(Counting().eval(), (torch.ones(2, 2, 3, 3),))
    program = imported(exported.graph_module)
    assert [leaf.kind for leaf in program.leaves].count("parameter") == 4
    assert run(program).isfinite().all(), "the variance must be positive"


def test_symbolic_sizes_stay_symbolic_and_gain_no_guard():
    gm = make_fx(lambda x: (x.t() * 2).reshape(3, x.shape[0], 1), tracing_mode="symbolic")(torch.ones(5, 3))
    guards = len(gm.shape_env.guards)
    program = imported(gm)
    assert (dynamic_dims(program), len(gm.shape_env.guards)) == ([{0: None}], guards)
    args = draw_call(program, random.Random(1)).inputs(program, "cpu").args
    torch.testing.assert_close(program.module()(*args), gm(*args))


def test_the_inputs_of_a_graph_without_metadata_are_guessed():
    graph = fx.Graph()
    table, index = graph.placeholder("table"), graph.placeholder("index")
    graph.output(graph.call_function(aten.embedding.default, (table, index)))
    assert [leaf.type.dtype for leaf in imported(graph).leaves] == ["float32", "int64"]
    assert graph.owning_module is None
    layers = imported(fx.symbolic_trace(nn.Sequential(nn.Conv2d(7, 3, 3), nn.BatchNorm2d(3))))
    assert run(layers).shape[1] == 3


def test_a_functionalized_custom_operator_is_called_again_and_its_module_imported():
    def function(x):
        double_into(out := torch.empty_like(x), x, 3.0)
        return out.sin()

    exported = torch.export.export(module_of(function), (torch.ones(3),)).run_decompositions({})
    program = imported(exported)
    torch.testing.assert_close(run(program), (program.example().args[0] * 3).sin())
    again = torch.export.export(program.module(), program.example().args).run_decompositions({})
    assert any("auto_functionalized" in target for target in targets(again))
    script = f"{program.source()}\nNet()(*example()[0])"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_variations_try_omitted_arguments_and_keep_the_pattern_at_other_sizes():
    def function(x, y, z):
        return aten.add.Tensor(aten.view_copy.default(aten.mm.default(x, y), [2, 2, 6]), z)

    program = imported(make_fx(function)(torch.ones(4, 5), torch.ones(5, 6), torch.ones(6)))
    pattern = [step.op for step in program.steps]
    whole = [varied for varied in variations(program, 600) if [step.op for step in varied.steps] == pattern]
    for varied in whole:
        run(varied)
    assert any("alpha=" in varied.steps[2].code for varied in whole)
    assert any(len(varied.steps[2].reads) == 1 for varied in whole), "a scalar for a tensor"
    assert len({varied.steps[0].results[0][1].shape for varied in whole}) >= 4
    assert len({varied.steps[0].results[0][1].dtype for varied in whole}) >= 2


def test_a_spliced_example_keeps_its_pattern_among_other_operators():
    program = imported(make_fx(lambda x, y: aten.mm.default(x, y).relu())(torch.ones(3, 3), torch.ones(3, 3)))
    settings = suited_to(SETTINGS, [program])
    for seed in range(20):
        larger = spliced(program, program, settings, random.Random(seed))
        run(larger)
        assert len(larger) > len(program)
        assert {step.op for step in larger.steps} >= {step.op for step in program.steps}


def test_a_graph_that_cannot_be_imported_says_why():
    graph = fx.Graph()
    graph.output(graph.call_function(lambda x: x, (graph.placeholder("x"),)))
    with pytest.raises(ValueError, match="isn't a module-level function"):
        imported(graph)
