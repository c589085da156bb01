"""`Node.is_impure` doesn't know `torch._check`, so dead-code elimination drops it from a torch-level graph, in the
folders too.
"""

import torch


def test_reproducer():
    graph = torch.fx.Graph()
    flag = graph.placeholder("flag")
    graph.call_function(torch._check, (flag,))
    graph.output(flag)
    assert not graph.eliminate_dead_code(), "the check is gone"


if __name__ == "__main__":
    test_reproducer()
