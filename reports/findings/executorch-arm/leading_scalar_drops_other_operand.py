"""ScalarsToAttributePass stores a node's new arguments before it has collected them all, so those after a scalar are
lost.

Pass: executorch.backends.arm._passes.scalars_to_attribute_pass:ScalarsToAttributePass
Effect: raises
Whole pipeline: Yes, in the passes that run before quantization.
Tracker: None found.

In executorch 1.4.1, `torch.div(1, x)` or `torch.add(1, x)` makes `transform_for_annotation_pipeline` raise "missing
value for argument 'other'". `_convert_scalar_args` in scalars_to_attribute_pass.py sets `n.args` inside its loop, and
only after a scalar. It should set them once, after the loop.
"""

import torch
from executorch.backends.arm._passes import ArmPassManager
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec


class Net(torch.nn.Module):
    def forward(self, x):
        return torch.div(1, x)


def transform(net, inputs):
    """Runs the passes that Arm's quantizers run before they annotate."""
    module = torch.export.export(net, inputs).module(check_guards=False)
    return ArmPassManager(TosaCompileSpec("TOSA-1.0+INT")).transform_for_annotation_pipeline(module)


def main():
    torch.manual_seed(0)
    net, inputs = Net(), (torch.rand(2, 3) + 1,)
    expected = net(*inputs)
    try:
        module = transform(net, inputs)
    except Exception as error:
        raise AssertionError("eager runs the model, but the passes raise") from error
    torch.testing.assert_close(module(*inputs), expected)


if __name__ == "__main__":
    main()
