"""constant_fold runs with gradients on, so a folded parameter keeps its `grad_fn` and the module can't be deep-copied.

Pass: torchao.quantization.pt2e.constant_fold:constant_fold
Effect: untidy
Whole pipeline: Yes. Outside `torch.no_grad()`, the result of `lower_pt2e_quantized_to_x86` can't be deep-copied.
Tracker: None found.

In torchao 0.18, `constant_fold` turns `self.weight.permute(1, 0)` into a buffer that requires a gradient and is no
leaf. `copy.deepcopy` of the module then raises "Only Tensors created explicitly by the user (graph leaves) support the
deepcopy protocol". The same happens to the result of `prepare_pt2e` with ExecuTorch's Arm quantizer. `constant_fold` in
constant_fold.py should run the folder under `torch.no_grad()`, or detach each constant before it registers it.
"""

import copy

import torch
from torchao.quantization.pt2e.constant_fold import constant_fold


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(4, 3))

    def forward(self, x):
        return x @ self.weight.permute(1, 0)


def main():
    module = torch.export.export(Net(), (torch.ones(2, 3),)).module()
    copy.deepcopy(module)
    constant_fold(module)
    try:
        copy.deepcopy(module)
    except RuntimeError as error:
        raise AssertionError("the folded module can't be deep-copied") from error


if __name__ == "__main__":
    main()
