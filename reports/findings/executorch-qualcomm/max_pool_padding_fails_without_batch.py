"""RecomposePadMaxPool2d unpacks the input's shape into four sizes, but max_pool2d also takes three.

Pass: executorch.backends.qualcomm._passes.recompose_pad_maxpool2d:RecomposePadMaxPool2d
Effect: raises
Whole pipeline: Yes, up to the partitioner, which needs the SDK.
Tracker: None found.

In executorch 1.4.1, a padded MaxPool2d on an input of shape [C, H, W] fails to lower with `ValueError: not enough
values to unpack (expected 4, got 3)`. So does a padded `max_pool1d` on [C, L]. The pass runs before the partitioner, so
the node can't fall back to the CPU. `add_fake_tensor_to_node` in recompose_pad_maxpool2d.py should change the last two
sizes and keep the rest.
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
    net, inputs = torch.nn.MaxPool2d(3, stride=2, padding=1), (torch.randn(2, 6, 6),)
    expected = net(*inputs)
    try:
        program = lower(net, inputs)
    except Exception as error:
        raise AssertionError("a padded max pool without a batch dimension fails to lower") from error
    torch.testing.assert_close(program.module()(*inputs), expected)


if __name__ == "__main__":
    main()
