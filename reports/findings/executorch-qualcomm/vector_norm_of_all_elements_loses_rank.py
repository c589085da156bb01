"""DecomposeLinalgVectorNorm flattens the input when `dim` is None, so `keepdim=True` keeps only one dimension.

Pass: executorch.backends.qualcomm._passes.decompose_linalg_vector_norm:DecomposeLinalgVectorNorm
Effect: silently wrong
Whole pipeline: Yes, up to the partitioner, which needs the SDK.
Tracker: None found.

In executorch 1.4.1, `torch.linalg.vector_norm(x, keepdim=True)` on a matrix has shape [1] after lowering, instead of
[1, 1]. `LinalgVectorNorm.forward` in decompose_linalg_vector_norm.py flattens the input and reduces dimension 0. It
should reduce over all the dimensions of the input as it is.
"""

import os

import torch

os.environ["EXECUTORCH_BUILDING_WHEEL"] = "1"  # Without it, importing the backend downloads Qualcomm's SDK.

from executorch.backends.qualcomm._passes.qnn_pass_manager import get_qnn_pass_manager_cls
from executorch.exir import EdgeCompileConfig, to_edge


class Net(torch.nn.Module):
    def forward(self, x):
        return torch.linalg.vector_norm(x, keepdim=True)


def lower(net, inputs):
    """Runs the passes that to_edge_transform_and_lower_to_qnn runs before it partitions."""
    manager = get_qnn_pass_manager_cls()()
    program = torch.export.export(net, inputs, strict=True)
    program = manager.transform_for_export_pipeline(program)
    edge = to_edge(program, compile_config=EdgeCompileConfig(_check_ir_validity=False))
    return edge.transform(manager.get_to_edge_transform_passes(program)).exported_program()


def main():
    torch.manual_seed(0)
    net, inputs = Net(), (torch.randn(3, 4),)
    expected = net(*inputs)
    program = lower(net, inputs)
    torch.testing.assert_close(program.module()(*inputs), expected)


if __name__ == "__main__":
    main()
