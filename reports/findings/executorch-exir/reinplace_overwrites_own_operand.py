"""reinplace_pass writes in place to a tensor that the same operator also reads as another argument.

Pass: executorch.exir.passes.reinplace:reinplace_pass
Effect: silently wrong
Whole pipeline: Only with `run_reinplace_pass=True`: the runtime returns [1, 1, 1] where eager gives [3, 1, 2].
Tracker: None found.

In executorch 1.4.1, `y.index_put((order,), y)`, which undoes a permutation, becomes `index_put_(y, [order], y)`.
The portable kernel then reads elements that it has already overwritten, and returns wrong values with no error. In
eager, the rewritten graph raises for the overlap. `_is_safe_to_reinplace` in reinplace.py looks only at later nodes.
It should also refuse when the mutated argument is among the node's other arguments.
"""

import torch
from executorch.exir import to_edge
from executorch.exir.passes.reinplace import reinplace_pass


class Net(torch.nn.Module):
    def forward(self, x, order):
        y = x + 1
        return y.index_put((order,), y)


def main():
    args = torch.arange(3.0), torch.tensor([1, 2, 0])
    program = reinplace_pass(to_edge(torch.export.export(Net(), args)).exported_program())
    try:
        actual = program.module()(*args)
    except RuntimeError as error:
        raise AssertionError("the rewritten graph writes to a tensor while it reads it") from error
    torch.testing.assert_close(actual, Net()(*args))


if __name__ == "__main__":
    main()
