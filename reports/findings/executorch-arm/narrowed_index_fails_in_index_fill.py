"""InsertInt32CastsAfterInt64PlaceholdersPass narrows the index of `index_fill`, which has to be int64.

Pass: executorch.backends.arm._passes:InsertInt32CastsAfterInt64PlaceholdersPass
Effect: raises
Whole pipeline: Yes, in the passes that run before quantization.
Tracker: None found. https://github.com/pytorch/executorch/pull/15595 dealt with the same for `index_copy`.

In executorch 1.4.1, when the index of `index_fill` is an input of the model, the module that
`transform_for_annotation_pipeline` returns raises "index_fill_(): Expected dtype int64 for index", so it can't be
calibrated. The pass casts every int64 input to int32, and casts back only for the operators in
`I64_INPUT_ARG_POSITIONS`, which lists just `one_hot`. It should list the index of `index_fill` too.
"""

import torch
from executorch.backends.arm._passes import ArmPassManager
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec


class Net(torch.nn.Module):
    def forward(self, x, rows):
        return x.index_fill(0, rows, 4.0)


def transform(net, inputs):
    """Runs the passes that Arm's quantizers run before they annotate."""
    module = torch.export.export(net, inputs).module(check_guards=False)
    return ArmPassManager(TosaCompileSpec("TOSA-1.0+INT")).transform_for_annotation_pipeline(module)


def main():
    torch.manual_seed(0)
    net, inputs = Net(), (torch.randn(3, 4), torch.tensor([0, 2]))
    net(*inputs)
    module = transform(net, inputs)
    try:
        module(*inputs)
    except IndexError as error:
        raise AssertionError(f"The transformed module raises: {error}") from error


if __name__ == "__main__":
    main()
