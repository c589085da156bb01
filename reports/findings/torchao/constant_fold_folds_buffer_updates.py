"""constant_fold takes only `copy_` and `put_` for writes, so it folds away any other update of a buffer.

Pass: torchao.quantization.pt2e.constant_fold:constant_fold
Effect: silently wrong
Whole pipeline: Yes. `prepare_pt2e` with ExecuTorch's Arm quantizer, which calls it like this, drops the update.
Tracker: None found.

In torchao 0.18, a model that calls `self.steps.add_(1)` stops counting after `constant_fold`. So does the
`num_batches_tracked` of a BatchNorm in training. `convert_pt2e` passes a constraint that keeps the node, but the folder
still runs it, so converting a model advances its buffer by one step. `_find_mutable_buffers` in constant_fold.py looks
for "copy_" or "put_" in the operator's name. It should read the schema's write annotations, and `run_node` should
return before it runs such an operator. https://github.com/pytorch/ao/pull/4181 covered only those two names.
"""

import torch
from torchao.quantization.pt2e.constant_fold import constant_fold


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("steps", torch.zeros(1))

    def forward(self, x):
        self.steps.add_(1)
        return x + self.steps


def main():
    net, x = Net(), torch.zeros(1)
    module = torch.export.export(Net(), (x,)).module()
    constant_fold(module)
    expected, actual = ([model(x).item() for _ in range(3)] for model in (net, module))
    assert actual == expected, f"three calls gave {actual}, but eager's gave {expected}"


if __name__ == "__main__":
    main()
