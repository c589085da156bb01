"""PostponeDequantizeOpBelowUseChainPass keeps the channel axis when it moves a dequantize below a change of shape.

Pass: executorch.backends.cadence.aot.reorder_ops:PostponeDequantizeOpBelowUseChainPass
Effect: silently wrong
Whole pipeline: Yes.
Tracker: None found.

In executorch 1.4.1, a square matrix that is dequantized per channel and then transposed has its scales applied along
the wrong dimension after the pass. With other shapes, or with a select, the graph raises a size mismatch.
`postpone_dequantize_op` in reorder_ops.py copies the axis, scales and zero points unchanged. It should leave
`dequantize_per_channel` in place, or adjust them to the operator that it passes.
"""

import typing

import torch
import typing_extensions


class Net(torch.nn.Module):
    def forward(self, x, scales, zeros):
        return torch.ops.quantized_decomposed.dequantize_per_channel(x, scales, zeros, 0, -128, 127, torch.int8).t()


def main():
    typing.override = typing_extensions.override
    from executorch.backends.cadence.aot import ops_registrations, ref_implementations  # noqa: F401
    from executorch.backends.cadence.aot.reorder_ops import PostponeDequantizeOpBelowUseChainPass
    from executorch.exir import EdgeCompileConfig, to_edge

    torch.manual_seed(0)
    net = Net().eval()
    inputs = (torch.ones(3, 3, dtype=torch.int8), torch.tensor([0.1, 0.2, 0.4]), torch.zeros(3).long())
    config = EdgeCompileConfig(_skip_dim_order=True, _check_ir_validity=False)
    edge = to_edge(torch.export.export(net, inputs), compile_config=config)
    program = edge.transform([PostponeDequantizeOpBelowUseChainPass()]).exported_program()
    torch.testing.assert_close(program.module()(*inputs), net(*inputs))


if __name__ == "__main__":
    main()
