"""`duplicate_constant_node` doesn't look inside a user's lists, so a delegated weight can't also be an output.

Pass: executorch.exir:to_edge_transform_and_lower, with XnnpackPartitioner
Effect: raises
Whole pipeline: Yes.
Tracker: https://github.com/pytorch/executorch/pull/22798, which met it through `cat`.

In executorch 1.4.1, a model that returns the bias of a delegated layer beside its result fails with "constant data node
is tagged with (tag0) but has user (output) which has tag (None)". A constant that has users on both sides of a
partition is copied for each, but only direct arguments are pointed at the copy, and the graph's outputs are in a tuple.
`duplicate_constant_node` should use `replace_input_with`.
"""

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(2, 2)

    def forward(self, x):
        return self.linear(x), self.linear.bias


def main():
    program = torch.export.export(Net().eval(), (torch.randn(3, 2),))
    to_edge_transform_and_lower(program).to_executorch()
    try:
        to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])
    except RuntimeError as error:
        raise AssertionError("the model is lowered without the partitioner, but not with it") from error


if __name__ == "__main__":
    main()
