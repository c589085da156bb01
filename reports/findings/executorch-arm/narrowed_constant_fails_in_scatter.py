"""ConvertInt64ConstOpsToInt32Pass narrows a constant even when its user needs it to match an int64 operand.

Pass: executorch.backends.arm._passes.convert_int64_const_ops_to_int32:ConvertInt64ConstOpsToInt32Pass
Effect: raises
Whole pipeline: Yes, in the passes that run before quantization.
Tracker: None found.

In executorch 1.4.1, scattering int64 values into `torch.full((4,), -1)` makes `transform_for_annotation_pipeline` raise
"scatter(): Expected self.dtype to be equal to src.dtype". So does `scatter_add` into an `arange`. `call` in
convert_int64_const_ops_to_int32.py checks only that the constant's values fit in int32, and traces the graph again
while the source is still int64. It should cast back for a user that doesn't promote, or leave such a constant alone.
"""

import torch
from executorch.backends.arm._passes import ArmPassManager
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec


class Net(torch.nn.Module):
    def forward(self, positions, labels):
        return torch.full((4,), -1).scatter(0, positions, labels)


def transform(net, inputs):
    """Runs the passes that Arm's quantizers run before they annotate."""
    module = torch.export.export(net, inputs).module(check_guards=False)
    return ArmPassManager(TosaCompileSpec("TOSA-1.0+INT")).transform_for_annotation_pipeline(module)


def main():
    net, inputs = Net(), (torch.tensor([0, 2]), torch.tensor([5, 7]))
    net(*inputs)
    try:
        transform(net, inputs)
    except Exception as error:
        raise AssertionError(f"The pipeline raises: {error.__cause__ or error}") from error


if __name__ == "__main__":
    main()
