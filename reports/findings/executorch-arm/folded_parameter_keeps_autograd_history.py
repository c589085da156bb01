"""ConstantFoldingPass folds with gradients on, so a folded parameter keeps its `grad_fn` and can't be deep-copied.

Pass: executorch.backends.arm._passes.constant_folding_pass:ConstantFoldingPass
Effect: untidy
Whole pipeline: Yes, after `prepare_pt2e` and `prepare_qat_pt2e`. The result of `convert_pt2e` can be copied again.
Tracker: None found.

In executorch 1.4.1, preparing a model that computes `x + self.position[:4]` with `TOSAQuantizer` turns the slice into a
buffer that requires a gradient and is no leaf. `copy.deepcopy` of the prepared model then raises "Only Tensors created
explicitly by the user (graph leaves) support the deepcopy protocol". `call` in constant_folding_pass.py should run
`torch._export`'s `constant_fold` under `torch.no_grad()`, or detach the folded constants.
"""

import copy

import torch
from executorch.backends.arm._passes import ArmPassManager
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.position = torch.nn.Parameter(torch.ones(8, 4))

    def forward(self, x):
        return x + self.position[:4]


def main():
    module = torch.export.export(Net(), (torch.ones(4, 4),)).module(check_guards=False)
    copy.deepcopy(module)
    module = ArmPassManager(TosaCompileSpec("TOSA-1.0+INT")).transform_for_annotation_pipeline(module)
    try:
        copy.deepcopy(module)
    except RuntimeError as error:
        raise AssertionError("the transformed module can't be deep-copied") from error


if __name__ == "__main__":
    main()
