"""DecomposeCosineSimilarityPass takes each operand's norm without broadcasting the operands first.

Pass: executorch.backends.arm._passes.decompose_cosine_similarity_pass:DecomposeCosineSimilarityPass
Effect: raises
Whole pipeline: Yes, in the passes that run before quantization.
Tracker: None found.

In executorch 1.4.1, `F.cosine_similarity(keys, query)` with shapes [3, 4] and [4] makes
`transform_for_annotation_pipeline` raise "Dimension out of range". `dim` refers to the broadcast shape, but
`call_operator` in decompose_cosine_similarity_pass.py sums each operand's squares along it as they are. It should
broadcast them first. The same function reads `dim` and `eps` from `kwargs`, while export passes them by position, so
`dim=-1` is ignored.
"""

import torch
from executorch.backends.arm._passes import ArmPassManager
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec


class Net(torch.nn.Module):
    def forward(self, keys, query):
        return torch.nn.functional.cosine_similarity(keys, query)


def transform(net, inputs):
    """Runs the passes that Arm's quantizers run before they annotate."""
    module = torch.export.export(net, inputs).module(check_guards=False)
    return ArmPassManager(TosaCompileSpec("TOSA-1.0+INT")).transform_for_annotation_pipeline(module)


def main():
    torch.manual_seed(0)
    net, inputs = Net(), (torch.randn(3, 4), torch.randn(4))
    expected = net(*inputs)
    try:
        module = transform(net, inputs)
    except Exception as error:
        raise AssertionError("eager runs the model, but the passes raise") from error
    torch.testing.assert_close(module(*inputs), expected)


if __name__ == "__main__":
    main()
