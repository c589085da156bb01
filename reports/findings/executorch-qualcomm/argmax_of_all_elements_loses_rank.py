"""InsertReshapeForReduceOps flattens the input of argmax or argmin, so `keepdim=True` keeps only one dimension.

Pass: executorch.backends.qualcomm._passes.insert_reshape_for_reduce_ops:InsertReshapeForReduceOps
Effect: silently wrong
Whole pipeline: Yes, up to the partitioner, which needs the SDK.
Tracker: None found.

In executorch 1.4.1, `x.argmin(keepdim=True)` on a matrix has shape [1] after lowering, instead of [1, 1]. `call` in
insert_reshape_for_reduce_ops.py reshapes the input to [-1] and passes `keepdim` on, so the result has rank 1 whatever
the input's rank was. It should reshape the result to the node's original shape.
"""

import os

import torch

os.environ["EXECUTORCH_BUILDING_WHEEL"] = "1"  # Without it, importing the backend downloads Qualcomm's SDK.

from executorch.backends.qualcomm._passes.qnn_pass_manager import get_qnn_pass_manager_cls
from executorch.exir import EdgeCompileConfig, to_edge


class Net(torch.nn.Module):
    def forward(self, x):
        return x.argmin(keepdim=True)


def lower(net, inputs):
    """Runs the passes that to_edge_transform_and_lower_to_qnn runs before it partitions."""
    manager = get_qnn_pass_manager_cls()()
    program = torch.export.export(net, inputs, strict=True)
    program = manager.transform_for_export_pipeline(program)
    edge = to_edge(program, compile_config=EdgeCompileConfig(_check_ir_validity=False))
    return edge.transform(manager.get_to_edge_transform_passes(program)).exported_program()


def main():
    torch.manual_seed(0)
    net, inputs = Net(), (torch.randn(2, 3),)
    expected = net(*inputs)
    program = lower(net, inputs)
    torch.testing.assert_close(program.module()(*inputs), expected)


if __name__ == "__main__":
    main()
