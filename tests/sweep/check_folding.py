"""With a case's tensors as buffers, a folded or split graph gives what the graph gave, call after call."""

import copy

import torch
from torch import fx
from torch.utils._pytree import tree_leaves

from fxlab.passes import fold_constants, split_constants
from tests.sweep.graphs import graphs


def _on_buffers(gm, case):
    """A copy of `gm` whose inputs are buffers."""
    gm = fx.GraphModule(copy.deepcopy(gm), copy.deepcopy(gm.graph))
    graph = gm.graph
    graph.set_codegen(fx.graph.CodeGen())
    for index, (node, tensor) in enumerate(zip(graph.find_nodes(op="placeholder"), case.inputs(), strict=True)):
        gm.register_buffer(f"given{index}", tensor)
        with graph.inserting_before(node):
            node.replace_all_uses_with(graph.get_attr(f"given{index}"))
        graph.erase_node(node)
    gm.recompile()
    return gm


def _copying_results(gm, case):
    """A returned tensor is never stored, so have the graph return copies."""
    gm = _on_buffers(gm, case)
    graph, output = gm.graph, gm.graph.output_node()

    def copied(node, value):
        if isinstance(value, (tuple, list)):
            return [copied(node[index], item) for index, item in enumerate(value)]
        return node.clone() if isinstance(value, torch.Tensor) else node

    tracer, values = fx.proxy.GraphAppendingTracer(graph), copy.deepcopy(gm).forward()
    with graph.inserting_before(output):
        results = copied(fx.node.map_arg(output.args[0], lambda node: fx.Proxy(node, tracer)), values)
    output.args = (tracer.create_arg(results),)
    gm.recompile()
    return gm


def _observe(gm, case):
    """Two calls by a caller who overwrites each result, and the random state after them."""
    torch.manual_seed(0)
    seen = []
    with torch.no_grad():
        for _ in range(2):
            for leaf in tree_leaves(gm.forward()):
                if not isinstance(leaf, torch.Tensor):
                    seen.append(leaf)
                    continue
                is_strided = leaf.layout is torch.strided
                seen += [leaf.shape, leaf.stride() if is_strided else None, leaf.clone() if case.has_values else None]
                if is_strided and 0 not in leaf.stride():
                    leaf.zero_()
    return seen, torch.get_rng_state()


def _folded(gm):
    fold_constants(gm)
    return gm


def _split(gm):
    split = split_constants(gm)
    split.refresh()
    return split


def check(case):
    for level, gm in graphs(case):
        for prepare in (_on_buffers, _copying_results):
            try:
                expected = _observe(prepare(gm, case), case)
            except Exception:
                continue  # a result that is a view of a buffer was overwritten, and the second call refuses that
            for transform in (_folded, _split):
                actual = _observe(transform(prepare(gm, case)), case)
                try:
                    torch.testing.assert_close(actual, expected, equal_nan=True)
                except (AssertionError, TypeError) as error:
                    yield f"{level}, {transform.__name__}{prepare.__name__}: {' '.join(str(error).split())[:200]}"
