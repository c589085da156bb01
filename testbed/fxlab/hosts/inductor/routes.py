"""Compiling with a pass at one of the host's hooks. Reproducers embed these functions, so they use only torch."""

import copy
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any
from unittest import mock

import torch

from fxlab.irs.dynamo import compiled

HOOKS = {
    "pre-grad": "pre_grad_custom_pass",
    "joint-pre": "joint_custom_pre_pass",
    "joint": "joint_custom_post_pass",
    "post-grad-pre": "post_grad_custom_pre_pass",
    "post-grad": "post_grad_custom_post_pass",
}


def graft(source: torch.fx.GraphModule, gm: torch.fx.GraphModule, graph: torch.fx.Graph) -> None:
    """Makes the host's own graph do what another does. It keeps its placeholders, on which the host has notes."""
    replacement, gm.graph = source.graph, graph
    output = graph.output_node()
    old = [node for node in graph.nodes if node.op not in ("placeholder", "output")]
    inputs = dict(zip(replacement.find_nodes(op="placeholder"), graph.find_nodes(op="placeholder"), strict=True))
    with graph.inserting_before(output):
        output.args = (graph.graph_copy(replacement, inputs),)
    for node in reversed(old):
        graph.erase_node(node)
    for name in {str(node.target).partition(".")[0] for node in graph.nodes if node.op in ("get_attr", "call_module")}:
        setattr(gm, name, getattr(source, name))


def as_custom_pass(backend: Callable[..., Any]) -> Callable[[torch.fx.Graph], None]:
    """A hook edits its graph in place, whereas a pass may give a new one."""

    def custom_pass(graph: torch.fx.Graph) -> None:
        gm: Any = graph.owning_module
        notes = [node.meta for node in graph.find_nodes(op="placeholder")]
        result = backend(gm, [meta.get("val", meta.get("example_value")) for meta in notes])
        if result.graph is not graph:
            graft(result, gm, graph)

    return custom_pass


def is_inference() -> bool:
    """What a `CustomInferenceAwareGraphPass` is told of the graph that is being compiled."""
    from torch._functorch._aot_autograd.logging_utils import get_aot_graph_name

    return "_inference_" in get_aot_graph_name()


def needs_lowering(gm: torch.fx.GraphModule) -> bool:
    """What a lowering pattern leaves in the graph can't run until Inductor has generated code for it."""
    graphs = [module.graph for module in gm.modules() if isinstance(module, torch.fx.GraphModule)]
    return any(hasattr(node.target, "_inductor_lowering_function") for graph in graphs for node in graph.nodes)


def lower(gm: torch.fx.GraphModule, inputs: Sequence[Any], fake_mode: Any, options: Any) -> None:
    """Raises if Inductor can't turn a copy of the graph into its own IR. It generates no code."""
    from torch._inductor.graph import GraphLowering
    from torch._inductor.virtualized import V

    kinds = {name: options.get(name, False) for name in ("is_inference", "is_backward")}
    twin = torch.fx.GraphModule(gm, copy.deepcopy(gm.graph))
    with V.set_fake_mode(fake_mode), torch.utils._python_dispatch._disable_current_modes():
        lowering = GraphLowering(twin, inputs, fake_mode.shape_env, **kinds)
        with V.set_graph_handler(lowering), V.set_extern_kernel_nodes([]):
            lowering.run(*inputs)


def without_code(gm: torch.fx.GraphModule, inputs: Sequence[Any], lowers: bool = False, **options: Any) -> Any:
    """Takes a forward or backward graph through the post-grad passes as Inductor does, and then runs it as it is."""
    from torch._functorch.aot_autograd import make_boxed_func
    from torch._inductor import compile_fx
    from torch._inductor.virtualized import V

    if not torch._dynamo.utils.count_calls(gm.graph):
        return make_boxed_func(gm)
    with torch.utils._python_dispatch._disable_current_modes():
        compile_fx.view_to_reshape(gm)
        with torch.no_grad():
            fake_mode = compile_fx.fake_tensor_prop(gm, inputs)
        compile_fx._recursive_record_original_output_strides(gm)
        with V.set_fake_mode(fake_mode):
            compile_fx._recursive_post_grad_passes(gm, options.get("is_inference", False))
    if not needs_lowering(gm):
        if lowers:
            lower(gm, inputs, fake_mode, options)
        return make_boxed_func(gm)
    with (
        mock.patch.object(compile_fx, "fake_tensor_prop", lambda *_: fake_mode),
        mock.patch.object(compile_fx, "_recursive_post_grad_passes", lambda *_, **__: None),
    ):
        return compile_fx.compile_fx_inner(gm, inputs, **options)


def only_the_hook(gm: torch.fx.GraphModule, *args: Any, **kwargs: Any) -> torch.fx.GraphModule:
    """Stands in for the joint passes, some of which no setting turns off."""
    torch._inductor.config.joint_custom_post_pass(gm.graph)  # type: ignore[operator, misc]
    torch._inductor.pattern_matcher.stable_topological_sort(gm.graph)
    gm.graph.lint()
    gm.recompile()
    return gm


def inductor_with(settings: Mapping[str, Any], off: Sequence[str], gm: torch.fx.GraphModule, inputs: Any) -> Any:
    from torch._inductor import compile_fx, config

    inner: Any = partial(without_code, lowers="lowering" not in off)
    inner = config.patch(pattern_matcher=False)(inner) if "post-grad" in off else inner
    joint = mock.patch.object(compile_fx, "joint_graph_passes", only_the_hook) if "joint" in off else nullcontext()
    with torch._functorch.config.patch(enable_autograd_cache=False, enable_remote_autograd_cache=False), joint:
        return compile_fx.compile_fx(gm, inputs, inner_compile=inner, config_patches=dict(settings))


def hooked(
    hook: str, net: torch.nn.Module, backend: Any, dims: Any, wrap: Any = None, off: Sequence[str] = ()
) -> Callable[..., Any]:
    """`hook` names a setting of Inductor's. `off` names the stages whose own passes are left out, and "lowering"."""
    # Importing a pass often installs it, which would put it in the baseline too.
    settings: dict[str, Any] = {"pre_grad_custom_pass": None, "custom_partitioner_fn": None}
    settings |= {f"{stage}_custom_{when}_pass": None for stage in ("joint", "post_grad") for when in ("pre", "post")}
    # With `fallback_random`, the graph draws eager's random numbers.
    settings |= {"fx_graph_cache": False, "fx_graph_remote_cache": False, "fallback_random": True}
    settings[hook] = as_custom_pass(backend)
    return compiled(net, partial(inductor_with, settings, off), dims, wrap)


def with_backward_compiler(
    net: torch.nn.Module, backend: Any, dims: Any, wrap: Any = None, off: Any = ()
) -> Callable[..., Any]:
    from torch._dynamo.backends.common import aot_autograd
    from torch._functorch.aot_autograd import make_boxed_func

    def backward_compiler(gm: torch.fx.GraphModule, inputs: Sequence[Any]) -> Any:
        return make_boxed_func(backend(gm, inputs))

    host = aot_autograd(fw_compiler=lambda gm, _: make_boxed_func(gm), bw_compiler=backward_compiler)
    return compiled(net, host, dims, wrap)
