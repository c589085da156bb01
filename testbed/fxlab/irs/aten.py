"""`aten`: what `make_fx` records."""

from typing import Any

import torch
from torch.fx.experimental.proxy_tensor import make_fx

from fxlab.irs.ir import IR
from fxlab.irs.sketch import Sketch


def aten_graph(net: torch.nn.Module, args: Any, kwargs: Any, dims: Any) -> torch.fx.GraphModule:
    initial = [(buffer, buffer.detach().clone()) for buffer in net.buffers()]
    mode: Any = "real" if dims is None else "symbolic"
    # Some models look at the values of their position ids, which make_fx refuses by default.
    tracer = make_fx(net, tracing_mode=mode, _allow_non_fake_inputs=True, _error_on_data_dependent_ops=dims is not None)
    gm = tracer(*args, *kwargs.values())
    for buffer, value in initial:  # tracing has run the program's writes
        buffer.data.copy_(value)
    return gm


# `make_fx` inserts no asserts, so no pass can drop one.
ATEN = IR(
    "aten", aten_graph, cost=20, keywords=False, allow=("checks",), sketch=Sketch.of("aten"), sketches_a_capture=10
)
