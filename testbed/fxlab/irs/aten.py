"""`aten`: what `make_fx` records."""

from contextlib import suppress
from typing import Any

import torch
from torch.fx.experimental.proxy_tensor import make_fx

from fxlab.irs.ir import IR
from fxlab.irs.sketch import Level, Sketch
from fxlab.passes import record_checks


def symbolic_inputs(inputs: list[Any], dims: Any, unbacked: bool) -> list[Any]:
    """Each size in `dims` has a symbol of its own. `make_fx` would give one symbol to all sizes that are equal."""
    from torch._dynamo.source import ConstantSource
    from torch._subclasses.fake_tensor import FakeTensorMode
    from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv, StatelessSymbolicContext

    mode, fakes = FakeTensorMode(allow_fallback_kernels=False, allow_non_fake_inputs=True, shape_env=ShapeEnv()), []
    for index, (x, some) in enumerate(zip(inputs, dims)):
        kinds = [DimDynamic.DYNAMIC if dim in some else DimDynamic.STATIC for dim in range(x.dim())]
        for dim in some if unbacked and x.is_contiguous() and x._base is None else ():
            kinds[dim] = DimDynamic.UNBACKED if some[dim] == "unbacked" else kinds[dim]
        context: Any = StatelessSymbolicContext(dynamic_sizes=kinds)
        with mode.shape_env.ignore_fresh_unbacked_symbols():  # type: ignore[union-attr]
            fakes.append(mode.from_tensor(x, source=ConstantSource(f"input{index}"), symbolic_context=context))
    return fakes


def aten_graph(net: torch.nn.Module, args: Any, kwargs: Any, dims: Any) -> torch.fx.GraphModule:
    initial = [(buffer, buffer.detach().clone()) for buffer in net.buffers()]
    mode: Any = "real" if dims is None else "symbolic"
    # Some models look at the values of their position ids, which make_fx refuses by default.
    tracer = make_fx(net, tracing_mode=mode, _allow_non_fake_inputs=True, _error_on_data_dependent_ops=dims is not None)
    inputs, gm = [*args, *kwargs.values()], None
    if "unbacked" in str(dims):
        with suppress(Exception):  # an operator may have to know the size
            gm = tracer(*symbolic_inputs(inputs, dims, unbacked=True))
    gm = gm or tracer(*(symbolic_inputs(inputs, dims, unbacked=False) if dims is not None else inputs))
    for buffer, value in initial:  # tracing has run the program's writes
        buffer.data.copy_(value)
    return gm


# `make_fx` inserts no asserts, so no pass can drop one.
ATEN = IR(
    "aten", aten_graph, cost=20, keywords=False, allow=("checks",), sketch=Sketch.of("aten", Level(checks=False)),
    sketches_a_capture=10, symbolic_context=record_checks,
)  # fmt: skip
