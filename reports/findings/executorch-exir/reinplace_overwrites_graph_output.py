"""reinplace_pass doesn't count the graph's output as a use, so it overwrites a tensor that the model also returns.

Pass: executorch.exir.passes.reinplace:reinplace_pass
Effect: silently wrong
Whole pipeline: Only with `run_reinplace_pass=True`: the runtime returns the updated tensor for both outputs.
Tracker: None found.

In executorch 1.4.1, a model that returns both `y` and `y.index_put(...)` returns the updated tensor twice after
reinplace_pass. The reverse walk in reinplace.py adds to `seen_nodes` only the inputs of `call_function` nodes, so `y`
looks dead after the `index_put`. It should add the inputs of the `output` node too.
"""

import torch
from executorch.exir import to_edge
from executorch.exir.passes.reinplace import reinplace_pass


class Net(torch.nn.Module):
    def forward(self, x, index, value):
        y = x * 2
        return y, y.index_put((index,), value)


def main():
    args = torch.arange(3.0), torch.tensor([1]), torch.tensor([9.0])
    program = reinplace_pass(to_edge(torch.export.export(Net(), args)).exported_program())
    torch.testing.assert_close(program.module()(*args), Net()(*args))


if __name__ == "__main__":
    main()
