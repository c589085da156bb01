"""ReplaceScalarWithTensorArgPass passes alpha by position to add.Tensor, which takes it only by keyword.

Pass: executorch.backends.transforms.replace_scalar_with_tensor:ReplaceScalarWithTensorArgPass
Effect: raises
Whole pipeline: Yes.
Tracker: None found.

In executorch 1.4.1, the pass raises "aten::add() takes 2 positional argument(s) but 3 was/were given" on
`aten.add.Scalar(x, 1.0, alpha=2)`, and so does Cadence's whole pipeline. `call_operator` in
replace_scalar_with_tensor.py has a branch for this form, but `get_replacement` forwards `*args[2:]` to the Tensor
overload. It should move the third argument into `kwargs["alpha"]`. `torch.add(x, 1.0, alpha=2)` exports to the
Tensor overload and is not affected.
"""

import torch
from executorch.backends.transforms.replace_scalar_with_tensor import ReplaceScalarWithTensorArgPass
from executorch.exir import to_edge


class Net(torch.nn.Module):
    def forward(self, x):
        return torch.ops.aten.add.Scalar(x, 1.0, alpha=2)


def main():
    torch.manual_seed(0)
    net, x = Net(), torch.randn(3, 4)
    edge = to_edge(torch.export.export(net, (x,)))
    try:
        program = edge.transform([ReplaceScalarWithTensorArgPass()]).exported_program()
    except Exception as error:
        raise AssertionError(f"The pass raises: {error.__cause__ or error}") from error
    torch.testing.assert_close(program.module()(x), net(x))


if __name__ == "__main__":
    main()
