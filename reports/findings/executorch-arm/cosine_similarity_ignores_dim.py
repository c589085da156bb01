"""DecomposeCosineSimilarityPass looks for `dim` and `eps` among the keywords, but export passes them by position.

Pass: executorch.backends.arm._passes.decompose_cosine_similarity_pass:DecomposeCosineSimilarityPass
Effect: silently wrong
Whole pipeline: Yes, in the passes that run before quantization.
Tracker: None found.

In executorch 1.4.1, `F.cosine_similarity(x, y, dim=-1)` on inputs of rank 3 is computed along dimension 1 after
`transform_for_annotation_pipeline`. `call_operator` in decompose_cosine_similarity_pass.py reads `kwargs.get("dim", 1)`
and `kwargs.get("eps", 1e-8)`, so it always gets the defaults. It should read `args[2]` and `args[3]` when they are
there.
"""

import torch
from executorch.backends.arm._passes import ArmPassManager
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec


class Net(torch.nn.Module):
    def forward(self, x, y):
        return torch.nn.functional.cosine_similarity(x, y, dim=-1)


def transform(net, inputs):
    """Runs the passes that Arm's quantizers run before they annotate."""
    module = torch.export.export(net, inputs).module(check_guards=False)
    return ArmPassManager(TosaCompileSpec("TOSA-1.0+INT")).transform_for_annotation_pipeline(module)


def main():
    torch.manual_seed(0)
    net, inputs = Net(), (torch.randn(2, 3, 3), torch.randn(2, 3, 3))
    torch.testing.assert_close(transform(net, inputs)(*inputs), net(*inputs))


if __name__ == "__main__":
    main()
