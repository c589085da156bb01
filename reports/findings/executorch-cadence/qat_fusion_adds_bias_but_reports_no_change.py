"""FuseQATConvBN gives a float convolution a zero bias, but reports that it changed nothing.

Pass: executorch.backends.cadence.aot.quantizer.passes.fuse_ops:FuseQATConvBN
Effect: untidy
Whole pipeline: Not tried: the pipeline discards the flag.
Tracker: None found.

In executorch 1.4.1, the pass adds a parameter and an argument to a float Conv2d without bias, and returns
`modified=False`. `_quantize_fused_conv_bias` in transforms/quantize_fused_convbn_bias_pass.py creates the zero bias
first, and then skips the convolution because its input is not quantized, before it sets `modified`. It should make
these checks before it creates the bias.
"""

import typing

import torch
import typing_extensions


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(2, 2, 1, bias=False)

    def forward(self, x):
        return self.conv(x)


def main():
    typing.override = typing_extensions.override
    from executorch.backends.cadence.aot.quantizer.passes.fuse_ops import FuseQATConvBN

    torch.manual_seed(0)
    net = Net().eval()
    inputs = (torch.randn(1, 2, 4, 4),)
    program = torch.export.export(net, inputs)
    before = str(program.graph)
    result = FuseQATConvBN(program)(program.graph_module)
    assert result.modified or str(result.graph_module.graph) == before, "The graph changed, but modified is False."


if __name__ == "__main__":
    main()
