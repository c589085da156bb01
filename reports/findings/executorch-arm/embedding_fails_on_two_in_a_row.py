"""DecomposeEmbeddingPass reads the metadata of a reshape that it has just made without any.

Pass: executorch.backends.arm._passes.decompose_embedding_pass:DecomposeEmbeddingPass
Effect: raises
Whole pipeline: Yes, in the passes that run before quantization.
Tracker: None found.

In executorch 1.4.1, an `embedding` that looks up rows in the result of another makes
`transform_for_annotation_pipeline` raise "KeyError: 'val'". `call` in decompose_embedding_pass.py replaces the first
with nodes that have no `meta["val"]`, and then reads the shape of the second one's weight from there. It should copy
the replaced node's value to the final reshape.
"""

import torch
from executorch.backends.arm._passes import ArmPassManager
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec


class Net(torch.nn.Module):
    def forward(self, table, subset, ids):
        rows = torch.nn.functional.embedding(subset, table)
        return torch.nn.functional.embedding(ids, rows)


def transform(net, inputs):
    """Runs the passes that Arm's quantizers run before they annotate."""
    module = torch.export.export(net, inputs).module(check_guards=False)
    return ArmPassManager(TosaCompileSpec("TOSA-1.0+INT")).transform_for_annotation_pipeline(module)


def main():
    torch.manual_seed(0)
    net, inputs = Net(), (torch.randn(4, 4), torch.tensor([0, 1, 3]), torch.tensor([0, 2]))
    net(*inputs)
    try:
        transform(net, inputs)
    except Exception as error:
        raise AssertionError("eager runs the model, but the passes raise") from error


if __name__ == "__main__":
    main()
