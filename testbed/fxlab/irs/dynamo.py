"""`dynamo`: what a `torch.compile` backend gets."""

from typing import Any

import torch

from fxlab.irs.dynamo_sketch import SketchedCompiler
from fxlab.irs.ir import IR


def compiled(net: torch.nn.Module, backend: Any, dims: Any, wrap: Any = None) -> Any:
    """`wrap` is put around each function that the backend gives."""
    torch._dynamo.reset()
    wrapping = backend if wrap is None else lambda gm, inputs: wrap(backend(gm, inputs))
    function = torch.compile(net, backend=wrapping, fullgraph=True)

    def call(*args: Any, **kwargs: Any) -> Any:
        for value, some in zip([*args, *kwargs.values()], dims or ()):
            for dim in some:
                torch._dynamo.maybe_mark_dynamic(value, dim)
        with torch._dynamo.config.patch(capture_scalar_outputs=True, capture_dynamic_output_shape_ops=True):
            return function(*args, **kwargs)

    return call


_SKETCH = IR("sketch of dynamo", SketchedCompiler, cost=4, hosted=True, torch_level=True, symbolic=False, screens=True)
DYNAMO = IR("dynamo", compiled, cost=300, hosted=True, torch_level=True, sketch=_SKETCH, sketches_a_capture=60)
