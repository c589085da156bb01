"""FuseQuantizedActivationPass removes a `hardtanh` without checking that the quantized range ends at its upper bound.

Pass: executorch.backends.arm._passes.fuse_quantized_activation_pass:FuseQuantizedActivationPass
Effect: silently wrong
Whole pipeline: Yes, with TOSAQuantizer and on TOSA's reference model.
Tracker: https://github.com/pytorch/executorch/pull/21974, merged, whose summary says that hardtanh is fused only if its
    maximum saturates to `qmax`.

In executorch 1.4.1, a quantized `Linear` and `ReLU6` return values far above 6 when their result is concatenated with a
tensor of a wider range, since `cat` makes the two share a scale. `_is_fuseable_quantized_activation` in
fuse_quantized_activation_pass.py checks only that the lower bound is 0 and that the zero point is `qmin`. It should
also check that `max_val` quantizes to `qmax` or more.
"""

import torch
from executorch.backends.arm.quantizer import TOSAQuantizer, get_symmetric_quantization_config
from executorch.backends.arm.test.runner_utils import TosaReferenceModelDispatch
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.relu6 = torch.nn.Linear(4, 4), torch.nn.ReLU6()

    def forward(self, x, y):
        return torch.cat([self.relu6(self.linear(x)), y], 1)


def lower(net, inputs):
    partitioner = TOSAPartitioner(TosaCompileSpec("TOSA-1.0+INT"))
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
    net, inputs = Net(), (torch.randn(8, 4) * 20, torch.rand(8, 4) * 30)
    quantizer = TOSAQuantizer(TosaCompileSpec("TOSA-1.0+INT"))
    quantizer.set_global(get_symmetric_quantization_config())
    prepared = prepare_pt2e(torch.export.export(net, inputs).module(), quantizer)
    prepared(*inputs)
    quantized = convert_pt2e(prepared)
    expected = quantized(*inputs)
    # One step of the output is about 0.12.
    torch.testing.assert_close(run(lower(quantized, inputs), inputs), expected, atol=0.5, rtol=0)


if __name__ == "__main__":
    main()
