"""ConvertFullLikeToFullPass takes the dtype from the input and ignores the `dtype` argument.

Pass: executorch.backends.arm._passes.convert_full_like_to_full_pass:ConvertFullLikeToFullPass
Effect: silently wrong
Whole pipeline: Yes, on TOSA's reference model.
Tracker: None found. https://github.com/pytorch/executorch/pull/21560 fixes the same mistake in another pass,
    ReplaceFullLikeWithFullPass.

In executorch 1.4.1, `torch.full_like(x, 2, dtype=torch.int32)` on a float tensor is lowered to a float32 constant. With
an int32 input and `dtype=torch.float32`, a later multiplication fails with "Expected matching dtypes". `call_operator`
in convert_full_like_to_full_pass.py always passes `tensor.dtype` to `full`. It should pass `kwargs["dtype"]` when that
is set.
"""

import torch
from executorch.backends.arm.test.runner_utils import TosaReferenceModelDispatch
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower


class Net(torch.nn.Module):
    def forward(self, x):
        y = x + x
        return y, torch.full_like(y, 2, dtype=torch.int32)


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
    net, inputs = Net(), (torch.randn(2, 3),)
    expected = net(*inputs)
    torch.testing.assert_close(run(lower(net, inputs), inputs), expected, atol=1e-3, rtol=1e-3)


if __name__ == "__main__":
    main()
