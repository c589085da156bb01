"""ConvertInt64ConstOpsToInt32Pass evaluates `arange` without checking that its arguments are constants.

Pass: executorch.backends.arm._passes.convert_int64_const_ops_to_int32:ConvertInt64ConstOpsToInt32Pass
Effect: raises
Whole pipeline: Yes, in the passes that run before quantization.
Tracker: None found.

In executorch 1.4.1, `torch.arange(x.shape[0])` with a dynamic size makes `transform_for_annotation_pipeline` raise
"Expected a value of type 'number' for argument 'end' but instead found type 'Node'". So does an end that is read from a
tensor. `call` in convert_int64_const_ops_to_int32.py runs `node.target(*node.args, **node.kwargs)` to find the range of
the values. It should skip a node that has other nodes as arguments, or take the range from their symbolic bounds.
"""

import torch
from executorch.backends.arm._passes import ArmPassManager
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec


class Net(torch.nn.Module):
    def forward(self, x):
        return x + torch.arange(x.shape[0])


def transform(net, inputs):
    """Runs the passes that Arm's quantizers run before they annotate."""
    shapes = ({0: torch.export.Dim("length", min=2, max=16)},)
    module = torch.export.export(net, inputs, dynamic_shapes=shapes).module(check_guards=False)
    return ArmPassManager(TosaCompileSpec("TOSA-1.0+INT")).transform_for_annotation_pipeline(module)


def main():
    torch.manual_seed(0)
    net, inputs = Net(), (torch.randn(4),)
    net(*inputs)
    try:
        transform(net, inputs)
    except Exception as error:
        raise AssertionError("eager runs the model, but the passes raise") from error


if __name__ == "__main__":
    main()
