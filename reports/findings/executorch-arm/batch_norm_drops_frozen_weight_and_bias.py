"""FuseBatchNorm2dPass drops a batch norm's weight and bias unless they are parameters.

Pass: executorch.backends.arm._passes.fuse_batch_norm2d_pass:FuseBatchNorm2dPass
Effect: silently wrong
Whole pipeline: Yes, on TOSA's reference model.
Tracker: None found.

In executorch 1.4.1, a frozen batch norm that keeps its weight and bias in buffers or constants and calls `F.batch_norm`
is lowered as if they were 1 and 0. `call` in fuse_batch_norm2d_pass.py reads them with `get_param`, which returns None
for anything but a parameter, and None then means that there is none. It should read every kind of stored tensor, and
not fuse when one is computed.
"""

import torch
from executorch.backends.arm.test.runner_utils import TosaReferenceModelDispatch
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(3, 3, 1)
        for name in ("mean", "var", "weight", "bias"):
            self.register_buffer(name, torch.rand(3) + 0.5)

    def forward(self, x):
        return torch.nn.functional.batch_norm(self.conv(x), self.mean, self.var, self.weight, self.bias)


def lower(net, inputs):
    partitioner = TOSAPartitioner(TosaCompileSpec("TOSA-1.0+FP"))
    config = EdgeCompileConfig(_check_ir_validity=False)
    program = torch.export.export(net, inputs)
    return to_edge_transform_and_lower(program, partitioner=[partitioner], compile_config=config).exported_program()


def run(program, inputs):
    """Runs the delegated parts, if there are any, on TOSA's reference model."""
    if not any(node.target is torch.ops.higher_order.executorch_call_delegate for node in program.graph.nodes):
        return program.module()(*inputs)
    with TosaReferenceModelDispatch():
        return program.module()(*inputs)


def main():
    torch.manual_seed(0)
    net, inputs = Net(), (torch.randn(1, 3, 4, 4),)
    expected = net(*inputs)
    torch.testing.assert_close(run(lower(net, inputs), inputs), expected, atol=1e-3, rtol=1e-3)


if __name__ == "__main__":
    main()
