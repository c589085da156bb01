"""ReplaceScalarWithTensorArgPass gives the scalar shape [1], so a result without dimensions gains one.

Pass: executorch.backends.transforms.replace_scalar_with_tensor:ReplaceScalarWithTensorArgPass
Effect: silently wrong
Whole pipeline: Yes.
Tracker: None found.

In executorch 1.4.1, `aten.mul.Scalar(x.sum(), 2.0)` has shape `[]`, but after the pass it has shape `[1]`. The same
happens with the Scalar overloads of add, sub and div, and in Cadence's whole pipeline. Python's `*` exports to the
Tensor overload and is not affected. `get_replacement` in replace_scalar_with_tensor.py always builds `full((1,),
value)`. It should use the shape `()` when the other operand has no dimensions.
"""

import torch
from executorch.backends.transforms.replace_scalar_with_tensor import ReplaceScalarWithTensorArgPass
from executorch.exir import to_edge


class Net(torch.nn.Module):
    def forward(self, x):
        return torch.ops.aten.mul.Scalar(x.sum(), 2.0)


def main():
    torch.manual_seed(0)
    net, x = Net(), torch.randn(3, 4)
    program = to_edge(torch.export.export(net, (x,))).transform([ReplaceScalarWithTensorArgPass()]).exported_program()
    torch.testing.assert_close(program.module()(x), net(x))


if __name__ == "__main__":
    main()
