"""`edge`: what ExecuTorch's `to_edge` gives."""

from typing import Any

import torch

from fxlab.irs.domain import Domain
from fxlab.irs.edge_sketch import EDGE_SKETCH, edge_verifier
from fxlab.irs.export import cheaper_decompositions, exported
from fxlab.irs.ir import IR
from fxlab.irs.shelf import Shelf

# What a stack that runs models on devices answers for. Its graphs are functional, and it drops asserts.
DEVICE_DOMAIN = Domain(finite=True, contiguous=True, static=True, dtypes=("float32", "int32", "int64"))
DEVICE_ALLOW = ("aliasing", "checks")


def edge(net: torch.nn.Module, args: Any, kwargs: Any, dims: Any, kept: Any = ()) -> torch.export.ExportedProgram:
    from executorch.exir import EdgeCompileConfig, to_edge

    whole = [overload for overload in kept if overload is not torch.ops.aten._to_copy.default]
    # As the backends do, which have operators of their own.
    config = EdgeCompileConfig(_check_ir_validity=False, preserve_ops=whole, _skip_dim_order=len(whole) < len(kept))
    return to_edge(exported(net, args, kwargs, dims), compile_config=config).exported_program()


EDGE = IR(
    "edge", edge, cost=700, exported=True, sketch=EDGE_SKETCH, sketches_a_capture=150, context=cheaper_decompositions,
    effort=0.05, extra="executorch", keeps=True, shelf=Shelf("executorch.exir", edge_verifier),
)  # fmt: skip
