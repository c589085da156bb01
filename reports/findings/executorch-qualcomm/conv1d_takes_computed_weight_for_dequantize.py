"""CanonicalizeConv takes every computed weight for a dequantize node, and reshapes that node's first argument.

Pass: executorch.backends.qualcomm._passes.canonicalize_conv:CanonicalizeConv
Effect: silently wrong
Whole pipeline: Yes, up to the partitioner, which needs the SDK.
Tracker: None found.

In executorch 1.4.1, a Conv1d under `weight_norm` gives wrong values after the passes that precede the partitioner, and
`F.conv1d(x, torch.ones(2, 2, 3))` raises `'immutable_list' object has no attribute 'meta'`. When the weight is not a
placeholder, `call` in canonicalize_conv.py unsqueezes `node.args[1].args[0]` without checking what the weight's
operator is. The convolution builder needs a stored weight, but the pass runs on every node, even one that is to stay on
the CPU. It should leave a convolution alone unless its weight is stored or is the dequantize of a stored one.
"""

import os

import torch

os.environ["EXECUTORCH_BUILDING_WHEEL"] = "1"  # Without it, importing the backend downloads Qualcomm's SDK.

from executorch.backends.qualcomm._passes.qnn_pass_manager import get_qnn_pass_manager_cls
from executorch.exir import EdgeCompileConfig, to_edge


def lower(net, inputs):
    """Runs the passes that to_edge_transform_and_lower_to_qnn runs before it partitions."""
    manager = get_qnn_pass_manager_cls()()
    program = torch.export.export(net, inputs, strict=True)
    program = manager.transform_for_export_pipeline(program)
    edge = to_edge(program, compile_config=EdgeCompileConfig(_check_ir_validity=False))
    return edge.transform(manager.get_to_edge_transform_passes(program)).exported_program()


def main():
    torch.manual_seed(0)
    net = torch.nn.utils.parametrizations.weight_norm(torch.nn.Conv1d(2, 2, 2))
    inputs = (torch.randn(1, 2, 8),)
    expected = net(*inputs)
    program = lower(net, inputs)
    torch.testing.assert_close(program.module()(*inputs), expected)


if __name__ == "__main__":
    main()
