"""SymToTensorPass turns every symbolic integer into an int32 tensor, while eager promotes it as an int64 scalar.

Pass: executorch.exir.passes.sym_to_tensor_pass:SymToTensorPass
Effect: silently wrong
Whole pipeline: Yes, `to_edge` runs the pass, and the runtime returns the same overflowed int32 values.
Tracker: None found.

In executorch 1.4.1, `(x > 0) * x.size(0)` with a dynamic size gives int32 after `to_edge`, while eager gives int64.
Later arithmetic can then overflow: the model below returns -1294967296 for 3000000000. `corresponding_dtype` in
sym_to_tensor_pass.py picks int32 for any SymInt. It should pick the dtype that eager's promotion gives.
"""

import torch
from executorch.exir import to_edge


class Net(torch.nn.Module):
    def forward(self, x):
        return (x > 0) * x.size(0) * 1_000_000_000


def main():
    x = torch.ones(3)
    program = torch.export.export(Net(), (x,), dynamic_shapes=({0: torch.export.Dim("n", max=100)},))
    actual, expected = to_edge(program).exported_program().module()(x), Net()(x)
    assert actual.tolist() == expected.tolist(), f"{actual}, but eager gives {expected}"


if __name__ == "__main__":
    main()
