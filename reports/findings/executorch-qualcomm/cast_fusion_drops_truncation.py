"""FuseConsecutiveCast keeps only the last cast of a chain, so a cast to an integer and back no longer truncates.

Pass: executorch.backends.qualcomm._passes.fuse_consecutive_cast:FuseConsecutiveCast
Effect: silently wrong
Whole pipeline: Yes, the passes before and after the partitioner, with the whole graph as one partition.
Tracker: None found.

In executorch 1.4.1, `x.int().float()` returns `x` unchanged after the preprocess passes. `_fuse` in
fuse_consecutive_cast.py drops the inner casts whatever their dtypes. A TODO there names this case and says that a
quantized graph won't have it, but the pass also runs on floating-point graphs. It should drop a cast only if that cast
keeps every value.
"""

import os

import torch

os.environ["EXECUTORCH_BUILDING_WHEEL"] = "1"  # Without it, importing the backend downloads Qualcomm's SDK.

from executorch.backends.qualcomm._passes.qnn_pass_manager import get_qnn_pass_manager_cls
from executorch.exir import EdgeCompileConfig, to_edge


class Net(torch.nn.Module):
    def forward(self, x):
        return x.int().float()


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
    graph = get_qnn_pass_manager_cls()().transform_for_preprocess_pipeline(program)
    torch.testing.assert_close(graph(*inputs)[0], expected)


if __name__ == "__main__":
    main()
