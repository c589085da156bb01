"""PruneEmptyTensorsPass drops an empty operand of `cat` even when that operand decides the result's dtype.

Pass: executorch.exir.passes.prune_empty_tensors_pass:PruneEmptyTensorsPass
Effect: silently wrong
Whole pipeline: Yes, `to_edge` runs the pass, and the runtime returns int64 too.
Tracker: None found.

In executorch 1.4.1, `torch.cat([torch.tensor([]), x])` with an int64 `x` gives int64 after `to_edge`, while eager gives
float32. Empty tensors take part in type promotion, but `remove_empty_tensors_from_cat` in prune_empty_tensors_pass.py
removes them whatever their dtype. It should cast the remaining operands to the dtype of the original result.
"""

import torch
from executorch.exir import to_edge


class Net(torch.nn.Module):
    def forward(self, x):
        return torch.cat([torch.tensor([]), x])


def main():
    x = torch.arange(3)
    module = to_edge(torch.export.export(Net(), (x,))).exported_program().module()
    torch.testing.assert_close(module(x), Net()(x))


if __name__ == "__main__":
    main()
