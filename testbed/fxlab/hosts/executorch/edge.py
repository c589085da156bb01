"""`edge`: what ExecuTorch's `to_edge` gives."""

from collections.abc import Collection
from typing import Any

import torch

from fxlab.hosts.executorch.edge_sketch import EDGE_SKETCH, edge_verifier
from fxlab.irs.cache import CaptureCache
from fxlab.irs.export import cheaper_decompositions, exported
from fxlab.irs.ir import IR
from fxlab.irs.whole import PLAIN_CAST, decomposed_overloads

_REPLACED_FOR_DIM_ORDER = ("aten::_to_copy", "aten::clone")


def edge(net: torch.nn.Module, args: Any, kwargs: Any, dims: Any, kept: Any = ()) -> torch.export.ExportedProgram:
    from executorch.exir import EdgeCompileConfig, to_edge

    whole = [overload for overload in kept if overload is not torch.ops.aten._to_copy.default]
    # As the backends do, which have operators of their own.
    config = EdgeCompileConfig(_check_ir_validity=False, preserve_ops=whole, _skip_dim_order=len(whole) < len(kept))
    return to_edge(exported(net, args, kwargs, dims), compile_config=config).exported_program()


def overloads_to_keep(operators: Collection[str]) -> set[str]:
    """Keeping the plain cast stands for `_skip_dim_order`, which leaves casts and clones as ATen's own operators."""
    kept = {overload for operator in operators for overload in decomposed_overloads(operator)}
    wants_plain = any(operator.partition(".")[0] in _REPLACED_FOR_DIM_ORDER for operator in operators)
    knows_dim_order = any(operator.startswith("dim_order_ops::") for operator in operators)
    return kept | {PLAIN_CAST} if wants_plain and not knows_dim_order else kept


EDGE = IR(
    "edge", edge, cost=700, exported=True, sketch=EDGE_SKETCH, sketches_a_capture=150, context=cheaper_decompositions,
    effort=0.05, extra="executorch", keeps=True, cache=CaptureCache("executorch.exir", edge_verifier),
)  # fmt: skip
