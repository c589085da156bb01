"""RewritePadPass treats negative padding as none in the `replicate` and `reflect` modes, so nothing is cropped.

Pass: executorch.backends.arm._passes.rewrite_pad:RewritePadPass
Effect: silently wrong
Whole pipeline: Yes. The delegate returns too many elements on TOSA's reference model.
Tracker: None found.

In executorch 1.4.1, `F.pad(x, (-1, 1), mode="replicate")` on a last dimension of size 4 is lowered to a result of size
5 instead of 4. `_pad_along_dim` in rewrite_pad.py adds one slice for each step of `range(left)` and `range(right)`,
which are empty for negative amounts. It should slice those elements off, or the partitioner should reject negative
padding.
"""

import torch
from executorch.backends.arm.test.runner_utils import TosaReferenceModelDispatch
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower


class Net(torch.nn.Module):
    def forward(self, x):
        return torch.nn.functional.pad(x, (-1, 1), mode="replicate")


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
    net, inputs = Net(), (torch.randn(1, 2, 4),)
    expected = net(*inputs)
    program = lower(net, inputs)
    try:
        actual = run(program, inputs)
    except RuntimeError as error:
        if "is invalid for input of size" not in str(error):
            raise
        raise AssertionError("the delegate returns the wrong number of elements") from error
    torch.testing.assert_close(actual, expected)


if __name__ == "__main__":
    main()
