"""Export's `constant_fold` reads `meta["val"]` of a weight that is cast. Inductor's first asks if there is one."""

import torch
from torch import fx, nn
from torch._export.passes.constant_folding import constant_fold


def test_reproducer():
    root, graph = nn.Module(), fx.Graph()
    root.weight = nn.Parameter(torch.ones(3))
    cast = torch.ops.prims.convert_element_type.default
    graph.output(graph.call_function(cast, (graph.get_attr("weight"), torch.float64)))
    try:
        constant_fold(fx.GraphModule(root, graph))
    except (KeyError, RuntimeError) as error:
        if "val" not in str(error):
            raise
        raise AssertionError(error) from error


if __name__ == "__main__":
    test_reproducer()
