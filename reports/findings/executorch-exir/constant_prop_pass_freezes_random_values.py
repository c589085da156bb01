"""constant_prop_pass folds every node whose arguments are constants, so a random draw becomes a constant.

Pass: executorch.exir.passes.constant_prop_pass:constant_prop_pass
Effect: silently wrong
Whole pipeline: Only with `do_quant_fusion_and_const_prop=True`: the runtime returns the same values on each call.
Tracker: https://github.com/pytorch/executorch/pull/22418

In executorch 1.4.1, a layer that adds `torch.rand(8)` to its weight uses the same noise on every call
after constant_prop_pass. `get_propagated_const_tensor_dict` in constant_prop_pass.py runs any node that has only
constant arguments. It should skip impure nodes, as the merged pull request above does.
"""

import torch
from executorch.exir import to_edge
from executorch.exir.passes.constant_prop_pass import constant_prop_pass


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(8))

    def forward(self, x):
        return x * (self.weight + torch.rand(8))


def main():
    torch.manual_seed(0)
    x = torch.ones(8)
    program = to_edge(torch.export.export(Net(), (x,))).exported_program()
    module = constant_prop_pass(program).module()
    assert not torch.equal(module(x), module(x)), "two calls drew the same noise"


if __name__ == "__main__":
    main()
