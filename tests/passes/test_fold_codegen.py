"""Quick code generation writes exactly what FX does."""

import warnings

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from torch import nn

import fxgen
from fxlab import _codegen
from fxlab.irs.table import as_ir
from fxlab.passes import fold_constants
from fxlab.tracing import trace
from tests.passes.folding_support import CAPTURES, Net, X

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def varied(m, x):
    values, _ = m.layers(x + m.w.t()).sort(descending=True)
    values.add_(torch.rand(3, dtype=torch.float32, device="cpu"))
    masked = values.masked_fill(x > 0, float("-inf")).clone(memory_format=torch.contiguous_format)
    with torch.no_grad():
        scale = F.gelu(x, approximate="tanh")[None, :, 1:].sum((0,))
    return {"rows": masked.view(x.size(0) * 3), "rest": [scale, x, None]}


def dynamic(net):
    return torch.export.export(net, (X[None].repeat(2, 1, 1),), dynamic_shapes=({0: torch.export.Dim.AUTO},)).module()


@pytest.mark.parametrize("capture", [*(CAPTURES[ir] for ir in ("aten", "export", "program", "core")), dynamic])
def test_the_code_is_fxs_own(capture, monkeypatch):
    written, write = [], _codegen._ForwardWriter.write
    monkeypatch.setattr(_codegen._ForwardWriter, "write", lambda writer: written.append(write(writer)))
    forward = (lambda m, x: (x + m.w.t()).view(x.size(0) * 9)) if capture is dynamic else varied
    captured = capture(Net(forward, layers=nn.Sequential(nn.Linear(3, 3))))
    fold_constants(captured)
    gm = getattr(captured, "graph_module", captured)
    quick = gm.code, gm._lineno_map
    gm.recompile()
    assert written
    assert quick == (gm.code, gm._lineno_map)


def assert_written_as_fx_does(gm):
    with _codegen.quick_codegen(gm.graph):
        quick = gm.graph.python_code("self")
    assert quick == gm.graph.python_code("self")


@settings(max_examples=40)
@given(fxgen.programs())
def test_the_code_of_a_trace_and_of_a_torch_level_graph_is_fxs_own(program):
    with warnings.catch_warnings(action="ignore"):
        assert_written_as_fx_does(trace(program.module(), *program.example()))
    assert_written_as_fx_does(as_ir("fx").capture(program, "cpu").gm)


def helper(x):
    return x


def test_a_node_with_the_name_of_a_global_is_renamed():
    graph = torch.fx.Graph()
    clashing = graph.create_node("call_function", torch.neg, (graph.placeholder("x"),), name=f"{__name__}.helper")
    graph.output(graph.call_function(helper, (clashing,)))
    assert_written_as_fx_does(torch.fx.GraphModule({}, graph))
