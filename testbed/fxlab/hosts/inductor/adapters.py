"""Inductor's own passes, by family, as passes for its hooks. Reproducers embed these adapters."""

from collections.abc import Callable
from typing import Any

import torch


def is_pre_grad(graph: torch.fx.Graph) -> bool:
    return not any("val" in node.meta for node in graph.nodes)


def split_cat(graph: torch.fx.Graph) -> None:
    from torch._inductor import config
    from torch._inductor.fx_passes.split_cat import POST_GRAD_PATTERNS, PRE_GRAD_PATTERNS

    after_grad = {name: patterns for name, patterns in POST_GRAD_PATTERNS.items() if name.endswith("_aten_pass")}
    passes = PRE_GRAD_PATTERNS if is_pre_grad(graph) else after_grad
    # By default some wait for ten operands, which few programs have.
    options = {name: {"threshold_to_cat": 2} for name in passes}
    with config.patch(pre_grad_fusion_options=options, post_grad_fusion_options=options):
        for patterns in passes.values():
            patterns.apply(graph)


def batch_fusion(graph: torch.fx.Graph) -> None:
    from torch._inductor import config
    from torch._inductor.fx_passes import group_batch_fusion as fusion

    pre_grad = is_pre_grad(graph)
    names = fusion.PRE_GRAD_FUSIONS if pre_grad else fusion.POST_GRAD_FUSIONS.keys() - {"group_linear"}  # needs FBGEMM
    # By default a batch has five members or more.
    options = {name: {"min_fuse_set_size": 2} for name in sorted(names)}
    with config.patch(pre_grad_fusion_options=options, post_grad_fusion_options=options):
        fusion.group_batch_fusion_passes(graph, pre_grad)


def apply_joint_patterns(graph: torch.fx.Graph, wanted: Callable[[str], bool]) -> None:
    """Those whose names are wanted. Attention's are registered among the others."""
    from torch._inductor import config
    from torch._inductor.fx_passes import joint_graph
    from torch._inductor.pattern_matcher import PatternMatcherPass

    values: Any = (node.meta.get("val") for node in graph.nodes)
    joint_graph.lazy_init(next((value.device for value in values if isinstance(value, torch.Tensor)), None))
    for registered in (getattr(joint_graph, "early_patterns", PatternMatcherPass()), *joint_graph.pass_patterns):
        chosen = PatternMatcherPass()
        for key, entries in registered.patterns.items():
            chosen.patterns[key] = [entry for entry in entries if wanted(getattr(entry, "pattern_name", None) or "")]
        # Otherwise Inductor means to leave out the roundings that a program's casts ask for.
        with config.patch(emulate_precision_casts=True):
            chosen.apply(graph)


def attention(graph: torch.fx.Graph) -> None:
    apply_joint_patterns(graph, lambda name: name.startswith("_sfdp"))


def joint_patterns(graph: torch.fx.Graph) -> None:
    apply_joint_patterns(graph, lambda name: not name.startswith("_sfdp"))


def remove_pointless_views(graph: torch.fx.Graph) -> None:
    """Attention's patterns expect this."""
    from torch._inductor.fx_passes import joint_graph

    if hasattr(joint_graph, "early_patterns"):
        joint_graph.early_patterns.apply(graph)


def post_grad_patterns(graph: torch.fx.Graph) -> None:
    from torch._inductor.fx_passes import post_grad

    post_grad.lazy_init()
    for patterns in post_grad.pass_patterns:
        patterns.apply(graph)


def inductor(gm: torch.fx.GraphModule, inputs: Any) -> Any:
    from torch._inductor.compile_fx import compile_fx

    # Eager's random numbers, and the roundings that the program's casts ask for.
    return compile_fx(gm, inputs, config_patches={"fallback_random": True, "emulate_precision_casts": True})
