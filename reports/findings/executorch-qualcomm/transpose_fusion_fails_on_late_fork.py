"""FuseConsecutiveTranspose clones forked permutes in graph order, so a clone forks a permute that it has passed.

Pass: executorch.backends.qualcomm._passes.fuse_consecutive_transpose:FuseConsecutiveTranspose
Effect: raises
Whole pipeline: Yes, the passes before and after the partitioner, with the whole graph as one partition.
Tracker: None found.

In executorch 1.4.1, two permutes in a row whose result feeds two more permutes fail with `Each permute node should have
at most 1 permute output node after _clone_transpose`. `_clone_transpose` in fuse_consecutive_transpose.py clones the
second permute, which gives the first one two permute users after it has been visited. It should walk the graph in
reverse.
"""

import os

import torch

os.environ["EXECUTORCH_BUILDING_WHEEL"] = "1"  # Without it, importing the backend downloads Qualcomm's SDK.

from executorch.backends.qualcomm._passes.qnn_pass_manager import get_qnn_pass_manager_cls
from executorch.exir import EdgeCompileConfig, to_edge


class Net(torch.nn.Module):
    def forward(self, x):
        y = x.permute(0, 2, 1).permute(1, 0, 2)
        return y.permute(0, 2, 1).flatten() + y.permute(2, 1, 0).flatten()


def lower(net, inputs):
    """Runs the passes that to_edge_transform_and_lower_to_qnn runs before it partitions."""
    manager = get_qnn_pass_manager_cls()()
    program = torch.export.export(net, inputs, strict=True)
    program = manager.transform_for_export_pipeline(program)
    edge = to_edge(program, compile_config=EdgeCompileConfig(_check_ir_validity=False))
    return edge.transform(manager.get_to_edge_transform_passes(program)).exported_program()


def main():
    torch.manual_seed(0)
    net, inputs = Net(), (torch.randn(2, 3, 4),)
    expected = net(*inputs)
    program = lower(net, inputs)
    try:
        graph = get_qnn_pass_manager_cls()().transform_for_preprocess_pipeline(program)
    except Exception as error:
        raise AssertionError("a chain of permutes that forks fails to preprocess") from error
    torch.testing.assert_close(graph(*inputs)[0], expected)


if __name__ == "__main__":
    main()
