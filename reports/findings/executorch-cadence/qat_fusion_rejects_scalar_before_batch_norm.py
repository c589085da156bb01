"""FuseQATConvBN demands a tensor operand before its pattern has matched, so adding a number makes it raise.

Pass: executorch.backends.cadence.aot.quantizer.passes.fuse_ops:FuseQATConvBN
Effect: raises
Whole pipeline: Yes.
Tracker: None found.

In executorch 1.4.1, `batch_norm(x + 1)` makes the pass raise "get_arg: expected <class 'torch.fx.node.Node'> for
'other', got <class 'int'>". The model has no convolution and should be left alone.
`apply_pre_edge_transform_passes`, which `quantize_pt2` runs on every model, fails in the same way.
`_match_qat_chain` in quantizer/passes/fuse_ops.py reads the add's `other` with a type check that raises. It should
return None when the operand is not a node, and likewise for the div.
"""

import typing

import torch
import typing_extensions


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = torch.nn.BatchNorm1d(2)

    def forward(self, x):
        return self.norm(x + 1)


def main():
    typing.override = typing_extensions.override
    from executorch.backends.cadence.aot.quantizer.passes.fuse_ops import FuseQATConvBN

    torch.manual_seed(0)
    net = Net().eval()
    inputs = (torch.randn(3, 2, 4),)
    program = torch.export.export(net, inputs)
    try:
        FuseQATConvBN(program)(program.graph_module)
        actual = program.module()(*inputs)
    except Exception as error:
        raise AssertionError(f"The pass or its graph raises: {error.__cause__ or error}") from error
    torch.testing.assert_close(actual, net(*inputs))


if __name__ == "__main__":
    main()
