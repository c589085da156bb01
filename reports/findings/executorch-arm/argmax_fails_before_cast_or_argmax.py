"""ConvertInt64OutputOpsToInt32Pass reads the metadata of a cast that it has just made without any.

Pass: executorch.backends.arm._passes.convert_int64_output_ops_to_int32:ConvertInt64OutputOpsToInt32Pass
Effect: raises
Whole pipeline: Yes, in the passes that run before quantization.
Tracker: None found. https://github.com/pytorch/executorch/pull/22342 fixes a similar error in later code of this pass.

In executorch 1.4.1, `x.argmax(0).long()` makes `transform_for_annotation_pipeline` raise "KeyError: 'val'", and so does
an `argmax` of an `argmax`. `_cast_int64_output_to_int32` in convert_int64_output_ops_to_int32.py inserts a cast without
`meta["val"]`, which `_convert_casting_operators` or `_is_int32_range_safe` then reads for the next node. It should give
the cast a value.
"""

import torch
from executorch.backends.arm._passes import ArmPassManager
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec


class Net(torch.nn.Module):
    def forward(self, x):
        return x.argmax(0).long()


def transform(net, inputs):
    """Runs the passes that Arm's quantizers run before they annotate."""
    module = torch.export.export(net, inputs).module(check_guards=False)
    return ArmPassManager(TosaCompileSpec("TOSA-1.0+INT")).transform_for_annotation_pipeline(module)


def main():
    torch.manual_seed(0)
    net, inputs = Net(), (torch.randn(4, 2),)
    net(*inputs)
    try:
        transform(net, inputs)
    except Exception as error:
        raise AssertionError("eager runs the model, but the passes raise") from error


if __name__ == "__main__":
    main()
