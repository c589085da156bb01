"""ConvertMinMaxPass takes the first user of `min.dim` or `max.dim` for the values, even when only the indices are used.

Pass: executorch.backends.arm._passes.convert_minmax_pass:ConvertMinMaxPass
Effect: silently wrong
Whole pipeline: Yes, in the passes that run before quantization. The float flow doesn't delegate the operator.
Tracker: None found.

In executorch 1.4.1, `torch.max(x, 1)[1]` gives the largest values instead of their indices after
`transform_for_annotation_pipeline`, and so does `torch.min`. `check_argmax` in convert_minmax_pass.py accepts any node
with one user, and `get_variables` replaces that user without reading its `getitem` index. Both should look at the
index, and leave the node alone or refuse it when the indices are used.
"""

import torch
from executorch.backends.arm._passes import ArmPassManager
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec


class Net(torch.nn.Module):
    def forward(self, x):
        return torch.max(x, 1)[1]


def transform(net, inputs):
    """Runs the passes that Arm's quantizers run before they annotate."""
    module = torch.export.export(net, inputs).module(check_guards=False)
    return ArmPassManager(TosaCompileSpec("TOSA-1.0+INT")).transform_for_annotation_pipeline(module)


def main():
    torch.manual_seed(0)
    net, inputs = Net(), (torch.randn(3, 4),)
    expected = net(*inputs)
    try:
        module = transform(net, inputs)
    except Exception as error:
        if "not supported by the arm_quantizer" in str(error.__cause__):
            return  # The pass means to refuse a model that uses the indices.
        raise
    torch.testing.assert_close(module(*inputs).long(), expected)


if __name__ == "__main__":
    main()
