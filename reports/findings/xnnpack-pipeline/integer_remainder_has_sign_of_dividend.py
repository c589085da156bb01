"""The portable remainder kernel uses C++'s `%` on integers, so its result has the sign of the dividend.

Pass: The portable kernel of `aten.remainder`, after lowering with XnnpackPartitioner
Effect: silently wrong
Whole pipeline: Yes.
Tracker: None found.

In executorch 1.4.1, `x % 2` on an int64 tensor gives -1 for an element of -3, where eager gives 1. XNNPACK doesn't
take the operator, so it runs on the portable kernel. `remainder_override` in kernels/portable/cpu/util/math_util.h
corrects the sign for floats only. For integers too, it should add the divisor to a nonzero remainder whose sign
differs from the divisor's. The repository has that correction at commit 15bcbf92481a, so only a release may be
missing.
"""

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime


class Net(torch.nn.Module):
    def forward(self, x):
        return x % 2


def main():
    net, x = Net(), torch.tensor([-3, -2, -1, 0, 1, 2, 3])
    edge = to_edge_transform_and_lower(torch.export.export(net, (x,)), partitioner=[XnnpackPartitioner()])
    program = Runtime.get().load_program(edge.to_executorch().buffer)
    (actual,) = program.load_method("forward").execute([x])
    torch.testing.assert_close(actual, net(x))


if __name__ == "__main__":
    main()
