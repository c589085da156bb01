"""DecomposeFill calls `full` without a dtype, so the result takes the scalar's type and not the tensor's.

Pass: executorch.backends.qualcomm._passes.decompose_fill:DecomposeFill
Effect: silently wrong
Whole pipeline: Yes, up to the partitioner, which needs the SDK.
Tracker: None found.

In executorch 1.4.1, `fill_(2)` on a float32 tensor gives an int64 tensor after lowering. `call` in decompose_fill.py
creates `full(shape, value)` with no keyword arguments. It should pass the dtype of the tensor that is filled. A review
comment on https://github.com/pytorch/executorch/pull/19826, which added the pass, asks about this.
"""

import os

import torch

os.environ["EXECUTORCH_BUILDING_WHEEL"] = "1"  # Without it, importing the backend downloads Qualcomm's SDK.

from executorch.backends.qualcomm._passes.qnn_pass_manager import get_qnn_pass_manager_cls
from executorch.exir import EdgeCompileConfig, to_edge


class Net(torch.nn.Module):
    def forward(self, x):
        return torch.empty_like(x).fill_(2)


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
