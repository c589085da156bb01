"""Operators and modules that the user brings."""

import inspect
import random
import runpy

import pytest
import torch
from torch import nn

import fxgen
import fxlab
from fxgen.grow.generation import random_program
from fxgen.importing import import_module
from fxgen.mutations.variation import vary
from fxgen.program.calls import draw_call
from fxgen.strategies import make_settings

pytestmark = pytest.mark.filterwarnings("ignore")


@torch.library.custom_op("fxlab_tests::scale", mutates_args=())
def scale(x: torch.Tensor, factor: float = 1.0) -> torch.Tensor:
    return x * factor


scale.register_fake(lambda x, factor=1.0: torch.empty_like(x))


def doubled_rows(x):
    return torch.cat([x, x])


def merge_scales(gm):
    for node in gm.graph.find_nodes(op="call_function", target=torch.ops.fxlab_tests.scale.default):
        inner = node.args[0]
        if inner.target == node.target:
            node.args = (inner.args[0], node.args[1] + inner.args[1])


def test_a_custom_operator_is_generated_and_reproduced():
    programs = fxgen.programs(extra_ops=[fxgen.Op(scale, kwargs={"factor": [0.5, 3.0]})])
    with pytest.raises(fxlab.Counterexample) as caught:
        fxlab.check_pass(merge_scales, programs, seed=0)
    finding = caught.value.result.findings[0]
    assert (finding.operators, finding.source.count("fxlab_tests.scale")) == (2, 2)
    with pytest.raises(AssertionError):
        runpy.run_path(finding.path, run_name="__main__")


def test_a_functions_result_is_typed_at_every_size():
    limits = make_settings(ops=["add"], extra_ops=[fxgen.Op(doubled_rows, rank=(1, 3))])
    programs = [random_program(limits, random.Random(seed), moves=3) for seed in range(30)]
    assert any("2*s" in str(kind.shape) for program in programs for kind in program.types().values())
    for program in programs:
        args, kwargs = draw_call(program, random.Random(0)).inputs(program, "cpu")
        program.module()(*args, **kwargs)


def test_an_operator_that_never_runs_is_refused_with_its_error():
    with pytest.raises(ValueError, match="failed on every operand.*matrix"):
        fxgen.Op(torch.mm, 2, rank=3)
    with pytest.raises(TypeError, match="module-level function"):
        fxgen.Op(lambda x: x)
    with pytest.raises(TypeError, match="must list the values"):
        fxgen.Op(scale, kwargs={"factor": 2.0})


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(2, 4, 3, padding=1, bias=False), nn.BatchNorm2d(4)
        self.gain = nn.Parameter(torch.ones(4))

    def forward(self, x):
        y = self.norm(self.conv(x)).relu()
        values, _ = y.view(x.shape[0], 4, -1).max(dim=-1)
        return torch.softmax(values * self.gain / 2, -1)[:, 1:]


class Branching(nn.Module):
    def forward(self, x):
        return x.sum(0) * 2 if x.dim() > 1 else x


@pytest.mark.parametrize(
    ("module", "args"),
    [
        (Block().eval(), (torch.ones(2, 2, 4, 4),)),
        (Branching(), (torch.ones(2, 3),)),
        (nn.Sequential(nn.Embedding(5, 3), nn.LayerNorm(3)), (torch.tensor([[0, 4]]),)),
        (nn.TransformerEncoderLayer(4, 2, 8, batch_first=True).eval(), (torch.ones(1, 3, 4),)),
    ],
    ids=["block", "untraceable", "indices", "attention"],
)
def test_an_example_is_imported_and_varied(module, args):
    program, limits = import_module(module, args, make_settings())
    assert program.module()(*program.example().args).shape == module(*args).shape
    sources = set()
    for seed in range(8):
        varied = vary(program, limits, random.Random(seed))
        inputs = varied.example()
        varied.module()(*inputs.args, **inputs.kwargs)
        sources.add(varied.source())
    assert len(sources) >= 4


def test_an_example_past_the_size_limit_is_refused_with_the_limit():
    class Grows(nn.Module):
        def forward(self, x):
            return x.expand(2**27)

    for module, example in ((nn.Sequential(nn.ReLU()), torch.ones(1).expand(2**27)), (Grows(), torch.ones(1))):
        with pytest.raises(ValueError, match="too large.*67,108,864 elements"):
            import_module(module, (example,), make_settings())


def test_a_layer_is_rebuilt_without_evaluating_its_annotations(monkeypatch):
    def signature(*args, **kwargs):
        if args[0] is nn.Conv2d:
            raise NameError("as on Python 3.14, for a name that is imported under TYPE_CHECKING")
        return real(*args, **kwargs)

    real = inspect.signature
    monkeypatch.setattr(inspect, "signature", signature)
    program, _ = import_module(Block().eval(), (torch.ones(2, 2, 4, 4),), make_settings())
    assert "nn.Conv2d(in_channels=2, out_channels=4, kernel_size=(3, 3)" in program.source()
