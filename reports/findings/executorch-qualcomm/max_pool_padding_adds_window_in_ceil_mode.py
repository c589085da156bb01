"""RecomposePadMaxPool2d keeps `ceil_mode` after it pads the input itself, so a window may start in the padding.

Pass: executorch.backends.qualcomm._passes.recompose_pad_maxpool2d:RecomposePadMaxPool2d
Effect: silently wrong
Whole pipeline: Yes, up to the partitioner, which needs the SDK.
Tracker: None found.

In executorch 1.4.1, `MaxPool2d(2, stride=2, padding=1, ceil_mode=True)` on a 5x5 image gives 4x4 after lowering,
instead of 3x3. PyTorch drops a last window that starts in the right or bottom padding. Once recompose_pad_maxpool2d.py
has made the padding part of the input, that window is kept. The pass should pad the far sides only as much as the
original output size needs, and turn `ceil_mode` off.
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
    net, inputs = torch.nn.MaxPool2d(2, stride=2, padding=1, ceil_mode=True), (torch.randn(1, 2, 5, 5),)
    expected = net(*inputs)
    program = lower(net, inputs)
    torch.testing.assert_close(program.module()(*inputs), expected)


if __name__ == "__main__":
    main()
