"""DecomposeSoftmaxPass computes `log_softmax` as the logarithm of `softmax`, which underflows to zero.

Pass: executorch.backends.arm._passes.decompose_softmax_pass:DecomposeSoftmaxPass
Effect: silently wrong
Whole pipeline: Yes, on TOSA's reference model.
Tracker: None found.

In executorch 1.4.1, `log_softmax` of [0, 120] gives -inf for the first element after lowering, instead of -120. That
happens for any logit more than about 104 below the largest, such as one that a mask has set to -1e4. `call_operator` in
decompose_softmax_pass.py takes the logarithm of the probabilities. It should subtract the logarithm of the sum from `x
- amax(x)`, both of which it already has.
"""

import torch
from executorch.backends.arm.test.runner_utils import TosaReferenceModelDispatch
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower


class Net(torch.nn.Module):
    def forward(self, x):
        return torch.log_softmax(x, -1)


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
    net, inputs = Net(), (torch.tensor([[0.0, 120.0]]),)
    expected = net(*inputs)
    torch.testing.assert_close(run(lower(net, inputs), inputs), expected, atol=1e-3, rtol=1e-3)


if __name__ == "__main__":
    main()
