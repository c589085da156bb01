"""Passes for Inductor's hooks, as a serving stack writes them. Reproducers import this file."""

import torch
from torch._higher_order_ops.auto_functionalize import auto_functionalized_v2
from torch._inductor.custom_graph_pass import CustomGraphPass
from torch._inductor.pattern_matcher import (
    CallFunction,
    KeywordArg,
    PatternMatcherPass,
    fwd_only,
    register_graph_pattern,
    register_replacement,
)

aten = torch.ops.aten


@torch.library.custom_op("fxlab_tests::scale_into", mutates_args=("out",))
def scale_into(out: torch.Tensor, x: torch.Tensor, factor: float) -> None:
    out.copy_(x * factor)


def scaled(x, factor=2.0):
    out = torch.empty_like(x)
    scale_into(out, x, factor)
    return out


def written_through_dropout(x):
    doubled = x * 2
    torch.nn.functional.dropout(doubled, 0.5, False).add_(x)
    return doubled


def forget_the_factor(graph):
    for node in graph.find_nodes(op="call_function", target=auto_functionalized_v2):
        node.update_kwarg("factor", 2.0)


class FuseAddRelu(CustomGraphPass):
    """Turns `relu(x + y)` into a maximum. With `sign=1` it is wrong."""

    def __init__(self, sign=-1):
        self.sign, self.patterns = sign, PatternMatcherPass()
        examples = [torch.empty(2, 3), torch.empty(2, 3)]

        def pattern(x, y):
            return torch.relu(x + y)

        def replacement(x, y):
            return torch.maximum(x, sign * y) + y

        register_replacement(pattern, replacement, examples, fwd_only, self.patterns)

    def __call__(self, graph):
        self.patterns.apply(graph)

    def uuid(self):
        return self.sign


sine_is_small = PatternMatcherPass()


@register_graph_pattern(CallFunction(aten.sin.default, KeywordArg("x")), pass_dict=sine_is_small)
def _drop_sine(match, x):
    match.replace_by_example(torch.tanh, [x])


def cosine_becomes_sine(graph):
    """Where the program has only a sine, this meets its derivative alone."""
    for node in graph.find_nodes(op="call_function", target=aten.cos.default):
        node.target = aten.sin.default


def zero_gelu_gradient(gm, example_inputs):
    for node in gm.graph.find_nodes(op="call_function", target=aten.gelu_backward.default):
        node.target, node.args, node.kwargs = aten.zeros_like.default, node.args[:1], {}
    gm.recompile()
    return torch._functorch.aot_autograd.make_boxed_func(gm)


def raises_on_cosine(graph: torch.fx.Graph):
    if graph.find_nodes(op="call_function", target=aten.cos.default):
        raise KeyError("cos")


def cosine_of_nothing(graph: torch.fx.Graph):
    for node in graph.find_nodes(op="call_function", target=aten.cos.default):
        node.args = ()


def sine_becomes_cosine(graph):
    for node in graph.find_nodes(op="call_function", target=torch.sin):
        node.target = torch.cos
