"""FuseBatchNormWithConvPass ignores `transposed`, so it scales the weight's input channels, not its output ones.

Pass: executorch.backends.transforms.fuse_batch_norm_with_conv:FuseBatchNormWithConvPass
Effect: silently wrong
Whole pipeline: Not tried: its only host is the Samsung backend, which needs the vendor's SDK.
Tracker: None found.

In executorch 1.4.1, ConvTranspose2d followed by BatchNorm2d gives wrong values after the pass when the numbers of
input and output channels are equal. When they differ, the pass raises a size mismatch. `call` in
transforms/fuse_batch_norm_with_conv.py calls `fuse_conv_bn_weights` without `transpose`. It should pass
`transpose=conv.args[6]`, and either handle or skip transposed convolutions with groups.
"""

import torch
from executorch.backends.transforms.fuse_batch_norm_with_conv import FuseBatchNormWithConvPass
from executorch.exir import to_edge


def main():
    torch.manual_seed(0)
    net = torch.nn.Sequential(torch.nn.ConvTranspose2d(3, 3, 2), torch.nn.BatchNorm2d(3)).eval()
    net[1].running_var.copy_(torch.tensor([0.25, 1.0, 4.0]))
    x = torch.randn(1, 3, 4, 4)
    expected = net(x)
    program = to_edge(torch.export.export(net, (x,))).exported_program()
    fused = FuseBatchNormWithConvPass(program)(program.graph_module).graph_module
    state = [program.state_dict[spec.target] for spec in program.graph_signature.input_specs if spec.target]
    (actual,) = fused(*state, x)
    torch.testing.assert_close(actual, expected)


if __name__ == "__main__":
    main()
