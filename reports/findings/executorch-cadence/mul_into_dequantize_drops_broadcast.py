"""FuseMulTensorIntoDequantPass ignores the shape of the full tensor, so the broadcast of the product is lost.

Pass: executorch.backends.cadence.aot.fuse_ops:FuseMulTensorIntoDequantPass
Effect: silently wrong
Whole pipeline: Yes.
Tracker: None found.

In executorch 1.4.1, a dequantized tensor of shape [1, 4] times `torch.full((3, 4), 2.0)` has shape [3, 4], but after
the pass it has shape [1, 4]. `maybe_remove_or_replace` in fuse_ops.py folds the fill value into the scale and
replaces the product with the dequantize node. It should do so only when both have the same shape.
"""

import typing

import torch
import typing_extensions


class Net(torch.nn.Module):
    def forward(self, x):
        x = torch.ops.quantized_decomposed.dequantize_per_tensor(x, 0.1, 0, -128, 127, torch.int8)
        return x * torch.full((3, 4), 2.0)


def main():
    typing.override = typing_extensions.override
    from executorch.backends.cadence.aot import ops_registrations, ref_implementations  # noqa: F401
    from executorch.backends.cadence.aot.fuse_ops import FuseMulTensorIntoDequantPass
    from executorch.exir import EdgeCompileConfig, to_edge

    torch.manual_seed(0)
    net = Net().eval()
    inputs = (torch.ones(1, 4, dtype=torch.int8),)
    config = EdgeCompileConfig(_skip_dim_order=True, _check_ir_validity=False)
    edge = to_edge(torch.export.export(net, inputs), compile_config=config)
    program = edge.transform([FuseMulTensorIntoDequantPass()]).exported_program()
    torch.testing.assert_close(program.module()(*inputs), net(*inputs))


if __name__ == "__main__":
    main()
