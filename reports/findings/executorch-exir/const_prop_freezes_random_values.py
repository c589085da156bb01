"""ConstPropPass folds every operator whose arguments are constants, so a random draw becomes a constant.

Pass: executorch.exir.passes.const_prop_pass:ConstPropPass
Effect: silently wrong
Whole pipeline: Only when the pass is given to `transform`: the runtime returns the same values on each call.
Tracker: None found.

In executorch 1.4.1, `x + torch.rand(8)` adds the same noise on every call after ConstPropPass. Without the pass, the
runtime draws anew each time. `call_operator` in const_prop_pass.py runs any operator that has only constant
arguments. It should leave those that are tagged `nondeterministic_seeded`.
https://github.com/pytorch/executorch/pull/22418 fixes the same mistake only in `constant_prop_pass`.
"""

import torch
from executorch.exir import to_edge
from executorch.exir.passes.const_prop_pass import ConstPropPass


class Net(torch.nn.Module):
    def forward(self, x):
        return x + torch.rand(8)


def main():
    torch.manual_seed(0)
    x = torch.zeros(8)
    edge = to_edge(torch.export.export(Net(), (x,)))
    module = edge.transform([ConstPropPass()]).exported_program().module()
    assert not torch.equal(module(x), module(x)), "two calls drew the same noise"


if __name__ == "__main__":
    main()
