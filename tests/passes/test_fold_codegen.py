"""The folder's quick code generation writes exactly what FX does."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from fxlab.passes import fold_constants
from fxlab.passes._folding import _codegen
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
    written, body = [], _codegen._ForwardWriter.body
    monkeypatch.setattr(_codegen._ForwardWriter, "body", lambda *args: written.append(body(*args)) or written[-1])
    forward = (lambda m, x: (x + m.w.t()).view(x.size(0) * 9)) if capture is dynamic else varied
    captured = capture(Net(forward, layers=nn.Sequential(nn.Linear(3, 3))))
    fold_constants(captured)
    gm = getattr(captured, "graph_module", captured)
    quick = gm.code, gm._lineno_map
    gm.recompile()
    assert written
    assert quick == (gm.code, gm._lineno_map)
