"""DecomposeAsinAndAcosPass evaluates its polynomials at the wrong powers, so its error is about 50 times what the
coefficients allow.

Pass: executorch.backends.arm._passes.decompose_asin_and_acos_pass:DecomposeAsinAndAcosPass
Effect: silently wrong
Whole pipeline: Yes, on TOSA's reference model. The error is just within `atol=1e-3, rtol=1e-3`.
Tracker: None found.

In executorch 1.4.1, `torch.asin` is off by 1.3e-3 near 0.47. The same coefficients give at most 3e-5 when they are used
as the docstring says. `_build_polynomial` in decompose_asin_and_acos_pass.py squares the variable at each step, which
gives the powers 1, 2, 4 and 8 instead of 1, 2, 3 and 4. The branch for small inputs also passes `x_abs` where the
formula has its square. `acos` shares this code.
"""

import torch
from executorch.backends.arm.test.runner_utils import TosaReferenceModelDispatch
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower


class Net(torch.nn.Module):
    def forward(self, x):
        return torch.asin(x)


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
    net, inputs = Net(), (torch.linspace(-0.99, 0.99, 199),)
    expected = net(*inputs)
    torch.testing.assert_close(run(lower(net, inputs), inputs), expected, atol=2e-4, rtol=0)


if __name__ == "__main__":
    main()
