"""RemoveNoopPass replaces `copy` with its source even when the copy casts or broadcasts.

Pass: executorch.backends.arm._passes.remove_noop_pass:RemoveNoopPass
Effect: silently wrong
Whole pipeline: Yes, on TOSA's reference model.
Tracker: None found.

In executorch 1.4.1, after `y.copy_(mask)` with a float `y` and a bool or int32 source, the lowered model returns the
source in its own dtype. A source that needs broadcasting keeps its shape too. `call_operator` in remove_noop_pass.py
compares the destination's dtype with `kwargs["dtype"]`, which `copy` doesn't have. It should compare the source's dtype
and shape with the destination's, and cast or expand when they differ.
"""

import torch
from executorch.backends.arm.test.runner_utils import TosaReferenceModelDispatch
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower


class Net(torch.nn.Module):
    def forward(self, x, mask):
        y = x + x
        y.copy_(mask)
        return y, x * x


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
    net, inputs = Net(), (torch.randn(2, 3), torch.randn(2, 3) > 0)
    expected = net(*inputs)
    torch.testing.assert_close(run(lower(net, inputs), inputs), expected, atol=1e-3, rtol=1e-3)


if __name__ == "__main__":
    main()
