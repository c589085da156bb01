"""PyTorch's other passes, its tracer and its tracker. Reproducers embed these adapters."""

from typing import Any

import torch


def shape_prop(gm: torch.fx.GraphModule, inputs: Any) -> None:
    from torch.fx.passes.shape_prop import ShapeProp

    ShapeProp(gm).propagate(*inputs)


def fake_shape_prop(gm: torch.fx.GraphModule, inputs: Any, static: bool = True) -> None:
    from torch._subclasses.fake_tensor import FakeTensorMode
    from torch.fx.experimental.symbolic_shapes import ShapeEnv
    from torch.fx.passes.shape_prop import ShapeProp

    mode = FakeTensorMode(shape_env=ShapeEnv(), allow_non_fake_inputs=True, static_shapes=True)
    if not static:
        inputs = torch.utils._pytree.tree_map_only(
            torch.Tensor, lambda x: mode.from_tensor(x, static_shapes=False), list(inputs)
        )
    ShapeProp(gm, mode).propagate(*inputs)


def deferred_asserts(gm: torch.fx.GraphModule) -> None:
    from torch.fx.passes.runtime_assert import insert_deferred_runtime_asserts

    if (shape_env := getattr(gm, "shape_env", None)) is not None:
        insert_deferred_runtime_asserts(gm, shape_env, "fxlab")


def strict_export(net: torch.nn.Module, args: Any, kwargs: Any) -> Any:
    return torch.export.export(net, args, kwargs, strict=True)


def as_captured(gm: torch.fx.GraphModule) -> None:
    """Export and dynamo have inserted their asserts already."""


def jit_trace(net: Any, args: Any, kwargs: Any, outplace: bool = False) -> Any:
    from torch.jit._trace import trace

    named = {f"x{index}": value for index, value in enumerate(args)} | kwargs
    example = {"example_kwarg_inputs": named} if kwargs else {"example_inputs": args}
    try:
        return trace(net, **example, strict=False, check_trace=False, _force_outplace=outplace)
    except RuntimeError as error:
        # It says plainly when it meets a container or a torch.cond that it doesn't take.
        if "Tracer cannot infer type of" in str(error) or "cannot be understood by the tracer" in str(error):
            raise NotImplementedError("an output container that TorchScript has no type for") from error
        if "a dynamo-optimized function. This is not supported" in str(error):
            raise NotImplementedError("torch.cond") from error
        raise


def common_subexpressions(gm: torch.fx.GraphModule) -> Any:
    from torch.fx.passes.dialect.common.cse_pass import CSEPass, get_CSE_banned_ops

    return CSEPass(get_CSE_banned_ops())(gm)


def split_in_parts(gm: torch.fx.GraphModule) -> Any:
    """Splits by depth in the graph, so that parts needn't be contiguous; the graph's size picks the other options."""
    from torch.fx.passes.split_module import split_module

    depth: dict[Any, int] = {}
    for node in gm.graph.nodes:
        depth[node] = max((depth[source] + 1 for source in node.all_input_nodes), default=0)
    if len(depth) % 2:
        order = {node: index // 3 for index, node in enumerate(depth)}
        return split_module(gm, gm, order.__getitem__, keep_original_order=True)
    return split_module(gm, gm, lambda node: depth[node] // 2)


def dead_code(gm: torch.fx.GraphModule) -> bool:
    return gm.graph.eliminate_dead_code()


def fuse_batch_norm(gm: torch.fx.GraphModule) -> Any:
    from torch.fx.experimental.optimization import fuse

    return fuse(gm, no_trace=True)


def aot_eager(gm: torch.fx.GraphModule, inputs: Any) -> Any:
    return torch._dynamo.lookup_backend("aot_eager")(gm, inputs)
